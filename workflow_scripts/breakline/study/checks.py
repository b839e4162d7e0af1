"""Checks across the keys of a study: names, placeholders, and that every row can be computed."""

import keyword
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from pathlib import Path

from breakline.columns import NOT_FOR_AXES, NOT_FOR_METRICS, NOT_FOR_QUANTITIES
from breakline.errors import suggestion
from breakline.study.axes import MAX_TRIALS, names_in
from breakline.study.decks import file_of, value_at
from breakline.study.expressions import REFERENCE, expression
from breakline.study.matrix import FOLDER_NAMES, Matrix
from breakline.study.schema import MEASURES, Settings
from breakline.study.scripts import read_scripts
from breakline.study.shape import RANK_NAMES, SHAPE_NAMES
from breakline.study.source import Location
from breakline.study.suspects import ENV, HOSTS, PIP
from breakline.study.templates import deck_placeholders, false_placeholders, placeholders
from breakline.study.trials import extreme_trials

_CURLY_QUOTED = re.compile(r"(?<!\S)[\u2018\u201c][^\u2019\u201d]*[\u2019\u201d]")
FORMULA = re.compile(r"\$[^$\n]+\$")
_MOST_SEARCHED, MOST_SHRUNK = 3, 40
Problems = Iterator[tuple[Location, str]]


def problems(matrix: Matrix, *, will_run: bool) -> list[tuple[Location, str]]:
    """The problems of the first stage that has any: later stages rely on earlier ones."""
    for stage in (
        _names,
        _references,
        _judgements,
        _software,
        _suspects,
        _formulas,
        _search,
        _rows,
        *[_scripts, _unused] * will_run,
    ):
        if found := list(stage(matrix)):
            return found
    return []


def _names(matrix: Matrix) -> Problems:
    study = matrix.study
    declared = [
        *((("matrix", key), name, NOT_FOR_AXES) for key in study.matrix for name in names_in(key)),
        *((("search", name), name, NOT_FOR_AXES) for name in study.search),
        *((("shrink", name), name, NOT_FOR_AXES) for name in study.shrink),
        *((("suspects", name), name, NOT_FOR_AXES) for name in study.suspects),
        *((("quantities", name), name, NOT_FOR_QUANTITIES) for name in study.quantities),
        *((("metrics", name), name, NOT_FOR_METRICS) for name in study.metrics),
    ]
    seen: dict[str, str] = {}
    for location, name, reserved in declared:
        is_in_a_file = file_of(name) and location[0] in ("matrix", "search", "shrink")
        if not is_in_a_file and (not re.fullmatch(r"[A-Za-z_]\w*", name) or keyword.iskeyword(name)):
            yield location, f"'{name}' cannot be a name; use letters, digits and _, and no Python keyword"
        elif name in reserved or name in FOLDER_NAMES:
            yield location, f"Breakline uses the name '{name}' itself; choose another, such as 'my_{name}'"
        elif name in seen:
            yield location, f"'{name}' is already defined under {seen[name]}; keep only one"
        seen[name] = location[0]
    for key, table in study.matrix.items():
        width = len(names_in(key))
        for index, line in enumerate(table):
            if len(line) != width:
                yield (
                    ("matrix", key, index),
                    f"expected {width} value(s) here, for {key}, but found {len(line)}",
                )
                break
    if len(study.search) > _MOST_SEARCHED:
        yield ("search",), "a study searches up to three axes; list the others under matrix, or use `shrink`"
    if study.search and study.shrink:
        yield ("shrink",), "a study either searches or shrinks; keep one, and list other axes under matrix"
    if study.reduce and (study.search or study.suspects):
        yield ("reduce",), "a deck is cut alone or beside `shrink`; list other axes under matrix"
    if len(study.shrink) > MOST_SHRUNK:
        yield ("shrink",), f"a study shrinks up to {MOST_SHRUNK} settings"
    places = Counter(
        (file, value_at(matrix.decks[file], axis)) for axis in matrix.axes if (file := file_of(axis))
    )
    for file, value in (place for place, count in places.items() if count > 1):
        yield ("matrix",), f"two axes stand for {value.name} on line {value.line} of {file}; keep one"
    if (trials := matrix.size * study.repeats) > MAX_TRIALS:
        advice = f"the limit is {MAX_TRIALS:,}. Use fewer values, or `search` in place of a long axis"
        yield ("matrix",), f"the matrix has {trials:,} trials before exclusions; {advice}"


