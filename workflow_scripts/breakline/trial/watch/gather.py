"""Sums up what the nodes report, in memory that grows with neither time nor ranks."""

import heapq
from collections.abc import Iterable, Mapping
from dataclasses import replace
from operator import itemgetter
from typing import Any, TypedDict

from breakline.model.records import End

MAX_POINTS = 256
MAX_RANKS = 256
_TOTALS = ("cpu", "read", "written")
_LEVELS = ("memory", "descriptors", "mappings", "threads", "gpu_memory", "gpu_utilisation")
Point = dict[str, float | None]


# These two reach the supervisor from other nodes, as JSON.
class Sample(TypedDict):
    memory: int
    peak_memory: int
    cpu: float
    read: float
    written: float
    descriptors: int
    mappings: int
    threads: int
    gpu_memory: int | None
    gpu_utilisation: int | None
    quiet: float | None
    spinning: bool
    all_in_mpi: bool
    stopped: bool


class NodeReport(TypedDict):
    peak_memory: int
    ranks: list[dict[str, float]]
    notes: dict[str, Any]  # These are the fields of Notes.
    has_survivors: bool
    kernel_oom: bool
    descriptor_limit: int


def across_nodes(samples: Iterable[Mapping[str, Any]]) -> Point:
    """Totals are summed. Levels are those of the fullest node, since limits apply per node."""
    samples = list(samples)
    point: Point = {name: round(sum(sample[name] for sample in samples), 2) for name in _TOTALS}
    for name in _LEVELS:
        point[name] = max((sample[name] for sample in samples if sample[name] is not None), default=None)
    return point


def _merged(earlier: Point, later: Point) -> Point:
    peaks = {name: max(earlier[name] or 0, later[name] or 0) for name in _LEVELS if earlier.get(name)}
    return later | peaks


class SampleSeries:
    """When it is full, neighbours are merged in pairs; the higher level is kept, so peaks survive."""

    def __init__(self) -> None:
        self._points: list[Point] = []
        self._stride = 1
        self._in_last = 0

    def add(self, point: Point) -> None:
        if 0 < self._in_last < self._stride:
            self._points[-1] = _merged(self._points[-1], point)
            self._in_last += 1
            return
        if len(self._points) == MAX_POINTS:
            self._points = list(map(_merged, self._points[::2], self._points[1::2]))
            self._stride *= 2
        self._points.append(point)
        self._in_last = 1

    def columns(self) -> dict[str, list[float | None]]:
        names = dict.fromkeys(name for point in self._points for name in point if point[name] is not None)
        return {name: [point.get(name) for point in self._points] for name in names}


def with_report(end: End, host: str, report: NodeReport) -> End:
    """Add a node's final report. Of many ranks, those with the most memory are kept."""
    if report["peak_memory"] > (end.peak_memory or 0):
        end = replace(end, peak_memory=report["peak_memory"], peak_host=host)
    ranks = [dict[str, float | str](rank, host=host) for rank in report["ranks"]]
    kept = heapq.nlargest(MAX_RANKS, [*end.ranks, *ranks], key=itemgetter("peak_memory"))
    return replace(
        end,
        ranks=tuple(sorted(kept, key=itemgetter("rank"))),
        ranks_seen=end.ranks_seen + len(ranks),
        hosts=(*end.hosts, host) if ranks else end.hosts,
        kernel_oom=end.kernel_oom or report["kernel_oom"],
        descriptor_limit=end.descriptor_limit or report["descriptor_limit"],
    )
