"""Puts back the files that a trial changed outside its own folders, as observer/originals.h recorded them."""

import os
import shutil
import socket
import stat
import sys
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from breakline.locks import claimed, locked
from breakline.trial.observer.library import SEPARATOR
from breakline.trial.observer.notes import NoteReader
from breakline.trial.watch import procfs

ORIGINALS = ".originals"  # It lies in the folder of all campaigns.
ELSEWHERE = "_elsewhere"  # It holds a trial's files from outside its folder, under their whole paths.
TOUCH_SECONDS = 1  # A job's claim shows when it was last alive.
_LAST_WRITES = 3  # A trial may outlive that sign by so many seconds.
_LARGEST_MOVED = 64 * 2**20  # A larger file is not moved to another file system.
_MOST_WATCHED = 200
_Mark = tuple[int, int, int, int]


def _mark(path: str | Path) -> _Mark:
    """Return the mode, inode, size and time. All are 0 if nothing is there."""
    with suppress(OSError):
        status = os.lstat(path)
        return status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns
    return 0, 0, 0, 0


class Original(NamedTuple):
    record: Path
    owner: str
    mark: _Mark
    host: str
    disk: str  # It is empty on a network file system.
    path: Path

    @property
    def saved(self) -> Path:
        return self.record.with_suffix(".saved")

    @property
    def is_within_reach(self) -> bool:
        """Tell whether this machine sees the disk on which the file lies."""
        if not self.disk or self.host == socket.gethostname():
            return True
        folder = next(each for each in self.path.parents if each.exists())
        boot = procfs.read("sys/kernel/random", "boot_id")[:8].decode()
        return self.disk == f"{boot}-{folder.stat().st_dev}"


def originals_in(folder: Path) -> list[Original]:
    """Return the records, each folder before its entries."""
    found = []
    with suppress(FileNotFoundError):
        for name in filter(str.isalnum, os.listdir(folder)):
            with suppress(OSError):  # Another job has just put it back.
                owner, mode, inode, size, time, host, disk, path = os.readlink(folder / name).split(
                    SEPARATOR, 7
                )
                mark = int(mode), int(inode), int(size), int(time)
                found.append(Original(folder / name, owner, mark, host, disk, Path(path)))
    return sorted(found, key=lambda each: each.path)


def _free_place(folder: Path, path: Path) -> Path:
    place = folder / path.relative_to("/")
    while os.path.lexists(place):
        place = place.with_name(f"{place.name}~")
    try:
        place.parent.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError):
        return _free_place(folder.with_name(f"{folder.name}~"), path)
    return place


def _move_away(path: Path, keep_in: Path, new_folders: Collection[Path]) -> None:
    """A large file stays on its own file system, in a hidden folder that the kept link points to."""
    place, status = _free_place(keep_in / ELSEWHERE, path), path.lstat()
    if status.st_size > _LARGEST_MOVED and status.st_dev != place.parent.stat().st_dev:
        old_folder = next(each for each in path.parents if each not in new_folders)
        hidden = _free_place(old_folder / ".breakline" / keep_in.name, "/" / path.relative_to(old_folder))
        place.symlink_to(path.rename(hidden))
    elif stat.S_ISFIFO(status.st_mode):
        path.unlink()
    else:
        shutil.move(path, place)


def _take_away(original: Original, keep_in: Path, new_folders: Collection[Path]) -> None:
    """Clear the path of what the trial left there."""
    path, now = original.path, _mark(original.path)
    if stat.S_ISDIR(now[0]):
        if not stat.S_ISDIR(original.mark[0]):
            with suppress(OSError):  # It holds a file that someone else has put there.
                path.rmdir()
    elif now[0] and _was_rewritten_in_place(original):
        with suppress(OSError):  # A full disk must not keep the original from its place.
            shutil.copy2(path, _free_place(keep_in / ELSEWHERE, path))
    elif now[0]:
        _move_away(path, keep_in, new_folders)


def _was_rewritten_in_place(original: Original) -> bool:
    """Such a file is rewritten again, so that it keeps its owner and its other names."""
    mode, inode, *_ = _mark(original.path)
    is_same_file = stat.S_ISREG(mode) and stat.S_ISREG(original.mark[0]) and inode == original.mark[1]
    return is_same_file and _mark(original.saved)[1] != inode


def _put_back(original: Original) -> None:
    path, (mode, _, _, time) = original.path, original.mark
    if stat.S_ISDIR(mode):
        path.mkdir(parents=True, exist_ok=True)
    elif _was_rewritten_in_place(original):
        with suppress(PermissionError):
            path.chmod(mode | stat.S_IWUSR)
        shutil.copyfile(original.saved, path)
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        if os.path.lexists(path):
            raise FileExistsError(f"{path} is in the way")
        shutil.move(original.saved, path)
    with suppress(PermissionError):  # It is another user's.
        if not stat.S_ISLNK(mode):
            path.chmod(stat.S_IMODE(mode))
        os.utime(path, ns=(time, time), follow_symlinks=False)


