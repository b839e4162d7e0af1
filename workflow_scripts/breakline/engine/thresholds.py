"""The boundaries of every row, from its search or from its neighbours in the grid."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from breakline.analysis.boundaries import grid_boundaries
from breakline.analysis.noise import noisy_bracket
from breakline.engine.inquiries import inquiry_of
from breakline.engine.inquiry import list_space
from breakline.engine.lines import Line, grid_lines
from breakline.engine.row_cases import RowCases
from breakline.engine.row_search import RowSearch, observation
from breakline.model.boundaries import Boundary, Row, Status, Threshold, Value
from breakline.model.outcomes import Outcome
from breakline.store.store import Store


def _plain_thresholds(
    store: Store,
    line: Line,
    rows: Sequence[Row],
    boundaries: Sequence[Boundary],
    value: Callable[[int], Value],
) -> Iterator[Threshold]:
    obstacle = next(filter(None, map(store.obstacle, rows)), None)
    fidelity = "/".join(dict.fromkeys(store.matrix.settings(row).fidelity or "" for row in rows))
    for boundary in boundaries:
        outcome, note = boundary.outcome, boundary.note
        if obstacle and boundary.status == Status.INCOMPLETE:
            outcome, note = (
                (outcome, f"{note}; {obstacle}") if line.evidence else (obstacle.outcome, str(obstacle))
            )
        yield Threshold(
            line.row,
            line.axis,
            boundary.status,
            None if boundary.passes_at is None else value(boundary.passes_at),
            None if boundary.fails_at is None else value(boundary.fails_at),
            outcome,
            len(line.evidence),
            fidelity,
            note,
            boundary.rule,
            tuple(
                replace(rate, low=value(int(rate.low)), high=value(int(rate.high))) for rate in boundary.rates
            ),
            tuple(map(value, boundary.zone or ())),
            tuple(map(value, boundary.strays)),
            boundary.is_rejection and any(each.outcome and not each.is_rejection for each in boundaries),
        )


def _thresholds(
    store: Store,
    line: Line,
    rows: Sequence[Row],
    boundaries: Sequence[Boundary],
    value: Callable[[int], Value],
) -> list[Threshold]:
    """A metric that wavers around its limit blurs a boundary, and is no failure by chance."""
    found = list(_plain_thresholds(store, line, rows, boundaries, value))
    judged = [each for each in line.evidence if each.by_metric and not each.beyond_cliff]
    passed = {each.start.key for each in line.evidence if each.own_outcome is Outcome.PASS}
    wavering = [each for each in judged if each.start.key in passed]
    if (
        not wavering
        or line.axis not in store.matrix.numeric
        or any(each.status is Status.INCOMPLETE for each in found)
    ):
        return found
    values = {float(each.values[line.axis]): each.values[line.axis] for each in line.evidence}
    runs = [
        (float(each.values[line.axis]), each.by_metric and not each.beyond_cliff)
        for each in line.evidence
        if each.ran_through
    ]
    if not (bracket := noisy_bracket(runs)):
        return found
    passes_at, fails_at, strays = (
        values[bracket.passes_at],
        values[bracket.fails_at],
        tuple(map(values.__getitem__, bracket.strays)),
    )
    note = (
        "between the two, the measurement wavers around its limit"
        + f"; {len(strays)} value(s) short of that had a run beyond it" * bool(strays)
    )
    outcome = wavering[0].outcome
    blurred = replace(
        found[0],
        status=Status.FOUND,
        passes_at=passes_at,
        fails_at=fails_at,
        outcome=outcome,
        note=note,
        fails_when="",
        rates=(),
        zone=(passes_at, fails_at),
        strays=strays,
    )
    return [blurred, *(each for each in found if each.outcome != outcome and not each.status.is_unsharp)]


def search_thresholds(store: Store, search: RowSearch) -> list[Threshold]:
    line = Line(search.row, search.axis, store.evidence(search.row))
    found = list(_thresholds(store, line, [search.row], search.reading().boundaries, search.value))
    if ceiling := store.matrix.ceiling(search.row, search.axis):
        note = f"{search.axis} beyond {ceiling[0]} could not be searched: {ceiling[1]}"
        found[-1] = replace(found[-1], note="; ".join(filter(None, (found[-1].note, note))))
    return found


def case_inquiries(store: Store) -> list[RowCases]:
    """Those over several axes."""
    every = (inquiry_of(store, row) for row in store.matrix.rows if store.matrix.has_cases)
    return [each for each in every if isinstance(each, RowCases)]


def thresholds(store: Store) -> list[Threshold]:
    matrix = store.matrix
    found: list[Threshold] = []
    if matrix.searched:
        return [each for row in matrix.rows for each in search_thresholds(store, RowSearch(store, row))]
    if matrix.free_axes:
        return [each for inquiry in case_inquiries(store) for each in inquiry.thresholds()]
    for others, axis, rows in grid_lines(matrix):
        order = list(dict.fromkeys(row.get(axis, "") for row in rows))
        if axis in matrix.numeric:
            order.sort(key=float)
        position = {value: index for index, value in enumerate(order)}
        evidence = [each for row in rows for each in store.evidence(row)]
        seen = [observation(position[each.values.get(axis, "")], each) for each in evidence]
        boundaries = grid_boundaries(list_space(order, is_numeric=False), seen)
        if not axis:
            boundaries = [replace(each, passes_at=None, fails_at=None) for each in boundaries]
        found += _thresholds(store, Line(others, axis, evidence), rows, boundaries, order.__getitem__)
    return found
