"""Runs a trial or a build under the observer, and undoes what it changed outside its own folders."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from breakline.locks import Claim, claimed, locked
from breakline.model.outcomes import Outcome
from breakline.model.records import End
from breakline.study.schema import Limits
from breakline.trial.files.originals import ORIGINALS, TOUCH_SECONDS, forget, originals_in, recover, restore
from breakline.trial.files.uses import UseFinder
from breakline.trial.files.working_copy import WorkingCopy, remove
from breakline.trial.observer import library
from breakline.trial.observer.notes import Note, Notes
from breakline.trial.prepare.preparation import Preparation
from breakline.trial.prepare.software import Unavailable
from breakline.trial.watch.supervisor import Command, Ran

_TAKE_TURNS = "turns"  # While any job has this claim, all run their trials one at a time.
_MOST_ATTEMPTS = 20
_PAUSE = 0.2
_OF_A_JOB = ("TMPDIR", "SLURM_TMPDIR", "LOCAL_SCRATCH")
_COPY_PAIRS = (
    'while [ $# -gt 0 ]; do mkdir -p "${2%/*}"; cp -Pp --remove-destination "$1" "$2" || exit; shift 2; done'
)
_T = TypeVar("_T")
Observe = Callable[[Command], Command]


@dataclass
class Room:
    """The folders of one trial or build."""

    copy: WorkingCopy | None  # Without one it runs in the study's folder, and nothing is undone.
    own: Sequence[Path]  # It may change these freely too.
    keep_in: Path
    placed: dict[str, str] = field(default_factory=dict)  # These outside paths get those files meanwhile.
    is_in_container: bool = False
    keeps_new_files: bool = False  # Those outside the study's folder then stay where they were made.


class Disturbed(Exception):
    """A run must be repeated, as when another trial has changed a file that it used."""


def until_undisturbed(attempt: Callable[[], _T]) -> _T:
    for _ in range(_MOST_ATTEMPTS):
        with suppress(Disturbed):
            return attempt()
    cause = f"other jobs keep changing the files that it uses; see {ORIGINALS} among the results"
    raise Unavailable(cause, Outcome.INFRASTRUCTURE)


class Guard:
    """There is one for each job."""

    def __init__(self, preparation: Preparation, folder: Path) -> None:
        """`folder` is the study's own."""
        results, scratch = preparation.results.parents[1], preparation.scratch
        self._originals, self._folder = results.resolve() / ORIGINALS, folder
        self._supervisor = preparation.supervisor
        self._left_out = {preparation.config.environments, str(scratch)}  # No copy holds these.
        self.finder = UseFinder(folder, [preparation.results, scratch, results / ".observer"])
        self.owner = os.urandom(4).hex()
        self._claim = Claim(self._originals, self.owner, TOUCH_SECONDS, is_released_at_exit=False)
        self._turns: Claim | None = None
        self._news = self._originals / f"{self.owner}.news"  # Other jobs list here what they have changed.
        self._library = library.compiled("observer", results)
        recover(self._originals)

    def close(self) -> None:
        for path in (self._news, *self._originals.glob(f"{self.owner}.link-*")):
            path.unlink(missing_ok=True)
        if not any(each.owner == self.owner for each in originals_in(self._originals)):
            self._claim.release()
        if self._turns:
            self._turns.release()

    def copy_into(self, mirror: Path, products: Mapping[str, str], most_files: int) -> WorkingCopy:
        remove(mirror)
        return WorkingCopy(self._folder, mirror, self._left_out, products, most_files)

    def run(self, room: Room, work: Callable[[Observe], Ran]) -> Ran:
        """Raise Disturbed if another trial changed a file that this one used. Trials then take turns."""
        takes_turns = any(name.startswith(_TAKE_TURNS) for name in os.listdir(self._originals))
        lock = "turn" if room.copy else f"turn-{self._folder.stat().st_ino}"
        with locked(self._originals, lock) if takes_turns or not room.copy else nullcontext():
            self._news.unlink(missing_ok=True)
            ran, began = Ran(End(), "", Notes()), time.time()
            try:
                if room.placed:
                    ran = self._place(room)
                if not ran.notes.of(Note.BUSY):
                    ran = work(partial(self._observed, room, bool(room.copy)))
                    ran.notes.paths |= dict.fromkeys(Note.CHANGED_OUTSIDE + path for path in room.placed)
            finally:
                by_others = self._undo(room, ran.notes, began)
        contested = set(ran.notes.of(Note.BUSY))
        if by_others and room.copy:
            contested |= by_others.intersection(map(os.path.realpath, ran.notes.of(*Note)))
        if contested:
            self._turns = self._turns or Claim(self._originals, _TAKE_TURNS)
            while any(
                str(each.path) in contested and each.owner in self._others()
                for each in originals_in(self._originals)
            ):
                time.sleep(_PAUSE)
            raise Disturbed
        return ran

    def _others(self) -> set[str]:
        """Return the other jobs that are alive."""
        return {name for name in claimed(self._originals) if len(name) == len(self.owner)} - {self.owner}

    def _observed(self, room: Room, saves_originals: bool, command: Command) -> Command:
        copy = room.copy
        variables = {**command.variables, "PWD": str(copy.path)} if copy else command.variables
        if self._library and not room.is_in_container:
            named = {Path(variables[name]).resolve() for name in _OF_A_JOB if variables.get(name)}
            of_job = [
                each for each in named if each != Path("/tmp") and not self._folder.is_relative_to(each)
            ]
            places = [command.notes, self.owner, self._originals if saves_originals else ""]
            places += [copy.mirror, copy.path] if copy else ["", ""]
            variables = library.observed(variables, self._library, places, room.own, [self._folder, *of_job])
        return replace(command, variables=variables)

    def _place(self, room: Room) -> Ran:
        """Copy under the observer, so that the originals are saved as for any other change."""
        if not self._library:
            raise Unavailable(f"needs a C compiler, to put {min(room.placed)} in place and back")
        pairs = [word for path, source in room.placed.items() for word in (source, path)]
        command = Command(
            ["sh", "-c", _COPY_PAIRS, "sh", *pairs], self._folder, os.environ, Limits(), stacks=False
        )
        ran = self._supervisor.run(self._observed(replace(room, is_in_container=False), True, command))
        if ran.end.exit != 0 and not ran.notes.of(Note.BUSY):
            raise Unavailable(ran.log.strip(), Outcome.INFRASTRUCTURE)
        return ran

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
            new = [each.path for each in here if room.keeps_new_files and not each.mark[0]]
            staying = [str(path) for path in new if not path.is_relative_to(self._folder)]
            for path, source in room.placed.items():
                with suppress(OSError):
                    if os.lstat(path).st_mtime_ns == os.lstat(source).st_mtime_ns:
                        os.unlink(path)
            restore(here, room.keep_in, {*notes.changed_by_others, *staying}, lent)
            for other in self._others():
                with (self._originals / f"{other}.news").open("ab") as file:
                    file.write(b"".join(os.fsencode(each.path) + b"\0" for each in own))
            forget(here)
        if notes.of(Note.BUSY):
            recover(self._originals)
        if notes.of(Note.BUSY) or any(os.path.lexists(each.record) for each in own):
            with self._supervisor.stopping_if_a_node_is_lost():
                self._supervisor.nodes.restore(str(self._originals), self.owner, str(room.keep_in), *lent)
        by_others = {str(each.path) for each in every if each.owner != self.owner}
        with suppress(FileNotFoundError):
            by_others.update(os.fsdecode(self._news.read_bytes()).split("\0"))
        return by_others


def require_all_saved(notes: Notes) -> None:
    read_instead = {Path(path).name for path in notes.of(Note.READ_INSTEAD)}
    if refused := [path for path in notes.of(Note.NOT_SAVED) if Path(path).name not in read_instead]:
        raise Unavailable(
            f"it was kept from changing {refused[0]}, since no copy of that could be saved first; "
            "let it write to a new file, or set `workdir: shared`",
            Outcome.INFRASTRUCTURE,
        )
