"""The trials that an answer rests on, and the base of each reason to run those again."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from breakline.kinds.inquiry import Inquiry, inquiry_of
from breakline.model.boundaries import Row, Threshold
from breakline.model.outcomes import Outcome
from breakline.model.records import Purpose
from breakline.search.sameness import DistinctFailures
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.study.config import Config
from breakline.study.trials import Trial

_MOST_OF_A_ROW, _MOST = 3, 24  # A frontier may have hundreds of boundaries.


class Sides(NamedTuple):
    failing: Measured
    passing: Measured | None = None  # It lies on the other side of the boundary.
    far: Measured | None = None  # This is the pass that lies furthest from it.


def failures_at(store: Store, lines: Iterable[Threshold]) -> Iterator[tuple[Threshold, Measured]]:
    """Yield the first few boundaries of each row, each with its failing trial."""
    keys = defaultdict[object, set[str]](set)
    for line in lines:
        if not line.axis or line.fails_at is None:
            continue
        values = line.row | {line.axis: line.fails_at}
        failing = next((each for each in store.evidence_at(values) if each.outcome.is_failure), None)
        own = keys[store.row_key(values)]
        if failing and failing.key not in own and len(own) < _MOST_OF_A_ROW:
            own.add(failing.key)
            yield line, failing


def _sides_of(store: Store, line: Threshold, failing: Measured) -> Sides:
    beside = [] if line.passes_at is None else store.evidence_at(line.row | {line.axis: line.passes_at})
    passing = next((each for each in beside if each.outcome is Outcome.PASS), None)
    if not passing or line.axis not in store.matrix.numeric:
        return Sides(failing, passing)

    def place(trial: Measured) -> float:
        return float(trial.values[line.axis])

    along = (each for each in store.trials() if line.row.items() <= each.values.items())
    passes = (each for each in along if each.outcome is Outcome.PASS)
    far = (min if place(passing) < place(failing) else max)(passes, key=place, default=passing)
    return Sides(failing, passing, None if far.values == passing.values else far)


def deciding_sides(inquiry: Inquiry, outcome: Outcome | None = None) -> list[Sides]:
    """Return those of each boundary, and a trial of each further way of failing, with any outcome given."""
    store, failures = inquiry.as_read, DistinctFailures()
    # A shrink's lines share one failing case, and some have a pass beside it.
    lines = sorted(inquiry.thresholds, key=lambda line: line.passes_at is None)
    boundaries = failures_at(store, (line for line in lines if outcome in (None, line.outcome)))
    found = [_sides_of(store, *each) for each in islice(boundaries, _MOST)]
    covered = {(failures.first_like(each.failing.failure), each.failing.fidelity) for each in found}
    for trial in inquiry.decisive_trials:
        if trial.outcome.is_failure and outcome in (None, trial.outcome) and len(found) < 2 * _MOST:
            way = failures.first_like(trial.failure), trial.fidelity
            if way not in covered:
                covered.add(way)
                found.append(Sides(trial))
    return found


def is_given_up(attempts: Iterable[Measured], run: str, retries: int) -> bool:
    """Each run of the workflow tries afresh, since the cause may have been mended."""
    misses = [each for each in attempts if each.run == run and not each.outcome.is_evidence]
    return bool(misses) and (not misses[-1].diagnosis.retry or len(misses) > retries)


class Probing(ABC):
    """It runs the failures of each row again, one trial at a time."""

    purpose: Purpose

    def __init__(self, store: Store, run: str, config: Config) -> None:
        self._store, self._run, self._config = store, run, config
        self._by_row = defaultdict[object, list[Sides]](list)
        for sides in self._failures(inquiry_of(store, run)):
            self._by_row[store.row_key(sides.failing.values)].append(sides)

    @abstractmethod
    def _failures(self, inquiry: Inquiry) -> Iterable[Sides]: ...

    @abstractmethod
    def _next(self, sides: Sides) -> Trial | None:
        """Return the probe that this failure needs next."""

    def wanted(self, row: Row) -> list[Trial]:
        return list(islice(filter(None, map(self._next, self._by_row[self._store.row_key(row)])), 1))
