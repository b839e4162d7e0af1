"""Reads study files and the config, and words whatever is wrong with them."""

import os
import re
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from breakline.errors import UserError, suggestion
from breakline.paths import BUILT_IN_STUDIES, WORKFLOW
from breakline.study.axes import names_in
from breakline.study.checks import Problems, problems
from breakline.study.config import Config
from breakline.study.deck_parts import included_files
from breakline.study.decks import file_of, read_deck, value_at
from breakline.study.fields import as_list, read_value
from breakline.study.inputs import input_digest
from breakline.study.matrix import Matrix
from breakline.study.schema import SECTIONS, Study
from breakline.study.source import Location, Source, Unquoted
from breakline.study.suspects import items_of
from breakline.study.templates import placeholders
from breakline.study.trials import extreme_trials
from breakline.study.versions import Commits, History, Releases, commits, releases

_HARM_OTHERS = ("cuda-launch-pressure",)  # It fills a GPU, so it runs only when named.
SITE_CONFIG = Path("breakline.yaml")
BASE_PRESET = "laptop"
_MOST_LINES_CUT, _MOST_PROBLEMS = 20_000, 10
# OpenMP takes a bare number for KiB, and sbatch for MiB or minutes.
_READ_IN_TWO_WAYS = re.compile(r"[\d.]+ ?[kKMGT]|(\d+-)?\d+:\d\d:\d\d")
_PLAIN_WORDS = {
    "missing": "this key is required",
    "string_pattern_mismatch": "this cannot be empty",
    "string_type": "expected text; put it in quotes if it holds brackets, braces or ': '",
    "dict_type": "expected 'name: value' lines, with a space after each colon",
    "model_type": "expected 'name: value' lines, with a space after each colon",
    "list_type": "expected a list",
}


def _explained(error: ValueError, where: Location = ()) -> Problems:
    if not isinstance(error, ValidationError):
        yield where, str(error)
        return
    for item in error.errors():
        message = _PLAIN_WORDS.get(item["type"]) or item["msg"].removeprefix("Value error, ")
        below = item.get("ctx", {}).get("below", ())
        yield (*where, *item["loc"], *below), message.replace("Input should", "this should")


def _refusal(found: Iterable[tuple[Location, str]], place: Callable[[Location], str]) -> UserError:
    lines = []
    for location, message in islice(found, _MOST_PROBLEMS):
        key = ".".join(part for part in location if isinstance(part, str)) or "study"
        lines.append(f"{place(location)}: {key}: {message}".removeprefix(": "))
    return UserError("\n".join(lines))


def load_config(overrides: Mapping[str, Any]) -> Config:
    """Read config/config.yaml, then breakline.yaml in the working folder, and then the overrides."""
    sources = [Source(path) for path in (WORKFLOW / "config" / "config.yaml", SITE_CONFIG) if path.exists()]
    merged = dict(ChainMap(dict(overrides), *(source.data for source in reversed(sources))))

    def place(location: Location) -> str:
        holders = [source for source in sources if source.has(location[:1])]
        return holders[-1].place(location) if holders and location[0] not in overrides else "--config"

    try:
        config = Config.model_validate(merged)
    except ValidationError as error:
        raise _refusal(_explained(error), place) from None
    # Jobs and trials run in other folders.
    paths = {key: getattr(config, key) for key in ("results", "scratch", "environments", "study_folder")}
    return config.model_copy(
        update={key: str(Path(path).expanduser().resolve()) for key, path in paths.items() if path}
    )


def _with_preset(data: dict[str, Any], name: str) -> dict[str, Any]:
    chosen = data["presets"][name] or {}
    merged = {
        key: data[key] | chosen[key]
        for key in ("limits", "env", "slurm")
        if isinstance(data.get(key), dict) and isinstance(chosen.get(key), dict)
    }
    return data | chosen | merged


def _axes_in(data: Mapping[str, Any]) -> Iterator[tuple[str, str, Any]]:
    """Yield the section and the key of each axis, and what is typed there."""
    for section in (each for each in SECTIONS if isinstance(data.get(each), dict)):
        yield from ((section, key, typed) for key, typed in data[section].items())


def _history(spec: dict[str, Any], section: str, folder: Path, *, will_run: bool) -> History:
    """A preset that will not run needs neither its repository nor a network."""
    given = {key: value for key, value in spec.items() if key != "budget"}
    if "pypi" in spec:
        package = Releases.model_validate(given)
        return releases(package) if will_run else History(["0.0.1", "0.0.2"])
    repository = Commits.model_validate(given)
    if not will_run:
        return History(["old", "new"], repository.git)
    return commits(repository, folder, with_forks=section != "shrink")


def _spellings(data: Mapping[str, Any]) -> dict[str, dict[str, str]]:
    """Return the listed values whose unit a program may read in its own way, by axis and by their number."""
    found: dict[str, dict[str, str]] = {}
    for _, key, listed in _axes_in(data):
        for line in as_list(listed.get("values", []) if isinstance(listed, dict) else listed):
            for axis, typed in zip(names_in(key), as_list(line), strict=False):
                if isinstance(typed, Unquoted) and _READ_IN_TWO_WAYS.fullmatch(typed):
                    found.setdefault(axis, {})[str(read_value(typed))] = str(typed)
    return found


