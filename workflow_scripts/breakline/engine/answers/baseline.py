"""Opens the same study in another campaign, and tells which files were replaced since."""

import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from breakline.model.findings import StackChange
from breakline.store.campaigns import STUDY_FILE, study_folders, thaw
from breakline.store.nights import Night, good_nights, means_history
from breakline.store.store import Store
from breakline.store.used import has_content, uses_of
from breakline.study.matrix import Matrix
from breakline.units import timestamp


def _axes(matrix: Matrix) -> list[set[str]]:
    study = matrix.study
    return [set(matrix.row_axes), set(study.search), set(study.shrink), set(matrix.suspects)]


def began_at(store: Store) -> float:
    return min((each.start.started for each in store.every.values()), default=time.time())


def nights_before(store: Store, baseline: str) -> list[Night]:
    """Return the good nights, if the baseline is the history."""
    if not store.folder or not means_history(store.folder.parents[1], baseline):
        return []
    hosts = {node.host for each in store.fingerprints.values() for node in each.nodes}
    return good_nights(store.folder, timestamp(began_at(store)), hosts)


def baseline_store(store: Store, baseline: str) -> Store | None:
    """The baseline's logs are read as the current study reads its own, so that only the program differs."""
    if nights := nights_before(store, baseline):
        baseline = nights[-1].campaign
    theirs = store.folder and store.folder.parents[1] / baseline / store.folder.name
    if not theirs or not (theirs / STUDY_FILE).exists():
        return None
    matrix, current = thaw(theirs), store.matrix
    current.studies_compared = len(study_folders(theirs.parent))
    old, new = matrix.study, store.unmasked_study
    are_same_files = all(current.program.get(name, then) == then for name, then in matrix.program.items())
    is_same_program = are_same_files and store.mask(old.command) == current.study.command
    reading = {
        "metrics": new.metrics | old.metrics,
        "fail_if": new.fail_if if new.reference == old.reference else old.fail_if,
        "cliff": new.cliff,
        "patterns": new.patterns if is_same_program else old.patterns,
    }
    kind = current.kind if _axes(matrix) == _axes(current) else matrix.kind
    return Store(replace(matrix, study=old.model_copy(update=reading), stored_kind=kind), theirs)


def if_same_axes(before: Store | None, after: Store) -> Store | None:
    return before if before and _axes(before.matrix) == _axes(after.matrix) else None


def _files_used(store: Store) -> dict[str, tuple[str, str]]:
    """Return the path and state of each library and each file of the user's that trials read, by its name."""
    return {
        Path(use.name).name: (use.name, use.state.partition(" ")[0])
        for use in filter(has_content, uses_of(store.folder, {each.id for each in store.trials()}))
        if not use.name.startswith("/") or (".so" in use.name and "-packages/" not in use.name)
    }


def replaced_files(before: Store, after: Store) -> Iterator[StackChange]:
    """A library may be replaced in place, with no version that tells of it."""
    old, new = _files_used(before), _files_used(after)
    for name in sorted(old.keys() & new.keys()):
        if old[name][1] != new[name][1]:
            how = "replaced" if old[name][0] == new[name][0] else "one from another folder"
            yield StackChange(f"file {name}", "the baseline's", how)
