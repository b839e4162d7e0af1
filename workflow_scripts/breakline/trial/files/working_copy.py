"""A private copy of the study's folder. It lies in a mirror of the folders above, so that ../x resolves."""

import fcntl
import os
import shutil
import stat
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from breakline.errors import UserError
from breakline.paths import WORK
from breakline.study.inputs import is_environment, is_source

MOST_ENTRIES = 250_000  # Each entry of the study's folder itself needs at least a link.
_LARGEST_COPIED = 64 * 2**20
_MOST_BYTES = 512 * 2**20
_MOST_IN_A_SUBFOLDER = 1000
_MOST_NEIGHBOURS = 1000  # The observer links further ones when they are first named.
_CLONE_FILE = 0x40049409
_OF_OUR_OWN = (".snakemake", ".observer", ".originals")
_Mark = tuple[int, ...]


def _mark(path: str) -> _Mark:
    """Return what any change to a file or to the entries of a folder would alter."""
    try:
        status = os.lstat(path)
    except OSError:
        return ()
    return status.st_mode, status.st_size, status.st_mtime_ns, status.st_ino, status.st_ctime_ns


def _names(folder: str, most: int | None = None) -> list[str]:
    with suppress(OSError), os.scandir(folder) as entries:
        return [entry.name for entry in islice(entries, most)]
    return []


def _holds_more_than(folder: str, most: int) -> bool:
    waiting = [folder]
    while waiting and most >= 0:
        with suppress(OSError), os.scandir(waiting.pop()) as listing:
            entries = list(islice(listing, most + 1))
            most -= len(entries)
            waiting += [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
    return most < 0


def _is_tooling(folder: str) -> bool:
    return folder.endswith("/.git") or is_environment(folder)


def _is_ours(folder: str) -> bool:
    """Tell whether this folder holds nothing but Breakline's results."""
    if Path(folder).name in _OF_OUR_OWN or os.path.isdir(f"{folder}/{WORK}"):
        return True
    is_of_results = os.path.isdir(f"{folder}/.originals")
    return is_of_results and all(_is_ours(f"{folder}/{name}") for name in _names(folder))


def _clone(source: str, target: str) -> bool:
    with open(source, "rb") as original, open(target, "wb") as copy, suppress(OSError):
        fcntl.ioctl(copy, _CLONE_FILE, original.fileno())
        return True
    os.unlink(target)
    return False


def remove(path: str | Path) -> None:
    """Remove a file or a tree, also one that a trial has made read-only."""
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path, ignore_errors=True)
        for folder, subfolders, _ in os.walk(path):
            for inner in (folder, *(f"{folder}/{name}" for name in subfolders)):
                if not os.path.islink(inner):
                    with suppress(OSError):
                        os.chmod(inner, 0o700)
        shutil.rmtree(path, ignore_errors=True)
    else:
        Path(path).unlink(missing_ok=True)


def require_few_entries(folder: Path) -> None:
    if len(_names(str(folder), MOST_ENTRIES + 1)) > MOST_ENTRIES:
        raise UserError(
            f"{folder} itself holds over {MOST_ENTRIES:,} files, too many to give each trial its own folder; "
            "move them into a subfolder, which is linked as a whole, or set `workdir: shared`"
        )


class _Entry(NamedTuple):
    source: str
    source_mark: _Mark
    mark: _Mark


