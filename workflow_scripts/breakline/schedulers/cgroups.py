"""What this process's control groups say of its memory. They are only ever read."""

import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

ROOT = Path("/sys/fs/cgroup")


@cache
def own_groups(listing: Path = Path("/proc/self/cgroup"), root: Path = ROOT) -> list[Path]:
    """Return the innermost first. In a container only those from its own root on exist."""
    found = []
    with suppress(OSError):
        for _, controllers, path in (line.split(":", 2) for line in listing.read_text().splitlines()):
            if controllers == "" or "memory" in controllers.split(","):
                own = Path(path.lstrip("/"))
                found += [root / ("memory" if controllers else "") / each for each in (own, *own.parents)]
    return [folder for folder in found if folder.is_dir()]


def _number(path: Path, label: str = "") -> int | None:
    with suppress(OSError):
        if found := re.search(rf"^{label}(\d+)$", path.read_text(), re.MULTILINE):
            return int(found[1])
    return None


def usable_memory(groups: list[Path] | None = None) -> int:
    """Return the memory that we may use, which a container or a login node may limit."""
    files = (
        folder / name for folder in groups or own_groups() for name in ("memory.max", "memory.limit_in_bytes")
    )
    return min(
        os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *filter(None, map(_number, files)), 2**63
    )


@cache
def _kill_counter(groups: tuple[Path, ...]) -> Path:
    """A job's ranks are in other groups than ours, below the job's. Only version 2 counts those too."""
    # From Slurm 26.05 on, a job's group is named by its SLUID.
    of_job = [
        each
        for each in groups
        if re.fullmatch(r"job_\d+", each.name) or each.parent.name.endswith("slurmstepd.scope")
    ]
    files = (
        [of_job[0] / "memory.events"]
        if of_job
        else [folder / name for folder in groups[:1] for name in ("memory.events", "memory.oom_control")]
    )
    return next((path for path in files if _number(path, "oom_kill ") is not None), Path("/proc/vmstat"))


def kills_for_memory(groups: list[Path] | None = None) -> int:
    """Return a count that rises with each kill. It is the whole machine's, if no group of ours has one."""
    return _number(_kill_counter(tuple(groups or own_groups())), "oom_kill ") or 0
