"""Which of the user's files a trial used, and the state in which it found them."""

import hashlib
import os
import re
import stat
import struct
import time
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from breakline.paths import PACKAGE, REPROS
from breakline.study.inputs import code_digest, files_digest, is_source
from breakline.trial.files.working_copy import WorkingCopy
from breakline.trial.observer.notes import Note, Notes

READ, SEEN, LISTED = "read", "seen", "listed"  # The last is followed by the endings of the names that count.
WRITTEN = "written"  # What a trial wrote there has stayed, so that file is no input of any trial.
UNKNOWN = "changed meanwhile"
INSTALLED = re.compile(
    r"^/(usr|s?bin|lib\w*)/|-packages/|/lib(64)?/(python|pypy)[^/]*/|/lib(64)?/[^/]*\.so\b"
)
_BY_ITSELF = re.compile(r"/(run|var/(run|spool|cache|lib|log)|dev)/|.*/__pycache__(/[^/]*\.pyc[^/]*)?$")
_OF_THE_LOADER = re.compile(r"/(ldconfig(\.real)?|ld-[^/]*\.so[.\d]*)$")
_LARGEST_READ = 16 * 2**20
_MOST_ASSUMED = 20_000
_PT_INTERP = 3


class Use(NamedTuple):
    how: str
    name: str  # It is a path from the study's folder or from {repros}, if the file lies there.
    state: str  # It is empty if nothing was there.


def path_of(folder: Path, name: str) -> str:
    is_a_repro = name.startswith("{repros}/")
    return f"{REPROS}{name.removeprefix('{repros}')}" if is_a_repro else os.path.join(folder, name)


@lru_cache(maxsize=2**16)
def _content(path: str, *_mark: int) -> str:
    return f"{files_digest([Path(path)])} {code_digest(Path(path)) if is_source(path) else ''}"


def state_of(how: str, path: str) -> str:
    """Return a digest of the content. A large or installed file is known by its size and time."""
    try:
        status = os.stat(path)
        if how.startswith(LISTED):
            endings = tuple(how.split("/")[1:]) or ""
            names = sorted(
                name for name in os.listdir(path) if name.endswith(endings) and name != "__pycache__"
            )
            return hashlib.sha256(os.fsencode("/".join(names))).hexdigest()[:20]
    except (OSError, ValueError):
        return ""
    if how == SEEN or not stat.S_ISREG(status.st_mode):
        return "there"
    if status.st_size > _LARGEST_READ or INSTALLED.search(path):
        return f"{status.st_size}@{status.st_mtime_ns}"
    content = _content(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return f"{content} runs" if status.st_mode & stat.S_IXUSR else content


@lru_cache(maxsize=4096)
def _is_static(path: str) -> bool:
    with suppress(OSError, struct.error), open(path, "rb") as file:
        header = file.read(4096)
        if header.startswith(b"\x7fELF\x02\x01") and not _OF_THE_LOADER.search(path):
            start, size, count = struct.unpack_from("<32xQ14xHH", header)
            return all(
                struct.unpack_from("<I", header, start + size * at)[0] != _PT_INTERP for at in range(count)
            )
    return False


def unobserved(notes: Notes) -> str:
    """Name a program whose files the observer could not see. The answer is empty if there was none."""
    unseen = [*filter(_is_static, notes.of(Note.EXECUTED)), *notes.of(Note.UNOBSERVED), ""]
    return Path(unseen[0]).name if notes.calls else "its command"


class UseFinder:
    def __init__(self, folder: Path, ours: Collection[Path]) -> None:
        """Files that lie in the folders `ours` are no input."""
        self._folder = folder
        self._ours = tuple(f"{path}/" for path in (*ours, PACKAGE / "trial"))

    def name_of(self, path: str, mirrors: Collection[str]) -> str | None:
        if "/.." in path:
            above, _, rest = path.rpartition("/..")
            path = os.path.realpath(f"{above}/..") + rest if rest[:1] in ("", "/") else path
        for mirror in mirrors:
            path = path.removeprefix(mirror) or "/"
        path = os.path.normpath(path)
        if path.startswith(f"{REPROS}/"):
            return f"{{repros}}{path.removeprefix(str(REPROS))}"
        is_inside = f"{path}/".startswith(f"{self._folder}/")
        name = path.removeprefix(str(self._folder)) if is_inside else path
        if f"{path}/".startswith(self._ours) or _BY_ITSELF.match(name):
            return None
        return name.lstrip("/") if is_inside else name

    def _ways_of_use(self, notes: Notes, mirrors: Collection[str]) -> Iterator[tuple[str, str]]:
        """Yield how each name was used. What a trial reads after it has replaced it is its own."""
        not_inputs = {self.name_of(each, ()) for each in notes.of(Note.APPENDED_OUTSIDE, Note.CACHED)}
        listed: list[str] = []
        endings = defaultdict[str, set[str]](set)
        for kind, name in ((entry[0], self.name_of(entry[1:], mirrors)) for entry in notes.paths):
            if name is None or name in not_inputs:
                continue
            if kind == Note.REPLACED:
                not_inputs.add(name)
            elif kind == Note.LISTED:
                listed.append(name)
            # Python only looks at a source whose bytecode it has.
            elif kind in (Note.READ, Note.EXECUTED) or (
                kind == Note.LOOKED_AT and (is_source(name) or ".so" in name[-12:])
            ):
                endings[os.path.dirname(name)].add(os.path.splitext(name)[1] or os.path.basename(name))
                yield READ, name
            elif kind == Note.LOOKED_AT:
                yield SEEN, name
        # In a folder that holds all sorts of things, only a name like those that were read counts.
        for name in listed:
            path = Path(path_of(self._folder, name))
            if name.endswith("-packages"):
                yield LISTED, name
            elif not INSTALLED.search(f"{path}/"):
                is_mixed = self._folder.is_relative_to(path) or path in (Path("/tmp"), Path.home())
                yield "/".join([LISTED, *sorted(endings[name] or ([".py"] if is_mixed else []))]), name

    def find(
        self, notes: Notes, copy: WorkingCopy | None, mirrors: Collection[str], began: float
    ) -> list[Use]:
        """Call this once the originals are back. Without the observer, the whole folder counts as read."""
        ways = list(self._ways_of_use(notes, mirrors))
        if unobserved(notes):
            names = (
                copy.names() if copy else [each.name for each in os.scandir(self._folder) if each.is_file()]
            )
            ways += [
                (READ, name) for name in sorted(names, key=lambda name: not is_source(name))[:_MOST_ASSUMED]
            ]
        written = {self.name_of(path, mirrors) for path in notes.of(Note.REPLACED, Note.WRITTEN)}
        products = tuple(f"{name}/" for name in copy.products) if copy else ()
        staying = {self.name_of(path, ()) for path in notes.of(Note.APPENDED_OUTSIDE)} if copy else written
        uses = [Use(WRITTEN, name, "") for name in staying if name]
        for how, name in dict.fromkeys(ways):
            if f"{name}/".startswith(products) or name in staying:
                continue
            path = path_of(self._folder, name)
            state = state_of(how, path)
            if how == READ and state != "there" and _has_changed(path, began):
                state = UNKNOWN
            if copy and name[:1] not in "/{" and copy.is_stale(name, content=how == READ):
                state = UNKNOWN
            uses.append(Use(how, name, state))
        return uses


def _has_changed(path: str, since: float) -> bool:
    with suppress(OSError):
        return since < os.stat(path).st_mtime <= time.time()
    return False
