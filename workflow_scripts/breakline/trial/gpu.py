"""GPU identity, memory and utilisation through NVML."""

import contextlib
import os
from collections.abc import Collection
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import pynvml


class GpuSample(NamedTuple):
    memory: int | None = None  # the most that the trial holds on any one card
    utilisation: int | None = None  # percent, of the busiest card that the trial may be using
    by_process: dict[int, int] = {}  # noqa: RUF012


@cache
def _cards() -> list[Any]:
    try:
        pynvml.nvmlInit()
        return [pynvml.nvmlDeviceGetHandleByIndex(index) for index in range(pynvml.nvmlDeviceGetCount())]
    except pynvml.NVMLError:
        return []


def count() -> int:
    """The GPUs that a program started here can use."""
    found = len(_cards()) or (
        len(list(Path("/dev/dri").glob("renderD*"))) if Path("/dev/kfd").exists() else 0
    )
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        return found
    return min(found, sum(name not in ("", "-1") for name in visible.split(",")))


def describe() -> dict[str, Any]:
    if not _cards():
        return {}
    found: dict[str, Any] = {}
    with contextlib.suppress(pynvml.NVMLError):
        cuda = pynvml.nvmlSystemGetCudaDriverVersion()
        found |= {
            "driver": pynvml.nvmlSystemGetDriverVersion(),
            "cuda": f"{cuda // 1000}.{cuda % 1000 // 10}",
        }
        found["gpu"] = ", ".join(sorted({pynvml.nvmlDeviceGetName(card) for card in _cards()}))
        found["gpu_memory"] = min(pynvml.nvmlDeviceGetMemoryInfo(card).total for card in _cards())
    return found


def sample(pids: Collection[int]) -> GpuSample:
    held: dict[int, dict[int, int]] = {}
    for index, card in enumerate(_cards()):
        with contextlib.suppress(pynvml.NVMLError):
            processes = pynvml.nvmlDeviceGetComputeRunningProcesses(card)
            if ours := {
                process.pid: process.usedGpuMemory or 0 for process in processes if process.pid in pids
            }:
                held[index] = ours
    try:
        # In a container NVML reports the host's process ids, so any card may be ours.
        cards = [_cards()[index] for index in held] or _cards()
        utilisation = max((pynvml.nvmlDeviceGetUtilizationRates(card).gpu for card in cards), default=None)
    except pynvml.NVMLError:  # MIG slices have no utilisation
        utilisation = None
    by_process = {
        pid: sum(ours.get(pid, 0) for ours in held.values()) for ours in held.values() for pid in ours
    }
    return GpuSample(
        max((sum(ours.values()) for ours in held.values()), default=None), utilisation, by_process
    )
