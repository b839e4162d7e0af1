"""Studies of a Python function, run in this process."""

import inspect
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

from breakline.api.result import Result
from breakline.api.spelling import (
    AXIS_SECTIONS,
    Originals,
    as_axis,
    in_order,
    is_listing,
    label,
    native,
    spelt,
)
from breakline.columns import NOT_FOR_METRICS
from breakline.engine.answers.answer import Answer
from breakline.engine.running.budget import Meter, node_seconds_left
from breakline.engine.running.jobs import node_hours_to_finish
from breakline.engine.running.loop import Loop
from breakline.engine.running.pending import Pending
from breakline.errors import UserError, suggestion
from breakline.model.outcomes import Diagnosis, Outcome
from breakline.model.records import End, Shortfall, Start
from breakline.store.store import Store
from breakline.study.axes import names_in
from breakline.study.config import DEFAULT_RETRIES
from breakline.study.expressions import REFERENCE, Spelled, expression
from breakline.study.load import checked_study
from breakline.study.matrix import Matrix
from breakline.study.schema import MEASURES, Metric, Settings
from breakline.study.shape import RANK_NAMES
from breakline.study.suspects import ALL, ENV, MODULES, PIP
from breakline.study.trials import Trial
from breakline.text import describe_row, one_line
from breakline.trial.runner import Attempt

_NEED_A_PROCESS = {
    *Settings.model_fields,
    "inputs",
    "patterns",
    "progress",
    "leaks",
    "presets",
    "templates",
    "compare",
    "reduce",
    "restart",
    "workarounds",
} - {
    "search",
    "shrink",
    "fidelity",
}
_NO_PATTERN = "(?!)"  # a function returns its metrics
_OUTCOMES = {outcome.value: outcome for outcome in Outcome}


def find(function: Callable[..., object], /, **study: Any) -> Result:
    """Call `function` with the axes as keywords, in this process, and write no file.

    It returns None or True for `pass`, False for `wrong`, an outcome's name, or a dict of metrics.
    An exception is `error`. The keywords are those of a study file, such as `search` and `matrix`.
    """
    if not callable(function):
        raise UserError(f"`find` takes a function, not {function!r}; for a command, use `run`")
    originals: Originals = {}
    matrix = _matrix_of(function, study, originals)
    store, runner = Store(matrix), _FunctionRunner(function, originals)
    pending, meter = Pending(store, "call", retries=DEFAULT_RETRIES), Meter(store, node_seconds_left(store))
    trials = Loop(pending, runner, journal=None, meter=meter).run(range(len(matrix.rows)))
    returned = {name: Metric(pattern=_NO_PATTERN) for each in trials for name in each.metrics}
    matrix.study = matrix.study.model_copy(update={"metrics": returned | matrix.study.metrics})
    if (budget := matrix.study.budget.node_hours) and (lacking := node_hours_to_finish(pending)):
        store.spending.shortfall = Shortfall(time.time(), budget, lacking)
    return Result(Answer(store), originals)


def _matrix_of(function: Callable[..., object], study: Mapping[str, Any], originals: Originals) -> Matrix:
    data, name = spelt(_labelled(study, originals)), getattr(function, "__name__", "function")
    axes = [axis for key in AXIS_SECTIONS for names in data.get(key, ()) for axis in names_in(names)]
    axes += data.get("suspects", ())
    data["command"] = f"{name.strip('<>')}({', '.join(f'{axis}={{{axis}}}' for axis in axes)})"
    # What a function returns is not known before it runs.
    named = {name.removeprefix(REFERENCE) for name in _judged_names(data)}
    for metric in sorted(named - {*axes, *MEASURES, *RANK_NAMES, *data.get("quantities", ())}):
        data.setdefault("metrics", {}).setdefault(metric, {})
    metrics = data.get("metrics")
    if isinstance(metrics, dict):
        data["metrics"] = {
            metric: each | {"pattern": _NO_PATTERN} if isinstance(each, dict) else each
            for metric, each in metrics.items()
        }
    matrix = checked_study(data, name.strip("<>"), Path())
    matrix.calls_a_function = True
    try:
        with suppress(ValueError):  # a built-in function may have no signature
            inspect.signature(function).bind(**dict.fromkeys(axes))
    except TypeError as error:
        raise UserError(f"{name} cannot be called with the axes as keywords: {error}") from None
    return matrix


def _judged_names(data: Mapping[str, Any]) -> Iterator[str]:
    rules = data.get("fail_if")
    conditions = list(rules.values()) if isinstance(rules, dict) else []
    for text in filter(None, (data.get("cliff"), *conditions)):
        with suppress(ValueError, TypeError):  # the study's check words it
            yield from expression(text).names


