"""The settings that may cure a failure or bring it on, from workarounds.toml, the site and the study."""

import re
import shlex
import tomllib
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion
from pydantic import AfterValidator, BeforeValidator

from breakline.study.fields import Model, Regex, Words, as_list, short_for
from breakline.study.shape import SHAPE_NAMES


def _checked(setting: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*=.*|ulimit -[a-z] (\d+|unlimited|hard)", setting):
        raise ValueError(f"'{setting}' is no setting; write NAME=value, or such as `ulimit -s unlimited`")
    return setting


class Entry(Model):
    set: Annotated[str, AfterValidator(_checked)]
    """One variable as NAME=value, or a line such as `ulimit -s unlimited`."""
    does: str = ""
    """What it does, in a sentence."""
    unsafe: str = ""
    """How it weakens safety or accuracy."""
    excludes: Words = []
    """The settings or variables that it cannot be combined with."""
    cures: Words = []
    """The outcomes that it is known to cure."""
    signs: Regex | None = None
    """Words in the failure's message or stacks that make it likelier."""
    postpones: bool = False
    """It only raises a limit."""
    provokes: bool = False
    """It makes a small job behave like a large one."""
    library: str = ""
    """A library of the catalogue, which the trial must have loaded."""
    versions: str = ""
    """The releases of that library which have it, such as `>=2,<6`."""
    loaded: Regex | None = None
    """A pattern for the path of a further library that the trial must have loaded."""
    source: str = ""
    """Where it is described."""

    def fits(self, other: "Entry") -> bool:
        """Tell whether the two can be tried together."""
        pairs = ((self, other), (other, self))
        is_excluded = any({one.set, name_of(one.set)} & {*two.excludes} for one, two in pairs)
        return not is_excluded and name_of(self.set) != name_of(other.set)


def _listed(typed: Any) -> Any:
    """Read one setting, a list of them, or a table of variables with their values."""
    if not isinstance(typed, dict) or "set" in typed:
        return as_list(typed)
    pairs = ((name, value) for name, values in typed.items() for value in as_list(values))
    return [f"{name} {value}" if name.startswith("ulimit") else f"{name}={value}" for name, value in pairs]


EntryList = Annotated[list[Annotated[Entry, short_for("set", Entry | str)]], BeforeValidator(_listed)]


def name_and_value(setting: str) -> tuple[str, str]:
    name, _, value = setting.rpartition(" ") if setting.startswith("ulimit ") else setting.partition("=")
    return name, value


def name_of(setting: str) -> str:
    return name_and_value(setting)[0]


def is_of_the_shape(setting: str) -> bool:
    return name_of(setting) in SHAPE_NAMES


def shell_lines(settings: Iterable[str]) -> list[str]:
    """Return what puts these into effect. A flag joins those that its variable already holds."""
    lines = []
    for name, value in (name_and_value(each) for each in settings if not is_of_the_shape(each)):
        if name.startswith("ulimit "):
            lines.append(f"ulimit -S {name.split()[1]} {value}")
        else:
            earlier = f'"${{{name}:-}} "' if value.startswith("--") else ""
            lines.append(f"export {name}={earlier}{shlex.quote(value)}")
    return lines


@cache
def _catalogue() -> tuple[dict[str, dict[str, Any]], list[Entry]]:
    content = tomllib.loads(Path(__file__).with_name("workarounds.toml").read_text(encoding="utf-8"))
    return content["library"], [Entry.model_validate(each) for each in content["setting"]]


def catalogue() -> list[Entry]:
    return _catalogue()[1]


def applies(entry: Entry, libraries: Collection[str], versions: str) -> bool:
    """`libraries` are the paths of those that a trial loaded. A version that is unknown rules nothing out."""
    library = _catalogue()[0].get(entry.library, {})
    for pattern in filter(None, (library.get("loaded"), entry.loaded)):
        if not any(re.search(pattern, path) for path in libraries):
            return False
    found = re.search(library["version"], versions) if "version" in library else None
    with suppress(InvalidVersion):
        return not found or SpecifierSet(entry.versions).contains(found[1], prereleases=True)
    return True
