"""The hardware and software that a trial ran on."""

import os
import platform
import re
import resource
import socket
from collections.abc import Mapping
from pathlib import Path

from breakline.model.records import Node, Versions
from breakline.schedulers.launchers import Mpiexec
from breakline.study.software import Software
from breakline.tools import ask
from breakline.trial.watch import gpu, procfs

_ALLOWED = re.compile(
    r"(OMP|GOMP|MKL|OPENBLAS|OMPI_MCA|PRTE_MCA|MPIR_CVAR|MPICH|I_MPI|MV2|UCX|FI|HDF5|ROMIO|CUDA|NCCL|XLA|JAX|POCL"
    r"|ROCR|HIP|HSA|KOKKOS|MALLOC)_\w+|LD_LIBRARY_PATH|LD_PRELOAD"
)
_SECRET = re.compile(r"KEY|TOKEN|SECRET|PASSW|CREDENTIAL|AUTH|LICEN[SC]E|COOKIE")
_COMPILER = re.compile(
    r"(?<![\w./-])(g?cc|[cg]\+\+|clang(\+\+)?|gfortran|nvcc|hipcc|ftn|mpi(cc|cxx|f90|fort))(?= )"
)
_ASK_PYTHON = "import sys; print(sys.version.split()[0]); print('\\n'.join(sys.path))"
_LIMITS = {
    "ulimit -s": resource.RLIMIT_STACK,
    "ulimit -n": resource.RLIMIT_NOFILE,
    "ulimit -l": resource.RLIMIT_MEMLOCK,
    "ulimit -v": resource.RLIMIT_AS,
}


def node() -> Node:
    cpu = re.search(rb"^(?:model name|cpu)\s*: (.*)", procfs.read("", "cpuinfo"), re.MULTILINE)
    return Node(
        host=socket.gethostname(),
        cpu=cpu[1].decode() if cpu else platform.machine(),
        cores=os.cpu_count(),
        memory=1024 * procfs.number(procfs.read("", "meminfo"), b"MemTotal:"),
        kernel=platform.release(),
        libc=os.confstr("CS_GNU_LIBC_VERSION"),
        max_mappings=int(procfs.read("sys/vm", "max_map_count") or 0),
        **gpu.describe(),
    )


def _packages(variables: Mapping[str, str], python: str) -> dict[str, str]:
    version, *folders = ask(python, "-c", _ASK_PYTHON, variables=variables).text.split("\n")
    found: dict[str, str] = {}
    prefixes = [
        variables.get("CONDA_PREFIX"),
        *(str(Path(folder).parents[1]) for folder in folders if folder.endswith(".zip")),
    ]
    for prefix in filter(None, prefixes):
        # A venv has the libraries of the conda environment beneath it, but maybe not its Python packages.
        is_imported = any(each.startswith(prefix) and each.endswith("site-packages") for each in folders)
        records = (record.name.rsplit("-", 2) for record in Path(prefix).glob("conda-meta/*-*-*.json"))
        found |= {name: version for name, version, build in records if is_imported or "py" not in build}
    for folder in filter(None, reversed(folders)):
        found |= dict(record.stem.lower().split("-")[:2] for record in Path(folder).glob("*-*.dist-info"))
    return dict(sorted((found | ({"python": version} if version else {})).items()))


def _compiler(variables: Mapping[str, str], build: str) -> str:
    """The first that the build names, or else the one that make would call."""
    named = _COMPILER.search(build)
    program = named[0] if named else variables.get("CC", "cc").partition(" ")[0]
    lines = ask(program, "--version", variables=variables).text.splitlines()
    return next((line for line in lines if re.search(r"\d\.\d", line)), "")


def _soft_limit(kind: int) -> str:
    limit = resource.getrlimit(kind)[0]
    return "unlimited" if limit < 0 else str(limit if kind == resource.RLIMIT_NOFILE else limit // 1024)


def software(variables: Mapping[str, str], named: Software, python: str | None, build: str = "") -> Versions:
    """What is inside a container is known by the image alone."""
    container, python = named.container, python or "python"
    chosen = named.dumps.chosen if named.dumps else ()
    packages = {} if container else _packages(variables, python)
    return Versions(
        name=" ".join(filter(None, (named.conda, *named.modules, container, *named.pip, *chosen))),
        mpi=Mpiexec.find(variables).version,
        hdf5=packages.get("hdf5", ""),
        container=container,
        packages=packages,
        modules=[name for name in variables.get("LOADEDMODULES", "").split(":") if name],
        limits={name: _soft_limit(kind) for name, kind in _LIMITS.items()},
        compiler=_compiler(variables, build) if build and not container else "",
        environment={
            name: value
            for name, value in sorted(variables.items())
            if _ALLOWED.fullmatch(name) and not _SECRET.search(name)
        },
    )