class WorkingCopy:
    """Names are paths from the study's folder, which is itself the empty name."""

    def __init__(
        self,
        folder: Path,
        mirror: Path,
        left_out: Collection[str],
        products: Mapping[str, str],
        most_files: int,
    ) -> None:
        """`products` name what a build or a deck puts in the place of the user's own entries."""
        self.mirror, self.path = mirror, Path(f"{mirror}{folder}")
        self._folder, self._left_out, self.products = str(folder), left_out, products
        self._files_left, self._bytes_left = most_files, _MOST_BYTES
        self._most_in_a_subfolder = max(most_files // 5, _MOST_IN_A_SUBFOLDER)
        self._product_folders = {str(parent) for name in products for parent in Path(name).parents}
        self._copied: dict[str, _Entry] = {}
        self._children: dict[str, set[str]] = {}  # Each folder that was copied has its names here.
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._place("", self._folder)
        link_again(folder, mirror, ())

    def _at(self, name: str) -> str:
        return f"{self.path}/{name}".removesuffix("/")

    def _source_of(self, name: str) -> str:
        parent, _, last = name.rpartition("/")
        if name in self.products or not name:
            return self.products.get(name, self._folder)
        return f"{self._copied[parent].source}/{last}"

    def _place(self, name: str, source: str) -> bool:
        """Copy or link one entry. Return whether it belongs in the copy."""
        target, mark = self._at(name), _mark(source)
        is_folder = bool(mark) and stat.S_ISDIR(mark[0])
        if not mark or source in self._left_out or (name and is_folder and _is_ours(source)):
            return False
        if stat.S_ISLNK(mark[0]):
            points_to = os.readlink(source)
            is_inward = f"{points_to}/".startswith(f"{self._folder}/")
            os.symlink(f"{self.mirror}{points_to}" if is_inward else points_to, target)
        elif is_folder and (not name or name in self._product_folders or self._fits(source)):
            self._place_folder(name, source, mark)
        elif not (stat.S_ISREG(mark[0]) and self._copy_file(source, target, mark[1])):
            os.symlink(source, target)
        return True

    def _fits(self, folder: str) -> bool:
        most = min(self._files_left, self._most_in_a_subfolder)
        return (
            os.access(folder, os.R_OK | os.X_OK)
            and not _is_tooling(folder)
            and not _holds_more_than(folder, most)
        )

    def _place_folder(self, name: str, source: str, mark: _Mark) -> None:
        os.mkdir(self._at(name), stat.S_IMODE(mark[0]) | 0o700)
        self._copied[name] = _Entry(source, mark, ())
        own = (Path(each).name for each in self.products if each.rpartition("/")[0] == name)
        entries, names = {*_names(source), *own}, set[str]()
        is_crowded = len(entries) > self._files_left
        for last in sorted(entries):
            inner = f"{name}/{last}" if name else last
            is_plain = is_crowded and inner not in self.products and inner not in self._product_folders
            if is_plain and not is_source(last) and not os.path.isdir(f"{source}/{last}"):
                os.symlink(f"{source}/{last}", self._at(inner))
            elif not self._place(inner, self._source_of(inner)):
                continue
            names.add(last)
        self._children[name] = names
        self._settle(name)

    def _settle(self, folder: str) -> None:
        """Give a folder its old time, so that even a change within the same tick of the clock shows."""
        entry = self._copied[folder]
        os.utime(self._at(folder), ns=(entry.source_mark[2],) * 2)
        self._copied[folder] = entry._replace(mark=_mark(self._at(folder)))

    def _copy_file(self, source: str, target: str, size: int) -> bool:
        mark = _mark(source)
        is_small = size <= min(_LARGEST_COPIED, self._bytes_left) and self._files_left > 0
        try:
            if is_small or (is_source(source) and size <= _LARGEST_COPIED):
                shutil.copyfile(source, target)
                self._files_left, self._bytes_left = self._files_left - 1, self._bytes_left - size
            elif size <= _LARGEST_COPIED or not _clone(source, target):
                return False
        except (PermissionError, FileNotFoundError):
            return False
        os.chmod(target, stat.S_IMODE(mark[0]))
        os.utime(target, ns=(mark[2], mark[2]))
        self._copied[target.removeprefix(f"{self.path}/")] = _Entry(source, mark, _mark(target))
        return True

    def names(self) -> list[str]:
        """Return the names of the files and links."""
        every = (f"{folder}/{last}".lstrip("/") for folder, names in self._children.items() for last in names)
        return [name for name in every if name not in self._children]

    def is_stale(self, name: str, *, content: bool) -> bool:
        """Tell whether the user has made or removed this file since the copy, or changed its `content`."""
        if name in self._children:
            return False
        if entry := self._copied.get(name):
            now = _mark(entry.source)
            return not now or (content and now[:3] != entry.source_mark[:3])
        parent, _, last = name.rpartition("/")
        if parent not in self._children:
            return bool(name) and self.is_stale(parent, content=content)
        source = self._source_of(name)
        is_new = last not in self._children[parent] and os.path.lexists(source)
        return is_new and source not in self._left_out and not _is_ours(source)

    def changes(self, written: Iterable[str] = ()) -> list[str]:
        """Return the topmost entries that were made, changed or removed.

        A network file system shows what other nodes have `written` only once it is opened again.
        """
        touched = {each for name in written for each in (name, name.rpartition("/")[0])}
        for name in touched & self._copied.keys():
            with suppress(OSError):
                os.close(os.open(self._at(name), os.O_RDONLY | os.O_NONBLOCK))
        changes, replaced = list[str](), set[str]()
        for name, entry in self._copied.items():  # A folder comes before its entries.
            if name.rpartition("/")[0] in replaced:
                replaced.add(name)
            elif (mark := _mark(self._at(name))) == entry.mark:
                continue
            elif name in self._children and (mark[:1], mark[3:4]) == (entry.mark[:1], entry.mark[3:4]):
                changes += self._changed_links(name)
            else:
                changes.append(name)
                replaced.add(name)
        return changes

    def _changed_links(self, folder: str) -> list[str]:
        """Return the entries of a folder that are new, and its links that are changed or gone."""
        with os.scandir(self._at(folder)) as listing:
            found = {each.name: each for each in listing}
        inner = {
            f"{folder}/{last}".lstrip("/"): found.get(last) for last in self._children[folder] | found.keys()
        }
        return [
            name for name in inner if name not in self._copied and not self._is_as_linked(name, inner[name])
        ]

    def _is_as_linked(self, name: str, found: os.DirEntry[str] | None) -> bool:
        parent, _, last = name.rpartition("/")
        if not found or last not in self._children[parent] or not found.is_symlink():
            return False
        if len(self._children[parent]) > _MOST_NEIGHBOURS:
            return True
        source, points_to = self._source_of(name), os.readlink(found.path)
        return points_to == source or (
            os.path.islink(source) and points_to.removeprefix(str(self.mirror)) == os.readlink(source)
        )

    def remove_all_but(self, changes: Collection[str]) -> list[str]:
        """Remove the topmost entries that hold no change, and return their names."""
        above = {str(parent) for name in changes for parent in Path(name).parents} & self._children.keys()
        above.add("")
        inner = (f"{folder}/{last}".lstrip("/") for folder in above for last in self._children[folder])
        unchanged = sorted(set(inner) - above - set(changes))
        for name in unchanged:
            remove(self._at(name))
        return unchanged

    def unlink_vanished(self, paths: Iterable[str]) -> None:
        """Remove the mirror's links to those of these outside paths that no longer exist."""
        for path in paths:
            if Path(path).parent in Path(self._folder).parents and not os.path.lexists(path):
                remove(f"{self.mirror}{path}")

    def _forget(self, name: str) -> None:
        entry = self._copied.pop(name, None)
        if name in self._children:
            for last in self._children.pop(name):
                self._forget(f"{name}/{last}".lstrip("/"))
        elif entry:
            self._files_left += 1
            self._bytes_left += entry.source_mark[1]

    def reset(self, changes: Collection[str], keep_in: Path) -> None:
        """Move these entries to `keep_in`, and put the user's own in their places."""
        for name in changes:
            path = self._at(name)
            if os.path.lexists(path) and not _is_bytecode(path):
                target = keep_in / (name or self.path.name)
                target.parent.mkdir(parents=True, exist_ok=True)
                remove(target)
                with suppress(OSError):  # A full disk must not cost the trial.
                    shutil.move(path, target)
            remove(path)
            self._forget(name)
            parent, _, last = name.rpartition("/")
            if not name:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                self._place("", self._folder)
            elif last in self._children[parent] and not self._place(name, self._source_of(name)):
                self._children[parent].remove(last)
        for folder in {name.rpartition("/")[0] for name in changes}:
            self._settle(folder)


def _is_bytecode(path: str) -> bool:
    is_cache = path.endswith("/__pycache__")
    return all(name.endswith(".pyc") for name in _names(path)) if is_cache else path.endswith(".pyc")


def link_again(folder: Path, mirror: Path, names: Iterable[str]) -> None:
    """Link the entries of the folders above the study's, and these in it, unless the mirror has them."""
    neighbours = (above / name for above in folder.parents for name in _names(str(above), _MOST_NEIGHBOURS))
    for path in (*neighbours, *(folder / name for name in names)):
        with suppress(OSError):
            os.symlink(path, f"{mirror}{path}")