def is_free_name(name: str) -> bool:
    return (
        name.isidentifier()
        and not keyword.iskeyword(name)
        and name not in (*NOT_FOR_AXES, *FOLDER_NAMES, *SHAPE_NAMES)
    )


def _unknown(location: Location, names: Iterable[str], known: Iterable[str], what: str = "name") -> Problems:
    for name in sorted(set(names) - set(known)):
        yield location, f"unknown {what} '{name}'; {suggestion(name, known)}"


def _references(matrix: Matrix) -> Problems:
    study = matrix.study
    known = {*matrix.axes, *(["nodes"] if HOSTS in study.suspects else [])}
    for name, formula in study.quantities.items():
        known |= set(RANK_NAMES) if known & set(RANK_NAMES) and name not in RANK_NAMES else set()
        if later := expression(formula).names & set(study.quantities) - known:
            yield ("quantities", name), f"define '{min(later)}' before the quantities that use it"
            return
        yield from _unknown(("quantities", name), expression(formula).names, known)
        known.add(name)
    known |= set(RANK_NAMES) if known & set(RANK_NAMES) else set()
    for index, formula in enumerate(study.exclude):
        yield from _unknown(("exclude", index), expression(formula).names, known)
    if study.cost:
        yield from _unknown(("cost",), expression(study.cost).names, known)
    conditions = set(known)
    known |= {"checkout"} if matrix.has_checkout else set()
    yield from _placeholders(
        study, (), known, has_build=bool(study.build or any(w.build for w in study.when))
    )
    for index, override in enumerate(study.when):
        yield from _unknown(("when", index, "if"), expression(override.if_).names, conditions)
        yield from _unknown(("when", index, "search"), override.search, study.search, "searched axis")
        yield from _unknown(("when", index, "shrink"), override.shrink, study.shrink, "shrunk setting")
        yield from _placeholders(override, ("when", index), known, has_build=True)
        for name, search in (override.search | override.shrink).items():
            usual = (study.search | study.shrink).get(name, search)
            if (bool(search.values), search.is_real) != (bool(usual.values), usual.is_real):
                kinds = "whole numbers for all rows, or real numbers for all, or a list for all"
                yield ("when", index, "search"), f"a searched axis holds {kinds}"
    for index, name in enumerate(study.inputs):
        yield from _unknown(("inputs", index), placeholders(name), {*known, "repros"}, "placeholder")
    yield from _unknown(("along",), study.along, matrix.row_axes, "axis")
    yield from _unknown(("tabulate",), study.tabulate, {*matrix.row_axes, *study.metrics})
    yield from _unknown(("leaks",), study.leaks.metrics if study.leaks else (), study.metrics, "metric")
    described = (key.partition("=")[0].strip() for key in study.describe)
    yield from _unknown(("describe",), described, {*known, *study.metrics})
    chosen = [axis for axis in (study.figures.x, study.figures.y) if axis]
    yield from _unknown(("figures",), chosen, matrix.axes, "axis")
    yield from _unknown(("figures", "labels"), study.figures.labels, {*known, *study.metrics, "peak_memory"})


def _placeholders(settings: Settings, base: Location, known: set[str], *, has_build: bool) -> Problems:
    folders = {"repros", "scratch", *(["build"] if has_build else [])}
    texts: list[tuple[Location, str, set[str]]] = [
        (("command",), settings.command or "", folders),
        (("build",), settings.build, {"repros", "build"}),
        (("conda",), settings.conda, set()),
        (("container",), settings.container, set()),
        (("modules",), " ".join(settings.modules), set()),
        (("pip",), " ".join(settings.pip), set()),
        *((("slurm", name), text, set[str]()) for name, text in settings.slurm if isinstance(text, str)),
        *((("env", name), text, folders) for name, text in settings.env.items()),
        *((("requires", name), text, {"repros"}) for name, text in settings.requires.items()),
    ]
    for location, text, extra in texts:
        for name in sorted(placeholders(text) - known - extra):
            hint = f"{suggestion(name, known | extra)} (For literal braces write {{{{{name}}}}}.)"
            yield (*base, *location), f"unknown placeholder {{{name}}}; {hint}"
    for name in settings.env:
        if not re.fullmatch(r"[A-Za-z_]\w*", name):
            yield (*base, "env", name), f"'{name}' cannot name an environment variable"


