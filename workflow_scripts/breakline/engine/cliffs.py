"""The cliffs of a study's lines, as boundaries like any other."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from breakline.cliffs.profile import Step
from breakline.engine.lines import Line, lines
from breakline.engine.profiles import profile_along
from breakline.engine.row_cliff import RowCliff
from breakline.model.boundaries import Status, Threshold, Value
from breakline.model.findings import Cliff, Growth
from breakline.model.outcomes import Diagnosis, Outcome
from breakline.store.measured import Measured
from breakline.store.store import Store


@dataclass(frozen=True)
class Shape:
    """What the metric does along one line."""

    line: Line
    cliffs: list[Cliff]
    growth: Growth | None
    is_finished: bool


def shapes(store: Store) -> list[Shape]:
    numeric = store.matrix.numeric
    return (
        [shape_of(store, line) for line in lines(store) if line.axis in numeric]
        if store.matrix.study.cliff
        else []
    )


def shape_of(store: Store, line: Line) -> Shape:
    metric = store.matrix.study.cliff or ""
    if store.matrix.searched:
        search = RowCliff(store, line.row)
        profile, is_finished = search.profile(), search.is_scanned()
        values, steps = (
            {at: search.value(search.space.value(at)) for at in profile.positions},
            profile.confirmed_steps(),
        )
    else:
        profile, listed = profile_along(store.matrix, metric, line.evidence, line.axis)
        values, steps, is_finished = dict(enumerate(listed)), profile.steps(), len(profile.positions) > 3

    def cliff(step: Step) -> Cliff:
        good, bad = (step.low, step.high) if profile.is_worse(step.jump) else (step.high, step.low)
        levels = _rounded(profile.typical(good)), _rounded(profile.typical(bad))
        return Cliff(
            line.row, line.axis, metric, values[good], values[bad], _rounded(math.exp(abs(step.jump))), levels
        )

    return Shape(line, list(map(cliff, steps)), None if steps else _growth(store, line), is_finished)


def _rounded(number: float) -> float:
    return float(f"{number:.3g}")


def _growth(store: Store, line: Line) -> Growth | None:
    metric = store.matrix.study.cliff or ""
    profile, values = profile_along(store.matrix, metric, line.evidence, line.axis)
    if not (found := profile.exponent()):
        return None
    return Growth(
        line.row,
        line.axis,
        metric,
        round(found[0], 2) + 0.0,
        (values[found[1]], values[profile.positions[-1]]),
        found[2],
    )


def _beyond(cliffs: Sequence[Cliff], value: Value) -> Cliff | None:
    """The last cliff below decides; below all, the first."""
    below = [each for each in cliffs if min(float(each.passes_at), float(each.fails_at)) < float(value)]
    cliff = below[-1] if below else cliffs[0]
    good, bad = float(cliff.passes_at), float(cliff.fails_at)
    if (float(value) - bad) * (bad - good) >= 0:
        return cliff
    # Between two rises, or inside the second, it is beyond the first.
    return (
        below[-2]
        if len(below) > 1 and bad > good and float(below[-2].fails_at) > float(below[-2].passes_at)
        else None
    )


def cliff_words(cliff: Cliff) -> str:
    good, bad = cliff.levels
    going = f"going from {good:g} to {bad:g}"
    if not good or not bad:
        return f"{cliff.metric} leaves its trend, {going}"
    return f"{cliff.metric} is {cliff.factor:g} times worse than its trend explains, {going}"


def mark_slow(store: Store, found: Sequence[Shape]) -> None:
    """A trial beyond a cliff is `slow`. Only all trials together show that."""

    def marked(shape: Shape) -> Iterator[Measured]:
        for each in (each for each in shape.line.evidence if each.outcome is Outcome.PASS and shape.cliffs):
            if cliff := _beyond(shape.cliffs, each.values[shape.line.axis]):
                cause = f"beyond the cliff at {cliff.axis}={cliff.fails_at}, where {cliff_words(cliff)}"
                yield replace(
                    each,
                    diagnosis=Diagnosis(
                        Outcome.SLOW, cause, line=(each.metric_lines or {}).get(cliff.metric)
                    ),
                    by_metric=True,
                    beyond_cliff=True,
                )

    store.reread([each for shape in found for each in marked(shape)])


def with_cliffs(found: Sequence[Threshold], every: Sequence[Shape]) -> list[Threshold]:
    """`found` are the lines of all other failures."""
    joined: list[Threshold] = []
    by_line = {(str(shape.line.row), shape.line.axis): shape for shape in every}
    shown = set[object]()
    for line in found:
        shape = by_line.get(key := (str(line.row), line.axis))
        if not shape or not line.trials:
            joined.append(line)
            continue
        if key not in shown:
            joined += _lines_of(
                shape,
                replace(line, fails_when="", rates=(), zone=(), strays=(), is_rejection=False),
                line.outcome is None,
            )
        shown.add(key)
        is_slow = line.passes_at is not None and shape.cliffs and _beyond(shape.cliffs, line.passes_at)
        joined += (
            [replace(line, passes_at=None) if is_slow and line.status is Status.FOUND else line]
            if line.outcome
            else []
        )
    return joined


def _lines_of(shape: Shape, blank: Threshold, is_alone: bool) -> list[Threshold]:
    status = Status.FOUND if shape.is_finished else Status.INCOMPLETE
    own = [
        replace(
            blank,
            status=status,
            passes_at=each.passes_at,
            fails_at=each.fails_at,
            outcome=Outcome.SLOW,
            note=cliff_words(each),
        )
        for each in shape.cliffs
    ]
    if own or not is_alone:
        return own
    note = (
        "no cliff"
        if shape.is_finished
        else "no cliff so far"
        if shape.growth
        else "too few values gave a positive number"
    )
    return [
        replace(
            blank,
            status=Status.ALL_PASS if shape.is_finished else status,
            note="; ".join(filter(None, (note, growth_words(shape.growth) if shape.growth else ""))),
        )
    ]


def growth_words(growth: Growth) -> str:
    low, high = (f"{end:,}" if isinstance(end, int) else end for end in growth.span)
    course = "stays level" if abs(growth.exponent) < 0.05 else f"goes as {growth.axis}^{growth.exponent:.2f}"
    course = (
        course
        if growth.is_steady
        else f"follows no one power of {growth.axis} (on average {growth.exponent:.2f})"
    )
    return f"{growth.metric} {course} from {growth.axis}={low} to {high}"