def _labelled(settings: Any, originals: Originals) -> Any:
    """Put a label in place of each listed axis value, which may be any object."""
    if not isinstance(settings, Mapping):
        return [_labelled(each, originals) for each in settings] if is_listing(settings) else settings
    if key := next((key for key in settings if key in _NEED_A_PROCESS), None):
        raise UserError(f"{key}: this needs a process of its own; use `breakline.run` with a command")

    def one(axis: str, value: object) -> object:
        name = label(value)
        first = originals.setdefault(axis, {}).setdefault(name, value)
        if repr(first) != repr(value):
            raise UserError(f"{axis}: two values are both shown as '{name}'; pass names in their place")
        return name

    def axis_of(key: str, values: Any) -> object:
        names = names_in(key)
        values = as_axis(values)
        if isinstance(values, Mapping):
            if "git" in values:
                raise UserError(
                    f"{key}: commits need a process of their own; use `breakline.run` with a command"
                )
            return {**values, "values": axis_of(key, values["values"])} if "values" in values else values
        if len(names) == 1:
            return [one(key, each) for each in in_order(values)] if is_listing(values) else one(key, values)
        return [
            [*map(one, names, line), *line[len(names) :]] if is_listing(line) else line for line in values
        ]

    def suspects_of(key: str, given: Any) -> object:
        if key in (ENV, PIP, MODULES):
            raise UserError(f"{key}: this needs a process of its own; use `breakline.run` with a command")
        if isinstance(given, Mapping):
            return {**given, "values": suspects_of(key, given["values"])} if "values" in given else given
        if isinstance(given, str) and given == ALL:
            raise UserError(f"{key}: a function cannot ask for all; list them")
        return [one(key, each) for each in in_order(given)] if is_listing(given) else given

    labelled = dict(settings)
    for section in AXIS_SECTIONS:
        axes = settings.get(section) or {}
        if not isinstance(axes, Mapping):
            raise UserError(f"{section}: expected a dict of axes, such as {{'n': range(1, 100)}}")
        labelled[section] = {key: axis_of(key, values) for key, values in axes.items()} or None
    if suspects := settings.get("suspects"):
        if not isinstance(suspects, Mapping):
            raise UserError("suspects: expected a dict, such as {'flags': ['-O3', '-ffast-math']}")
        labelled["suspects"] = {key: suspects_of(key, values) for key, values in suspects.items()}
    reference = settings.get("reference")
    if isinstance(reference, Mapping):
        labelled["reference"] = {axis: one(axis, value) for axis, value in reference.items()}
    return labelled | {"when": _labelled(settings.get("when"), originals)}


class _FunctionRunner:
    def __init__(self, function: Callable[..., object], originals: Originals) -> None:
        self._function, self._originals = function, originals

    def admits(self, trial: Trial) -> bool:
        return True

    def prepare(self, trial: Trial, start: Start) -> Attempt:
        return Attempt(start, partial(self._call, trial))

    def _call(self, trial: Trial) -> tuple[End, str]:
        arguments = {
            axis: self._originals.get(axis, {}).get(
                trial.values[axis], float(value) if isinstance(value, Spelled) else value
            )
            for axis, value in trial.matrix.as_numbers(trial.values).items()
        }
        for axis, names in trial.chosen.items():
            originals = {str(name): each for name, each in self._originals.get(axis, {}).items()}
            arguments[axis] = [originals.get(name, name) for name in names]
        started, log = time.perf_counter(), ""
        try:
            returned = self._function(**arguments)
        except (Exception, SystemExit) as error:
            cause = one_line(traceback.format_exception_only(error)[0].strip())[:240]
            log = "".join(traceback.format_tb(error.__traceback__)[-1:])
            exits_well = isinstance(error, SystemExit) and not error.code
            frame = traceback.extract_tb(error.__traceback__)[-1]
            place = f"{Path(frame.filename).name}:{frame.lineno}"
            raised = Diagnosis(Outcome.ERROR, f"{cause} ({place})", quoted=cause, place=place)
            returned = None if exits_well else raised
        end = End(seconds=round(time.perf_counter() - started, 6))
        try:
            return _with_returned(end, returned, trial.matrix), log
        except ValueError as error:
            raise UserError(f"{trial.matrix.name}: {error} (at {describe_row(trial.values)})") from None


def _with_returned(end: End, returned: object, matrix: Matrix) -> End:
    if not isinstance(returned, Mapping):
        return replace(end, returned=_diagnosis(native(returned)))
    metrics = {str(name): native(value) for name, value in returned.items() if value is not None}
    diagnosis = _diagnosis(metrics.pop("outcome", None))
    own = {
        name: metrics.pop(name) for name in ("seconds", "peak_memory") if isinstance(metrics.get(name), Real)
    }
    if taken := metrics.keys() & {*NOT_FOR_METRICS, *matrix.axes, *matrix.study.quantities}:
        raise ValueError(f"the name '{min(taken)}' is in use, so no metric can have it")
    texts = {name: str(int(value) if isinstance(value, bool) else value) for name, value in metrics.items()}
    return replace(end, returned=diagnosis, metrics=texts, **own)


def _diagnosis(returned: object) -> Diagnosis:
    if isinstance(returned, Diagnosis):
        return returned
    if returned is None or returned is True:
        return Diagnosis(Outcome.PASS)
    if returned is False:
        return Diagnosis(Outcome.WRONG, "it returned False")
    if not isinstance(returned, str):
        raise ValueError(
            f"it returned a value of type {type(returned).__name__}; "
            "return None, True, False, an outcome's name or a dict of metrics"
        )
    if returned not in _OUTCOMES:
        raise ValueError(f"it returned '{returned}', which is no outcome; {suggestion(returned, _OUTCOMES)}")
    cause = "" if returned == Outcome.PASS else f"it returned '{returned}'"
    return Diagnosis(_OUTCOMES[returned], cause, retry=returned == Outcome.INFRASTRUCTURE)
