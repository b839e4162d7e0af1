"""What trials will cost, and the budget in node-hours. Each job meters its share of what is left."""

import json
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

from breakline.files import read_json, write_text
from breakline.locks import locked
from breakline.model.boundaries import Row
from breakline.model.records import Overhead
from breakline.paths import WORK
from breakline.schedulers.protocol import Job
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
_CAUTION = 1.2  # times a trial's expected seconds
_WORTH_A_RECORD = 2  # node-seconds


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


def node_seconds_left(store: Store) -> float:
    """Return what is left of the study's own budget."""
    budget = store.matrix.study.budget.node_hours
    return budget * 3600 - store.spending.node_seconds if budget else math.inf


def seconds_to_allow(store: Store, trial: Trial) -> float:
    """Return what the budget must still hold for it to start. Should it take longer, it is ended."""
    least = 0 if trial.matrix.calls_a_function else QUICK
    return min(max(_CAUTION * (expected_seconds(store, trial) or 0), least), trial.time_limit)


def with_shares(jobs: Sequence[Job], node_seconds: float) -> list[Job]:
    """Return those that can be paid for, in order. What is over is shared by the work that they expect."""
    if node_seconds == math.inf:
        return list(jobs)
    granted: dict[str, float] = {}
    for job in (job for job in jobs if not job.refusal):
        left = node_seconds - sum(granted.values())
        # Only the first may start with less than it would like, or all might be cut short.
        if left >= (job.cost.ample if granted else job.cost.least):
            granted[job.name] = min(job.cost.ample, left)
    over = node_seconds - sum(granted.values())
    expected = {job.name: job.cost.expected + QUICK for job in jobs if job.name in granted}
    for name, own in expected.items():
        granted[name] += over * own / sum(expected.values())
    return [replace(job, share=granted.get(job.name)) for job in jobs if job.refusal or job.name in granted]


class Meter:
    """It counts what one job spends. The nodes that it holds are paid for, used or not."""

    def __init__(
        self, store: Store, share: float | None = None, nodes: float = 0, gpus: int = 0, since: float = 0
    ) -> None:
        self._store, self._share = store, math.inf if share is None else share
        self.nodes, self._gpus, self._since = nodes, gpus, since
        self._recorded = self._gpus_recorded = 0.0  # The job's journal has so many seconds, trials included.
        self._preparing = 0.0

    def _spent(self) -> float:
        return (time.time() - self._since) * self.nodes or self._recorded + self._preparing

    def seconds_left(self, trial: Trial) -> float:
        return (self._share - self._spent()) / (self.nodes or trial.shape.nodes)

    def affordable(self, trials: Sequence[Trial]) -> list[Trial]:
        """Return the first of these, as far as they fit together."""
        if self._share == math.inf:
            return list(trials)
        node_seconds = accumulate(seconds_to_allow(self._store, each) * each.shape.nodes for each in trials)
        pairs = zip(trials, node_seconds, strict=True)
        return [each for each, total in pairs if total < self.seconds_left(each) * each.shape.nodes]

    def note_recorded(self, cost: Overhead) -> None:
        self._recorded += cost.node_seconds
        self._gpus_recorded += cost.gpu_seconds

    def note_preparation(self, seconds: float) -> None:
        if seconds > QUICK:
            self._preparing += seconds

    def take_overhead(self, *, is_last: bool) -> Overhead | None:
        """Return what the journal lacks, if that is enough for a record."""
        node_seconds = self._spent() - self._recorded
        if node_seconds <= (0 if is_last else _WORTH_A_RECORD):
            return None
        gpu_seconds = max((time.time() - self._since) * self._gpus - self._gpus_recorded, 0)
        overhead, self._preparing = Overhead(round(node_seconds, 3), round(gpu_seconds, 3)), 0
        self.note_recorded(overhead)
        return overhead


def open_ledger(campaign: Path, node_seconds: Mapping[str, float]) -> None:
    write_text(campaign / WORK / "ledger.json", json.dumps(node_seconds))


@contextmanager
def ledger(campaign: Path) -> Iterator[dict[str, float]]:
    """Yield the node-seconds that each study has spent in this run, or may yet. Changes to it are kept."""
    path = campaign / WORK / "ledger.json"
    with locked(path.parent, "ledger"):
        entries: dict[str, float] = read_json(path) if path.exists() else {}
        yield entries
        open_ledger(campaign, entries)
