"""GPU identity, memory and utilisation through NVML."""

import contextlib
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import pynvml

_T = TypeVar("_T")


class GpuSample(NamedTuple):
    memory: int | None = None  # the most that the trial holds on any one card
    utilisation: int | None = None  # percent, of the busiest card that the trial may be using
    by_process: dict[int, int] = {}  # noqa: RUF012


def _answers(ask: Callable[[Any], _T], about: Iterable[Any]) -> list[_T]:
    """Leave out what NVML refuses: a card that the job may not open, or an unsupported query."""
    found = []
    for each in about:
        with contextlib.suppress(pynvml.NVMLError):
            found.append(ask(each))
    return found


def _slices(card: Any) -> list[Any]:
    slots = range(sum(_answers(pynvml.nvmlDeviceGetMaxMigDeviceCount, [card])))
    return _answers(lambda slot: pynvml.nvmlDeviceGetMigDeviceHandleByIndex(card, slot), slots)


@cache
def _cards() -> list[Any]:
    """A card under MIG is its slices."""
    try:
        pynvml.nvmlInit()
        cards = _answers(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
    except pynvml.NVMLError:
        return []
    return [part for card in cards for part in _slices(card) or [card]]


def is_amd() -> bool:
    """Beside an NVIDIA card, AMD's device is that of the processor's own graphics."""
    return not _cards() and Path("/dev/kfd").exists()


def _visible() -> list[str] | None:
    of_amd = ("HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES") if is_amd() else ()
    names = ("CUDA_VISIBLE_DEVICES", *of_amd)
    visible = next((os.environ[name] for name in names if name in os.environ), None)
    return None if visible is None else [name for name in visible.split(",") if name not in ("", "-1")]


def count() -> int:
    """Return the number of GPUs that a program started here can use."""
    found, visible = len(list(Path("/dev/dri").glob("renderD*"))) if is_amd() else len(_cards()), _visible()
    return found if visible is None else min(found, len(visible))


def indices() -> list[str]:
    """Return those GPUs, as the variable that hides the others names them."""
    visible = _visible()
    return list(map(str, range(count()))) if visible is None else visible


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
    listings = (pynvml.nvmlDeviceGetComputeRunningProcesses, pynvml.nvmlDeviceGetMPSComputeRunningProcesses)
    used, totals, by_process = [], [], Counter[int]()
    for card in _cards():
        processes = (each for listing in listings for listed in _answers(listing, [card]) for each in listed)
        if ours := {each.pid: each.usedGpuMemory or 0 for each in processes if each.pid in pids}:
            used.append(card)
            totals.append(sum(ours.values()))
            by_process.update(ours)
    utilisation = None
    with contextlib.suppress(pynvml.NVMLError):  # MIG slices have no utilisation.
        # In a container NVML reports the host's process ids, so any card may be ours.
        rates = map(pynvml.nvmlDeviceGetUtilizationRates, used or _cards())
        utilisation = max((each.gpu for each in rates), default=None)
    return GpuSample(max(totals, default=None), utilisation, by_process)
