"""Builds a study again with other flags, without an edit of its build line or of the user's folder."""

import os
import re
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path

from breakline.model.tools import Tool

_COMPILER = re.compile(
    r"(g?cc|[cg]\+\+|(amd)?clang(\+\+)?|gfortran|(amd)?flang(-new)?)(-\d+)?|f95|ftn|CC|h5p?[cf]c|hipcc|nvcc"
    r"|nv(c|c\+\+|fortran)|(mpi)?i(cx|cpx|fx|fort)|mpi(cc|CC|cxx|c\+\+|f90|f77|fort)"
)
_NAMED_BY = ("CC", "CXX", "MPICC", "MPICXX", "FC", "F90")
_SANITIZE = (
    "-g -fno-omit-frame-pointer -fsanitize=address,undefined,float-cast-overflow -fsanitize-recover=address"
)
# The first of these patterns of the shell that fits a compiler's --version gives its flags.
_CUDA = {'*"Cuda compiler"*': "-g -lineinfo"}
_ADDRESSES = {
    '*"Cuda compiler"*': "-g -lineinfo -Xcompiler -fsanitize=address -Xcompiler -fsanitize=undefined",
    '*"GNU Fortran"*': _SANITIZE,
    "*IFX*|*IFORT*": "-g -traceback -check bounds",
    '*"Free Software"*|*"clang version"*|*"DPC++"*': f"{_SANITIZE} -U_FORTIFY_SOURCE -Wno-error",
}
_FLAGS = {
    Tool.DEBUG: _CUDA | {"*": "-g"},
    Tool.CUDA: _CUDA,
    Tool.ADDRESSES: _ADDRESSES,
    Tool.SANITIZERS: _ADDRESSES | {'*"GNU Fortran"*': f"{_SANITIZE} -fcheck=bounds,do,mem,pointer"},
}
USED = ".used"  # in the folder of the stand-ins, once one of them has added its flags


def _stand_in(real: str, path: str, tool: Tool, used: Path) -> str:
    """The real one may be a wrapper that calls a compiler itself, which must then be the real one too."""
    real, mark = shlex.quote(real), f": >{shlex.quote(str(used))}"
    cases = "".join(f'{kind}) {mark}; exec {real} "$@" {flags};;\n' for kind, flags in _FLAGS[tool].items())
    return (
        f"#!/bin/sh\nPATH={shlex.quote(path)}\n"
        f'[ $# -gt 1 ] || [ -f "$1" ] || exec {real} "$@"\n'
        f'case $(LC_ALL=C {real} --version 2>&1) in\n{cases}esac\nexec {real} "$@"\n'
    )


def with_stand_ins(variables: Mapping[str, str], tool: Tool, folder: Path) -> dict[str, str]:
    """Return the variables under which each compiler, on the PATH or in $CC, gets the tool's flags."""
    path = variables.get("PATH", os.defpath)
    on_the_path = (each.name for directory in path.split(os.pathsep) for each in Path(directory).glob("*"))
    named = {variable: variables[variable] for variable in _NAMED_BY if variables.get(variable)}
    folder.mkdir(parents=True, exist_ok=True)
    changed = {"PATH": f"{folder}{os.pathsep}{path}"}
    for program in dict.fromkeys([*filter(_COMPILER.fullmatch, on_the_path), *named.values()]):
        if real := shutil.which(program, path=path):
            stand_in = folder / Path(program).name
            stand_in.write_text(_stand_in(real, path, tool, folder / USED))
            stand_in.chmod(0o755)
            changed |= {variable: stand_in.name for variable in named if named[variable] == program}
    return {**variables, **changed}
