"""What a study's trials show beyond its thresholds: trends, hazards, gaps and warnings."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from breakline.engine.answers.warnings import warnings_of
from breakline.kinds.inquiry import Inquiry
from breakline.kinds.lines import TrialLine
from breakline.kinds.profiles import profile_along
from breakline.model.boundaries import Row, Threshold, Value
from breakline.model.findings import Excess, Gap, Hazard, Trend, TrialLeak
from breakline.model.outcomes import Outcome, passing_fault
from breakline.store.measured import Measured
from breakline.store.store import Store, limits_of
from breakline.study.matrix import Matrix

MOST_FORECASTS = 60
_FEWEST_FOR_A_TREND = 5  # of a metric without a limit; a few timings fit any curve
_NOTABLE_GROWTH = 1.1
_NOTABLE_MEMORY, _SURE_MEMORY = 32 * 2**20, 64 * 2**20


def _excess(store: Store, trials: Sequence[Measured], name: str) -> Excess | None:
    if not (metric := store.matrix.study.metrics.get(name)) or (limit := metric.limit) is None:
        return None
    for each in trials:
        number = each.number(name)
        if number is not None and (number < limit if metric.better == "higher" else number > limit):
            return Excess(each.values, name, number, limit, each.id)
    return None


def _beyond_limits(store: Store, lines: Sequence[TrialLine]) -> list[Excess]:
    matrix, found = store.matrix, dict[tuple[str, str], Excess]()
    for line in lines:
        trials = line.evidence
        if line.axis in matrix.numeric:
            trials = sorted(trials, key=lambda each: float(each.values[line.axis]))
        for excess in filter(None, (_excess(store, trials, name) for name in matrix.study.metrics)):
            found[excess.trial_id, excess.metric] = excess
    return list(found.values())


def _points(store: Store, line: TrialLine, name: str) -> list[tuple[float, float]]:
    """Return the passes to fit, which are those after the last step."""
    passing = [each for each in line.evidence if each.own_outcome is Outcome.PASS]
    profile, values = profile_along(store.matrix, name, passing, line.axis)
    steps = [float(values[step.high]) for step in (*profile.steps(), *profile.confirmed_steps())]
    if name == "peak_memory":  # A brief peak can be missed, so it is only a lower bound.
        passing = [each for each in passing if each.seconds >= 1 or (each.number(name) or 0) >= _SURE_MEMORY]
    points = ((float(each.values[line.axis]), each.number(name)) for each in passing)
    return sorted((x, y) for x, y in points if y and all(x >= step for step in steps))


def _trends(store: Store, line: TrialLine) -> Iterator[Trend]:
    if line.axis not in store.matrix.numeric:
        return
    limits = limits_of(store, line.evidence)
    for name in ("peak_memory", "peak_gpu_memory", *store.matrix.study.metrics):
        least = _NOTABLE_MEMORY if name == "peak_memory" else -math.inf
        is_notable = any(number >= least for each in line.evidence if (number := each.number(name)))
        if not is_notable or _excess(store, line.evidence, name):  # What was measured needs no forecast.
            continue
        points = _points(store, line, name)
        if len({x for x, _ in points}) < 3 or points[-1][1] < max(_NOTABLE_GROWTH * points[0][1], least):
            continue
        if name not in limits and name in store.matrix.study.metrics and len(points) < _FEWEST_FOR_A_TREND:
            continue
        from breakline.analysis.forecasts import forecast, predict  # SciPy is slow to import

        xs, ys = zip(*points, strict=True)
        if not (fit := forecast(xs, ys, limits.get(name))) or fit.model == "constant":
            continue
        start, end = fit.measured
        planned = [float(value) for value in store.matrix.columns[line.axis] if float(value) > end]
        reach = min(max(2 * end, 1.2 * (fit.meets_limit_at or 0), *planned[:1]), 64 * end)
        curve = [start * (reach / start) ** (step / 40) for step in range(41)]
        fields = {key: value for key, value in vars(fit).items() if key != "fits"}
        columns = ("at", "value", "low", "high")
        predictions = [dict(zip(columns, (x, *predict(fit, x)), strict=True)) for x in (2 * end, 4 * end)]
        table = [[float(f"{number:.6g}") for number in (x, *predict(fit, x))] for x in curve]
        yield Trend(line.row, line.axis, name, **fields, predictions=predictions, curve=table)


def _hazards(store: Store, found: Sequence[Threshold]) -> Iterator[tuple[Row, Hazard]]:
    """Yield them for rows that report steps and fail by chance, or at steps that differ."""
    chancy = [threshold.row for threshold in found if threshold.status.is_unsharp]
    for row in store.matrix.rows:
        counted = (each for each in store.evidence(row) if each.end.steps is not None)
        runs = [(each.end.steps or 0, each.outcome not in (Outcome.PASS, Outcome.LEAK)) for each in counted]
        are_alike = not store.matrix.free_axes or row in chancy
        if are_alike and len(runs) > 1 and any(failed for _, failed in runs):
            from breakline.analysis.hazard import hazard  # SciPy is slow to import

            if estimate := hazard(runs):
                yield row, estimate


def _gap(matrix: Matrix, cause: str, rows: Sequence[Row]) -> Gap:
    def is_constant(axis: str, among: Sequence[Row]) -> bool:
        return len({row[axis] for row in among}) == 1

    axes = (axis for axis in matrix.row_naming_axes() if not is_constant(axis, matrix.rows))
    return Gap(cause, len(rows), {axis: rows[0][axis] for axis in axes if is_constant(axis, rows)})


def _commonest_first(matrix: Matrix, by_cause: Mapping[str, Sequence[Row]]) -> list[Gap]:
    return sorted((_gap(matrix, cause, rows) for cause, rows in by_cause.items()), key=lambda gap: -gap.rows)


def _gaps(inquiry: Inquiry, open_rows: Sequence[Row]) -> tuple[list[Gap], list[Gap]]:
    """Return the rows that were skipped, and the others without a full answer."""
    store, shortfall = inquiry.store, inquiry.store.spending.shortfall
    skipped, unanswered = defaultdict[str, list[Row]](list), defaultdict[str, list[Row]](list)
    for row in open_rows:
        obstacle, has_begun = store.obstacle(row), bool(store.matrix.free_axes and store.evidence(row))
        is_skipped = obstacle and obstacle.outcome is Outcome.SKIPPED and not store.evidence(row)
        if not shortfall or is_skipped:
            why = inquiry.row(row).why_stuck() or obstacle or passing_fault("not run yet")
            # A search that has begun is owed its answer.
            by_cause = skipped if why.outcome is Outcome.SKIPPED and not has_begun else unanswered
            by_cause[why.cause].append(row)
        elif shortfall.is_of_the_run or not has_begun:  # Or else its bracket is its answer.
            unanswered["the budget ran out"].append(row)
    return _commonest_first(store.matrix, skipped), _commonest_first(store.matrix, unanswered)


def _tabulation(store: Store, evidence: Sequence[Measured]) -> list[tuple[Row, Counter[Outcome]]]:
    names = store.matrix.study.tabulate
    groups: dict[tuple[Value, ...], Counter[Outcome]] = {}
    for each in evidence:
        known = {**each.values, **each.metrics}
        groups.setdefault(tuple(known.get(name, "?") for name in names), Counter())[each.outcome] += 1
    return [(dict(zip(names, key, strict=True)), counts) for key, counts in groups.items()]


class Findings:
    """These are the findings that every kind of inquiry has."""

    def __init__(self, inquiry: Inquiry) -> None:
        store, evidence, lines = inquiry.as_read, inquiry.evidence, inquiry.lines
        open_rows = [row for row in inquiry.matrix.rows if not inquiry.row(row).is_over()]
        self.skipped, self.unanswered = _gaps(inquiry, open_rows)
        self.beyond_limits, self.limits = _beyond_limits(store, lines), limits_of(store, evidence)
        self.leaks = [TrialLeak(each.values, each.id, leak) for each in evidence for leak in each.leaks]
        self.forecasts = list(islice((fit for line in lines for fit in _trends(store, line)), MOST_FORECASTS))
        self.hazards = list(_hazards(store, inquiry.thresholds))
        self.tabulation = _tabulation(store, evidence) if store.matrix.study.tabulate else []
        self.outcomes = Counter(each.outcome for each in store.trials())
        self.fidelity = sorted({each.fidelity for each in evidence} - {""})
        self.warnings = list(dict.fromkeys(warnings_of(store, evidence)))
        self.spent = store.spending.spent
        self.shortfall = store.spending.shortfall if open_rows else None
