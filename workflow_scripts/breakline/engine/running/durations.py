"""How long a trial of any kind will take, going by the trials so far and by the study's `cost`."""

import math
from collections.abc import Sequence

from breakline.model.boundaries import Row
from breakline.search.costs import QUICK, Place, Sample, extrapolate
from breakline.search.policy import CARE
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.study.matrix import Matrix
from breakline.study.shape import SHAPE_NAMES
from breakline.study.trials import Trial
from breakline.trial.watch import waits

_AFTER_A_CUT = 4  # times as long as a run that its job's end cut short
_MOST_SAMPLES = 100
_TIMES_A_PASS, _TO_CONFIRM_A_HANG = 10, 6  # These are factors.


def _place(matrix: Matrix, values: Row) -> Place:
    numbers = (abs(float(values[axis])) for axis in matrix.axes if axis in matrix.numeric)
    return tuple(math.log2(number or 1) for number in numbers)


def _alike(store: Store, trial: Trial) -> list[Measured]:
    """Return the trials of its row, or else the latest that differ from it in numbers alone."""
    if own := store.evidence(trial.values)[-_MOST_SAMPLES:]:
        return own
    words = [axis for axis in store.matrix.row_axes if axis not in store.matrix.numeric]
    return [each for each in store.latest if all(each.values[axis] == trial.values[axis] for axis in words)]


def _going_by(known: Sequence[Measured], trial: Trial) -> float:
    matrix = trial.matrix
    if same := [each.seconds for each in known if each.values == trial.values]:
        return max(same)
    if not matrix.study.cost and (longest := max(each.seconds for each in known)) < QUICK:
        return longest

    def estimate(values: Row) -> float:
        return max(matrix.estimated_seconds(values) or 0, QUICK)

    samples = [
        Sample(_place(matrix, each.values), max(each.seconds, QUICK) / estimate(each.values))
        for each in known
    ]
    # Until trials show better, twice the size takes twice as long, and twice the nodes as long.
    differing = {axis for each in known for axis, _ in each.values.items() - trial.values.items()}
    growth = 0 if matrix.study.cost or differing <= set(SHAPE_NAMES) else 1
    return estimate(trial.values) * extrapolate(samples, _place(matrix, trial.values), growth)


def expected_seconds(store: Store, trial: Trial) -> float | None:
    """Return those of a pass or of a failure, whichever is longer, or None if nothing tells."""
    known = _alike(store, trial) or ([] if store.matrix.study.cost else list(store.latest))
    passes = [each for each in known if each.ran_through]
    failures = [each for each in known if not each.ran_through]
    guesses = [_going_by(some, trial) for some in (passes, failures) if some]
    if not guesses and (estimate := trial.matrix.estimated_seconds(trial.values)) is not None:
        guesses.append(max(estimate, 0))
    if store.out_of_time and trial.key in store.out_of_time:
        guesses.append(_AFTER_A_CUT * store.out_of_time[trial.key])
    slowdown = trial.tool.slowdown if trial.tool else 1
    return min(slowdown * max(guesses), trial.time_limit) if guesses else None


def patience_with(store: Store, trial: Trial) -> float | None:
    """Return how long a trial without a stall limit may stand idle, going by how long passes take.

    A search repeats the failure at its boundary, and then waits longer. Others have only one run.
    """
    passes = [each for each in _alike(store, trial) if each.ran_through]
    if trial.settings.limits.stall or not passes:
        return None
    short = max(_TIMES_A_PASS * _going_by(passes, trial), waits.LEAST_IDLE)
    is_repeated = store.matrix.free_axes and CARE[store.matrix.study.effort].makes_checks
    hangs = [each for each in store.evidence_at(trial.values) if each.end.idle_for]
    return short if is_repeated and len(hangs) != 1 else _TO_CONFIRM_A_HANG * short
