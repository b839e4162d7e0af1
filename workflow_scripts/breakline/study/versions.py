"""Axes of git commits and of PyPI releases. They are listed once, when the study is read."""

import json
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from pathlib import Path
from urllib.parse import unquote

from packaging.tags import platform_tags
from packaging.utils import parse_wheel_filename
from packaging.version import Version
from pydantic import Field

from breakline.study.fields import Model
from breakline.study.inputs import locate
from breakline.text import last_line
from breakline.tools import ask

MOST_VERSIONS = 20_000
_SECONDS = 300


class Commits(Model):
    git: str
    """The repository's folder."""
    range: str = Field(pattern=r"\S")
    """Such as v1.0..main. Both ends are tried."""


class Releases(Model):
    pypi: str
    """The package, in the index that pip is set to use."""
    min: str | None = None
    """The oldest release to try."""
    max: str | None = None
    """The newest release to try."""


@dataclass(frozen=True)
class History:
    """It holds the versions of an axis, each after its parents."""

    names: list[str]
    repository: str = ""  # empty for releases
    subjects: list[str] = field(default_factory=list)
    parents: list[list[int]] = field(default_factory=list)  # empty if each follows the one before
    first: int = 0  # where the range begins. Before it stand the older commits at which its branches left.


def _output(problem: str, *command: str | Path) -> str:
    reply = ask(*command, seconds=_SECONDS)
    if reply.status:
        raise ValueError(f"{problem} ({last_line(reply.complaint)})" if reply.complaint else problem)
    return reply.text


def commits(spec: Commits, folder: Path, *, with_forks: bool = True) -> History:
    """A branch that left before the range began may carry an older bug, so its fork is listed too."""
    if not shutil.which("git"):
        raise ValueError("an axis of commits needs git, which is not on the PATH")
    repository = locate(folder, spec.git).resolve()

    def git(problem: str, *arguments: str) -> str:
        return _output(problem, "git", "-C", repository, *arguments)

    top = git(f"{spec.git} is no git repository", "rev-parse", "--absolute-git-dir")
    ends = spec.range.split("..")
    if len(ends) != 2 or ends[1].startswith("."):
        raise ValueError(f"write the range '{spec.range}' as OLD..NEW, such as v1.0..main")
    names = [end.strip() or "HEAD" for end in ends]
    verify = ("rev-parse", "--verify", "--quiet", "--end-of-options")
    old, new = (git(f"{spec.git} has no commit '{name}'", *verify, f"{name}^{{commit}}") for name in names)
    base = git(f"{' and '.join(names)} have no common history", "merge-base", old, new)
    if base == new:
        raise ValueError(f"{names[1]} has no commit that {names[0]} lacks; the older one goes first")

    def log(*arguments: str) -> list[tuple[str, ...]]:
        """Return each commit's name, its parents' names and its subject, the oldest first."""
        options = ("--no-show-signature", "--format=%H%x00%P%x00%s", "--reverse")
        text = git("cannot list the commits", "log", *options, *arguments, "--")
        return [tuple(line.split("\0")) for line in text.split("\n") if line]

    # The older end may be on a branch of its own, as the tag of a release often is.
    sides = (log("--topo-order", f"-{MOST_VERSIONS + 1}", f"{base}..{end}") for end in (old, new))
    lines = list(dict.fromkeys(chain(log("-1", base), *sides)))
    if len(lines) > MOST_VERSIONS:
        raise ValueError(f"{spec.range} has more than {MOST_VERSIONS:,} commits; choose a shorter range")
    listed = {line[0] for line in lines}
    outside = dict.fromkeys(name for line in lines[1:] for name in line[1].split() if name not in listed)
    forks = log("--no-walk=sorted", *outside) if outside and with_forks else []
    places = {line[0]: place for place, line in enumerate((*forks, *lines))}
    parents: list[list[int]] = [*([] for _ in forks), list(range(len(forks)))]
    parents += [[places[name] for name in line[1].split() if name in places] for line in lines[1:]]
    return History(list(places), top, [line[2] for line in (*forks, *lines)], parents, len(forks))


def _for_other_pythons(log: str) -> Iterator[str]:
    """Yield the releases whose wheels pip passed over, though they are for this kind of machine."""
    platforms = {"any", *platform_tags()}
    for name in re.findall(r"none of the wheel's tags .*?([^/\s]+\.whl)", log):
        with suppress(ValueError):
            _, version, _, tags = parse_wheel_filename(unquote(name))
            if not version.is_prerelease and any(tag.platform in platforms for tag in tags):
                yield str(version)


@cache
def published(package: str) -> list[str]:
    """List them oldest first, less pre-releases and yanked ones. A row may have another Python than ours."""
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]*", package):
        raise ValueError(f"'{package}' is no package name")
    pip = (sys.executable, "-m", "pip", "index", "versions", "--json", "--ignore-requires-python")
    with tempfile.NamedTemporaryFile("r", errors="replace") as log:
        reply = ask(*pip, "--log", log.name, package, seconds=_SECONDS)
        names = [] if reply.status else json.loads(reply.text)["versions"]
        by_version = {Version(name): name for name in (*_for_other_pythons(log.read()), *names)}
    if not by_version:
        raise ValueError(f"pip finds no package '{package}' in its index ({last_line(reply.complaint)})")
    return [by_version[version] for version in sorted(by_version)]


def releases(spec: Releases) -> History:
    low, high = (Version(end) if end else None for end in (spec.min, spec.max))
    every = published(spec.pypi)
    names = [name for name in every if (low or Version(name)) <= Version(name) <= (high or Version(name))]
    if len(names) < 2:
        raise ValueError(
            f"{spec.pypi} has {len(names)} such release(s); they run from {every[0]} to {every[-1]}"
        )
    return History(names)