def _judgements(matrix: Matrix) -> Problems:
    study = matrix.study
    measures = {*study.metrics, *MEASURES}
    known = {
        *matrix.axes,
        *study.quantities,
        *measures,
        *(RANK_NAMES if {*RANK_NAMES, HOSTS} & set(matrix.axes) else ()),
    }
    used = set[str]()
    for outcome, formula in study.fail_if.items():
        used |= (names := expression(formula).names)
        if not study.reference and (
            name := next((name for name in names if name.startswith(REFERENCE)), None)
        ):
            yield (
                ("fail_if", outcome),
                f"{name} needs a reference run, such as `reference: {{dtype: float64}}`",
            )
            continue
        yield from _unknown(
            ("fail_if", outcome), names, {*known, *(REFERENCE + name for name in measures if study.reference)}
        )
        if not expression(formula).is_condition:
            yield (
                ("fail_if", outcome),
                f"'{formula}' is no condition; compare it with a limit, as in 'drift > 1e-4'",
            )
    yield from _unknown(("reference",), study.reference, matrix.axes, "axis")
    if study.reference and study.compare is None and not any(name.startswith(REFERENCE) for name in used):
        yield ("reference",), "nothing uses it; add `compare: true`, or use reference.METRIC under fail_if"
    if study.compare is not None and study.workdir == "shared":
        yield ("compare",), "it needs the files of each trial apart, so not `workdir: shared`"
    yield from _unknown(("cliff",), filter(None, [study.cliff]), measures, "metric")
    yield from _unknown(("figures", "time"), filter(None, [study.figures.time]), measures, "metric")
    along = (
        [matrix.searched]
        if matrix.free_axes
        else [axis for axis in matrix.row_axes if len(matrix.columns[axis]) > 3]
    )
    if study.cliff and matrix.numeric.isdisjoint(along) and not study.suspects and len(study.search) != 1:
        yield (
            ("cliff",),
            "a cliff lies along one axis of numbers or versions; search one, as in `search: {n: 1..10**6}`",
        )
    if study.figures.scaling in ("strong", "weak") and not {study.figures.x, *SHAPE_NAMES} & set(
        matrix.row_axes
    ):
        yield ("figures", "scaling"), "scaling needs ranks, nodes or threads under matrix, or figures.x"


def _software(matrix: Matrix) -> Problems:
    study = matrix.study
    if sum(bool(each.repository) for each in matrix.histories.values()) > 1:
        yield ("search",), "a study may have one axis of commits"
    searched_histories = study.search.keys() & matrix.histories.keys()
    if len(searched_histories) > 1 or (searched_histories and len(study.search) > 2):
        yield ("search",), "versions are searched alone or with one size; list other axes under matrix"
    if any(each.pip for each in (study, *study.when)) and study.container:
        yield ("pip",), "packages cannot be installed into a container; install them in its image"
    for text in (text for each in (study, *study.when) for text in each.pip if text.startswith("-")):
        yield ("pip",), f"'{text}' is an option; pip takes those from its own settings, such as PIP_INDEX_URL"
    for name, count in Counter(Path(name).name for name in matrix.decks).items():
        if count > 1:
            yield (
                ("templates",),
                f"two decks have the same name, {name}, and both would be written to {{scratch}}",
            )


def _suspects(matrix: Matrix) -> Problems:
    study, place = matrix.study, ("suspects",)
    if not study.suspects:
        return
    if study.search or study.shrink:
        yield (
            place,
            "a study with suspects neither searches nor shrinks; give the failing values under matrix",
        )
    if matrix.fewest_places and len(study.suspects) > 1:
        yield place, "hosts and gpus each need a study of their own"
    if HOSTS in study.suspects and {"nodes", "ranks"} & {*matrix.axes, *study.quantities}:
        yield place, "the chosen hosts decide nodes and ranks; use `at_least` and ranks_per_node"
    if PIP in study.suspects and (study.container or any(each.pip for each in (study, *study.when))):
        yield place, "the two lists name all packages, so the study takes no `pip` or `container`"
    if ENV in study.suspects and study.container:
        yield place, "an image's own variables would hide the suspects; start the container in the command"
    if matrix.value_exclusions or study.reference.keys() & study.suspects.keys():
        yield place, "`exclude` and `reference` cannot name suspects; have the program skip such a set"
    names = Counter(name for items in matrix.suspects.values() for name in items.names)
    for name in (name for name, count in names.items() if count > 1):
        yield place, f"'{name}' stands among two kinds of suspects; give each a study of its own"


