"""The `suspects` of a study: which items there are, and what a choice among them stands for."""

import hashlib
import re
import shlex
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from breakline.hostlists import expand_hosts
from breakline.masking import Mask
from breakline.model.boundaries import Value
from breakline.study.fields import Count, Model, Seconds
from breakline.study.inputs import locate
from breakline.study.listings import is_left_alone, modules_in, packages_in, read_listing, variables_in

ENV, PIP, MODULES, HOSTS, GPUS = "env", "pip", "modules", "hosts", "gpus"
PLACES = (HOSTS, GPUS)
ALL = "all"
MOST_ITEMS = 20_000
_READERS: dict[str, Callable[[str], dict[str, str]]] = {
    ENV: variables_in,
    PIP: packages_in,
    MODULES: modules_in,
}
NEED_NO_PLACEHOLDER = (*_READERS, *PLACES)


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


def long_suspects(typed: Any) -> Any:
    return {"values": typed} if isinstance(typed, list | str) else typed


@dataclass
class Items:
    """Of one entry of `suspects`."""

    names: list[str]
    # Of two listings: all that each holds, in its order. Of variables only those that differ, masked.
    good: dict[str, str] = field(default_factory=dict)
    bad: dict[str, str] = field(default_factory=dict)
    left_alone: list[str] = field(default_factory=list)  # variables that differ, and are no suspects
    digest: str = ""  # of all that a choice leaves open

    def mix(self, chosen: Collection[str]) -> list[str]:
        """The good listing with these differences. What is new comes where the bad listing has it."""
        order, before = list(self.good), None
        for name in self.bad:
            if name not in order:
                order.insert(order.index(before) + 1 if before else 0, name)
            before = name
        if set(chosen) == set(self.names):
            order = list(self.bad)
        entries = ((self.bad if name in chosen else self.good).get(name) for name in order)
        return list(filter(None, entries))


def spelt_choice(names: Sequence[str]) -> str:
    """As the value of an axis."""
    return shlex.join(names)


def names_chosen(value: Value) -> list[str]:
    text = str(value)
    return shlex.split(text) if "'" in text else text.split()


def digest_of_listings(*listings: dict[str, str]) -> str:
    content = [sorted(item for item in each.items() if not is_left_alone(item[0])) for each in listings]
    return hashlib.sha256(ascii(content).encode()).hexdigest()[:20]


def _listing(name: str, folder: Path, file: str) -> dict[str, str]:
    text = read_listing(locate(folder, file))
    try:
        return _READERS[name](text)
    except ValueError as error:
        raise ValueError(f"{file}: {error}") from None


def _differences(name: str, given: Suspects, folder: Path) -> Items:
    if given.values is not None or not given.good or not given.bad:
        raise ValueError(f"give two files, as in `{name}: {{good: good.txt, bad: bad.txt}}`")
    good, bad = (_listing(name, folder, file) for file in (given.good, given.bad))
    differing = [key for key in {**bad, **good} if good.get(key) != bad.get(key)]
    if name == PIP:  # two spellings of a name are one package
        differing = [key for key in differing if release_in(good.get(key)) != release_in(bad.get(key))]
    items = Items(differing, good, bad, digest=digest_of_listings(good, bad))
    if name == ENV:
        items.names = sorted(key for key in differing if not is_left_alone(key))
        items.left_alone = sorted(filter(is_left_alone, differing))
        mask = Mask()
        for side in (good, bad):
            mask.learn_variables(side)
        items.good, items.bad = (
            mask.within({key: side[key] for key in items.names if key in side}) for side in (good, bad)
        )
    if not items.names:
        beside = ", but for variables of a login or a job" if items.left_alone else ""
        raise ValueError(f"{given.good} and {given.bad} list the same{beside}")
    return items


def release_in(requirement: str | None) -> str | None:
    return requirement and re.split("==| @ ", requirement, maxsplit=1)[-1]


def _listed(name: str, given: Suspects) -> list[str]:
    if given.good or given.bad or not given.values:
        raise ValueError("give a list of values; only `env`, `pip` and `modules` take `good` and `bad`")
    if name not in PLACES:
        if isinstance(given.values, str):
            raise ValueError("write a list, such as [-O3, -ffast-math]")
        return list(map(str, given.values))
    if given.values in (ALL, [ALL]):
        return []  # until the scheduler or the machine names them
    text = given.values if isinstance(given.values, str) else ",".join(given.values)
    if name == HOSTS:
        return expand_hosts(text)
    indices = re.sub(r"\s*\.\.\s*", "-", text)
    return expand_hosts(f"[{indices}]" if re.fullmatch(r"[\d, -]+", indices) else text)


def items_of(name: str, given: Suspects, folder: Path) -> Items:
    """Raises ValueError, with the reason."""
    if name not in PLACES and "at_least" in given.model_fields_set:
        raise ValueError("`at_least` belongs to `hosts` and `gpus`")
    if name in _READERS:
        return _differences(name, given, folder)
    names = _listed(name, given)
    if len(names) > MOST_ITEMS:
        raise ValueError(f"a list may hold up to {MOST_ITEMS:,} suspects")
    if len(set(names)) < len(names):
        raise ValueError(f"{next(each for each in names if names.count(each) > 1)} is listed twice")
    if "" in names:
        raise ValueError("an item cannot be empty")
    if names and name in PLACES:
        require_enough(name, names, given.at_least)
    return Items(names)


def require_enough(name: str, names: Sequence[str], at_least: int) -> None:
    if len(names) <= at_least:
        raise ValueError(
            f"it takes at least {at_least + 1} {name} to tell one from the others, not {len(names)}"
        )
