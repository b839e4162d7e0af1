"""The hardware and software that a trial ran on, and whether that is what its row names."""

import json
import mmap
import os
import platform
import re
import resource
import socket
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from breakline.model.records import End, Node, Versions
from breakline.schedulers.launchers import Mpiexec
from breakline.study.software import Software
from breakline.tools import NoAnswer, ask
from breakline.trial.files.uses import unobserved
from breakline.trial.judge.inner_failures import is_helper
from breakline.trial.observer.notes import Note, Notes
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
_MPI = re.compile(r"libmpi(ch)?(_(gnu|cray|intel|nvidia)\w*)?[-.]")
_HDF5 = re.compile(r"libhdf5(_(serial|openmpi|mpich|parallel\w*))?[-.]")
_NOTABLE = re.compile(
    r"lib(p?netcdf|(open|cu|roc)?blas|(sca)?lapack|mkl_(rt|core)|blis|fftw3f?|petsc|kokkoscore|[nr]ccl|cudart"
    r"|amdhip64|ucp|fabric|pocl(?=\.)|[gi]?omp5?|lammps|gromacs\w*)[-.]"
)
_RUNTIME = re.compile(r"/(?:lib)?(python|jax|h5py|mpi4py|pocl|OpenCL|hdf5|mpi)")
_IN_A_PACKAGE = re.compile(r"(?m)-packages/([A-Za-z]\w*)(?:/|\.py$)")
_IN_A_PATH = re.compile(r"/([A-Za-z][\w+-]*?)[-/]v?(\d+(?:\.\d+)+)[^/]*/(?:lib(?:64)?|bin)/[^/]*$")
_ASK_MPI = (
    "import ctypes as c, sys; text = c.create_string_buffer(65536); "
    "c.CDLL(sys.argv[1]).MPI_Get_library_version(text, c.byref(c.c_int())); print(text.value.decode())"
)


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
    """Return the version of the first compiler that the build names, or else of make's."""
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


def _conda_package(path: Path) -> tuple[str, str] | None:
    prefix = next((each for each in path.parents if (each / "conda-meta").is_dir()), None)
    if not prefix:
        return None
    for record in sorted(prefix.glob("conda-meta/*-*-*.json")):
        if json.dumps(str(path.relative_to(prefix))).encode() in record.read_bytes():
            name, version, _ = record.name.rsplit("-", 2)
            return name, version
    return None


def _system_package(path: Path) -> tuple[str, str] | None:
    if not str(path).startswith(("/usr/", "/lib")) or path.is_relative_to("/usr/local"):
        return None
    if (owner := ask("dpkg-query", "-S", str(path))).status == 0:
        words = ask("dpkg-query", "-Wf", "${Package} ${Version}", owner.text.partition(": ")[0]).text
    else:
        words = ask("rpm", "-qf", "--qf", "%{NAME} %{VERSION}", str(path)).text
    name, *version = words.split() or [""]
    return (name, version[0]) if len(version) == 1 else None


@cache
def _package(path: Path) -> tuple[str, str] | None:
    """Return the name and version of the package that holds the file. A module's path tells both."""
    in_path = _IN_A_PATH.search(str(path))
    return _conda_package(path) or _system_package(path) or (in_path and (in_path[1].lower(), in_path[2]))


@cache
def _hdf5_version(path: Path) -> str:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
        found = re.search(rb"HDF5 (?:library version|Version): (\d[\d.]*\d)", content)
        return found[1].decode() if found else ""


@cache
def _mpi_version(path: Path, library_path: str) -> str:
    variables = {**os.environ, "LD_LIBRARY_PATH": f"{path.parent}:{library_path}".rstrip(":")}
    text = ask(sys.executable, "-I", "-S", "-c", _ASK_MPI, str(path), variables=variables).text
    line = " ".join(text.partition("\n")[0].partition(",")[0].split())
    return re.sub(r"(?i) (?:version ?:?|v) ?(?=\d)", " ", line) or " ".join(_package(path) or ())


