"""Runs a trial or a build in a copy of the study's folder, and undoes what it changed there and outside."""

import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from breakline.errors import Unavailable
from breakline.locks import Claim, claimed, locked
from breakline.model.outcomes import Outcome
from breakline.model.records import End
from breakline.study.inputs import locate
from breakline.study.schema import Limits
from breakline.study.trials import Trial
from breakline.trial.files.originals import ORIGINALS, TOUCH_SECONDS, forget, originals_in, recover, restore
from breakline.trial.files.uses import UNKNOWN, Use, UseFinder, unobserved
from breakline.trial.files.working_copy import WorkingCopy, remove
from breakline.trial.observer import library
from breakline.trial.observer.notes import Note, Notes
from breakline.trial.prepare.preparation import WORKING, Preparation, Setup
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
FILES = "files"  # It has a folder for each trial that wrote anything.
_MOST_FILES = 5000
_PREFIX = "copy-"
Work = Callable[[Setup, Observe], Ran]


@dataclass
class Room:
    """It holds the folders of one trial or build."""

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
    """It runs the trials and builds of one job under the observer."""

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


def remove_abandoned_copies(scratch: Path) -> None:
    for path in scratch.glob(f"{_PREFIX}*"):
        if path.name.partition("@")[0] not in claimed(scratch):
            remove(path)


class Workplace:
    def __init__(self, guard: Guard, scratch: Path) -> None:
        remove_abandoned_copies(scratch)
        self._guard, self._claim = guard, Claim(scratch, _PREFIX + guard.owner)
        self._mirror = scratch / (_PREFIX + guard.owner)
        self._copies: dict[str, WorkingCopy] = {}  # There is one at most, by the folder of its build.
        self._reads_the_original = False  # A trial has reached the study's folder by its absolute path.

    def close(self) -> None:
        remove(self._mirror)
        self._claim.release()

    def _copy_for(self, setup: Setup) -> WorkingCopy:
        trial, built = setup.trial, setup.built
        if built.folder not in self._copies:
            inner = (name for name in decks_by_place(trial) if not name.startswith("/"))
            products = {name: str(trial.matrix.folder / name) for name in inner} | built.products
            self._copies = {built.folder: self._guard.copy_into(self._mirror, products, _MOST_FILES)}
        return self._copies[built.folder]

    def _fill_decks(self, setup: Setup, room: Room) -> None:
        """Write each to {scratch}, and under its own name."""
        trial, filled = setup.trial, setup.trial.decks(setup.folders)
        is_found = not self._reads_the_original and (room.copy or "scratch" in trial.placeholders)
        for place, name in decks_by_place(trial).items():
            paths, is_outside = [setup.folders["scratch"] / name], place.startswith("/")
            if room.copy and not is_outside:
                paths.append(room.copy.path / place)
            for path in paths:
                path.unlink(missing_ok=True)
                path.write_text(filled[name], encoding="utf-8", errors="surrogateescape")
                path.chmod((trial.matrix.folder / place).stat().st_mode | 0o600)
            if is_outside or not is_found:
                room.placed[str(trial.matrix.folder / place)] = str(paths[0])

    def run(self, setup: Setup, keep_in: Path, work: Work) -> tuple[Ran, list[Use]]:
        """Run the work from the user's own files, and leave them as they were. It may raise Disturbed."""
        trial, built = setup.trial, setup.built
        copy = None if trial.matrix.study.workdir == "shared" else self._copy_for(setup)
        setup = setup.with_folders({WORKING: copy.path} if copy else {})
        # The filled decks and the copy of a job script go there too.
        if trial.job or trial.matrix.decks or "scratch" in trial.placeholders:
            setup.folders["scratch"] = Path(tempfile.mkdtemp(dir=self._mirror.parent))
        mirrors = [each for each in (str(self._mirror), built.mirror) if each]
        room = Room(copy, [self._mirror.parent], keep_in, dict(built.placed), bool(trial.software.container))
        if self._reads_the_original or not copy:
            room.placed |= _files_of(built.products, trial.matrix.folder)
        began, notes = time.time(), Notes()
        try:
            self._fill_decks(setup, room)
            end, log, notes = self._guard.run(room, partial(work, setup))
            uses = self._guard.finder.find(notes, copy, mirrors, began)
        finally:
            if "scratch" in setup.folders:
                _clear_scratch(trial, setup.folders["scratch"], keep_in)
            if copy:
                copy.unlink_vanished(notes.of(Note.CHANGED_OUTSIDE))
                touched = notes.of(Note.REPLACED, Note.WRITTEN)
                copy.reset(copy.changes(path.removeprefix(f"{copy.path}/") for path in touched), keep_in)
        # It may have gone past its copy, to a deck that is not filled in or a stale program.
        originals = [f"{trial.matrix.folder}/{name}" for name in copy.products] if copy else []
        read = notes.of(Note.READ, Note.EXECUTED, Note.LOOKED_AT)
        if not self._reads_the_original and _any_within(read, originals):
            self._reads_the_original = True
            raise Disturbed
        if any(use.state == UNKNOWN for use in uses):
            self._copies = {}
        require_all_saved(notes)
        end = replace(end, unobserved=unobserved(notes), left_files=keep_in.exists())
        # The evidence names each file as a run by hand would.
        for mirror in mirrors:
            log = log.replace(mirror, "")
            notes.paths = {entry.replace(mirror, ""): None for entry in notes.paths}
            inner = (replace(each, text=each.text.replace(mirror, "")) for each in end.inner_failures)
            written = ((name, text.replace(mirror, "")) for name, text in end.written)
            end = replace(end, inner_failures=tuple(inner), written=tuple(written))
        if not end.unobserved and end.exit == 0:
            _require_all_used(setup, notes)
        return Ran(replace(end, read_back=_read_back(notes)), log, notes), [*built.uses, *uses]


