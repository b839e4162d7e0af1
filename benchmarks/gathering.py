"""Simulates one trial's samples and stacks from 1,024 nodes x 64 ranks, through the real wire format.

.venv/bin/python benchmarks/gathering.py
"""

import json
import tracemalloc
from collections.abc import Iterator
from typing import Any

from breakline.model.records import End
from breakline.trial.watch import stacks
from breakline.trial.watch.agent import encode
from breakline.trial.watch.gather import SampleSeries, across_nodes, with_report
from breakline.trial.watch.nodes import Inbox

NODES, RANKS_PER_NODE, SAMPLES = 1024, 64, 300
FRAMES = [f"function_{depth} (library.so)" for depth in range(30)]
LEVELS = ("memory", "peak_memory", "cpu", "read", "written", "descriptors", "mappings", "threads")


def replies(inbox: Inbox, message_of: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    for node in range(NODES):
        yield from inbox.feed(encode(f"node{node}", message_of(node)))


def ranks_on(node: int) -> range:
    return range(node * RANKS_PER_NODE, (node + 1) * RANKS_PER_NODE)


def stacks_of(node: int) -> dict[str, Any]:
    """Most ranks wait together; one on each node is somewhere of its own."""
    frames = {rank: ["MPI_Barrier" if rank % 64 else f"work_{rank}", *FRAMES] for rank in ranks_on(node)}
    groups = stacks.merge(stacks.group_of(*taken) for taken in frames.items())
    return {"reply": {"groups": list(map(vars, groups))}}


def report_of(node: int) -> dict[str, Any]:
    ranks = [{"rank": rank, **dict.fromkeys(LEVELS, rank)} for rank in ranks_on(node)]
    fixed = {"has_survivors": False, "kernel_oom": False, "descriptor_limit": 1024, "notes": {}}
    return {"reply": {"peak_memory": node, "ranks": ranks, **fixed}}


def main() -> None:
    tracemalloc.start()
    inbox, series, end, groups = Inbox(), SampleSeries(), End(), list[stacks.StackGroup]()
    for tick in range(SAMPLES):
        sample = {"sample": {**dict.fromkeys(LEVELS, tick), "gpu_memory": None, "gpu_utilisation": None}}
        list(replies(inbox, lambda _, sample=sample: sample))
        series.add({"seconds": tick, **across_nodes(inbox.samples.values())})
    for _, reply in replies(inbox, stacks_of):
        groups = stacks.merge([*groups, *(stacks.StackGroup(**each) for each in reply["groups"])])
    for node, report in replies(inbox, report_of):
        end = with_report(end, node, report)
    record = json.dumps([series.columns(), list(map(vars, groups)), end.ranks])
    print(stacks.summarise(groups))
    print(f"{end.ranks_seen:,} ranks, {SAMPLES} samples from each node")
    print(f"peak memory {tracemalloc.get_traced_memory()[1] / 2**20:.1f} MiB")
    print(f"the trial's record takes {len(record) / 2**10:.0f} KiB")


if __name__ == "__main__":
    main()
