"""Notes the files and folders that a job's trials use, so that a later run can see them change."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Literal

from breakline.paths import PACKAGE, STAMP
from breakline.study.inputs import locate, names_within
from breakline.study.scripts import scripts_of
from breakline.study.shell import calls, program_name
from breakline.study.trials import Trial
from breakline.tools import ask
from breakline.trial.watch.notes import Notes

# Code that it ran; a file that it read, may read, writes or adds to;
# a folder's own entries; the sources below one.
Use = Literal["code", "read", "file", "output", "appended", "folder", "tree"]
_WRITES_TO = re.compile(r"(>>?|\btee(?: -a)? ) *([\w./-]+)(?![^\s;&|)])")
_LISTS_OF_FOLDERS: dict[str, Use] = {
    **dict.fromkeys(("PATH", "LD_LIBRARY_PATH", "LIBRARY_PATH"), "folder"),
    **dict.fromkeys(("PYTHONPATH", "CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"), "tree"),
    **dict.fromkeys(("LD_PRELOAD", "_LMFILES_", "BASH_ENV"), "file"),
}
_INSTALLED = re.compile(r"-packages$|/lib(64)?/(python|pypy)[^/]*(/lib-dynload)?$")


def uses_in(variables: Mapping[str, str]) -> Iterator[tuple[Use, str]]:
    for name, use in _LISTS_OF_FOLDERS.items():
        for path in filter(None, variables.get(name, "").split(os.pathsep)):
            yield "folder" if _INSTALLED.search(path) else use, path
    if prefix := variables.get("CONDA_PREFIX"):
        yield "folder", f"{prefix}/conda-meta"


def _libraries(program: str, variables: Mapping[str, str]) -> list[str]:
    """A short trial may end before any sample has seen them."""
    with open(program, "rb") as file:  # noqa: PTH123
        is_compiled = file.read(4) == b"\x7fELF"
    return re.findall(r"=> (/.*) \(0x", ask("ldd", program, variables=variables).text) if is_compiled else []


class UsedFiles:
    def __init__(self, results: Path, *ours: Path) -> None:
        """`results` is the study's folder among them. What lies in that or in `ours` is left out."""
        self._file = results / STAMP / f"used-{os.urandom(4).hex()}"
        self._ours = tuple(
            f"{path}/" for path in (results, PACKAGE / "trial", "/proc", "/sys", "/dev", *ours)
        )
        self._noted = set[tuple[Use, str]]()

    def note_named(self, trial: Trial, variables: Mapping[str, str], folders: Mapping[str, Path]) -> None:
        """What its command, its scripts and its build name."""
        self._add(trial, [*uses_in(variables), *self._named(trial, variables, folders)])

    def note_seen(self, trial: Trial, notes: Notes, mapped: Iterable[str]) -> None:
        seen: list[tuple[Use, str]] = [("file", path) for path in mapped]
        seen += [("read", path) for path in notes.read]
        seen += [("code", path) for path in (*notes.scripts, *(file for _, file in notes.modules))]
        seen += [("folder" if _INSTALLED.search(path) else "tree", path) for path in notes.python_folders]
        self._add(trial, seen)

    @staticmethod
    def _named(
        trial: Trial, variables: Mapping[str, str], folders: Mapping[str, Path]
    ) -> Iterator[tuple[Use, str]]:
        folder, known = trial.matrix.folder, {**variables, "PWD": ".", "SLURM_SUBMIT_DIR": "."}
        scripts = scripts_of(trial)
        yield from (("code", script.name) for script in scripts[1:] if "{" not in script.name)
        shell_texts = (script.text for script in scripts if script.calls)
        for how, name in (found for text in shell_texts for found in _WRITES_TO.findall(text)):
            yield "appended" if how in (">>", "tee -a ") else "output", name
        building = list(calls(trial.shell(trial.settings.build, folders), known))
        texts = (
            trial.shell(trial.settings.command, folders),
            *(script.text for script in scripts if script.calls),
        )
        running = [call for text in texts for call in calls(text, known)]
        for call in (*building, *running, [*trial.env(folders).values()]):
            for path in {locate(folder, name) for word in call for name in names_within(word)}:
                if os.path.isfile(path):  # noqa: PTH113
                    yield "file", str(path)
                    is_program = os.access(path, os.X_OK | os.R_OK) and not trial.software.container
                    yield from (
                        ("file", each) for each in (_libraries(str(path), variables) if is_program else ())
                    )
                elif os.path.isdir(path) and (call not in running or call[0] == "cd"):  # noqa: PTH112
                    yield "tree", str(path)
        for program in filter(None, {shutil.which(call[0], path=variables.get("PATH")) for call in running}):
            if os.access(program, os.R_OK):
                yield from (("file", each) for each in _libraries(program, variables))
        # A module's default version may change while all files of the loaded one stay.
        loaded = (word for call in running if program_name(call) in ("module", "ml") for word in call[1:])
        for name in {each.partition("/")[0] for each in (*loaded, *trial.software.modules)}:
            yield from (
                ("folder", f"{root}/{name}") for root in variables.get("MODULEPATH", "").split(":") if root
            )

    def _add(self, trial: Trial, found: Iterable[tuple[Use, str]]) -> None:
        if not (new := set(found) - self._noted):
            return
        self._noted |= new
        folder, lines = trial.matrix.folder, []
        # Others write there all the time.
        shared = {"/", "/usr", "/tmp", tempfile.gettempdir(), str(Path.home())}
        for use, name in new:
            path = os.path.normpath(locate(folder, name))
            if not f"{path}/".startswith(self._ours) and path not in shared and "\n" not in path:
                lines.append(f"{use} {path}\n")
        self._file.parent.mkdir(exist_ok=True)
        with self._file.open("a", encoding="utf-8", errors="surrogateescape") as file:
            file.writelines(lines)
