"""How a grid's time scales with its ranks, nodes or threads."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from breakline.model.boundaries import Row
from breakline.model.outcomes import Outcome
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.study.axes import names_in
from breakline.study.matrix import Matrix

_RESOURCES = ("nodes", "ranks", "threads", "ranks_per_node", "gpus_per_node")
_SHORTEST = 0.5  # Fewer seconds are only the program's start.


@dataclass(frozen=True)
class Series:
    key: Row
    fidelity: str
    times: dict[float, list[float]]  # The counts of ranks or the like ascend.
    is_weak: bool

    def ideal_time(self, count: float) -> float:
        first = min(self.times)
        return median(self.times[first]) * (1 if self.is_weak else first / count)

    def measure(self, what: str, count: float, time: float) -> float:
        """Return the `time`, `speedup` or `efficiency` of a run."""
        efficiency = self.ideal_time(count) / time
        return {"time": time, "speedup": efficiency * count / min(self.times), "efficiency": efficiency}[what]


@dataclass(frozen=True)
class Scaling:
    axis: str
    metric: str
    is_weak: bool
    is_rate: bool  # A rate counts as the time for one unit of work.
    series: list[Series]
    crowding: str  # This says from where on ranks and threads exceed a node's cores, if they do.


def _is_taken_as_strong(matrix: Matrix, axis: str, evidence: Sequence[Measured]) -> bool:
    """Unless the study says otherwise, the work is fixed where no size follows the axis and nothing fails."""
    sizes = matrix.study.quantities.keys() - set(_RESOURCES)
    follows = any(axis in matrix.axes_behind(name) for name in sizes)
    is_tied = any(
        axis in names and set(names) - set(_RESOURCES) for names in map(names_in, matrix.study.matrix)
    )
    return not (follows or is_tied or any(each.outcome.is_failure for each in evidence))


def _crowding(store: Store, axis: str, evidence: Sequence[Measured]) -> str:
    for each in sorted(evidence, key=lambda each: float(each.values[axis])):
        shape, stack = each.trial.shape, store.fingerprints.get(each.start.fingerprint)
        cores, count = stack.nodes[0].cores if stack and stack.nodes else None, float(each.values[axis])
        if cores and shape.ranks_per_node * shape.threads > cores:
            return f"from {axis}={count:g} on, ranks and threads outnumber the {cores} cores of a node"
    return ""


def scaling_of(store: Store, evidence: Sequence[Measured]) -> Scaling | None:
    matrix, style, metrics = store.matrix, store.matrix.study.figures, store.matrix.study.metrics
    choices, fewest = ((style.x, *_RESOURCES), 2) if style.scaling else (_RESOURCES, 3)
    varied = (each for each in choices if each in matrix.numeric and len(matrix.columns[each]) >= fewest)
    if matrix.free_axes or style.scaling == "none" or not (axis := next(varied, None)):
        return None
    if not style.scaling and not _is_taken_as_strong(matrix, axis, evidence):
        return None
    timings = (name for name, each in metrics.items() if each.better == "lower" or each.unit == "s")
    metric, is_weak = style.time or next(timings, "seconds"), style.scaling == "weak"
    is_rate = matrix.study.is_rate(metric)
    by_key: dict[str, Series] = {}
    ended_well = (each for each in evidence if each.outcome in (Outcome.PASS, Outcome.SLOW))
    for trial in sorted(ended_well, key=lambda each: float(each.values[axis])):
        number, count = trial.number(metric) or 0, float(trial.values[axis])
        if number > 0 and count > 0:
            key = {name: trial.values[name] for name in matrix.row_naming_axes(beside=[axis])}
            series = by_key.setdefault(str(key), Series(key, trial.fidelity, {}, is_weak))
            work = count if is_weak else 1
            series.times.setdefault(count, []).append(work / number if is_rate else number)
    every = [each for each in by_key.values() if len(each.times) > 1]
    is_long_enough = any(each.ideal_time(min(each.times)) >= _SHORTEST for each in every)
    if not every or not (style.scaling or metric != "seconds" or is_long_enough):
        return None
    return Scaling(axis, metric, is_weak, is_rate, every, _crowding(store, axis, evidence))
