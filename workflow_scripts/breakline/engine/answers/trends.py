"""How measurements grow along an axis, and where they meet their limits."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice

from breakline.kinds.lines import TrialLine
from breakline.kinds.profiles import profile_along
from breakline.model.findings import Excess, Trend
from breakline.model.outcomes import Outcome
from breakline.store.limits import limits_of
from breakline.store.measured import Measured
from breakline.store.store import Store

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


def beyond_limits(store: Store, lines: Sequence[TrialLine]) -> list[Excess]:
    matrix, found = store.matrix, dict[tuple[str, str], Excess]()
    for line in lines:
        trials = line.evidence
        if line.axis in matrix.numeric:
            trials = sorted(trials, key=lambda each: float(each.values[line.axis]))
        for excess in filter(None, (_excess(store, trials, name) for name in matrix.study.metrics)):
            found[excess.trial_id, excess.metric] = excess
    return list(found.values())


def forecasts(store: Store, lines: Sequence[TrialLine]) -> list[Trend]:
    return list(islice((fit for line in lines for fit in _forecasts(store, line)), MOST_FORECASTS))


def _points(store: Store, line: TrialLine, name: str) -> list[tuple[float, float]]:
    """Return the passes to fit, which are those after the last step."""
    passing = [each for each in line.evidence if each.own_outcome is Outcome.PASS]
    profile, values = profile_along(store.matrix, name, passing, line.axis)
    steps = [float(values[step.high]) for step in (*profile.steps(), *profile.confirmed_steps())]
    if name == "peak_memory":  # A brief peak can be missed, so it is only a lower bound.
        passing = [each for each in passing if each.seconds >= 1 or (each.number(name) or 0) >= _SURE_MEMORY]
    points = ((float(each.values[line.axis]), each.number(name)) for each in passing)
    return sorted((x, y) for x, y in points if y and all(x >= step for step in steps))


def _forecasts(store: Store, line: TrialLine) -> Iterator[Trend]:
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
