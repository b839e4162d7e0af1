"""The first bad version and the one that cured it, however the study tried its versions."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from breakline.engine.inquiries import inquiry_of
from breakline.engine.row_versions import RowVersions, lineage_of, version_change
from breakline.model.boundaries import Row, Threshold, Value
from breakline.model.findings import VersionChange
from breakline.model.outcomes import Outcome
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.study.values import version_order


def version_changes(
    store: Store, evidence: Sequence[Measured], found: Sequence[Threshold]
) -> list[VersionChange]:
    matrix = store.matrix
    if matrix.bisected:
        return [change for row in matrix.rows for change in RowVersions(store, row).changes()]
    if matrix.has_cases or any(each.status.is_unsharp for each in found):
        return []
    return [change for axis in matrix.version_axes[:1] for change in _listed(store, axis, evidence)]


def changes_by_row(changes: Sequence[VersionChange]) -> list[list[VersionChange]]:
    return [list(own) for _, own in groupby(changes, lambda each: each.row)]


def latest_stretch(changes: Sequence[VersionChange]) -> Sequence[VersionChange]:
    """Of one row's changes, those since it last broke again. A cure before that has not lasted."""
    relapses = [at for at in range(1, len(changes)) if changes[at - 1].is_fix and not changes[at].is_fix]
    return changes[max(relapses, default=0) :]


def _listed(store: Store, axis: str, evidence: Sequence[Measured]) -> Iterator[VersionChange]:
    """A version is bad if it fails at all, and good if it passes, or its whole search does."""
    matrix, names = store.matrix, store.matrix.columns[axis]
    if axis not in matrix.histories and names != sorted(names, key=lambda name: version_order(str(name))):
        return
    if any("," in key and axis in key for key in matrix.study.matrix):
        return  # other axes change with it
    size = matrix.searched if matrix.searched != axis else None
    fixed = [name for name in matrix.row_axes if name != axis]
    groups: dict[tuple[Value, ...], list[Measured]] = {}
    for each in evidence:
        groups.setdefault(tuple(each.values[name] for name in fixed), []).append(each)
    for key, trials in groups.items():
        failures = [each for each in trials if each.outcome.is_failure]
        failures.sort(
            key=lambda each: matrix.search(each.values).number(each.values[size]) or 0 if size else 0
        )
        bad = {each.values[axis]: each for each in reversed(failures)}
        passed = {each.values[axis] for each in trials if each.outcome is Outcome.PASS}
        if size:
            passed = {version for version in passed if _is_cleared(store, version, axis, trials)}
        elif passed & bad.keys():
            continue  # by chance
        verdicts = {names.index(version): version in bad for version in (*passed, *bad)}
        row: Row = dict(zip(fixed, key, strict=True))
        for change in lineage_of(matrix, axis, names).changes(verdicts):
            failure = bad[names[change.bad]]
            yield version_change(matrix, axis, names, change, row, failure)


def _is_cleared(store: Store, version: Value, axis: str, trials: Sequence[Measured]) -> bool:
    return inquiry_of(
        store, next(each.values for each in trials if each.values[axis] == version)
    ).is_established()
