"""The first bad version and the one that cured it, however a study tried its versions."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from breakline.kinds.versions.lineage import Lineage, Turn
from breakline.leak_words import leak_rate
from breakline.model.boundaries import Row, Value
from breakline.model.findings import VersionChange
from breakline.model.outcomes import Outcome
from breakline.store.measured import Measured
from breakline.study.axes import names_in
from breakline.study.expressions import version_order
from breakline.study.matrix import Matrix
from breakline.trial.judge.failures import own_message


def lineage_of(matrix: Matrix, axis: str, names: Sequence[Value]) -> Lineage:
    history = matrix.histories.get(axis)
    if history and history.names == names:
        return Lineage(len(names), history.parents, history.first)
    return Lineage(len(names))


def version_change(
    matrix: Matrix, axis: str, names: Sequence[Value], turn: Turn, row: Row, failure: Measured
) -> VersionChange:
    history, version = matrix.histories.get(axis), str(names[turn.version])
    return VersionChange(
        row=row,
        axis=axis,
        is_fix=not turn.fails,
        version=version,
        subject=history.subjects[history.names.index(version)] if history and history.subjects else "",
        suspects=[str(names[each]) for each in turn.suspects],
        before=[str(names[each]) for each in turn.before],
        at={name: failure.values[name] for name in matrix.axes if name != axis and name not in row},
        outcome=failure.outcome,
        cause=failure.diagnosis.cause,
        trial_id=failure.id,
        message=leak_rate(failure.leaks[0])
        if failure.outcome is Outcome.LEAK and failure.leaks
        else own_message(failure.diagnosis),
        is_aside=turn.version in lineage_of(matrix, axis, names).aside(),
    )


def changes_by_row(changes: Sequence[VersionChange]) -> list[list[VersionChange]]:
    return [list(own) for _, own in groupby(changes, lambda each: each.row)]


def latest_stretch(changes: Sequence[VersionChange]) -> Sequence[VersionChange]:
    """Return one row's changes since it last broke again. A cure before that has not lasted."""
    relapses = [at for at in range(1, len(changes)) if changes[at - 1].is_fix and not changes[at].is_fix]
    return changes[max(relapses, default=0) :]


def listed_changes(
    matrix: Matrix, evidence: Sequence[Measured], is_cleared: Callable[[Row], bool]
) -> list[VersionChange]:
    """Return the changes of verdict where the versions are rows, or a searched list."""
    axis = matrix.version_axes[0]
    names = matrix.columns[axis]
    if axis not in matrix.histories and names != sorted(names, key=lambda name: version_order(str(name))):
        return []
    if any(axis in names_in(key) and len(names_in(key)) > 1 for key in matrix.study.matrix):
        return []  # other axes change with it
    fixed = [name for name in matrix.row_axes if name != axis]
    groups: dict[tuple[Value, ...], list[Measured]] = {}
    for each in evidence:
        groups.setdefault(tuple(each.values[name] for name in fixed), []).append(each)
    found: list[VersionChange] = []
    for key, trials in groups.items():
        found += _changes_in(matrix, axis, dict(zip(fixed, key, strict=True)), trials, is_cleared)
    return found


def _changes_in(
    matrix: Matrix, axis: str, row: Row, trials: Sequence[Measured], is_cleared: Callable[[Row], bool]
) -> Iterator[VersionChange]:
    """A version is bad if it fails at all, and good if it passes, or its whole search does."""
    names, size = matrix.columns[axis], matrix.searched if matrix.searched != axis else None
    failures = [each for each in trials if each.outcome.is_failure]
    passes = {each.values[axis]: each for each in trials if each.outcome is Outcome.PASS}
    if size:
        failures.sort(key=lambda each: matrix.search(each.values).number(each.values[size]) or 0)
        passes = {version: trial for version, trial in passes.items() if is_cleared(trial.values)}
    smallest_failures = {each.values[axis]: each for each in reversed(failures)}
    if not size and passes.keys() & smallest_failures.keys():
        return  # it fails by chance
    verdicts = {
        names.index(version): version in smallest_failures for version in (*passes, *smallest_failures)
    }
    for turn in lineage_of(matrix, axis, names).turns(verdicts):
        yield version_change(matrix, axis, names, turn, row, smallest_failures[names[turn.bad]])
