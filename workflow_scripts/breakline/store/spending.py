"""What a study has cost: every trial in its journals, whether or not it still counts, and their jobs."""

from collections import defaultdict
from collections.abc import Iterable

from breakline.model.findings import Spent
from breakline.model.records import Overhead, Record, Shortfall
from breakline.study.trials import Trial


class Spending:
    def __init__(self, notes: Iterable[tuple[str, object]]) -> None:
        self.shortfall: Shortfall | None = None  # It holds until a further trial has run.
        self.node_seconds_by_run: defaultdict[str, float] = defaultdict(float)
        self._trials, self._gpu_seconds, self._jobs = 0, 0.0, set[str]()
        for run, entry in notes:
            if isinstance(entry, Overhead):
                self.add(run, entry)
            elif isinstance(entry, Shortfall) and not (self.shortfall and self.shortfall.at >= entry.at):
                self.shortfall = entry

    def add_trial(self, record: Record, trial: Trial | None) -> Overhead:
        """Return its cost. Earlier formats did not store a trial's nodes and GPUs, so `trial` tells them."""
        start, end, seconds = record.start, record.end, record.end.seconds or 0
        if self.shortfall and start.started > self.shortfall.at:
            self.shortfall = None
        if end.seconds is not None:
            self._trials += 1
            self._jobs.update(filter(None, [start.slurm_job]))
        if end.restart and not start.slurm_job:  # A job's own meter has counted it.
            seconds += end.restart.seconds
        shape = trial.shape if trial else start
        cost = Overhead(seconds * (start.held or shape.nodes), seconds * shape.gpus)
        self.add(record.run, cost)
        return cost

    def add(self, run: str, cost: Overhead) -> None:
        self.node_seconds_by_run[run] += cost.node_seconds
        self._gpu_seconds += cost.gpu_seconds

    @property
    def node_seconds(self) -> float:
        return sum(self.node_seconds_by_run.values())

    @property
    def spent(self) -> Spent:
        node_hours, gpu_hours = (round(each / 3600, 9) for each in (self.node_seconds, self._gpu_seconds))
        return Spent(self._trials, node_hours, gpu_hours, len(self._jobs))
