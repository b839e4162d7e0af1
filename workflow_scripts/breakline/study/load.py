"""Reads study files and the config, and words whatever is wrong with them."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from breakline.errors import UserError, suggestion
from breakline.paths import BUILT_IN_STUDIES, WORKFLOW
from breakline.study.axes import names_in
from breakline.study.checks import problems
from breakline.study.deck_parts import included_files
from breakline.study.decks import file_of, read_deck, value_at
from breakline.study.fields import as_list, read_value
from breakline.study.inputs import input_digest
from breakline.study.matrix import Matrix
from breakline.study.schema import Config, Study
from breakline.study.source import Location, Source, Unquoted
from breakline.study.suspects import items_of
from breakline.study.templates import placeholders
from breakline.study.trials import extreme_trials
from breakline.study.versions import Commits, History, Releases, commits, releases

_HARM_OTHERS = ("cuda-launch-pressure",)  # It fills a GPU, so it runs only when named.
SITE_CONFIG = Path("breakline.yaml")
BASE_PRESET = "laptop"
_MOST_LINES_CUT = 20_000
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


def _explained(error: ValidationError) -> list[tuple[Location, str]]:
    found: list[tuple[Location, str]] = []
    for item in error.errors():
        context: Mapping[str, Any] = item.get("ctx", {})
        message = _PLAIN_WORDS.get(item["type"]) or item["msg"].removeprefix("Value error, ")
        found.append(
            ((*item["loc"], *context.get("below", ())), message.replace("Input should", "this should"))
        )
    return found


def _refusal(lines: Iterable[tuple[str, Location, str]]) -> UserError:
    worded = [
        f"{place}: {'.'.join(part for part in location if isinstance(part, str)) or 'study'}: {message}"
        for place, location, message in lines
    ]
    return UserError("\n".join(line.removeprefix(": ") for line in worded[:10]))


def load_config(overrides: Mapping[str, Any]) -> Config:
    """config/config.yaml, then breakline.yaml in the working folder, then the overrides."""
    sources = [Source(path) for path in (WORKFLOW / "config" / "config.yaml", SITE_CONFIG) if path.exists()]
    merged: dict[str, Any] = {}
    for layer in (*(source.data for source in sources), overrides):
        merged |= layer

    def place(location: Location) -> str:
        holders = [source for source in sources if source.has(location[:1])]
        return holders[-1].place(location) if holders and location[0] not in overrides else "--config"

    try:
        config = Config.model_validate(merged)
    except ValidationError as error:
        raise _refusal((place(where), where, message) for where, message in _explained(error)) from None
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


def _version_axes(data: Mapping[str, Any]) -> Iterator[tuple[str, str, dict[str, Any]]]:
    for section in ("matrix", "search", "shrink"):
        for axis, spec in axes.items() if isinstance(axes := data.get(section), dict) else ():
            if isinstance(spec, dict) and spec.keys() & {"git", "range", "pypi"}:
                yield section, axis, spec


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
    for key, listed in (
        item for name in ("matrix", "search", "shrink") for item in (data.get(name) or {}).items()
    ):
        listed = listed.get("values", []) if isinstance(listed, dict) else listed
        for axis, typed in (
            pair for line in as_list(listed) for pair in zip(names_in(key), as_list(line), strict=False)
        ):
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


def _axes_in_files(study: Study) -> Iterator[tuple[str, str]]:
    for section in ("matrix", "search", "shrink"):
        names = (name for key in getattr(study, section) for name in names_in(key))
        yield from ((section, name) for name in names if file_of(name))


def checked_study(
    data: Mapping[str, Any],
    name: str,
    folder: Path,
    place: Callable[[Location], str] = lambda _: "",
    *,
    will_run: bool = True,
) -> Matrix:
    where: Location = ()
    found: list[tuple[Location, str]]
    try:
        listed, histories = dict(data), dict[str, History]()
        for section, axis, spec in _version_axes(data):
            where = (section, axis)
            histories[axis] = _history(spec, section, folder, will_run=will_run)
            names = histories[axis].names
            rest = {"budget": spec["budget"]} if "budget" in spec else {}
            listed[section] = listed[section] | {
                axis: names if section == "matrix" else {"values": names, **rest}
            }
        where = ()
        matrix = Matrix(name, folder, Study.model_validate(listed), histories=histories)
        matrix.spellings = _spellings(data)
        for index, deck in enumerate(matrix.study.templates):
            where = ("templates", index)
            matrix.decks[deck] = read_deck(folder, deck)
        where = ("reduce",)
        _read_reduced(matrix)
        for section, axis in _axes_in_files(matrix.study):
            where = (section, axis)
            if (file := file_of(axis)) not in matrix.decks:
                matrix.decks[file] = read_deck(folder, file, as_it_is=True)
            value_at(matrix.decks[file], axis)
        for axis, given in matrix.study.suspects.items():
            where = ("suspects", axis)
            matrix.suspects[axis] = items_of(axis, given, folder)
    except ValidationError as error:
        found = [((*where, *location), message) for location, message in _explained(error)]
    except ValueError as error:
        found = [(where, str(error))]
    else:
        found = problems(matrix, will_run=will_run)
    if found:
        raise _refusal((place(location), location, message) for location, message in found)
    return matrix


def _validated(source: Source, preset: str | None, folder: Path, *, will_run: bool) -> Matrix:
    def place(location: Location) -> str:
        in_preset = preset and source.has(("presets", preset, *location[:1]))
        return source.place(("presets", preset or "", *location) if in_preset else location)

    return checked_study(
        _with_preset(source.data, preset) if preset else source.data,
        source.path.stem,
        folder,
        place,
        will_run=will_run,
    )


def load_study(path: Path, preset: str | None = None, folder: str | None = None) -> Matrix:
    """The study at this preset, if it has one of that name. The other presets are checked too."""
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
            raise _refusal([(source.place(("inputs", index)), ("inputs",), f"no file matches '{name}'")])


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
    for entry in (each for name in named for each in (suite if name == "suite" else [name])):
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
