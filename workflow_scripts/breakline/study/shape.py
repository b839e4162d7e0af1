"""The nodes, ranks, threads and GPUs that a trial needs."""

from collections.abc import Mapping
from typing import NamedTuple

RANK_NAMES = ("nodes", "ranks", "ranks_per_node")
SHAPE_NAMES = (*RANK_NAMES, "threads", "gpus_per_node")


class Shape(NamedTuple):
    nodes: int = 1
    ranks: int = 1
    ranks_per_node: int = 1
    threads: int = 1
    gpus_per_node: int = 0
    has_ranks: bool = False

    @property
    def gpus(self) -> int:
        return self.nodes * self.gpus_per_node

    @property
    def impossible(self) -> str:
        if self.ranks < self.nodes:
            return f"{self.ranks} ranks cannot fill {self.nodes} nodes"
        if self.ranks > self.nodes * self.ranks_per_node:
            return f"{self.ranks} ranks do not fit on {self.nodes} nodes at {self.ranks_per_node} a node"
        return ""


def shape_of(names: Mapping[str, object]) -> Shape:
    given: dict[str, int] = {}
    for name in SHAPE_NAMES:
        if name in names:
            value, least = names[name], 0 if name == "gpus_per_node" else 1
            if not isinstance(value, int) or value < least:
                raise ValueError(f"{name} must be a whole number of at least {least}, not '{value}'")
            given[name] = value
    if not given:
        return Shape()
    nodes, ranks, per_node = (given.get(name) for name in RANK_NAMES)
    has_ranks = bool(nodes or ranks or per_node)
    nodes = nodes or (-(-ranks // per_node) if ranks and per_node else 1)
    ranks = ranks or nodes * (per_node or 1)
    per_node = per_node or -(-ranks // nodes)
    return Shape(nodes, ranks, per_node, given.get("threads", 1), given.get("gpus_per_node", 0), has_ranks)
