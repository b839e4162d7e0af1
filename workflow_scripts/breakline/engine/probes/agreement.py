"""Whether the runs of a trial after a change show what its runs before that did."""

from collections.abc import Iterator, Sequence
from enum import Enum, auto

from breakline.search.cures import Rate
from breakline.store.measured import Measured
from breakline.text import as_float

_RUNS_FOR_NOISE = 3
_MISSED = 0.01  # the chance that a failure by chance does not show again
_MOST_RUNS = 50
_TIMER_NOISE, _MEMORY_NOISE = 0.05, 32.0 * 2**20


class Open(Enum):
    RUN_AGAIN = auto()


Agreement = str | Open  # how they differ; empty if they do not


def _outcomes(old: Sequence[Measured], new: Sequence[Measured], *, by_chance: bool) -> Agreement:
    may_pass = by_chance or any(each.ran_through for each in old)
    known = [each.failure for each in old if not each.ran_through]

    def is_new(trial: Measured) -> bool:
        """What metrics make of a run is a matter of the numbers."""
        return not may_pass if trial.ran_through else not trial.failure.is_among(known)

    if other := next(filter(is_new, new), None):
        if other.outcome is old[-1].own_outcome:
            return f"now fails in other words ({other.diagnosis.cause})"
        return f"now gives {other.outcome}, not {old[-1].own_outcome}"
    failures = sum(not each.ran_through for each in old)
    if not failures or not all(each.ran_through for each in new):
        return ""
    if len(new) < _MOST_RUNS and Rate(failures, len(old)).chance_of_passes(len(new)) > _MISSED:
        return Open.RUN_AGAIN
    return f"no longer fails, in {len(new)} runs"


def _is_near(old: Sequence[float], new: Sequence[float], share: float, noise: float) -> bool:
    room = share * max(map(abs, old)) + noise + 2 * (max(new) - min(new))
    return not old or any(min(old) - room <= each <= max(old) + room for each in new)


def _same_metric(name: str, old: Sequence[Measured], new: Sequence[Measured]) -> bool:
    metric = old[0].trial.matrix.study.metrics[name]
    was, now = ({each.metrics.get(name) for each in runs} for runs in (old, new))
    if was & now:
        return True
    # A number that is the same in every run is part of the answer, however little it has moved.
    if None in was | now or not (metric.better or len(was) > 1 or len(now) > 1):
        return False
    before, after = ([as_float(text or "") for text in texts] for texts in (was, now))
    if None in (*before, *after):
        return True  # words that differ from run to run tell nothing
    return _is_near([each or 0 for each in before], [each or 0 for each in after], metric.tolerance, 0)


def _same_measure(name: str, old: Sequence[Measured], new: Sequence[Measured]) -> bool:
    study = old[0].trial.matrix.study
    if not (
        name in study.deciding_metrics or (name == "seconds" and study.figures.scaling in ("strong", "weak"))
    ):
        return True
    share, noise = (study.time_tolerance, _TIMER_NOISE) if name == "seconds" else (0.25, _MEMORY_NOISE)
    before, after = ([each.number(name) or 0 for each in runs] for runs in (old, new))
    return _is_near(before, after, share, noise)


def _other_numbers(old: Sequence[Measured], new: Sequence[Measured]) -> Iterator[str]:
    if {each.own_outcome for each in old}.isdisjoint(each.outcome for each in new):
        yield f"now gives {new[-1].outcome}, not {old[-1].own_outcome}"
    for name in old[0].trial.matrix.study.metrics:
        if not _same_metric(name, old, new):
            yield f"now gives {name}={new[-1].metrics.get(name)}, not {old[-1].metrics.get(name)}"
    for name in ("seconds", "peak_memory", "peak_gpu_memory"):
        if not _same_measure(name, old, new):
            yield f"now has {name}={new[-1].number(name) or 0:.3g}, not {old[-1].number(name) or 0:.3g}"


def agreement(old: Sequence[Measured], new: Sequence[Measured], *, by_chance: bool) -> Agreement:
    """Of the evidence at one point. `by_chance` if runs of one trial have disagreed in its row."""
    if not new:
        return Open.RUN_AGAIN
    if differs := _outcomes(old, new, by_chance=by_chance):
        return differs
    old, new = ([each for each in runs if each.ran_through] for runs in (old, new))
    if not old or not new or not (differs := next(_other_numbers(old, new), "")):
        return ""
    return Open.RUN_AGAIN if len(new) < _RUNS_FOR_NOISE else differs
