"""Trials along one axis, and their boundaries as lines of thresholds.tsv."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from breakline.analysis.noise import noisy_bracket
from breakline.model.boundaries import Boundary, Row, Status, Threshold, Value
from breakline.model.outcomes import Outcome
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.units import plural


@dataclass(frozen=True)
class TrialLine:
    """These trials differ in one axis alone."""

    row: Row  # the other axes
    axis: str
    evidence: list[Measured]


def with_obstacle(store: Store, rows: Iterable[Row], threshold: Threshold) -> Threshold:
    """Note on an incomplete threshold at which skip or fault its rows stopped."""
    if threshold.status is not Status.INCOMPLETE:
        return threshold
    obstacle = next(filter(None, map(store.obstacle, rows)), None)
    if not obstacle:
        return threshold
    if threshold.trials:
        return threshold.noting(str(obstacle))
    return replace(threshold, outcome=obstacle.outcome, note=str(obstacle))


def thresholds_of(
    store: Store,
    line: TrialLine,
    rows: Sequence[Row],
    boundaries: Sequence[Boundary],
    value: Callable[[int], Value],
) -> list[Threshold]:
    """Turn boundaries into thresholds. `value` translates their integers."""
    fidelity = "/".join(dict.fromkeys(store.matrix.settings(row).fidelity or "" for row in rows))
    fails_otherwise = any(each.outcome and not each.is_rejection for each in boundaries)
    found = []
    for each in boundaries:
        threshold = Threshold(
            line.row,
            line.axis,
            each.status,
            passes_at=None if each.passes_at is None else value(each.passes_at),
            fails_at=None if each.fails_at is None else value(each.fails_at),
            outcome=each.outcome,
            trials=len(line.evidence),
            fidelity=fidelity,
            note=each.note,
            fails_when=each.rule,
            rates=tuple(
                replace(rate, low=value(int(rate.low)), high=value(int(rate.high))) for rate in each.rates
            ),
            zone=tuple(map(value, each.zone or ())),
            strays=tuple(map(value, each.strays)),
            untested=tuple((fails, value(low), value(high)) for fails, low, high in each.untested),
            only_short_runs=tuple(map(value, each.only_short_runs)),
            is_rejection=each.is_rejection and fails_otherwise,
        )
        if each.tried_span:
            threshold = _with_span(store, threshold, [value(end) for end in each.tried_span])
        found.append(with_obstacle(store, rows, threshold))
    if line.axis not in store.matrix.numeric or any(each.status is Status.INCOMPLETE for each in found):
        return found
    return _allowing_for_noise(line, found)


def _with_span(store: Store, threshold: Threshold, tried: Sequence[Value]) -> Threshold:
    search = store.matrix.ranges(threshold.row)[threshold.axis]
    if tried[0] == search.ends()[0]:
        return replace(threshold, highest_tried=tried[1])
    return replace(threshold, lowest_tried=tried[0])


def _allowing_for_noise(line: TrialLine, found: list[Threshold]) -> list[Threshold]:
    """A metric that wavers around its limit blurs a boundary, and is no failure by chance."""
    passed = {each.start.key for each in line.evidence if each.outcome is Outcome.PASS}
    wavering = [each for each in line.evidence if each.by_metric and each.start.key in passed]
    if not wavering:
        return found
    values = {float(each.values[line.axis]): each.values[line.axis] for each in line.evidence}
    runs = [(float(each.values[line.axis]), each.by_metric) for each in line.evidence if each.ran_through]
    bracket = noisy_bracket(runs)
    if not bracket:
        return found
    outcome, ends = wavering[0].outcome, (values[bracket.passes_at], values[bracket.fails_at])
    blurred = replace(
        found[0],
        status=Status.FOUND,
        passes_at=ends[0],
        fails_at=ends[1],
        outcome=outcome,
        note="between the two, the measurement wavers around its limit",
        fails_when="",
        rates=(),
        untested=(),
        zone=ends,
        strays=tuple(values[each] for each in bracket.strays),
    )
    if blurred.strays:
        blurred = blurred.noting(f"{plural(len(blurred.strays), 'value')} short of that had a run beyond it")
    return [blurred, *(each for each in found if each.outcome != outcome and not each.status.is_unsharp)]


def decisive(evidence: Iterable[Measured], found: Sequence[Threshold]) -> list[Measured]:
    """Leave out trials inside a blurred boundary, and usage errors beside other failures."""
    has_rejections = any(each.is_rejection for each in found)
    blurred = [each for each in found if each.is_blurred]

    def is_decisive(trial: Measured) -> bool:
        for each in blurred:
            if each.row.items() <= trial.values.items() and each.encloses(trial.values[each.axis]):
                return False
        return not (has_rejections and trial.outcome.is_failure and trial.is_rejection)

    return list(filter(is_decisive, evidence))
