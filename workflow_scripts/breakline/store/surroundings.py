"""What a trial depends on besides files: the user's variables and limits, the machine and some settings."""

import os
import resource
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress

from breakline.model.records import Fingerprint, Node
from breakline.schedulers.caller import caller_variables
from breakline.study.listings import OF_A_LOGIN, OF_OUR_OWN
from breakline.study.matrix import Matrix
from breakline.study.schema import Config
from breakline.study.trials import digest
from breakline.trial.prepare import fingerprint
from breakline.trial.watch import procfs

NODES = "the driver or system of nodes with"
_LIMITS = {
    name: getattr(resource, name)
    for name in dir(resource)
    if name.startswith("RLIMIT_") and name != "RLIMIT_OFILE"
}
_SETTINGS = (
    "bundled_tools",
    "launcher",
    "slurm_partition",
    "slurm_gpu_partition",
    "slurm_constraint",
    "slurm_gpu_type",
    "slurm_mpi",
    "slurm_extra",
    "slurm_srun_extra",
)


def _variables(matrix: Matrix) -> Iterator[tuple[str, str]]:
    """As short digests, since any may be a secret."""
    for name, value in caller_variables().items():
        if name not in OF_A_LOGIN and not name.startswith(OF_OUR_OWN) and name not in matrix.study.env:
            # A shell within a shell adds the same folders again.
            parts = list(dict.fromkeys(value.split(os.pathsep))) if "PATH" in name else value
            is_function = name.startswith("BASH_FUNC_")
            words = (
                f"the shell function {name.removeprefix('BASH_FUNC_').rstrip('%()')}"
                if is_function
                else f"${name}"
            )
            yield words, digest([name, parts])[:8]


def _system(node: Node) -> str:
    return f"{node.driver} {node.cuda} {node.kernel} {node.libc}"


def surroundings(
    matrix: Matrix, config: Config, fingerprints: Iterable[Fingerprint], *, is_here: bool
) -> dict[str, str]:
    """By the words for each. Unless trials run here, their nodes are known only from those that have run."""
    found = dict(_variables(matrix))
    found |= {f"the setting {name}": str(getattr(config, name)) for name in _SETTINGS}
    found["the study's bundled_tools"] = str(
        [each.bundled_tools for each in (matrix.study, *matrix.study.when) if each.bundled_tools]
    )
    found |= {f"the limit {name}": str(resource.getrlimit(limit)) for name, limit in _LIMITS.items()}
    found["the study's folder"] = digest(str(matrix.folder))
    if is_here:
        found["the number of usable cores"] = str(len(os.sched_getaffinity(0)))
        node = fingerprint.node()
        return found | {"this machine's driver or system": f"{node.cpu} {node.gpu} {_system(node)}"}
    systems = defaultdict[str, set[str]](set)
    for node in (node for each in fingerprints for node in each.nodes):
        systems[f"{NODES} {node.gpu or node.cpu}"].add(_system(node))
    return found | {kind: digest(sorted(seen)) for kind, seen in systems.items()}


def own_logs() -> Iterator[str]:
    """Yield the files that the run's output goes to, also through such as `tee`."""
    open_files: dict[int, list[str]] = {}
    for pid in procfs.pids():
        with suppress(OSError):
            if os.getsid(pid) == os.getsid(0):
                open_files[pid] = [procfs.link(pid, f"fd/{name}") for name in procfs.entries(pid, "fd")]
    ours, pid = set[str](), os.getpid()
    while pid in open_files and (stat := procfs.stat(pid)):
        ours.update(procfs.link(pid, f"fd/{stream}") for stream in (1, 2))
        pid = stat.parent
    pipes = {name for name in ours if name.startswith("pipe:")}
    readers = (pid for pid in open_files if procfs.link(pid, "fd/0") in pipes)
    yield from ours.union(*(open_files[pid] for pid in readers))
