"""Reads a metric from a log as programs print it, and converts its unit."""

import re
from dataclasses import replace
from typing import NamedTuple

from breakline.model.outcomes import Diagnosis, Outcome
from breakline.store.measured import Measured
from breakline.study.expressions import REFERENCE
from breakline.text import as_float
from breakline.trial.watch.output import captured, last_match
from breakline.units import PRINTED_NUMBER, UNIT_LITERAL, Unit, converted, unit_of, without_fortran

_NO_NUMBER = re.compile(r"(?i)[-+]?\b(?:nan|inf(?:inity)?)\b|\*{3,}")  # Fortran prints stars if too wide.
_STAND_INS = ("1", "1.0", "1.0e-01", "1.0E-01")
_UNIT = re.compile(r" ?([A-Za-zµ]+(?:/[A-Za-z]+)*)(?![\w=:/])")
_NUMBER = re.compile(
    rf"\s*([-+]?[1-9]\d{{0,2}}(?:,\d{{3}})+(?:\.\d+)?|{PRINTED_NUMBER})(%| ?[A-Za-zµ/]*)[.,;)]?\s*"
)
_CHECKSUM = re.compile(r"[\da-fA-F]{6,}")
_PREFIX = re.compile(r"[A-Za-z_]+[/.-]$")
AFTER_ITS_NAME = r" *[=:] *((?:[^\s,;]|,(?=\d))+)"  # The pattern of `--metric NAME` ends so.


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


def rival_names(pattern: re.Pattern[str], log: str) -> list[str]:
    """Return names such as train/err and val/err, if `--metric err` fits several with different numbers."""
    if not pattern.pattern.endswith(AFTER_ITS_NAME):
        return []
    last = {}
    for match in pattern.finditer(log):
        prefix = _PREFIX.search(log, max(match.start() - 30, 0), match.start())
        number = as_float(_number_and_unit(match[1])[0])
        if number is not None:
            last[(prefix[0] if prefix else "") + re.split(" *[=:]", match[0])[0]] = str(number)
    return sorted(last) if len(set(last.values())) > 1 else []


def _number_and_unit(text: str) -> tuple[str, str]:
    """Make a plain number of such as 12,600, 1.5D+01, 97% or 1.5s. Any other text stays as it is."""
    found = _NUMBER.fullmatch(text)
    if not found or as_float(text) is not None or _CHECKSUM.fullmatch(text):
        return text, ""
    unit = found[2].strip()
    if unit not in ("", "%") and not unit_of(unit):
        return text, ""
    return without_fortran(found[1].replace(",", "")), unit


def _comparisons_of(metric: str, condition: str) -> list[str]:
    parts = re.split(r"\b(?:and|or|if|else)\b", condition)
    return [each for each in parts if re.search(rf"\b{re.escape(metric)}\b", each)]


def _has_a_limit_in(unit: str, comparison: str) -> bool:
    """Tell whether a comparison holds a time or a size such as 30s, of the same kind as this unit."""
    own, literals = unit_of(unit), re.findall(rf"(?<![\w.]){UNIT_LITERAL}", comparison)
    kinds = {"time" if each.endswith(("s", "min", "h")) else "data" for each in literals}
    return bool(own and own.dimension.removesuffix(" rate") in kinds)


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
        comparisons = [part for each in study.fail_if.values() for part in _comparisons_of(name, str(each))]
        bare = [each for each in comparisons if not _has_a_limit_in(unit, each) and REFERENCE not in each]
        is_ambiguous = bare and not declared
        if is_ambiguous and trial.outcome is Outcome.PASS:
            cause = f"no verdict: {name} is printed in {wanted} and in {unit}, so give its limit a unit"
            trial = replace(trial, diagnosis=Diagnosis(Outcome.SKIPPED, cause))
    return trial


def unit_to_convert_from(trial: Measured, name: str, condition: str) -> Unit | None:
    """Return the metric's unit if a limit such as 30s or 2GB needs it in seconds or bytes."""
    declared = trial.trial.matrix.study.metrics.get(name)
    unit = trial.units.get(name, declared.unit if declared else "")
    comparisons = _comparisons_of(name, condition)
    return unit_of(unit) if any(_has_a_limit_in(unit, each) for each in comparisons) else None
