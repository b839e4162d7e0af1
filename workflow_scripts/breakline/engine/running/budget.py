"""A budget in node-hours. Each job gets a share of what is left, and meters it."""

import json
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from breakline.engine.running.durations import expected_seconds
from breakline.files import read_json, write_text
from breakline.locks import locked
from breakline.model.records import Overhead
from breakline.paths import WORK
from breakline.schedulers.protocol import Job
from breakline.search.costs import QUICK
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.study.trials import Trial

_CAUTION = 1.2  # times a trial's expected seconds
_WORTH_A_RECORD = 2  # node-seconds


def node_seconds_left(store: Store) -> float:
    """Of the study's own budget."""
    budget = store.matrix.study.budget.node_hours
    return budget * 3600 - store.spending.node_seconds if budget else math.inf


def seconds_to_allow(store: Store, trial: Trial) -> float:
    """What the budget must still hold for it to start. Should it take longer, it is ended."""
    least = 0 if trial.matrix.calls_a_function else QUICK
    return min(max(_CAUTION * (expected_seconds(store, trial) or 0), least), trial.time_limit)


def with_shares(jobs: Sequence[Job], node_seconds: float) -> list[Job]:
    """Those that can be paid for, in their order. What is over is shared by the work that they expect."""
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


class Hold(NamedTuple):
    """Nodes that are paid for, whether or not a trial uses them."""

    nodes: float
    gpus: int
    since: float


class Meter:
    """Of one job."""

    def __init__(self, store: Store, share: float | None = None, hold: Hold | None = None) -> None:
        self._store, self._hold = store, hold
        self._share = math.inf if share is None else share
        self._recorded = Overhead(0)  # all that this job has put in its journal, trials included
        self._unrecorded = Overhead(0)

    def _spent(self) -> Overhead:
        if hold := self._hold:
            seconds = time.time() - hold.since
            return Overhead(seconds * hold.nodes, seconds * hold.gpus)
        return _sum(self._recorded, self._unrecorded)

    def seconds_left(self, trial: Trial) -> float:
        nodes = self._hold.nodes if self._hold else trial.shape.nodes
        return (self._share - self._spent().node_seconds) / nodes

    def affordable(self, trials: Sequence[Trial]) -> list[Trial]:
        """The first of these, as far as they fit together."""
        if self._share == math.inf:
            return list(trials)
        found, node_seconds = [], 0.0
        for trial in trials:
            node_seconds += seconds_to_allow(self._store, trial) * trial.shape.nodes
            if node_seconds >= self.seconds_left(trial) * trial.shape.nodes:
                break
            found.append(trial)
        return found

    def note_trial(self, trial: Measured) -> None:
        nodes, gpus = trial.start.held or trial.trial.shape.nodes, trial.trial.shape.gpus
        self._recorded = _sum(self._recorded, Overhead(trial.seconds * nodes, trial.seconds * gpus))

    def note_preparation(self, seconds: float) -> None:
        if seconds > QUICK:
            self._unrecorded = _sum(self._unrecorded, Overhead(seconds))

    def take_overhead(self, *, is_last: bool = False) -> Overhead | None:
        """Since the last call, if that is enough for a record."""
        spent = self._spent()
        node_seconds = spent.node_seconds - self._recorded.node_seconds
        if node_seconds <= (0 if is_last else _WORTH_A_RECORD):
            return None
        gpu_seconds = max(spent.gpu_seconds - self._recorded.gpu_seconds, 0)
        self._recorded, self._unrecorded = spent, Overhead(0)
        return Overhead(round(node_seconds, 3), round(gpu_seconds, 3))


def _sum(one: Overhead, other: Overhead) -> Overhead:
    return Overhead(one.node_seconds + other.node_seconds, one.gpu_seconds + other.gpu_seconds)


def open_ledger(campaign: Path, node_seconds: Mapping[str, float]) -> None:
    write_text(campaign / WORK / "ledger.json", json.dumps(node_seconds))


@contextmanager
def ledger(campaign: Path) -> Iterator[dict[str, float]]:
    """The node-seconds that each study has spent in this run, or may yet. Changes to it are kept."""
    path = campaign / WORK / "ledger.json"
    with locked(path.parent, "ledger"):
        entries: dict[str, float] = read_json(path) if path.exists() else {}
        yield entries
        open_ledger(campaign, entries)