def _clear_scratch(trial: Trial, scratch: Path, keep_in: Path) -> None:
    """A comparison needs what the trial wrote there too."""
    if trial.matrix.study.compare is not None and "scratch" in trial.placeholders:
        decks = {Path(name).name for name in (*trial.matrix.decks, *trial.matrix.job_scripts)}
        for path in (each for each in scratch.glob("[!.]*") if each.name not in decks):
            (keep_in / "scratch").mkdir(parents=True, exist_ok=True)
            remove(keep_in / "scratch" / path.name)
            shutil.move(path, keep_in / "scratch")
    remove(scratch)


def decks_by_place(trial: Trial) -> dict[str, str]:
    """Return each deck's name, by its path from the study's folder or else its whole path."""
    folder = trial.matrix.folder
    paths = (Path(os.path.normpath(locate(folder, name))) for name in trial.matrix.decks)
    return {
        str(path.relative_to(folder) if path.is_relative_to(folder) else path): path.name for path in paths
    }


def _files_of(products: Mapping[str, str], folder: Path) -> dict[str, str]:
    """Return each file of these products, by the path that it has in the study's folder."""
    files = {str(folder / name): source for name, source in products.items() if os.path.isfile(source)}
    for name, source in products.items():
        inner = (path for path in Path(source).rglob("*") if path.is_symlink() or path.is_file())
        files |= {str(folder / name / path.relative_to(source)): str(path) for path in inner}
    return files


def _any_within(paths: Iterable[str], places: Iterable[str]) -> bool:
    prefixes = tuple(f"{place}/" for place in places)
    return bool(prefixes) and any(f"{os.path.normpath(path)}/".startswith(prefixes) for path in paths)


def _read_back(notes: Notes) -> tuple[str, ...]:
    """Return the names of the outside files that the trial both appended to and read."""
    appended = set(notes.of(Note.APPENDED_OUTSIDE))
    names = {Path(path).name for path in appended}
    read = (path for path in notes.of(Note.READ) if names and Path(path).name in names)
    return tuple(sorted({Path(path).name for path in read if os.path.realpath(path) in appended}))


def _require_all_used(setup: Setup, notes: Notes) -> None:
    """Refuse a pass that used no deck or build of its own, since all rows would get one verdict."""
    trial, built = setup.trial, setup.built
    decks = {Path(name).name for name in trial.matrix.decks}
    submitted = [trial.job.submission.script] if trial.job else []
    if decks and decks.isdisjoint(map(os.path.basename, submitted + notes.of(Note.READ, Note.EXECUTED))):
        cause = f"it never read {min(decks)}, so the values in that had no effect"
        raise Unavailable(cause, Outcome.INFRASTRUCTURE)
    made = [str(setup.folders[name]) for name in ("build", "checkout") if name in setup.folders]
    made += [*built.placed, *(f"{trial.matrix.folder}/{name}" for name in built.products)]
    if not built.is_the_only_one and not _any_within(notes.of(*Note), made):
        cause = "it used nothing that its build made; run such as {build}/app"
        raise Unavailable(cause, Outcome.INFRASTRUCTURE)