def _formulas(matrix: Matrix) -> Problems:
    figures = matrix.study.figures
    for name, label in figures.labels.items() if figures.math else ():
        from matplotlib.mathtext import MathTextParser  # slow to import

        for formula in FORMULA.findall(label):
            try:
                MathTextParser("path").parse(formula)
            except ValueError as error:
                yield ("figures", "labels", name), f"cannot set {formula}: {str(error).splitlines()[-1]}"


def _scripts(matrix: Matrix) -> Problems:
    try:
        read_scripts(matrix)
    except ValueError as error:
        yield ("command",), str(error)


def unused_axis(matrix: Matrix, axis: str) -> str:
    if axis == matrix.commit_axis and matrix.has_checkout:
        return "no trial would use a commit's tree; write {checkout} for it, as in `make -C {checkout}`"
    return f"the command does not use the axis '{axis}'; write {{{axis}}} where its value goes"


def likely_typos(matrix: Matrix) -> Iterator[str]:
    """Legal, and so only warned of."""
    study = matrix.study
    known = {*matrix.axes, *study.quantities}
    texts = [text for each in (study, *study.when) for text in (each.command, each.build, *each.env.values())]
    for typed in dict.fromkeys(found for text in texts for found in false_placeholders(text or "", known)):
        yield (
            f"{typed} reaches the program as typed, since a placeholder is a bare name. "
            "Declare a quantity for it, or use the shell's $((...)) or printf"
        )
    for quoted in dict.fromkeys(found for text in texts for found in _CURLY_QUOTED.findall(text or "")):
        yield f"the curly quotes of {quoted} reach the program as typed; the shell knows only straight ones"
    for name, text in matrix.templates.items():
        for typed in (
            typed
            for typed in sorted(deck_placeholders(text) - known)
            if get_close_matches(typed, known, cutoff=0.8)
        ):
            yield f"{{{typed}}} in {name} stays as typed; {suggestion(typed, known)}"
    yield from (unused_axis(matrix, axis) for axis in matrix.unused_axes if len(matrix.columns[axis]) > 1)


def _unused(matrix: Matrix) -> Problems:
    """That an unused setting does not matter would be a finding about the study, not the program."""
    section = next((key for key in ("suspects", "shrink") if getattr(matrix.study, key)), "search")
    for axis in (axis for axis in matrix.unused_axes if axis in matrix.free_axes):
        yield (section, axis), unused_axis(matrix, axis)


def _search(matrix: Matrix) -> Problems:
    study = matrix.study
    for axis in (axis for axis, search in study.search.items() if search.simplest != "min"):
        yield ("search", axis), "`simplest` belongs to `shrink`; a search looks at both ends"
    for axis in (axis for axis, search in study.shrink.items() if not search.covers(search.ends()[-1])):
        yield ("shrink", axis), "max must be a whole number of steps above min, since both are tried"
    for index, override in enumerate(study.when):
        if "memory" in override.limits.model_fields_set and matrix.axes_behind(override.if_) & set(
            study.shrink
        ):
            yield (
                ("when", index, "limits"),
                "limits.memory stays fixed in a shrink, or any case would run out of it",
            )


def _rows(matrix: Matrix) -> Problems:
    study = matrix.study
    try:
        rows = matrix.rows
    except ValueError as error:
        yield ("exclude",), str(error)
        return
    if not rows:
        yield ("exclude",), "every row is excluded"
    if not (study.quantities or study.when or matrix.value_exclusions or set(SHAPE_NAMES) & set(matrix.axes)):
        return
    for row in rows:
        try:
            for trial in extreme_trials(matrix, row):
                if not matrix.excludes(trial.values) and len(trial.quantities) < len(study.quantities):
                    matrix.check_quantities(trial.values)
        except ValueError as error:
            formulas: list[tuple[Location, str]] = [
                *((("quantities", name), text) for name, text in study.quantities.items()),
                *((("when", index, "if"), override.if_) for index, override in enumerate(study.when)),
                *((("exclude", index), text) for index, text in enumerate(study.exclude)),
            ]
            blamed = (place for place, text in formulas if f"'{text}'" in str(error))
            where = ", ".join(f"{name}={value}" for name, value in row.items())
            yield next(blamed, ("matrix",)), f"{error}{where and f' (at {where})'}"
            return