def _leave_as_it_is(original: Original, keep_in: Path, why: str) -> None:
    if os.path.lexists(original.saved):
        place = shutil.move(original.saved, _free_place(keep_in / f"{ELSEWHERE}.before", original.path))
        print(
            f"breakline: {original.path} {why}. What it held before the trial is in {place}", file=sys.stderr
        )


def restore(
    originals: Iterable[Original],
    keep_in: Path,
    changed_by_others: Collection[str],
    lent: Collection[str] = (),
) -> None:
    """Move what the trial wrote to `keep_in`, and put the originals back. The records are left.

    Another program wrote the `lent` files during the trial. If it has removed one too, that stays gone.
    """
    changed = []
    for each in originals:
        # A file whose saving was cut short has not been touched.
        is_recorded = not each.mark[0] or stat.S_ISDIR(each.mark[0]) or os.path.lexists(each.saved)
        if str(each.path) in lent and not os.path.lexists(each.path):
            continue
        if str(each.path) in changed_by_others:
            _leave_as_it_is(each, keep_in, "was changed by someone else too, and stays as it is")
        elif is_recorded and _mark(each.path) != each.mark:
            changed.append(each)
    new_folders = {each.path for each in changed if not each.mark[0]}
    for each in reversed(changed):
        with suppress(FileNotFoundError):
            _take_away(each, keep_in, new_folders)
    for each in (each for each in changed if each.mark[0]):
        try:
            _put_back(each)
        except OSError as error:
            _leave_as_it_is(each, keep_in, f"could not be put back ({error})")


def forget(originals: Iterable[Original]) -> None:
    for each in originals:
        for path in (each.saved, each.record.with_suffix(".saved~"), each.record):
            path.unlink(missing_ok=True)


def recover(folder: Path) -> None:
    """Put back what killed jobs have changed. A file that is newer than its job's end is a person's."""
    if not originals_in(folder):
        return
    with locked(folder, "recovering"):
        every = originals_in(folder)
        for owner in {each.owner for each in every} - claimed(folder):
            own = [each for each in every if each.owner == owner and each.is_within_reach]
            last_alive = max((path.stat().st_mtime for path in folder.glob(f"{owner}@*")), default=0)
            marks = {str(each.path): _mark(each.path) for each in own}
            newer = [
                path
                for path, (mode, _, _, time) in marks.items()
                if time / 1e9 > last_alive + _LAST_WRITES and not stat.S_ISDIR(mode)
            ]
            restore(own, folder.parent / "interrupted" / owner, newer)
            forget(own)


def restore_here(originals: str, owner: str, keep_in: str, *lent: str) -> None:
    """Put back what lies on this node's own disks."""
    own = [each for each in originals_in(Path(originals)) if each.owner == owner and each.is_within_reach]
    restore(own, Path(keep_in), (), lent)
    forget(own)
    recover(Path(originals))


def _closed(paths: Collection[str], pids: Collection[int]) -> set[str]:
    """Return the paths that none of these processes has open or mapped."""
    held = procfs.open_files(pids)
    inodes = {_mark(path)[1] for path in held if path.startswith("/")} - {0}
    return {path for path in set(paths) - held - procfs.mapped_files(pids) if _mark(path)[1] not in inodes}


class OthersWrites:
    """It sees a file change after the trial has closed it, which shows that someone else wrote it."""

    def __init__(self) -> None:
        self._as_left: dict[str, _Mark | None] = {}  # None stands for a file that the trial may still write.
        self._seen_closed = set[str]()

    def look(self, notes: NoteReader, pids: Collection[int]) -> None:
        """A file is settled once two looks have found it closed, since one may miss a new child."""
        busy = dict.fromkeys(notes.read())
        # A write through a hard link changes the file under each of its names.
        inodes = {_mark(path)[1] for path in busy} - {0}
        busy |= {path: None for path, left in self._as_left.items() if left and left[1] in inodes}
        self._as_left |= busy
        unsettled = [path for path, mark in self._as_left.items() if mark is None][:_MOST_WATCHED]
        closed = _closed(unsettled, pids) if unsettled and not notes.is_changing_outside else set()
        self._as_left |= {path: _mark(path) for path in closed & self._seen_closed - set(busy)}
        self._seen_closed = closed

    def found(self) -> list[str]:
        settled = ((path, left, _mark(path)) for path, left in self._as_left.items() if left)
        return [path for path, left, now in settled if stat.S_ISREG(now[0]) and now[1:] != left[1:]]
