"""Reads a trial's metrics from its log, and judges them by `fail_if` and `cliff`."""

import math
import re
from dataclasses import replace
from typing import Any, NamedTuple, cast

from breakline.model.outcomes import Diagnosis, Outcome, passing_fault
from breakline.store.measured import Measured
from breakline.study.expressions import REFERENCE, Expression, NotANumber, expression
from breakline.study.schema import Study
from breakline.text import as_float, as_number, describe_row
from breakline.trial.watch.output import captured, last_match
from breakline.units import PRINTED_NUMBER, UNIT_LITERAL, Unit, converted, unit_of, without_fortran

_NO_NUMBER = re.compile(r"(?i)[-+]?\b(?:nan|inf(?:inity)?)\b|\*{3,}")  # Fortran prints stars if too wide.
_STAND_INS = ("1", "1.0", "1.0e-01", "1.0E-01")
_UNIT = re.compile(r" ?([A-Za-zµ]+(?:/[A-Za-z]+)*)(?![\w=:/])")
_NUMBER = re.compile(
    rf"\s*([-+]?[1-9]\d{{0,2}}(?:,\d{{3}})+(?:\.\d+)?|{PRINTED_NUMBER})(%| ?[A-Za-zµ/]*)[.,;)]?\s*"
)
_CHECKSUM = re.compile(r"[\da-fA-F]{6,}")


class Reading(NamedTuple):
    text: str
    unit: str
    offset: int


def last_reading(pattern: re.Pattern[str], log: str) -> Reading | None:
    """A pattern for digits passes over a final nan, so it is tried again with a number in that place."""
    match, group = last_match(pattern, log), min(pattern.groups, 1)
    for odd in reversed(list(_NO_NUMBER.finditer(log, match.end() if match else len(log)))[-20:]):
        start, end = log.rfind("\n", 0, odd.start()) + 1, log.find("\n", odd.end())
        for number in _STAND_INS:
            line = log[start : odd.start()] + number + log[odd.end() : end if end >= 0 else None]
            if any(each.start(group) == odd.start() - start for each in pattern.finditer(line)):
                return Reading("nan" if "*" in odd[0] else odd[0], "", odd.start())
    if not match:
        return None
    following = _UNIT.match(log, max(match.end(group), 0))
    text, unit = _number_and_unit(captured(match))
    unit = unit or (following[1] if following else "")
    return Reading(text, unit if unit_of(unit) else "", match.start())


def _number_and_unit(text: str) -> tuple[str, str]:
    """Make a plain number of such as 12,600, 1.5D+01, 97% or 1.5s. Any other text stays as it is."""
    found = _NUMBER.fullmatch(text)
    if not found or as_float(text) is not None or _CHECKSUM.fullmatch(text):
        return text, ""
    unit = found[2].strip()
    if unit not in ("", "%") and not unit_of(unit):
        return text, ""
    return without_fortran(found[1].replace(",", "")), unit


def _has_a_unit_for(condition: str, unit: str) -> bool:
    """Tell whether a condition writes a time or a size with its unit, as in 30s, for a metric like that."""
    own, literals = unit_of(unit), re.findall(rf"(?<![\w.]){UNIT_LITERAL}", condition)
    endings = {"time": ("s", "min", "h"), "data": ("B",)}.get(own.dimension, ()) if own else ()
    return any(each.endswith(endings) for each in literals)


def in_one_unit(trial: Measured, first_units: dict[str, str]) -> Measured:
    """Convert to the declared unit or the first one printed, since 950 ms may be followed by 1.2 s."""
    study = trial.trial.matrix.study
    for name, unit in trial.units.items():
        declared = study.metrics[name].unit if unit_of(study.metrics[name].unit) else ""
        wanted, number = declared or first_units.setdefault(name, unit), trial.number(name)
        if number is None or (new := converted(number, unit, wanted)) in (None, number):
            continue
        trial = replace(
            trial, metrics={**trial.metrics, name: f"{new:.12g}"}, units={**trial.units, name: wanted}
        )
        conditions = [str(each) for each in study.fail_if.values() if name in expression(each).names]
        is_ambiguous = not declared and not all(_has_a_unit_for(each, unit) for each in conditions)
        if is_ambiguous and trial.outcome is Outcome.PASS:
            cause = f"no verdict: {name} is printed in {wanted} and in {unit}, so give its limit a unit"
            trial = replace(trial, diagnosis=Diagnosis(Outcome.SKIPPED, cause))
    return trial


