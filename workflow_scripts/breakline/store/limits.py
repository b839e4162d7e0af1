"""The limits that a study's measurements may meet."""

from collections.abc import Sequence

from breakline.store.measured import Measured
from breakline.store.store import Store


def limits_of(store: Store, evidence: Sequence[Measured]) -> dict[str, float]:
    """The limit of each measurement, where all these trials had the same."""
    nodes = (node for each in store.fingerprints.values() for node in each.nodes)
    candidates: dict[str, set[float | None]] = {
        "peak_memory": {each.trial.settings.limits.memory for each in evidence},
        "peak_gpu_memory": {node.gpu_memory for node in nodes if node.gpu_memory},
        **{name: {metric.limit} for name, metric in store.matrix.study.metrics.items()},
    }
    return {
        name: limit for name, limits in candidates.items() if len(limits) == 1 and (limit := limits.pop())
    }
