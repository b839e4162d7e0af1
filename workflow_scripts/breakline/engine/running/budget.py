"""A budget in node-hours. Each job gets a share of what is left, and meters it."""

import json
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

from breakline.engine.running.durations import expected_seconds
from breakline.files import read_json, write_text
from breakline.locks import locked
from breakline.model.records import Overhead
from breakline.paths import WORK
from breakline.schedulers.protocol import Job
from breakline.search.costs import QUICK
from breakline.store.store import Store
from breakline.study.trials import Trial

_CAUTION = 1.2  # times a trial's expected seconds
_WORTH_A_RECORD = 2  # node-seconds


def node_seconds_left(store: Store) -> float:
    """Return what is left of the study's own budget."""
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
    """The node-seconds that each study has spent in this run, or may yet. Changes to it are kept."""
    path = campaign / WORK / "ledger.json"
    with locked(path.parent, "ledger"):
        entries: dict[str, float] = read_json(path) if path.exists() else {}
        yield entries
        open_ledger(campaign, entries)
