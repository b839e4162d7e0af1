"""The trials that an answer rests on: each failure, and the passes to set beside it."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from breakline.kinds.inquiry import Inquiry
from breakline.model.boundaries import Row, Threshold, Value
from breakline.model.outcomes import Outcome
from breakline.search.sameness import DistinctFailures
from breakline.store.measured import Measured
from breakline.store.store import Store

_MOST_OF_A_ROW, _MOST = 3, 24  # a frontier may have hundreds of boundaries


class Sides(NamedTuple):
    failing: Measured
    passing: Measured | None = None  # on the other side of its boundary
    far: Measured | None = None  # the pass that lies furthest from it


def _at(store: Store, values: Row, *, fails: bool) -> Measured | None:
    own = (each for each in store.evidence(values) if each.values == values)
    return next((each for each in own if each.outcome.is_failure == fails), None)


def _sides_of(store: Store, line: Threshold) -> Sides | None:
    if not line.axis or line.fails_at is None:
        return None
    if not (failing := _at(store, line.row | {line.axis: line.fails_at}, fails=True)):
        return None
    if line.passes_at is None or not (
        passing := _at(store, line.row | {line.axis: line.passes_at}, fails=False)
    ):
        return Sides(failing)
    if line.axis not in store.matrix.numeric:
        return Sides(failing, passing)
    is_below = float(line.passes_at) < float(line.fails_at)
    along = (
        each
        for each in store.trials()
        if each.outcome is Outcome.PASS and line.row.items() <= each.values.items()
    )
    far = (min if is_below else max)(along, key=lambda each: float(each.values[line.axis]), default=passing)
    return Sides(failing, passing, None if far.values == passing.values else far)


def _at_boundaries(inquiry: Inquiry, outcome: Outcome | None) -> Iterator[Sides]:
    store, by_row = inquiry.as_read, dict[tuple[Value, ...], set[str]]()
    lines = (line for line in inquiry.thresholds if outcome in (None, line.outcome))
    # A shrink's lines share one failing case, and some have a pass beside it.
    for line in sorted(lines, key=lambda line: line.passes_at is None):
        if sides := _sides_of(store, line):
            own = by_row.setdefault(store.row_key(sides.failing.values), set())
            if sides.failing.start.key not in own and len(own) < _MOST_OF_A_ROW:
                own.add(sides.failing.start.key)
                yield sides


def deciding_sides(inquiry: Inquiry, outcome: Outcome | None = None) -> list[Sides]:
    """Those of each boundary, and a trial of each further way of failing; with that outcome, if given."""
    failing = [
        each
        for each in inquiry.decisive_trials
        if each.outcome.is_failure and outcome in (None, each.outcome)
    ]
    found = list(islice(_at_boundaries(inquiry, outcome), _MOST)) if failing else []
    failures = DistinctFailures()
    covered = {(failures.first_like(each.failing.failure), each.failing.fidelity) for each in found}
    for trial in failing:
        if (way := (failures.first_like(trial.failure), trial.fidelity)) not in covered and len(
            found
        ) < 2 * _MOST:
            covered.add(way)
            found.append(Sides(trial))
    return found
