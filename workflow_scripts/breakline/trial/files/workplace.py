"""Where the trials of one job run: a copy of the study's folder that is reset after each."""

import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from breakline.locks import Claim, claimed
from breakline.model.outcomes import Outcome
from breakline.study.inputs import locate
from breakline.study.trials import Trial
from breakline.trial.files.guard import Disturbed, Guard, Observe, Room, require_all_saved
from breakline.trial.files.uses import UNKNOWN, Use, unobserved
from breakline.trial.files.working_copy import WorkingCopy, remove
from breakline.trial.observer.notes import Note, Notes
from breakline.trial.prepare.preparation import WORKING, Setup
from breakline.trial.prepare.software import Unavailable
from breakline.trial.watch.supervisor import Ran

FILES = "files"  # It has a folder for each trial that wrote anything.
_MOST_FILES = 5000
_PREFIX = "copy-"
Work = Callable[[Setup, Observe], Ran]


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
    """Else each of a study's decks or builds would get the verdict of one and the same run."""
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
