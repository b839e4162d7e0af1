"""The files that a report's script carries, and those that it only asks for."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from breakline.report.bug_reports.examples import Example
from breakline.report.study_results import StudyResults
from breakline.store.used import uses_of
from breakline.study.inputs import input_digest, is_environment, locate, why_private
from breakline.study.job_script import WRAPPED
from breakline.study.trials import Trial
from breakline.trial.files.uses import INSTALLED, READ, Use
from breakline.trial.files.workplace import decks_by_place

_LARGEST_EMBEDDED = 100_000
_MOST_SUBFOLDERS = 40
_OUTSIDE = re.compile(r"/|~|\$|\.\./")
Scrub = Callable[[str], str]


@dataclass
class Input:
    name: str  # as the script knows it
    text: str | None = None
    missing: str = ""  # why it is not embedded

    @property
    def is_outside(self) -> bool:
        return self.name.startswith(("/", "~", "$", "{repros}"))

    @property
    def fence(self) -> str:
        """Return a word that ends the here-document, and so is no line of the text."""
        return "END_OF_FILE" + "_" * max(map(len, re.findall(r"END_OF_FILE_*", self.text or "")), default=0)


def files_used(results: StudyResults, example: Example) -> list[Use]:
    ids = {each.id for each in (example.failing, example.passing) if each}
    uses = uses_of(results.answer.store.folder, ids)
    return [use._replace(name=_as_neighbour(results, use.name)) for use in uses]


def _as_neighbour(results: StudyResults, name: str) -> str:
    """Return a path that begins with `..` for a file beside the study's folder, unless it is installed."""
    folder = results.matrix.folder
    if not name.startswith(f"{folder.parent}/") or INSTALLED.search(name):
        return name
    return name if any(map(is_environment, Path(name).parents)) else os.path.relpath(name, folder)


def subfolders(results: StudyResults, uses: Sequence[Use]) -> list[str]:
    """Return the folders that the trials looked at, and so may expect."""
    names = {use.name for use in uses if re.match(r"(\.\./)?\w", use.name) and "/." not in use.name}
    paths = {name: results.matrix.folder / name for name in sorted(names)}
    ours = results.answer.store.folder or Path()
    folders = [name for name, path in paths.items() if path.is_dir() and not ours.is_relative_to(path)]
    return folders[:_MOST_SUBFOLDERS]


def _input(trial: Trial, name: str, scrub: Scrub) -> Input:
    folder, is_conda_file = trial.matrix.folder, name == trial.software.conda
    path = locate(folder, name)
    own = f"{{repros}}/{path.name}" if is_conda_file else scrub(name)
    if input_digest(folder, name) != (trial.matrix.files | trial.matrix.program)[name]:
        return Input(own, missing="it has changed or gone since the trials ran")
    if _OUTSIDE.match(own):
        return Input(own, missing="it lies outside the study's folder")
    if not path.is_file() or path.stat().st_size > _LARGEST_EMBEDDED:
        return Input(own, missing="it is large, or several files")
    text = path.read_bytes().decode(errors="replace")
    if re.search("[\0\ufffd]", text):
        return Input(own, missing="it is not text")
    return Input(own, text if name.startswith("{repros}") else scrub(text))


def read_files(
    results: StudyResults, uses: Sequence[Use], trials: list[Trial], scrub: Scrub
) -> Iterator[Input]:
    """Yield the files that the study declares, and the others that these trials read, but for the decks."""
    matrix, read = results.matrix, {use.name for use in uses}
    declared = {name: trial for trial in trials for name in trial.input_names() if name in matrix.files}
    yield from (_input(trial, name, scrub) for name, trial in declared.items())
    others = matrix.program.keys() - declared.keys() - _texts(trials[0]).keys()
    for name in sorted(others & read if read else others):
        reason = why_private(matrix.folder, name)
        yield Input(scrub(name), missing=reason) if reason else _input(trials[0], name, scrub)
    beside = {use.name for use in uses if use.how == READ and re.match(r"\.\./\w", use.name)}
    for name in sorted(beside - declared.keys()):
        if (matrix.folder / name).is_file():
            yield Input(scrub(name), missing="it lies outside the study's folder")


def _texts(trial: Trial) -> dict[str, str]:
    """Return each filled deck by its place, and the job script without the lines that send mail."""
    folders = {"scratch": "@REPRO_SCRATCH@"}
    filled = trial.decks(folders)
    texts = {
        name if place[0] == "/" else place: filled[name] for place, name in decks_by_place(trial).items()
    }
    if (job := trial.job_script(folders)) and (script := job.submission.script) != WRAPPED:
        is_elsewhere = _OUTSIDE.match(script) or script.startswith("{")
        texts[Path(script).name if is_elsewhere else script] = re.sub(
            r"(?m)^#SBATCH.*--mail-.*\n", "", job.text
        )
    return texts


def filled_decks(trial: Trial, scrub: Scrub) -> list[Input]:
    return [
        Input(name, scrub(text).encode(errors="replace").decode()) for name, text in _texts(trial).items()
    ]


def other_lines(trial: Trial, failing: Trial, scrub: Scrub) -> list[tuple[str, int, str]]:
    """Return the deck, number and text of each line in which a trial differs from the failing one."""
    theirs = {each.name: each.text or "" for each in filled_decks(failing, scrub)}
    return [
        (deck.name, number, line or "")
        for deck in filled_decks(trial, scrub)
        for number, (line, other) in enumerate(
            zip_longest((deck.text or "").split("\n"), theirs.get(deck.name, "").split("\n")), 1
        )
        if line != other
    ]
