"""Checks across the keys of a study: names, placeholders, and that every row can be computed."""

import keyword
import math
import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from breakline.columns import NOT_FOR_AXES, NOT_FOR_METRICS, NOT_FOR_QUANTITIES
from breakline.errors import suggestion
from breakline.model.boundaries import Row
from breakline.study.axes import MAX_TRIALS, names_in
from breakline.study.decks import file_of, value_at
from breakline.study.expressions import REFERENCE, expression
from breakline.study.fields import repeated
from breakline.study.matrix import FOLDER_NAMES, Matrix
from breakline.study.schema import MEASURES, SECTIONS, Study
from breakline.study.scripts import read_scripts
from breakline.study.shape import RANK_NAMES, SHAPE_NAMES
from breakline.study.source import Location
from breakline.study.suspects import ENV, HOSTS, PIP
from breakline.study.templates import deck_placeholders, false_placeholders, placeholders
from breakline.study.trials import extreme_trials
from breakline.text import describe_row

_CURLY_QUOTED = re.compile(r"(?<!\S)[\u2018\u201c][^\u2019\u201d]*[\u2019\u201d]")
_NAME = re.compile(r"[A-Za-z_]\w*")
FORMULA = re.compile(r"\$[^$\n]+\$")
_MOST_SEARCHED, MOST_SHRUNK = 3, 40
_QUESTIONS = {"search": "searches", "shrink": "shrinks", "reduce": "cuts a deck", "suspects": "has suspects"}
Problems = Iterator[tuple[Location, str]]


def problems(matrix: Matrix, *, will_run: bool) -> list[tuple[Location, str]]:
    """Return the problems of the first stage that has any, since later stages rely on earlier ones."""
    stages = [_names, _one_question, _references, _software, _suspects, _formulas, _rows]
    stages += [_what_runs] if will_run else []
    for stage in stages:
        if found := list(stage(matrix)):
            return found
    return []


def _names(matrix: Matrix) -> Problems:
    study, seen = matrix.study, dict[str, str]()
    taken = dict.fromkeys((*SECTIONS, "suspects"), NOT_FOR_AXES)
    for section, reserved in (taken | {"quantities": NOT_FOR_QUANTITIES, "metrics": NOT_FOR_METRICS}).items():
        keys = getattr(study, section)
        if section == "matrix":
            declared = [(key, name) for key in keys for name in names_in(key)]
        else:
            declared = [(key, key) for key in keys]
        for key, name in declared:
            place, is_plain = (section, key), _NAME.fullmatch(name) and not keyword.iskeyword(name)
            if not (is_plain or (file_of(name) and section in SECTIONS)):
                yield place, f"'{name}' cannot be a name; use letters, digits and _, and no Python keyword"
            elif name in reserved or name in FOLDER_NAMES:
                yield place, f"Breakline uses the name '{name}' itself; choose another, such as 'my_{name}'"
            elif name in seen:
                yield place, f"'{name}' is already defined under {seen[name]}; keep only one"
            seen[name] = section
    for key, table in study.matrix.items():
        width = len(names_in(key))
        for index, line in (each for each in enumerate(table) if len(each[1]) != width):
            yield ("matrix", key, index), f"expected {width} value(s) here, for {key}, but found {len(line)}"
    places = [(file_of(axis), axis) for axis in matrix.axes if file_of(axis)]
    for file, value in repeated((file, value_at(matrix.decks[file], axis)) for file, axis in places):
        yield ("matrix",), f"two axes stand for {value.name} on line {value.line} of {file}; keep one"
    if (trials := math.prod(map(len, study.matrix.values())) * study.repeats) > MAX_TRIALS:
        advice = f"the limit is {MAX_TRIALS:,}. Use fewer values, or `search` in place of a long axis"
        yield ("matrix",), f"the matrix has {trials:,} trials before exclusions; {advice}"


