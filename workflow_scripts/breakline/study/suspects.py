"""The `suspects` of a study: which items there are, and what a choice among them stands for."""

import hashlib
import re
import shlex
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Self

from breakline.hostlists import expand_hosts
from breakline.masking import Mask
from breakline.model.boundaries import Value
from breakline.study.fields import Count, Model, Seconds, as_list, repeated
from breakline.study.inputs import locate
from breakline.study.listings import is_left_alone, modules_in, packages_in, read_listing, variables_in
from breakline.study.software import Dumps, Software
from breakline.study.templates import WordList

ENV, PIP, MODULES, HOSTS, GPUS = "env", "pip", "modules", "hosts", "gpus"
PLACES = (HOSTS, GPUS)
ALL = "all"
MOST_ITEMS = 20_000


class Suspects(Model):
    values: list[str] | str | None = None
    """A list. For `hosts` also a Slurm host list; for `hosts` and `gpus` also `all`."""
    good: str | None = None
    """For `env`, `pip` and `modules`: a file with the output of `env`, `pip freeze` or `module list`."""
    bad: str | None = None
    """The same, from where it fails."""
    at_least: Count = 1
    """The fewest hosts or GPUs that a trial may have."""
    wait: Seconds = 3600
    """Hosts that stay busy for longer than this are left untested."""


def spelt_choice(names: Sequence[str]) -> str:
    """Return these items as the value of an axis."""
    return shlex.join(names)


def names_chosen(value: Value) -> list[str]:
    text = str(value)
    return shlex.split(text) if "'" in text else text.split()


def digest_of_listings(*listings: dict[str, str]) -> str:
    content = [sorted(item for item in each.items() if not is_left_alone(item[0])) for each in listings]
    return hashlib.sha256(ascii(content).encode()).hexdigest()[:20]


@dataclass
class Items:
    """This axis has sets as its values. This type holds a list of the user's own, for a placeholder."""

    names: list[str]
    # Two listings keep all that each holds, in its order. Of variables they keep those that differ, masked.
    good: dict[str, str] = field(default_factory=dict)
    bad: dict[str, str] = field(default_factory=dict)
    left_alone: list[str] = field(default_factory=list)  # These variables differ, and are no suspects.
    digest: str = ""  # It covers all that a choice leaves open.
    fewest: int = 0  # A trial needs so many hosts or GPUs.

    unit: ClassVar[str] = "item"
    needs_placeholder: ClassVar[bool] = True

    @classmethod
    def read(cls, given: Suspects, folder: Path) -> Self:
        """Raise ValueError, with the reason, if they cannot be read."""
        if isinstance(given.values, str):
            raise ValueError("write a list, such as [-O3, -ffast-math]")
        return cls(_checked(list(map(str, _values(given)))))

    def ends(self) -> list[Value]:
        return [spelt_choice(self.names[: self.fewest]), spelt_choice(self.names)]

    def covers(self, value: Value) -> bool:
        chosen = names_chosen(value)
        return chosen == list(filter(set(chosen).__contains__, self.names))

    def text(self, chosen: Sequence[str]) -> str:
        """Return what its placeholder stands for."""
        return WordList(chosen)

    def software(self, software: Software, chosen: Sequence[str], files: Sequence[str]) -> Software:
        return software

    def variables(self, chosen: Sequence[str]) -> dict[str, str]:
        return {}


def _values(given: Suspects) -> list[str] | str:
    if given.good or given.bad or not given.values:
        raise ValueError("give a list of values; only `env`, `pip` and `modules` take `good` and `bad`")
    return given.values


def _checked(names: list[str]) -> list[str]:
    if len(names) > MOST_ITEMS:
        raise ValueError(f"a list may hold up to {MOST_ITEMS:,} suspects")
    for name in repeated(names):
        raise ValueError(f"{name} is listed twice")
    if "" in names:
        raise ValueError("an item cannot be empty")
    return names


class Hosts(Items):
    unit, needs_placeholder = "host", False

    @classmethod
    def read(cls, given: Suspects, folder: Path) -> Self:
        """`all` has no names until the scheduler or the machine gives them."""
        places, text = cls([], fewest=given.at_least), ",".join(as_list(_values(given)))
        if text != ALL:
            places.name(_checked(cls._expand(text)))
        return places

    _expand = staticmethod(expand_hosts)

    def name(self, names: list[str]) -> None:
        if len(names) <= self.fewest:
            needed = f"{self.fewest + 1} {self.unit.lower()}s"
            raise ValueError(f"it takes at least {needed} to tell one from the others, not {len(names)}")
        self.names = names

    def text(self, chosen: Sequence[str]) -> str:
        return ",".join(chosen)


