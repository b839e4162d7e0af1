"""What a study has cost: every trial in its journals, whether or not it still counts, and their jobs."""

from collections import defaultdict

from breakline.model.findings import Spent
from breakline.model.records import Overhead, Record, Shortfall
from breakline.study.trials import Trial


class Spending:
    def __init__(self) -> None:
        self.shortfall: Shortfall | None = None  # if no trial has run since
        self.node_seconds_by_run: defaultdict[str, float] = defaultdict(float)
        self._trials, self._gpu_seconds, self._jobs = 0, 0.0, set[str]()

    def add_trial(self, record: Record, trial: Trial | None) -> None:
        """Earlier formats did not store a trial's nodes and GPUs, so `trial` tells them."""
        if self.shortfall and record.start.started > self.shortfall.at:
            self.shortfall = None
        if (seconds := record.end.seconds) is None:
            return
        nodes, gpus = (
            (trial.shape.nodes, trial.shape.gpus) if trial else (record.start.nodes, record.start.gpus)
        )
        self._trials += 1
        self._jobs.update(filter(None, [record.start.slurm_job]))
        if record.end.restart and not record.start.slurm_job:  # A job's own meter has counted it.
            seconds += record.end.restart.seconds
        self.add_overhead(record.run, Overhead(seconds * (record.start.held or nodes), seconds * gpus))

    def add_overhead(self, run: str, overhead: Overhead) -> None:
        self.node_seconds_by_run[run] += overhead.node_seconds
        self._gpu_seconds += overhead.gpu_seconds

    @property
    def node_seconds(self) -> float:
        return sum(self.node_seconds_by_run.values())

    @property
    def spent(self) -> Spent:
        return Spent(
            self._trials,
            round(self.node_seconds / 3600, 9),
            round(self._gpu_seconds / 3600, 9),
            len(self._jobs),
        )