def _read_reduced(matrix: Matrix) -> None:
    waiting = [os.path.normpath(name) for name in matrix.study.reduce]
    for name in (name for name in waiting if name not in matrix.reduced):
        if name.startswith(("/", "..", "~")):
            raise ValueError(f"{name} lies outside the study's folder; run from a folder above it")
        text = matrix.decks.setdefault(name, read_deck(matrix.folder, name, as_it_is=True))
        if text.count("\n") > _MOST_LINES_CUT:
            raise ValueError(f"{name} has more than {_MOST_LINES_CUT:,} lines, which is too many to cut")
        matrix.reduced.append(name)
        waiting += included_files(matrix.folder, name, text)


def checked_study(
    data: Mapping[str, Any],
    name: str,
    folder: Path,
    place: Callable[[Location], str] = lambda _: "",
    *,
    will_run: bool = True,
) -> Matrix:
    where: Location = ()
    try:
        listed, histories = dict(data), dict[str, History]()
        for section, axis, spec in _axes_in(data):
            if isinstance(spec, dict) and spec.keys() & {"git", "range", "pypi"}:
                where = (section, axis)
                histories[axis] = _history(spec, section, folder, will_run=will_run)
                names = histories[axis].names
                searched = {"values": names, "budget": spec.get("budget")}
                listed[section] = listed[section] | {axis: names if section == "matrix" else searched}
        where = ()
        study = Study.model_validate(listed)
        matrix = Matrix(name, folder, study, histories=histories, spellings=_spellings(data))
        for index, deck in enumerate(study.templates):
            where = ("templates", index)
            matrix.decks[deck] = read_deck(folder, deck)
        where = ("reduce",)
        _read_reduced(matrix)
        for section, key, _ in _axes_in(data):
            for axis in filter(file_of, names_in(key)):
                where, file = (section, axis), file_of(axis)
                value_at(matrix.decks.setdefault(file, read_deck(folder, file, as_it_is=True)), axis)
        for axis, given in study.suspects.items():
            where = ("suspects", axis)
            matrix.suspects[axis] = items_of(axis, given, folder)
    except ValueError as error:
        raise _refusal(_explained(error, where), place) from None
    if found := problems(matrix, will_run=will_run):
        raise _refusal(found, place)
    return matrix


def _validated(source: Source, preset: str | None, folder: Path, *, will_run: bool) -> Matrix:
    def place(location: Location) -> str:
        in_preset = preset and source.has(("presets", preset, *location[:1]))
        return source.place(("presets", preset or "", *location) if in_preset else location)

    data = _with_preset(source.data, preset) if preset else source.data
    return checked_study(data, source.path.stem, folder, place, will_run=will_run)


def load_study(path: Path, preset: str | None = None, folder: str | None = None) -> Matrix:
    """Load the study at this preset, if it has one of that name. The other presets are checked too."""
    source, runs_in = Source(path), Path(folder or path.resolve().parent)
    chosen = preset if preset and source.has(("presets", preset)) else None
    base = _validated(source, None, runs_in, will_run=not chosen)
    every = {name: _validated(source, name, runs_in, will_run=name == chosen) for name in base.study.presets}
    matrix = every[chosen] if chosen else base
    is_near = path.resolve().parent in (runs_in, BUILT_IN_STUDIES)
    matrix.file, matrix.preset = path.name if is_near else str(path.resolve()), chosen or ""
    _digest_inputs(matrix, source)
    return matrix


def _digest_inputs(matrix: Matrix, source: Source) -> None:
    study = matrix.study
    is_varying = study.when or any(map(placeholders, [study.conda, study.container, *study.inputs]))
    rows = matrix.rows if is_varying else matrix.rows[:1]
    names = {name for row in rows for trial in extreme_trials(matrix, row) for name in trial.input_names()}
    for name in sorted(names):
        if found := input_digest(matrix.folder, name):
            matrix.files[name] = found
    for index, name in enumerate(study.inputs):
        if not placeholders(name) and name not in matrix.files:
            raise _refusal([(("inputs", index), f"no file matches '{name}'")], source.place)


def check_name(name: str, place: str) -> None:
    if name == "figures":
        raise UserError(f"{place}: rename it; a campaign keeps its own figures under that name")
    if not re.fullmatch(r"\w[\w .+@()-]*", name):
        raise UserError(f"{place}: rename it; a study's name may hold letters, digits, spaces and . _ - + @")


def study_paths(config: Config) -> list[Path]:
    built_in = {path.stem: path for path in sorted(BUILT_IN_STUDIES.glob("*.yaml"))}
    paths: dict[str, Path] = {}
    suite = [name for name in built_in if name.startswith("site-")]
    named = config.studies or [name for name in built_in if name not in (*_HARM_OTHERS, *suite)]
    groups = {"suite": suite}
    for entry in (each for name in named for each in groups.get(name, [name])):
        path = Path(entry).expanduser()
        if not path.is_file():
            nearby = map(str, path.parent.glob("*.y*ml"))
            if entry not in built_in:
                raise UserError(f"no study file '{entry}'; {suggestion(entry, [*built_in, *nearby])}")
            path = built_in[entry]
        check_name(path.stem, str(path))
        if paths.setdefault(path.stem, path).resolve() != path.resolve():
            raise UserError(f"{path} and {paths[path.stem]} would share a results folder; rename one")
    return list(paths.values())


def load_studies(config: Config, usual_preset: str) -> dict[Path, Matrix]:
    preset = config.preset or usual_preset
    studies = {path: load_study(path, preset, config.study_folder) for path in study_paths(config)}
    presets = {BASE_PRESET}.union(*(matrix.study.presets for matrix in studies.values()))
    if config.preset and config.preset not in presets:
        raise UserError(f"no study has the preset '{config.preset}'; {suggestion(config.preset, presets)}")
    return studies