class Gpus(Hosts):
    unit = "GPU"

    @staticmethod
    def _expand(text: str) -> list[str]:
        indices = re.sub(r"\s*\.\.\s*", "-", text)
        return expand_hosts(f"[{indices}]" if re.fullmatch(r"[\d, -]+", indices) else text)

    def variables(self, chosen: Sequence[str]) -> dict[str, str]:
        """HIP reads these too. In this order the indices are those that nvidia-smi shows."""
        return {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": self.text(chosen)}


class Differences(Items):
    """It holds the entries in which a good and a bad listing differ."""

    needs_placeholder = False
    _entries_in: Callable[[str], dict[str, str]]

    @classmethod
    def read(cls, given: Suspects, folder: Path) -> Self:
        if given.values is not None or not given.good or not given.bad:
            raise ValueError("give two files, as in `{good: good.txt, bad: bad.txt}`")
        sides = []
        for file in (given.good, given.bad):
            text = read_listing(locate(folder, file))
            try:
                sides.append(cls._entries_in(text))
            except ValueError as error:
                raise ValueError(f"{file}: {error}") from None
        good, bad = sides
        differing = [key for key in bad | good if good.get(key) != bad.get(key)]
        items = cls(differing, good, bad, digest=digest_of_listings(good, bad))
        items._keep_suspects()
        if not items.names:
            beside = ", but for variables of a login or a job" if items.left_alone else ""
            raise ValueError(f"{given.good} and {given.bad} list the same{beside}")
        return items

    def _keep_suspects(self) -> None:
        """Drop the differences that are no suspects."""

    def mix(self, chosen: Collection[str]) -> list[str]:
        """Return the good listing with these differences. What is new comes where the bad listing has it."""
        order, before = list(self.good), None
        for name in self.bad:
            if name not in order:
                order.insert(order.index(before) + 1 if before else 0, name)
            before = name
        if set(chosen) == set(self.names):
            order = list(self.bad)
        entries = ((self.bad if name in chosen else self.good).get(name) for name in order)
        return list(filter(None, entries))


class Variables(Differences):
    unit, _entries_in = "variable", staticmethod(variables_in)

    def _keep_suspects(self) -> None:
        self.left_alone = sorted(filter(is_left_alone, self.names))
        self.names, mask = sorted(set(self.names) - set(self.left_alone)), Mask()
        for side in (self.good, self.bad):
            mask.learn_variables(side)
        self.good, self.bad = (
            mask.within({key: side[key] for key in self.names if key in side})
            for side in (self.good, self.bad)
        )

    def software(self, software: Software, chosen: Sequence[str], files: Sequence[str]) -> Software:
        return software._replace(dumps=Dumps(files[0], files[1], self.digest, tuple(chosen)))


def release_in(requirement: str | None) -> str | None:
    return requirement and re.split("==| @ ", requirement, maxsplit=1)[-1]


class Packages(Differences):
    unit, _entries_in = "package", staticmethod(packages_in)

    def _keep_suspects(self) -> None:
        """Two spellings of a name are one package."""
        self.names = [
            key for key in self.names if release_in(self.good.get(key)) != release_in(self.bad.get(key))
        ]

    def software(self, software: Software, chosen: Sequence[str], files: Sequence[str]) -> Software:
        unchanged = tuple(line for name, line in self.good.items() if name not in self.names)
        return software._replace(pip=tuple(self.mix(chosen)), unchanged_pip=unchanged)


class Modules(Differences):
    unit, _entries_in = "module", staticmethod(modules_in)

    def software(self, software: Software, chosen: Sequence[str], files: Sequence[str]) -> Software:
        mix = self.mix(chosen)
        barred = tuple(sorted({*self.good.values(), *self.bad.values()} - set(mix)))
        return software._replace(modules=(*mix, *software.modules), barred_modules=barred)


SET_TYPES = {ENV: Variables, PIP: Packages, MODULES: Modules, HOSTS: Hosts, GPUS: Gpus}


def set_type(axis: str) -> type[Items]:
    return SET_TYPES.get(axis, Items)


def items_of(axis: str, given: Suspects, folder: Path) -> Items:
    if axis not in PLACES and "at_least" in given.model_fields_set:
        raise ValueError("`at_least` belongs to `hosts` and `gpus`")
    return set_type(axis).read(given, folder)
