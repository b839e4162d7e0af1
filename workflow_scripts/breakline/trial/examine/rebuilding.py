"""Builds a study again with other flags, without an edit of its build line or of the user's folder."""

import os
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path

from breakline.model.tools import Tool

_C = (
    "cc",
    "gcc",
    "clang",
    "mpicc",
    "h5cc",
    "h5pcc",
    "c++",
    "g++",
    "clang++",
    "mpicxx",
    "mpic++",
    "mpiCC",
    "CC",
)
_FORTRAN = ("gfortran", "f95", "mpif90", "mpif77", "mpifort", "ftn")
_NAMED_BY = {"CC": "c", "CXX": "c", "MPICC": "c", "MPICXX": "c", "FC": "fortran", "F90": "fortran"}
_LINES = "-g"
_SANITIZE = (
    "-g -fno-omit-frame-pointer -fsanitize=address,undefined,float-cast-overflow -fsanitize-recover=address"
)
_FLAGS = {
    Tool.DEBUG: {"c": _LINES, "fortran": _LINES, "cuda": "-g -lineinfo"},
    Tool.SANITIZERS: {
        "c": f"{_SANITIZE} -U_FORTIFY_SOURCE -Wno-error",
        "fortran": f"{_SANITIZE} -fcheck=bounds,do,mem,pointer",
        "cuda": "-g -lineinfo",
    },
}
_FLAGS[Tool.ADDRESSES] = _FLAGS[Tool.SANITIZERS] | {"fortran": _SANITIZE}
USED = ".used"  # in the folder of the stand-ins, once one of them has compiled


def with_stand_ins(variables: Mapping[str, str], tool: Tool, folder: Path) -> dict[str, str]:
    """The variables under which each compiler on the PATH, or named by such as $CC, gets the tool's flags."""
    path = variables.get("PATH", os.defpath)
    languages = dict.fromkeys(_C, "c") | dict.fromkeys(_FORTRAN, "fortran") | {"nvcc": "cuda"}
    for directory in map(Path, path.split(os.pathsep)):
        for name in ("gcc", "g++", "clang", "clang++", "gfortran"):  # such as gcc-13
            languages |= {each.name: languages[name] for each in directory.glob(f"{name}-[0-9]*")}
    named = {variable: variables[variable] for variable in _NAMED_BY if variables.get(variable)}
    languages |= {program: _NAMED_BY[variable] for variable, program in named.items()}
    folder.mkdir(parents=True, exist_ok=True)
    changed = {"PATH": f"{folder}{os.pathsep}{path}"}
    for program, language in languages.items():
        if real := shutil.which(program, path=path):
            stand_in = folder / Path(program).name
            # The real one may be a wrapper that calls a compiler itself, which must then be the real one too.
            stand_in.write_text(
                f"#!/bin/sh\nPATH={shlex.quote(path)}\n"
                f'[ $# -gt 1 ] || [ -f "$1" ] || exec {shlex.quote(real)} "$@"\n'
                f": >{shlex.quote(str(folder / USED))}\n"
                f'exec {shlex.quote(real)} "$@" {_FLAGS[tool][language]}\n'
            )
            stand_in.chmod(0o755)
            changed |= {variable: stand_in.name for variable in named if named[variable] == program}
    return {**variables, **changed}
