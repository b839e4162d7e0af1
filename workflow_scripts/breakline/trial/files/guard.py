"""Runs a trial or a build under the observer, and undoes what it changed outside its own folders."""

import os
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from breakline.locks import Claim, claimed, locked
from breakline.model.outcomes import Outcome
from breakline.trial.files.originals import ORIGINALS, TOUCH_SECONDS, forget, originals_in, recover, restore
from breakline.trial.files.working_copy import WorkingCopy
from breakline.trial.observer import library
from breakline.trial.observer.notes import Note, NoteReader, Notes, new_notes_path
from breakline.trial.prepare.software import Unavailable

_TAKE_TURNS = "turns"  # While any job has this claim, all run their trials one at a time.
_MOST_ATTEMPTS = 20
_PAUSE = 0.2
_OF_A_JOB = ("TMPDIR", "SLURM_TMPDIR", "LOCAL_SCRATCH")
_COPY_PAIRS = (
    'while [ $# -gt 0 ]; do mkdir -p "${2%/*}"; cp -Pp --remove-destination "$1" "$2" || exit; shift 2; done'
)
_T = TypeVar("_T")


@dataclass
class Room:
    """The folders of one trial or build."""

    copy: WorkingCopy | None  # Without one it runs in the study's folder, and nothing is undone.
    own: Sequence[Path]  # It may change these freely too.
    keep_in: Path
    placed: Mapping[str, str] = field(default_factory=dict)  # These outside paths get those files meanwhile.
    is_in_container: bool = False
    is_new_file_kept: Callable[[Path], bool] = lambda _: False  # Such a one stays where it was made.


@dataclass(frozen=True)
class Watch:
    notes: str
    variables: Callable[[Mapping[str, str]], dict[str, str]]


