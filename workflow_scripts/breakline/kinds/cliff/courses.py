"""What a metric does along one line: its cliffs, or else its growth; and which trials that makes slow."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from breakline.analysis.profile import CLOSE, Profile, Step
from breakline.kinds.labels import as_slow
from breakline.kinds.lines import TrialLine
from breakline.kinds.profiles import profile_along
from breakline.model.boundaries import Status, Threshold, Value
from breakline.model.findings import Cliff, Growth
from breakline.model.outcomes import Outcome
from breakline.store.measured import Measured
from breakline.study.matrix import Matrix

_FEWEST_IN_A_GRID = 4
_LEVEL = 0.15  # an exponent below this is no trend
_FLAT = 0.05  # and one below this is not worth naming


@dataclass(frozen=True)
class Course:
    line: TrialLine
    cliffs: list[Cliff]  # in the order of the axis
    growth: Growth | None
    is_finished: bool
    is_level: bool = False  # beside its cliffs the metric has no trend


def rounded(number: float) -> float:
    return float(f"{number:.3g}")


def course_of(
    matrix: Matrix,
    line: TrialLine,
    profile: Profile,
    values: Mapping[int, Value],
    steps: Sequence[Step],
    *,
    is_finished: bool,
) -> Course:
    """Return a metric's course along a line. `values` translates the positions of the profile."""
    cliffs = []
    for step in steps:
        good, bad = (step.low, step.high) if profile.is_worse(step.jump) else (step.high, step.low)
        factor, levels = (
            math.exp(abs(step.jump)),
            (rounded(profile.typical(good)), rounded(profile.typical(bad))),
        )
        cliffs.append(
            Cliff(
                line.row,
                line.axis,
                matrix.study.cliff or "",
                values[good],
                values[bad],
                rounded(factor),
                levels,
            )
        )
    is_level = all(abs(slope) < _LEVEL for step in steps for slope in profile.trends(step.low, step.high))
    return Course(line, cliffs, None if cliffs else _growth(matrix, line), is_finished, is_level)


def course_of_grid(matrix: Matrix, line: TrialLine) -> Course:
    profile, values = profile_along(matrix, matrix.study.cliff or "", line.evidence, line.axis)
    is_finished = len(profile.positions) >= _FEWEST_IN_A_GRID
    return course_of(matrix, line, profile, dict(enumerate(values)), profile.steps(), is_finished=is_finished)


def _growth(matrix: Matrix, line: TrialLine) -> Growth | None:
    metric = matrix.study.cliff or ""
    profile, values = profile_along(matrix, metric, line.evidence, line.axis)
    if not (found := profile.exponent()):
        return None
    exponent, start, is_steady = found
    span = values[start], values[profile.positions[-1]]
    return Growth(line.row, line.axis, metric, round(exponent, 2) + 0.0, span, is_steady)  # no -0.0


def worsens_upwards(cliff: Cliff) -> bool:
    return float(cliff.fails_at) > float(cliff.passes_at)


def cliff_before(cliffs: Sequence[Cliff], value: Value) -> Cliff | None:
    """Return the cliff on whose worse side a value lies: the last below it or, below all, the first."""
    below = [each for each in cliffs if min(float(each.passes_at), float(each.fails_at)) < float(value)]
    cliff = below[-1] if below else cliffs[0]
    distance = float(value) - float(cliff.fails_at)
    if distance == 0 or (distance > 0) == worsens_upwards(cliff):
        return cliff
    is_inside_a_second_rise = len(below) > 1 and worsens_upwards(cliff) and worsens_upwards(below[-2])
    return below[-2] if is_inside_a_second_rise else None


def cliff_words(cliff: Cliff) -> str:
    good, bad = cliff.levels
    going = f"going from {good:g} to {bad:g}"
    if not good or not bad:
        return f"{cliff.metric} leaves its trend, {going}"
    return f"{cliff.metric} is {cliff.factor:g} times worse than its trend explains, {going}"


def growth_words(growth: Growth) -> str:
    low, high = (f"{end:,}" if isinstance(end, int) else end for end in growth.span)
    if not growth.is_steady:
        course = f"follows no one power of {growth.axis} (on average {growth.exponent:.2f})"
    elif abs(growth.exponent) < _FLAT:
        course = "stays level"
    else:
        course = f"goes as {growth.axis}^{growth.exponent:.2f}"
    return f"{growth.metric} {course} from {growth.axis}={low} to {high}"


def _measures_well(course: Course, cliff: Cliff, trial: Measured) -> bool:
    """Tell whether a trial is nearer the better level, where no trend lies between it and the cliff."""
    at, edge = float(trial.values[course.line.axis]), float(cliff.fails_at)
    if not course.is_level and abs(at - edge) > CLOSE * abs(edge):
        return False
    (good, bad), number = cliff.levels, trial.number(cliff.metric) or 0
    return (number - math.sqrt(good * bad)) * (bad - good) <= 0


def slow_trials(course: Course) -> Iterator[Measured]:
    for trial in course.line.evidence:
        if not course.cliffs or trial.outcome is not Outcome.PASS:
            continue
        cliff = cliff_before(course.cliffs, trial.values[course.line.axis])
        if cliff and not _measures_well(course, cliff, trial):
            cause = f"beyond the cliff at {cliff.axis}={cliff.fails_at}, where {cliff_words(cliff)}"
            yield as_slow(trial, cliff.metric, cliff.factor, cause)


def with_cliffs(found: Sequence[Threshold], course: Course) -> list[Threshold]:
    """Add the cliffs to `found`, which are the line's boundaries of all other failures."""
    first = found[0]
    if not first.trials:
        return list(found)
    blank = replace(first, fails_when="", rates=(), zone=(), strays=(), untested=(), is_rejection=False)
    status = Status.FOUND if course.is_finished else Status.INCOMPLETE
    lines = []
    for cliff in course.cliffs:
        line = replace(blank, status=status, passes_at=cliff.passes_at, fails_at=cliff.fails_at)
        lines.append(replace(line, outcome=Outcome.SLOW, note=cliff_words(cliff)))
    if not lines and first.outcome is None:
        lines.append(_without_a_cliff(blank, course))
    for line in (each for each in found if each.outcome):
        is_slow_before = (
            line.passes_at is not None and course.cliffs and cliff_before(course.cliffs, line.passes_at)
        )
        lines.append(
            replace(line, passes_at=None) if is_slow_before and line.status is Status.FOUND else line
        )
    return lines


def _without_a_cliff(blank: Threshold, course: Course) -> Threshold:
    if course.is_finished:
        line = replace(blank, status=Status.ALL_PASS, note="no cliff")
    else:
        note = "no cliff so far" if course.growth else "too few values gave a positive number"
        line = replace(blank, status=Status.INCOMPLETE, note=note)
    return line.noting(growth_words(course.growth)) if course.growth else line
