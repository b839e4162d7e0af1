"""Runs a study's builds, each in a copy of the study's folder. Its trials start from what it left."""

import os
import re
import shlex
import shutil
from collections.abc import Mapping
from dataclasses import asdict, replace
from itertools import count
from pathlib import Path
from time import time

from breakline.errors import Unavailable
from breakline.files import read_json, write_json
from breakline.locks import locked
from breakline.model.outcomes import Outcome
from breakline.model.tools import Tool
from breakline.study.schema import Limits
from breakline.study.trials import build_line, builds_differ, digest
from breakline.text import last_line
from breakline.trial.files.originals import ELSEWHERE
from breakline.trial.files.uses import READ, Use, path_of, state_of
from breakline.trial.files.working_copy import WorkingCopy, link_again, remove
from breakline.trial.files.workplace import Guard, Room, require_all_saved, until_undisturbed
from breakline.trial.observer.notes import Note
from breakline.trial.prepare.preparation import WORKING, Built, Setup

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
BUILDS = "builds"
_BUILD_SECONDS = 3600
_MOST_FILES = 50_000
# These fail a build, and are no fault of its sources.
_MAY_PASS = re.compile(
    r"No space left|quota exceeded|Stale (NFS )?file handle|Input/output error"
    r"|Killed|signal 9|out of memory|Cannot allocate memory|memory exhausted|temporarily unavailable"
    r"|licen[sc]e.*(fail|expired|unavailable|server)|(no|not|unable)\b.*\blicen[sc]e\b|FLEX(lm|net)"
    r"|Could not resolve|name resolution|timed out|Connection (refused|reset)|Network is unreachable"
    r"|download.*fail|fail.*download",
    re.IGNORECASE,
)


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


def _stored(folder: Path) -> Built | None:
    if not folder.with_suffix(".json").exists():
        return None
    stored = read_json(folder.with_suffix(".json"))
    return Built(**stored | {"uses": [Use(*each) for each in stored["uses"]]})


def _is_outdated(folder: Path, study_folder: Path) -> bool:
    """Tell whether a file that the build read has changed, or it was moved, since it names its own paths."""
    if not (built := _stored(folder)):
        return False
    read = (use for use in built.uses if use.how == READ)
    return built.folder != str(folder) or any(
        state_of(READ, path_of(study_folder, use.name)) != use.state for use in read
    )


def _point_caches_at(copy: WorkingCopy, folder: Path) -> None:
    """CMake refuses a cache that names another folder than the one in which it lies."""
    for path in (copy.path / name for name in copy.names() if Path(name).name == "CMakeCache.txt"):
        content = path.read_bytes().replace(b"=" + bytes(folder), b"=" + bytes(copy.path))
        path.unlink()
        path.write_bytes(content)


def remove_links(results: Path) -> None:
    """Remove the links from the builds' copies to the user's files, which `scp -r` would follow."""
    for mirror in (results / BUILDS).glob("*.copy"):
        for folder, subfolders, names in os.walk(mirror):
            for path in (Path(folder, name) for name in (*subfolders, *names)):
                if path.is_symlink() and f"{mirror}{path.readlink()}" == str(path):
                    path.unlink()


def with_build(setup: Setup, guard: Guard) -> Setup:
    """Build on the node that runs the trial, and once for the campaign however many jobs need it."""
    built = setup.preparation.once(setup.trial.build_key, lambda: _stored_or_new(setup, guard))
    return replace(setup.with_folders({"build": Path(built.folder)}), built=built)


def _stored_or_new(setup: Setup, guard: Guard) -> Built:
    """A build whose files have changed stays, since they may be changed back."""
    trial, matrix, builds = setup.trial, setup.trial.matrix, setup.preparation.results / BUILDS
    with locked(builds, trial.build_key):
        folders = (builds / digest([trial.build_key, setup.preparation.stamp, number]) for number in count())
        folder = next(each for each in folders if not _is_outdated(each, matrix.folder))
        built = _stored(folder)
        # That others were built shows that the fault is this commit's, and not the machine's.
        is_hopeless = trial.commit and built and built.is_broken and any(builds.glob("*.done"))
        if not built or (built.status and not is_hopeless):
            built = until_undisturbed(lambda: _build(setup, guard, folder))
    if built.status:
        log = folder.with_suffix(".log")
        complaint = last_line(log.read_text()) or "it printed nothing"
        # A commit or a mix of suspects that does not build is gone round.
        is_of_version = bool(matrix.histories or (matrix.suspects and not matrix.fewest_places))
        raise Unavailable(
            f"the build failed: {complaint} (see {BUILDS}/{log.name})",
            Outcome.SKIPPED if is_of_version else Outcome.INFRASTRUCTURE,
            is_lasting=is_of_version and built.is_broken,
        )
    needs_flags = trial.tool and trial.tool.builds_again and trial.tool is not Tool.CUDA
    if needs_flags and not (folder.with_suffix(".compilers") / USED).exists():
        raise Unavailable("the build calls no fitting compiler by a name on the PATH, or by $CC, $CXX or $FC")
    link_again(matrix.folder, Path(built.mirror), built.linked)
    return built


def _build(setup: Setup, guard: Guard, folder: Path) -> Built:
    trial, study_folder = setup.trial, setup.trial.matrix.folder
    mirror, left, stand_ins = map(folder.with_suffix, (".copy", ".left", ".compilers"))
    for earlier in (folder, left, folder.with_suffix(".done")):
        remove(earlier)
    folder.mkdir()
    copy = guard.copy_into(mirror, {}, _MOST_FILES)
    _point_caches_at(copy, study_folder)
    setup = setup.with_folders({"build": folder, WORKING: copy.path})
    built = Built(str(folder), str(mirror), is_the_only_one=not builds_differ(trial.matrix))
    own = [folder, stand_ins, setup.folders.get("checkout", folder)]
    room = Room(copy, own, left, is_in_container=bool(trial.software.container))
    command = setup.command(setup.shell(build_line(trial)), Limits(time=_BUILD_SECONDS))
    if trial.tool and trial.tool.builds_again:
        command = replace(command, variables=with_stand_ins(command.variables, trial.tool, stand_ins))
    else:
        # No other build can be misled by the new files of a study's only one, so those stay where they are.
        room.keeps_new_files = built.is_the_only_one
    began = time()
    end, log, notes = guard.run(room, lambda observe: setup.preparation.supervisor.run(observe(command)))
    require_all_saved(notes)
    if end.ended:
        log = f"error: no result within {_BUILD_SECONDS} s"
    folder.with_suffix(".log").write_text(log.replace(str(mirror), ""))
    built.status = -1 if end.exit is None or end.fault else end.exit
    built.is_broken = 0 < built.status <= 128 and not (end.full_disk or _MAY_PASS.search(log))
    built.uses = guard.finder.find(notes, copy, [str(mirror)], began)
    changes = copy.changes()
    built.products = {name: str(copy.path / name) for name in changes}
    built.linked = copy.remove_all_but(changes)
    for path in notes.of(Note.CHANGED_OUTSIDE):
        made = f"{left / ELSEWHERE}{path}"
        if os.path.lexists(made) and not Path(made).is_dir():
            built.placed[path] = made
            if Path(path).is_relative_to(study_folder):
                built.products[str(Path(path).relative_to(study_folder))] = made
    write_json(folder.with_suffix(".json"), asdict(built))
    if not built.status:
        folder.with_suffix(".done").touch()
    return built
