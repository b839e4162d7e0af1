"""Notes the state of a trial's files, so that none is credited to content that it did not read."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from breakline.model.outcomes import Diagnosis, Outcome
from breakline.model.records import End, Start
from breakline.study.inputs import data_files, files_digest, input_files, is_source
from breakline.study.matrix import Matrix
from breakline.study.trials import Trial

_Marks = tuple[tuple[Path, int, int], ...]


def _marks(files: Iterable[Path]) -> _Marks:
    found = []
    for path in files:
        with suppress(FileNotFoundError):  # a trial beside this one may remove it
            status = path.stat()
            found.append((path, status.st_size, status.st_mtime_ns))
    return tuple(found)


def changed_in_run(name: str, *, retry: bool = False) -> Diagnosis:
    return Diagnosis(Outcome.INFRASTRUCTURE, f"{name} changed during the run; run again", retry)


class InputWatch:
    def __init__(self, matrix: Matrix, outputs: Collection[str], planned_at_ns: int) -> None:
        """`outputs` are the words of the command that are known to name what it writes."""
        self._matrix, self._outputs, self._planned_at = matrix, set(outputs), planned_at_ns
        self._digests: dict[str, tuple[_Marks, str]] = {}
        self._before: dict[str, _Marks] = {}

    def _digest(self, name: str, marks: _Marks) -> str:
        if self._digests.get(name, [None])[0] != marks:
            self._digests[name] = marks, files_digest([path for path, *_ in marks])
        return self._digests[name][1]

    def edited_source(self, trial: Trial) -> Diagnosis | None:
        """A trial must not be stored under the key of a file that has changed since the run was planned."""
        folder, files = self._matrix.folder, self._matrix.files
        for name, certain in trial.input_names() if files else ():
            # A program is left out, as the command itself may rebuild it.
            watched = name in files and (certain or is_source(name))
            if watched and self._digest(name, _marks(input_files(folder, name, certain))) != files[name]:
                return changed_in_run(name)
        return None

    def begin(self, trial: Trial, start: Start) -> Start:
        folder, planned, inputs = self._matrix.folder, self._matrix.data, {}
        names = (name for name, word in trial.data_names().items() if word not in self._outputs)
        self._before = {name: _marks(data_files(folder, name)) for name in names}
        for name, marks in self._before.items():
            # The plan's digest spares every job the reading, and holds for a file that nodes have apart.
            if planned.get(name) and all(modified < self._planned_at for *_, modified in marks):
                inputs[name] = planned[name]
            elif marks:
                inputs[name] = self._digest(name, marks)
        unplanned = any(planned.get(name, content) != content for name, content in inputs.items())
        return replace(start, inputs=inputs, unplanned=unplanned)

    def finish(self, trial: Trial, end: End) -> End:
        folder, before = self._matrix.folder, self._before
        changed = tuple(name for name in before if _marks(data_files(folder, name)) != before[name])
        self._outputs.update(trial.data_names()[name] for name in changed if not before[name])
        fault = self.edited_source(trial)
        return replace(end, changed=changed, fault=fault or end.fault) if changed or fault else end
