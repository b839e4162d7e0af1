"""Joins a study's trials to the search for a law."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from breakline.kinds.quantities import law_quantities, law_values
from breakline.model.boundaries import Row
from breakline.model.laws import Law, LawResult, NoLaw, Point
from breakline.store.measured import Measured
from breakline.store.store import Store, limits_of
from breakline.study.matrix import Matrix

_LIMIT_NAMES = {"peak_memory": "the memory limit", "peak_gpu_memory": "the GPU's memory"}


def _points(matrix: Matrix, evidence: Sequence[Measured]) -> list[Point]:
    """Return the points whose runs agree."""
    verdicts: dict[str, set[bool]] = {}
    values: dict[str, Row] = {}
    for each in evidence:
        verdicts.setdefault(each.start.key, set()).add(each.outcome.is_failure)
        values[each.start.key] = each.values
    return [
        Point(law_values(matrix, values[key]), True in seen)
        for key, seen in verdicts.items()
        if len(seen) == 1
    ]


def _shared_law(by_group: Sequence[Law]) -> Law | None:
    """Groups that break at the same limit of the same quantity differ only in what comes after it."""
    starts = {(law.quantities[0], law.limit, law.failing_side) for law in by_group}
    plain = [law for law in by_group if law.cuts[0].passes_again_from is None]
    return plain[0] if len(starts) == 1 and plain else None


def _with_short_scope(matrix: Matrix, law: Law, points: Sequence[Point]) -> Law:
    """An axis that merely goes along with another would only clutter the law's scope."""
    scope = {axis: levels for axis, levels in law.holds_for.items() if axis in matrix.naming_axes}
    short = replace(law, holds_for=scope)
    is_same = all(short.covers(point.values) == law.covers(point.values) for point in points)
    return short if is_same else law


def laws_of(store: Store, evidence: Sequence[Measured]) -> LawResult:
    if len({each.outcome.is_failure for each in evidence}) < 2:
        return LawResult()
    from breakline.laws.finding import find_law  # NumPy is slow to import

    matrix, limits = store.matrix, limits_of(store, evidence)
    points = _points(matrix, evidence)
    result = find_law(
        points,
        matrix.searched,
        partial(law_quantities, matrix),
        {words: limits[name] for name, words in _LIMIT_NAMES.items() if name in limits},
        outcomes={each.outcome for each in evidence if each.outcome.is_failure},
    )
    laws = filter(None, (result.law, *result.by_group))
    if matrix.searched and any(abs(law.cuts[0].fails_from) > 2**53 for law in laws):
        return LawResult(why_none=NoLaw.BEYOND_FLOATS)
    if result.law:
        return replace(result, law=_with_short_scope(matrix, result.law, points))
    by_group = tuple(_with_short_scope(matrix, law, points) for law in result.by_group)
    return replace(result, law=_shared_law(by_group), by_group=by_group)