def _one_question(matrix: Matrix) -> Problems:
    study = matrix.study
    asked = [key for key in _QUESTIONS if getattr(study, key)]
    if len(asked) > 1 and asked != ["shrink", "reduce"]:
        one, other = _QUESTIONS[asked[0]], _QUESTIONS[asked[-1]]
        yield (asked[-1],), f"a study either {one} or {other}; keep one, and list other axes under matrix"
    if len(study.search) > _MOST_SEARCHED:
        yield ("search",), "a study searches up to three axes; list the others under matrix, or use `shrink`"
    if len(study.shrink) > MOST_SHRUNK:
        yield ("shrink",), f"a study shrinks up to {MOST_SHRUNK} settings"
    for axis in (axis for axis, search in study.search.items() if search.simplest != "min"):
        yield ("search", axis), "`simplest` belongs to `shrink`; a search looks at both ends"
    for axis in (axis for axis, search in study.shrink.items() if not search.covers(search.ends()[-1])):
        yield ("shrink", axis), "max must be a whole number of steps above min, since both are tried"


def is_free_name(name: str) -> bool:
    is_taken = keyword.iskeyword(name) or name in (*NOT_FOR_AXES, *FOLDER_NAMES, *SHAPE_NAMES)
    return name.isidentifier() and not is_taken


def _unknown(place: Location, names: Iterable[Any], known: Iterable[str], what: str = "name") -> Problems:
    for name in sorted(set(filter(None, names)) - set(known)):
        yield place, f"unknown {what} '{name}'; {suggestion(name, known)}"


def _with_ranks(names: set[str]) -> set[str]:
    """Any count of nodes or ranks gives the others."""
    return names if names.isdisjoint(RANK_NAMES) else names.union(RANK_NAMES)


def _references(matrix: Matrix) -> Problems:
    study, earlier = matrix.study, {*matrix.axes, *(["nodes"] if HOSTS in matrix.suspects else [])}
    for name, formula in study.quantities.items():
        known = earlier if name in RANK_NAMES else _with_ranks(earlier)
        if later := (expression(formula).names - known) & study.quantities.keys():
            yield ("quantities", name), f"define '{min(later)}' before the quantities that use it"
            return
        yield from _unknown(("quantities", name), expression(formula).names, known)
        earlier.add(name)
    known = _with_ranks(earlier)
    for place, formula in _conditions(study):
        yield from _unknown(place, expression(formula).names, known)
    yield from _unknown(("cost",), expression(study.cost).names if study.cost else (), known)
    yield from _judgements(matrix, known)
    for index, override in enumerate(study.when):
        yield from _unknown(("when", index, "search"), override.search, study.search, "searched axis")
        yield from _unknown(("when", index, "shrink"), override.shrink, study.shrink, "shrunk setting")
        for name, search in (override.search | override.shrink).items():
            usual = (study.search | study.shrink).get(name, search)
            if (bool(search.values), search.is_real) != (bool(usual.values), usual.is_real):
                kinds = "whole numbers for all rows, or real numbers for all, or a list for all"
                yield ("when", index, "search"), f"a searched axis holds {kinds}"
    yield from _placeholders(study, known | {"checkout"} if matrix.has_checkout else known)
    yield from _unknown(("along",), study.along, matrix.row_axes, "axis")
    yield from _unknown(("tabulate",), study.tabulate, {*matrix.row_axes, *study.metrics})
    yield from _unknown(("leaks",), study.leaks.metrics if study.leaks else (), study.metrics, "metric")
    described = (key.partition("=")[0].strip() for key in study.describe)
    yield from _unknown(("describe",), described, {*known, *study.metrics})
    yield from _unknown(("figures",), [study.figures.x, study.figures.y], matrix.axes, "axis")
    yield from _unknown(("figures", "labels"), study.figures.labels, {*known, *study.metrics, "peak_memory"})


def _conditions(study: Study) -> Iterator[tuple[Location, str]]:
    yield from ((("when", index, "if"), override.if_) for index, override in enumerate(study.when))
    yield from ((("exclude", index), text) for index, text in enumerate(study.exclude))