def _versions(notes: Notes, variables: Mapping[str, str]) -> Iterator[tuple[str, str] | None]:
    programs = [path for path in notes.of(Note.EXECUTED) if not is_helper(Path(path).name)]
    libraries = [path for path in notes.of(Note.READ) if ".so" in path and "/lib" in path]
    for path in map(Path, (*programs, *libraries)):
        with suppress(OSError, ValueError, NoAnswer):
            if _MPI.match(path.name):
                yield "mpi", _mpi_version(path.resolve(strict=True), variables.get("LD_LIBRARY_PATH", ""))
            elif _HDF5.match(path.name):
                yield "hdf5", _hdf5_version(path.resolve(strict=True))
            elif (str(path) in programs or _NOTABLE.match(path.name)) and "-packages/" not in str(path):
                yield _package(path.resolve(strict=True))


def with_what_it_loaded(end: End, notes: Notes, variables: Mapping[str, str]) -> End:
    """Among the versions, the names `mpi` and `hdf5` stand for those libraries."""
    read = notes.of(Note.READ)
    code = "\n".join(path for path in read if ".so" in path or "/bin/python" in path)
    packages = {name.lower() for name in _IN_A_PACKAGE.findall("\n".join(read))}
    end = replace(end, loaded=tuple(sorted(set(_RUNTIME.findall(code)))), packages=tuple(sorted(packages)))
    if unobserved(notes):
        return end
    return replace(
        end, versions=tuple(sorted({each for each in _versions(notes, variables) if each and each[1]}))
    )


def _imported(notes: Notes) -> list[tuple[str, Path]]:
    """Return the name and the file of each topmost module or package that Python found."""
    found = []
    for path in (Path(each) for each in notes.of(Note.READ, Note.LOOKED_AT) if each.endswith(".py")):
        top = path.parent if path.name == "__init__.py" else path.with_suffix("")
        if path.exists() and not top.with_name("__init__.py").exists():
            found.append((top.name, path))
    return found


@cache
def _modules_of(package: str, layer: Path) -> set[str]:
    """Return the names that a package has put at the top of the layer."""
    files = (file for each in distributions(name=package, path=[str(layer)]) for file in each.files or ())
    tops = (file for file in files if file.suffix == ".py" and file.parts[1:] in ((), ("__init__.py",)))
    return {file.parts[0].removesuffix(".py") for file in tops}


def other_release(asked: Iterable[str], layer: Path, packages: Mapping[str, str], notes: Notes) -> str:
    """Say what ran in its place, if anything. `packages` are those that the trial's Python found first."""
    found, imported = {canonicalize_name(name): packages[name] for name in packages}, _imported(notes)
    of_the_layer = {name for name, file in imported if file.resolve().is_relative_to(layer.resolve())}
    for text in asked:
        with suppress(InvalidRequirement):  # It is a folder or an address.
            wanted = Requirement(text)
            version = found.get(canonicalize_name(wanted.name))
            if version and not wanted.marker and not wanted.specifier.contains(version, prereleases=True):
                return f"the row asks for {text}, but its Python has {wanted.name} {version}"
            for name, file in imported:
                if name in _modules_of(wanted.name, layer) - of_the_layer:
                    return f"the row asks for {text}, but it imported {name} from {file}"
    return ""


def other_tree(checkout: Path, notes: Notes) -> str:
    """Say what a Python imported instead, if it searched the checkout and took nothing from it."""
    folders = [Path(each) for each in notes.of(Note.LISTED) if Path(each).is_relative_to(checkout)]
    imported = _imported(notes)
    if any(file.is_relative_to(checkout) for _, file in imported):
        return ""
    for name, file in imported:
        if any((each / f"{name}.py").exists() or (each / name / "__init__.py").exists() for each in folders):
            return f"it imported {name} from {file}, which hides the one in {{checkout}}"
    return ""
