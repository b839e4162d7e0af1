"""Holds what trials wrote to a stated size. The files of the trials that decide the answer go last."""

import os
from pathlib import Path

from breakline.engine.probes.probing import deciding_sides
from breakline.kinds.inquiry import inquiry_of
from breakline.store.store import Store
from breakline.trial.files.originals import ELSEWHERE
from breakline.trial.files.working_copy import remove
from breakline.trial.files.workplace import FILES

_LEAST_SIZE = 64 * 1024  # Each file counts for so much, since many small ones burden a file system too.
_TRIMMED_TO = 0.8
_LATEST_REFERENCES = 8


def _own_entries(folder: Path) -> list[Path]:
    """What a trial made outside its folder is never deleted."""
    return [path for path in folder.glob("*") if not path.name.startswith(ELSEWHERE)]


def _size(folder: Path) -> int:
    paths = _own_entries(folder)
    for top in [each for each in paths if not each.is_symlink()]:
        paths += (Path(at, name) for at, _, names in os.walk(top) for name in names)
    return sum(max(path.lstat().st_size, _LEAST_SIZE) for path in paths if os.path.lexists(path))


class KeptFiles:
    def __init__(self, store: Store, folder: Path, most_bytes: int) -> None:
        self._store, self._folder, self._most_bytes = store, folder / FILES, most_bytes
        self._sizes: dict[str, int] = {}
        self._total = 0

    def note(self, trial_id: str) -> None:
        if (self._folder / trial_id).exists():
            self._sizes[trial_id] = _size(self._folder / trial_id)
            self._total += self._sizes[trial_id]
        if self._total > self._most_bytes:
            self.trim(is_last=False)

    def _to_compare_with(self, *, is_last: bool) -> set[str]:
        """Later trials need the latest references, and later campaigns the first pass of each row."""
        store = self._store
        if store.matrix.study.compare is None:
            return set()
        needed = {each.id for row in store.matrix.rows for each in store.evidence(row)[:1]}
        if is_last:
            return needed | {each.id for each in store.references.values()}
        keys = list(store.references)[-_LATEST_REFERENCES if store.matrix.free_axes else 0 :]
        # Another job has yet to compare the trials that this one has not seen end.
        ended = store.every.keys() - {start.id for start in store.running}
        in_use = {name for name in self._sizes if name not in ended or store.every[name].key in keys}
        return in_use if keys else in_use | needed

    def trim(self, *, is_last: bool = True) -> None:
        """Count the files of all jobs, and remove the oldest until they fit."""
        known, every = self._sizes, self._store.every
        self._sizes = {path.name: known.get(path.name) or _size(path) for path in self._folder.glob("*")}
        self._total = sum(self._sizes.values())
        if self._total <= self._most_bytes:
            return
        needed, sides = self._to_compare_with(is_last=is_last), deciding_sides(inquiry_of(self._store))
        deciding = needed | {each.id for pair in sides for each in pair[:2] if each}
        started = {name: each.start.started for name, each in every.items()}
        for name in sorted(self._sizes, key=lambda name: (name in deciding, started.get(name, 0))):
            if name in needed and not is_last:
                continue
            if self._total > self._most_bytes * (1 if name in deciding else _TRIMMED_TO):
                for path in _own_entries(self._folder / name):
                    remove(path)
                if not any((self._folder / name).glob("*")):
                    remove(self._folder / name)
                self._total -= self._sizes.pop(name)