def _placeholders(study: Study, known: set[str]) -> Problems:
    of_a_run = {"repros", "scratch", *(["build"] if any(study.texts("build")) else [])}
    folders = {"command": of_a_run, "env": of_a_run, "build": {"repros", "build"}, "requires": {"repros"}}
    for place, text in study.texts():
        allowed = known | folders.get(str(place[2] if place[0] == "when" else place[0]), set())
        for name in sorted(placeholders(text) - allowed):
            hint = f"{suggestion(name, allowed)} (For literal braces write {{{{{name}}}}}.)"
            yield place, f"unknown placeholder {{{name}}}; {hint}"
    for index, name in enumerate(study.inputs):
        yield from _unknown(("inputs", index), placeholders(name), {*known, "repros"}, "placeholder")


def _judgements(matrix: Matrix, known: set[str]) -> Problems:
    study, measures = matrix.study, {*matrix.study.metrics, *MEASURES}
    known = {*known, *measures, *(REFERENCE + name for name in measures)}
    for outcome, formula in study.fail_if.items():
        place, names = ("fail_if", outcome), expression(formula).names
        yield from _unknown(place, names, known)
        for name in (name for name in names if name.startswith(REFERENCE) and not study.reference):
            yield place, f"{name} needs a reference run, such as `reference: {{dtype: float64}}`"
        if not expression(formula).is_condition:
            yield place, f"'{formula}' is no condition; compare it with a limit, as in 'drift > 1e-4'"
    yield from _unknown(("reference",), study.reference, matrix.axes, "axis")
    is_used = study.compare is not None or any(name.startswith(REFERENCE) for name in study.deciding_metrics)
    if study.reference and not is_used:
        yield ("reference",), "nothing uses it; add `compare: true`, or use reference.METRIC under fail_if"
    if study.compare is not None and study.workdir == "shared":
        yield ("compare",), "it needs the files of each trial apart, so not `workdir: shared`"
    yield from _unknown(("cliff",), [study.cliff], measures, "metric")
    yield from _unknown(("figures", "time"), [study.figures.time], measures, "metric")
    has_a_line = not matrix.free_axes and any(len(matrix.columns[axis]) > 3 for axis in matrix.numeric)
    if study.cliff and not (has_a_line or study.suspects or len(study.search) == 1):
        advice = "search one, as in `search: {n: 1..10**6}`"
        yield ("cliff",), f"a cliff lies along one axis of numbers or versions; {advice}"
    can_scale = {study.figures.x, *SHAPE_NAMES}.intersection(matrix.row_axes)
    if study.figures.scaling in ("strong", "weak") and not can_scale:
        yield ("figures", "scaling"), "scaling needs ranks, nodes or threads under matrix, or figures.x"


def _software(matrix: Matrix) -> Problems:
    study = matrix.study
    if sum(bool(each.repository) for each in matrix.histories.values()) > 1:
        yield ("search",), "a study may have one axis of commits"
    searched_histories = study.search.keys() & matrix.histories.keys()
    if len(searched_histories) > 1 or (searched_histories and len(study.search) > 2):
        yield ("search",), "versions are searched alone or with one size; list other axes under matrix"
    if any(study.texts("pip")) and study.container:
        yield ("pip",), "packages cannot be installed into a container; install them in its image"
    for place, text in (each for each in study.texts("pip") if each[1].startswith("-")):
        yield place, f"'{text}' is an option; pip takes those from its own settings, such as PIP_INDEX_URL"
    for place in (place for place, _ in study.texts("env") if not _NAME.fullmatch(str(place[-1]))):
        yield place, f"'{place[-1]}' cannot name an environment variable"
    for name in repeated(Path(name).name for name in matrix.decks):
        yield ("templates",), f"two decks have the same name, {name}, and both would go into {{scratch}}"
    for index, each in enumerate(study.when):
        if "memory" in each.limits.model_fields_set and matrix.axes_behind(each.if_) & study.shrink.keys():
            why = "or any case would run out of it"
            yield ("when", index, "limits"), f"limits.memory stays fixed in a shrink, {why}"


