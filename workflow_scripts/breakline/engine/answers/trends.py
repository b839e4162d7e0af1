"""How measurements grow along an axis, and where they meet their limits."""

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
        if (number := each.number(name)) is not None and (
            number < limit if metric.better == "higher" else number > limit
        ):
            return Excess(each.values, name, number, limit, each.id)
    return None


def beyond_limits(store: Store, lines: Sequence[TrialLine]) -> list[Excess]:
    matrix, found = store.matrix, dict[tuple[str, str], Excess]()
    limited = [name for name, metric in matrix.study.metrics.items() if metric.limit is not None]
    for line in lines if limited else ():
        trials = sorted(
            line.evidence,
            key=lambda each: float(each.values[line.axis]) if line.axis in matrix.numeric else 0,
        )
        found |= {(each.trial_id, name): each for name in limited if (each := _excess(store, trials, name))}
    return list(found.values())


def forecasts(store: Store, lines: Sequence[TrialLine]) -> list[Trend]:
    return list(islice((fit for line in lines for fit in _forecasts(store, line)), MOST_FORECASTS))


def _after_last_step(store: Store, line: TrialLine, name: str) -> list[Measured]:
    """No curve is fitted through a step."""
    passing = [each for each in line.evidence if each.own_outcome is Outcome.PASS]
    profile, values = profile_along(store.matrix, name, passing, line.axis)
    start = max(
        (float(values[step.high]) for step in (*profile.steps(), *profile.confirmed_steps())), default=0
    )
    return [each for each in passing if not start or float(each.values[line.axis]) >= start]


def _is_lower_bound(trial: Measured, name: str) -> bool:
    """A brief peak can be missed under `srun`, and in trials that an earlier release stored."""
    return name == "peak_memory" and trial.seconds < 1 and (trial.number(name) or 0) < _SURE_MEMORY


def _forecasts(store: Store, line: TrialLine) -> Iterator[Trend]:
    if line.axis not in store.matrix.numeric:
        return
    limits = limits_of(store, line.evidence)
    for name in ("peak_memory", "peak_gpu_memory", *store.matrix.study.metrics):
        if _excess(store, line.evidence, name):
            continue  # what was measured needs no forecast
        numbers = [y for each in line.evidence if (y := each.number(name))]
        if not numbers or (name == "peak_memory" and max(numbers) < _NOTABLE_MEMORY):
            continue
        passing = [each for each in _after_last_step(store, line, name) if not _is_lower_bound(each, name)]
        points = sorted((float(each.values[line.axis]), y) for each in passing if (y := each.number(name)))
        if len({x for x, _ in points}) < 3 or points[-1][1] < _NOTABLE_GROWTH * points[0][1]:
            continue
        if name not in limits and name in store.matrix.study.metrics and len(points) < _FEWEST_FOR_A_TREND:
            continue
        if name == "peak_memory" and points[-1][1] < _NOTABLE_MEMORY:
            continue
        from breakline.analysis.forecasts import forecast, predict  # SciPy is slow to import

        xs, ys = zip(*points, strict=True)
        if not (fit := forecast(xs, ys, limits.get(name))) or fit.model == "constant":
            continue
        start, end = fit.measured
        planned = [float(value) for value in store.matrix.columns[line.axis] if float(value) > end]
        reach = min(max(2 * end, 1.2 * (fit.meets_limit_at or 0), *planned[:1]), 64 * end)
        curve = [start * (reach / start) ** (step / 40) for step in range(41)]
        yield Trend(
            line.row,
            line.axis,
            name,
            **{key: value for key, value in vars(fit).items() if key != "fits"},
            predictions=[
                dict(zip(("at", "value", "low", "high"), (x, *predict(fit, x)), strict=True))
                for x in (2 * end, 4 * end)
            ],
            curve=[[float(f"{number:.6g}") for number in (x, *predict(fit, x))] for x in curve],
        )
