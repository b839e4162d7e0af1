"""Axes of git commits and of PyPI releases. They are listed once, when the study is read."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from urllib.parse import unquote

from packaging.tags import platform_tags
from packaging.utils import parse_wheel_filename
from packaging.version import InvalidVersion, Version
from pydantic import Field

from breakline.study.fields import Model
from breakline.study.inputs import locate
from breakline.text import last_line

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
    """The versions of an axis, each after its parents."""

    names: list[str]
    repository: str = ""  # empty for releases
    subjects: list[str] = field(default_factory=list)
    parents: list[list[int]] = field(default_factory=list)  # empty if each follows the one before
    first: int = 0  # where the range begins. Before it stand the older commits at which its branches left.


def _output(*command: str | Path) -> str:
    try:
        done = subprocess.run(
            command, capture_output=True, errors="replace", timeout=_SECONDS, stdin=subprocess.DEVNULL
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ValueError(str(error)) from None
    if done.returncode:
        raise ValueError(last_line(done.stderr))
    return done.stdout.rstrip("\n")


def commits(spec: Commits, folder: Path, *, with_forks: bool = True) -> History:
    """A branch that left before the range began may carry an older bug, so its fork is listed too."""
    if not shutil.which("git"):
        raise ValueError("an axis of commits needs git, which is not on the PATH")
    repository = locate(folder, spec.git).resolve()

    def git(problem: str, *arguments: str) -> str:
        try:
            return _output("git", "-C", repository, *arguments)
        except ValueError as error:
            raise ValueError(f"{problem}{f' ({error})' * bool(str(error))}") from None

    top = git(f"{spec.git} is no git repository", "rev-parse", "--absolute-git-dir")
    if len(ends := spec.range.split("..")) != 2 or ends[1].startswith("."):
        raise ValueError(f"write the range '{spec.range}' as OLD..NEW, such as v1.0..main")
    names = [end.strip() or "HEAD" for end in ends]
    old, new = (
        git(
            f"{spec.git} has no commit '{name}'",
            "rev-parse",
            "--verify",
            "--quiet",
            "--end-of-options",
            f"{name}^{{commit}}",
        )
        for name in names
    )
    base = git(f"{' and '.join(names)} have no common history", "merge-base", old, new)
    if base == new:
        raise ValueError(f"{names[1]} has no commit that {names[0]} lacks; the older one goes first")
    log = ("log", "--no-show-signature", "--format=%H%x00%P%x00%s")
    listing = (*log, "--topo-order", "--reverse", f"-{MOST_VERSIONS + 1}")
    # The older end may be on a branch of its own, as the tag of a release often is.
    parts = [
        git("cannot read a commit", *log, "-1", base, "--"),
        git("cannot list the commits", *listing, f"{base}..{old}", "--"),
        git("cannot list the commits", *listing, f"{base}..{new}", "--"),
    ]
    lines = list({line: line.split("\0") for part in parts if part for line in part.split("\n")}.values())
    if len(lines) > MOST_VERSIONS:
        raise ValueError(f"{spec.range} has more than {MOST_VERSIONS:,} commits; choose a shorter range")
    forks = []
    if with_forks:
        listed = {line[0] for line in lines}
        outside = dict.fromkeys(name for line in lines[1:] for name in line[1].split() if name not in listed)
        if outside:
            found = git("cannot read a commit", *log, "--no-walk=sorted", "--reverse", *outside, "--")
            forks = [line.split("\0") for line in found.split("\n")]
    return _history_of(forks, lines, top)


def _history_of(forks: list[list[str]], lines: list[list[str]], repository: str) -> History:
    """Each has a commit's name, its parents' and its subject."""
    places = {name: place for place, (name, *_) in enumerate((*forks, *lines))}
    parents: list[list[int]] = [[] for _ in forks]
    parents.append(list(range(len(forks))))
    for _, names, _ in lines[1:]:
        parents.append([places[name] for name in names.split() if name in places])
    return History(list(places), repository, [line[2] for line in (*forks, *lines)], parents, len(forks))


def _for_other_pythons(log: str) -> Iterator[str]:
    """The releases whose wheels pip passed over, though they are for this kind of machine."""
    platforms = {"any", *platform_tags()}
    for name in re.findall(r"none of the wheel's tags .*?([^/\s]+\.whl)", log):
        with suppress(ValueError):
            _, version, _, tags = parse_wheel_filename(unquote(name))
            if not version.is_prerelease and any(tag.platform in platforms for tag in tags):
                yield str(version)


@cache
def published(package: str) -> list[str]:
    """Oldest first, without pre-releases and yanked ones. A row may have another Python than ours."""
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]*", package):
        raise ValueError(f"'{package}' is no package name")
    pip = (sys.executable, "-m", "pip", "index", "versions", "--json", "--ignore-requires-python")
    with tempfile.NamedTemporaryFile("r", errors="replace") as log:
        try:
            names, problem = json.loads(_output(*pip, "--log", log.name, package))["versions"], ""
        except ValueError as error:
            names, problem = [], str(error)
        by_version = {Version(name): name for name in (*_for_other_pythons(log.read()), *names)}
    if not by_version:
        raise ValueError(f"pip finds no package '{package}' in its index ({problem})")
    return [by_version[version] for version in sorted(by_version)]


def releases(spec: Releases) -> History:
    try:
        low, high = (Version(end) if end else None for end in (spec.min, spec.max))
    except InvalidVersion as error:
        raise ValueError(str(error)) from None
    every = published(spec.pypi)
    names = [name for name in every if (low or Version(name)) <= Version(name) <= (high or Version(name))]
    if len(names) < 2:
        raise ValueError(
            f"{spec.pypi} has {len(names)} such release(s); they run from {every[0]} to {every[-1]}"
        )
    return History(names)