def _suspects(matrix: Matrix) -> Problems:
    study, place = matrix.study, ("suspects",)
    if matrix.fewest_places and len(study.suspects) > 1:
        yield place, "hosts and gpus each need a study of their own"
    if HOSTS in study.suspects and {"nodes", "ranks"} & {*matrix.axes, *study.quantities}:
        yield place, "the chosen hosts decide nodes and ranks; use `at_least` and ranks_per_node"
    if PIP in study.suspects and (study.container or any(study.texts("pip"))):
        yield place, "the two lists name all packages, so the study takes no `pip` or `container`"
    if ENV in study.suspects and study.container:
        yield place, "an image's own variables would hide the suspects; start the container in the command"
    if study.suspects and (matrix.value_exclusions or study.reference.keys() & study.suspects.keys()):
        yield place, "`exclude` and `reference` cannot name suspects; have the program skip such a set"
    for name in repeated(name for items in matrix.suspects.values() for name in items.names):
        yield place, f"'{name}' stands among two kinds of suspects; give each a study of its own"


def _formulas(matrix: Matrix) -> Problems:
    if matrix.study.figures.math:
        from matplotlib.mathtext import MathTextParser  # This is slow to import.

        for name, label in matrix.study.figures.labels.items():
            for formula in FORMULA.findall(label):
                try:
                    MathTextParser("path").parse(formula)
                except ValueError as error:
                    yield ("figures", "labels", name), f"cannot set {formula}: {str(error).splitlines()[-1]}"


def _rows(matrix: Matrix) -> Problems:
    study, row = matrix.study, Row()
    can_fail = study.quantities or study.when or matrix.value_exclusions or {*SHAPE_NAMES} & {*matrix.axes}
    try:
        if not matrix.rows:
            yield ("exclude",), "every row is excluded"
        if not can_fail:
            return
        for row in matrix.rows:
            for trial in (each for each in extreme_trials(matrix, row) if not matrix.excludes(each.values)):
                for name in (name for name in study.quantities if name not in trial.quantities):
                    matrix.compute(study.quantities[name], trial.values)  # This raises the reason.
    except ValueError as error:
        places = {text: place for place, text in _conditions(study)}
        places |= {text: ("quantities", name) for name, text in study.quantities.items()}
        place = places.get(getattr(error, "formula", ""), ("matrix",))
        yield place, f"{error} (at {describe_row(row)})" if row else str(error)


def _what_runs(matrix: Matrix) -> Problems:
    """That an unused setting does not matter would be a finding about the study, not the program."""
    try:
        read_scripts(matrix)
    except ValueError as error:
        yield ("command",), str(error)
        return
    section = next((key for key in ("suspects", "shrink") if getattr(matrix.study, key)), "search")
    for axis in (axis for axis in matrix.unused_axes if axis in matrix.free_axes):
        yield (section, axis), unused_axis(matrix, axis)


def unused_axis(matrix: Matrix, axis: str) -> str:
    if axis == matrix.commit_axis and matrix.has_checkout:
        return "no trial would use a commit's tree; write {checkout} for it, as in `make -C {checkout}`"
    return f"the command does not use the axis '{axis}'; write {{{axis}}} where its value goes"


def likely_typos(matrix: Matrix) -> Iterator[str]:
    """Yield what is legal, and so only warned of."""
    known = {*matrix.axes, *matrix.study.quantities}
    texts = [text for _, text in matrix.study.texts("command", "build", "env")]
    for typed in dict.fromkeys(found for text in texts for found in false_placeholders(text, known)):
        advice = "Declare a quantity for it, or use the shell's $((...)) or printf"
        yield f"{typed} reaches the program as typed, since a placeholder is a bare name. {advice}"
    for quoted in dict.fromkeys(found for text in texts for found in _CURLY_QUOTED.findall(text)):
        yield f"the curly quotes of {quoted} reach the program as typed; the shell knows only straight ones"
    for name, text in matrix.templates.items():
        for typed in sorted(deck_placeholders(text) - known):
            if get_close_matches(typed, known, cutoff=0.8):
                yield f"{{{typed}}} in {name} stays as typed; {suggestion(typed, known)}"
    yield from (unused_axis(matrix, axis) for axis in matrix.unused_axes if len(matrix.columns[axis]) > 1)