class Guard:
    """There is one for each job."""

    def __init__(self, results: Path, folder: Path, restore_on_other_nodes: Callable[..., None]) -> None:
        """`results` holds all campaigns, and `folder` is the study's own."""
        self._originals, self._folder = results.resolve() / ORIGINALS, folder
        self._restore_on_other_nodes = restore_on_other_nodes
        self.owner = os.urandom(4).hex()
        self._claims = [Claim(self._originals, self.owner, TOUCH_SECONDS, is_released_at_exit=False)]
        self._news = self._originals / f"{self.owner}.news"  # Other jobs list here what they have changed.
        self.library = library.compiled("observer", results)
        recover(self._originals)

    def close(self) -> None:
        for path in (self._news, *self._originals.glob(f"{self.owner}.link-*")):
            path.unlink(missing_ok=True)
        if not any(each.owner == self.owner for each in originals_in(self._originals)):
            self._claims[0].release()
        for claim in self._claims[1:]:
            claim.release()

    def run(self, room: Room, work: Callable[[Watch], tuple[_T, Notes]]) -> tuple[_T, Notes] | None:
        """Return None if another trial changed a file that this one used. From then on, trials take turns."""
        takes_turns = not room.copy or any(
            name.startswith(_TAKE_TURNS) for name in os.listdir(self._originals)
        )
        lock = "turn" if room.copy else f"turn-{self._folder.stat().st_ino}"
        with locked(self._originals, lock) if takes_turns else nullcontext():
            self._news.unlink(missing_ok=True)
            notes, began = Notes(), time.time()
            try:
                notes = self._place(room)
                result = None
                if not notes.of(Note.BUSY):
                    result, of_work = work(self._watch(room, saves_originals=bool(room.copy)))
                    of_work.paths |= dict.fromkeys(Note.CHANGED_OUTSIDE + path for path in room.placed)
                    notes = of_work
            finally:
                by_others = self._undo(room, notes, began)
        used = {os.path.realpath(entry[1:]) for entry in notes.paths} if by_others and room.copy else set()
        if contested := {*notes.of(Note.BUSY), *(used & by_others)}:
            self._claims += [Claim(self._originals, _TAKE_TURNS)] if len(self._claims) == 1 else []
            self._wait_until_put_back(contested)
            return None
        return result, notes  # type: ignore[return-value]

    def _wait_until_put_back(self, paths: set[str]) -> None:
        while {each.owner for each in originals_in(self._originals) if str(each.path) in paths} & claimed(
            self._originals
        ) - {self.owner}:
            time.sleep(_PAUSE)

    def _watch(self, room: Room, *, saves_originals: bool) -> Watch:
        notes, copy = new_notes_path(), room.copy
        places = (
            self.owner,
            self._originals if saves_originals else "",
            *((copy.mirror, copy.path) if copy else ("", "")),
        )

        def variables(given: Mapping[str, str]) -> dict[str, str]:
            given = {**given, "PWD": str(copy.path)} if copy else dict(given)
            if not self.library or room.is_in_container:
                return given
            named = {Path(given[name]).resolve() for name in _OF_A_JOB if given.get(name)}
            of_job = [
                each for each in named if each != Path("/tmp") and not self._folder.is_relative_to(each)
            ]
            return library.observed(given, self.library, notes, places, room.own, [self._folder, *of_job])

        return Watch(notes, variables)

    def _place(self, room: Room) -> Notes:
        """Copy under the observer, so that the originals are saved as for any other change."""
        if not room.placed:
            return Notes()
        if not self.library:
            raise Unavailable(f"needs a C compiler, to put {min(room.placed)} in place and back")
        watch = self._watch(Room(room.copy, room.own, room.keep_in), saves_originals=True)
        pairs = [word for path, source in room.placed.items() for word in (source, path)]
        done = subprocess.run(
            ["sh", "-c", _COPY_PAIRS, "sh", *pairs], env=watch.variables(os.environ), capture_output=True
        )
        notes = NoteReader(watch.notes).finish()
        if done.returncode and not notes.of(Note.BUSY):
            raise Unavailable(os.fsdecode(done.stderr).strip(), Outcome.INFRASTRUCTURE)
        return notes

    def _undo(self, room: Room, notes: Notes, began: float) -> set[str]:
        """Return the paths that other trials have changed meanwhile."""
        every = originals_in(self._originals)
        own = [each for each in every if each.owner == self.owner]
        # A daemon may make a file for the trial and remove it again, as Slurm does for PMIx.
        replaced = {Path(path).name for path in notes.of(Note.REPLACED)}
        lent = [
            str(each.path) for each in own if each.mark[3] > began * 1e9 and each.path.name not in replaced
        ]
        if own:
            here = [each for each in own if each.is_within_reach]
            staying = [
                str(each.path) for each in here if not each.mark[0] and room.is_new_file_kept(each.path)
            ]
            for path, source in room.placed.items():
                with suppress(OSError):
                    if os.lstat(path).st_mtime_ns == os.lstat(source).st_mtime_ns:
                        os.unlink(path)
            restore(here, room.keep_in, {*notes.changed_by_others, *staying}, lent)
            for other in {name for name in claimed(self._originals) if len(name) == len(self.owner)} - {
                self.owner
            }:
                with (self._originals / f"{other}.news").open("ab") as file:
                    file.write(b"".join(os.fsencode(each.path) + b"\0" for each in own))
            forget(here)
        if notes.of(Note.BUSY):
            recover(self._originals)
        if notes.of(Note.BUSY) or any(os.path.lexists(each.record) for each in own):
            self._restore_on_other_nodes(str(self._originals), self.owner, str(room.keep_in), *lent)
        by_others = {str(each.path) for each in every if each.owner != self.owner}
        with suppress(FileNotFoundError):
            by_others.update(os.fsdecode(self._news.read_bytes()).split("\0"))
        return by_others

    def until_undisturbed(self, attempt: Callable[[], _T | None]) -> _T:
        for _ in range(_MOST_ATTEMPTS):
            if (result := attempt()) is not None:
                return result
        cause = f"other jobs keep changing the files that it uses; see {self._originals}"
        raise Unavailable(cause, Outcome.INFRASTRUCTURE)


def restore_here(originals: str, owner: str, keep_in: str, *lent: str) -> None:
    """Put back what lies on this node's own disks."""
    own = [each for each in originals_in(Path(originals)) if each.owner == owner and each.is_within_reach]
    restore(own, Path(keep_in), (), lent)
    forget(own)
    recover(Path(originals))


def require_all_saved(notes: Notes) -> None:
    read_instead = {Path(path).name for path in notes.of(Note.READ_INSTEAD)}
    for path in (path for path in notes.of(Note.NOT_SAVED) if Path(path).name not in read_instead):
        raise Unavailable(
            f"it was kept from changing {path}, since no copy of that could be saved first; "
            "let it write to a new file, or set `workdir: shared`",
            Outcome.INFRASTRUCTURE,
        )