class _Unjudged(Exception):
    """Its argument is the trial's diagnosis, unless another condition holds."""


class _Names(dict[str, Any]):
    """Measurements are read on demand, so that `n > 9 and drift > 1` needs no drift at n = 1."""

    def __init__(self, trial: Measured, reference: Measured | None, formula: Expression) -> None:
        super().__init__(trial.trial.matrix.as_numbers(trial.trial.names))
        self._trial, self._reference, self._takes_text = trial, reference, formula.has_text
        self._condition, self.read = formula.text, list[str]()

    def __missing__(self, name: str) -> Any:
        own = name.removeprefix(REFERENCE)
        if own != name and (lacking := unusable_reference(self._trial.trial.matrix.study, self._reference)):
            raise _Unjudged(lacking)
        source = self._trial if own == name else cast(Measured, self._reference)
        text = source.metrics.get(own)
        value: Any = source.number(own) if text is None else as_number(text)
        value = text if value is None and self._takes_text else value
        if own != name and (value is None or value != value):
            raise _Unjudged(Diagnosis(Outcome.SKIPPED, f"no verdict: its reference gave no number for {own}"))
        if value is None:
            cause = f"it gave no {own}" if text is None else f"{own} is '{text[:60]}', which is no number"
            raise _Unjudged(Diagnosis(Outcome.ERROR, f"{cause}, and fail_if needs it"))
        shown, unit = text or f"{value:.10g}", source.units.get(own, "")
        if not isinstance(value, str) and _has_a_unit_for(self._condition, unit):
            value, shown = value * cast(Unit, unit_of(unit)).factor, f"{shown} {unit}"
        self.read.append(f"{name}={shown}")
        if isinstance(value, float) and math.isnan(value):
            raise NotANumber
        self[name] = value
        return value


def unusable_reference(study: Study, reference: Measured | None) -> Diagnosis | None:
    if not reference:
        return passing_fault("its reference has not run")
    if reference.outcome is Outcome.PASS:
        return None
    outcome = Outcome.INFRASTRUCTURE if reference.outcome is Outcome.INFRASTRUCTURE else Outcome.SKIPPED
    where = describe_row(study.reference)
    return Diagnosis(outcome, f"no verdict: its reference ({where}) gave {reference.diagnosis}")


def judged(trial: Measured, reference: Measured | None) -> Measured:
    """The first condition that holds decides."""
    if trial.outcome is not Outcome.PASS:
        return trial
    study, doubts = trial.trial.matrix.study, []
    for outcome, text in study.fail_if.items():
        formula = expression(text)
        names = _Names(trial, reference, formula)
        try:
            cause = formula(names) and str(text)
        except _Unjudged as unjudged:
            doubts.append(unjudged.args[0])
            continue
        except ValueError as error:
            if not isinstance(error.__cause__, NotANumber):
                doubts.append(Diagnosis(Outcome.SKIPPED, f"no verdict: {error}"))
                continue
            cause = f"a nan in {text}"
        if cause:
            cause = f"{cause} ({', '.join(names.read)})" if names.read else cause
            lines = (at for name, at in (trial.metric_lines or {}).items() if name in formula.names)
            diagnosis = Diagnosis(Outcome(outcome), cause, line=min(lines, default=None))
            return replace(trial, diagnosis=diagnosis, by_metric=True)
    if study.cliff and study.cliff in study.metrics and trial.number(study.cliff) is None:
        doubts.append(_without_number(study.cliff, trial.metrics.get(study.cliff)))
    return replace(trial, diagnosis=doubts[0]) if doubts else trial


def _without_number(cliff: str, text: str | None) -> Diagnosis:
    if text is None:
        return Diagnosis(Outcome.ERROR, f"it gave no {cliff}, and `cliff` needs it")
    outcome = Outcome.ERROR if as_float(text) is None else Outcome.WRONG
    return Diagnosis(outcome, f"{cliff} is '{text[:60]}', which is no finite number")
