"""What one row still has to run, in trials, seconds and node-seconds."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from breakline.engine.running.budget import seconds_to_allow
from breakline.engine.running.durations import expected_seconds
from breakline.engine.running.pending import Pending
from breakline.kinds.inquiry import RowInquiry
from breakline.schedulers.protocol import JobCost
from breakline.study.trials import Trial, extreme_trials, trial_at

_TRIAL_OVERHEAD = 3  # seconds, at most
_MARGIN = 1.5  # times the expected seconds, for which a job asks


class Work(NamedTuple):
    row: int  # its position
    trials: int
    seconds: float  # to ask for, in the job that runs its next trial
    longest: float  # likewise for that trial alone
    cost: JobCost
    calls_a_launcher: bool = False


def _with_reference(trial: Trial) -> list[Trial]:
    return [trial, *filter(None, [trial.serves or trial.reference])]


def _likely(pending: Pending, row: RowInquiry, upcoming: Sequence[Trial]) -> list[tuple[Trial, float]]:
    """Each with its number of runs."""
    if pending.probing:
        return [(trial, 1) for trial in upcoming]
    first, likely = upcoming[0].serves or upcoming[0], list[tuple[Trial, float]]()
    for values, runs in row.likely_trials(first.values):
        with suppress(ValueError):  # the trial itself will say why
            trial = first if values == first.values else trial_at(first.matrix, values)
            likely += [(each, runs) for each in _with_reference(trial)]
    return likely


def _worst(pending: Pending, row: RowInquiry, upcoming: Sequence[Trial]) -> float:
    trial, matrix = upcoming[0], pending.store.matrix
    if pending.probing:
        return sum((each.time_limit + _TRIAL_OVERHEAD) * each.shape.nodes for each in upcoming)
    ends = list(extreme_trials(matrix, row.row)) if matrix.free_axes else _with_reference(trial)
    each = max(end.time_limit for end in ends) + _TRIAL_OVERHEAD
    seconds = min(row.trials_left()[1] * each, row.allowed_seconds + each)
    return seconds * (2 if matrix.study.reference else 1) * max(end.shape.nodes for end in ends)


def work_of(pending: Pending, position: int, row: RowInquiry, upcoming: Sequence[Trial]) -> Work:
    """`upcoming` are the trials that may start now."""
    store, first = pending.store, upcoming[0]
    own = expected_seconds(store, first)
    expected = seconds = 0.0
    for trial, runs in _likely(pending, row, upcoming):
        each = expected_seconds(store, trial)
        expected += runs * trial.shape.nodes * (trial.time_limit if each is None else each)
        if first.shape.nodes / 2 < trial.shape.nodes <= first.shape.nodes:
            seconds += runs * (trial.time_limit if each is None else _MARGIN * each + _TRIAL_OVERHEAD / 3)
    # A job script is promised its own time, and a trial that was cut short once gets all of its limit.
    longest = first.time_limit
    if own is not None and not first.job and first.key not in store.out_of_time:
        longest = min(2 * _MARGIN * own, longest)
    cost = JobCost(
        least=seconds_to_allow(store, first) * first.shape.nodes,
        ample=max(longest, seconds_to_allow(store, first)) * first.shape.nodes,
        expected=expected,
        worst=_worst(pending, row, upcoming),
        is_known=own is not None,
    )
    trials = len(upcoming) if pending.probing else row.trials_left()[0]
    return Work(position, trials, seconds, longest + _TRIAL_OVERHEAD, cost, bool(first.own_launcher))


def node_hours_to_finish(pending: Pending) -> float:
    """About."""
    total = 0.0
    for position in range(len(pending.store.matrix.rows)):
        row = pending.row(position)
        if upcoming := pending.next_trials(position, row):
            for trial, runs in _likely(pending, row, upcoming):
                seconds = expected_seconds(pending.store, trial)
                total += runs * trial.shape.nodes * (trial.time_limit if seconds is None else seconds)
    return total / 3600
