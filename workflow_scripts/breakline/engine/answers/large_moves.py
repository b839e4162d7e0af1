"""Moves of memory, time or a metric that are too large to need a test, compared in the same units."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import median
from typing import NamedTuple

from breakline.kinds.metrics import MeasuredPoint, goals_of, points_of, unreadable_metrics
from breakline.model.boundaries import Row
from breakline.model.verdicts import Change, Verdict
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.study.matrix import Matrix
from breakline.units import converted, format_bytes, unit_of
from breakline.verdicts.rows import CONFIRMING_RUNS


class Bound(NamedTuple):
    factor: float
    least: float = 0  # A smaller difference is noise.
    better: str = "lower"  # It is empty if a move either way counts.

    def is_passed(self, was: Sequence[float], now: Sequence[float]) -> bool:
        old, new = ([abs(each) for each in side] for side in (was, now))
        has_risen = min(new) > self.factor * max(old) + self.least
        has_fallen = self.factor * max(new) + self.least < min(old)
        return (has_risen and self.better != "higher") or (has_fallen and self.better != "lower")


_OF_MEMORY, _OF_TIME = Bound(1.5, 64 * 2**20), Bound(2, 0.5)
_WITH_A_SIDE, _EITHER_WAY = 1.5, 4


def bounds_of(matrix: Matrix, trials: Sequence[Measured]) -> dict[str, Bound]:
    """Return the bound on a large move of each metric. A grid's times have a finer test of their own."""
    study, units = matrix.study, units_of(matrix, trials)
    bounds = {"peak_memory": _OF_MEMORY} | ({"seconds": _OF_TIME} if matrix.free_axes else {})
    for name in study.metrics.keys() - goals_of(matrix).keys() - study.deciding_metrics:
        unit = unit_of(units.get(name, ""))
        bounds[name] = Bound(_WITH_A_SIDE, 0, unit.better) if unit else Bound(_EITHER_WAY, 0, "")
    return bounds


def units_of(matrix: Matrix, trials: Sequence[Measured]) -> dict[str, str]:
    """What a program prints goes before what the study declares."""
    declared = {name: each.unit for name, each in matrix.study.metrics.items() if each.unit}
    return declared | {name: unit for each in reversed(trials) for name, unit in each.units.items()}


def in_units(trial: Measured, matrix: Matrix, units: Mapping[str, str]) -> Measured:
    """Return the trial with its metrics in these units. One of another dimension is no longer a number."""
    metrics = dict(trial.metrics)
    for name, text in units_of(matrix, [trial]).items():
        number = trial.number(name)
        if number is not None and (new := converted(number, text, units.get(name, ""))) != number:
            metrics[name] = text if new is None else repr(new)
    return replace(trial, metrics=metrics) if metrics != trial.metrics else trial


def moved_points(
    bound: Bound, name: str, old: Mapping[str, MeasuredPoint], new: Mapping[str, MeasuredPoint]
) -> list[str]:
    """Return the points that moved beyond the bound, if most of those that can show a move did."""
    pairs = {key: (old[key].numbers.get(name, []), new[key].numbers[name]) for key in new if key in old}
    pairs = {key: (was, now) for key, (was, now) in pairs.items() if was and now}
    telling = [key for key, (was, now) in pairs.items() if max(map(abs, was + now)) > bound.least]
    moved = [key for key in telling if bound.is_passed(*pairs[key])]
    return moved if 2 * len(moved) > len(telling) else []


def gross_changes(before: Store, after: Store, row: Row) -> Iterator[Change]:
    old, new = (points_of(after.matrix, store.evidence(row)) for store in (before, after))
    for name, text in unreadable_metrics(after.matrix, after.evidence(row)).items():
        reason = f"{name} is '{text}', which is no number"
        yield Change(Verdict.NOT_COMPARABLE, reason, metrics=(name,), is_loss=True)
    for name, bound in sorted(bounds_of(after.matrix, after.evidence(row)).items()):
        shared = [(old[key].numbers[name], new[key].numbers[name]) for key in new if key in old]
        is_gone = any(was for was, _ in shared) and not any(now for _, now in shared)
        if is_gone and name in after.matrix.study.metrics:
            reason = f"{name} is no longer reported as a finite number"
            yield Change(Verdict.NOT_COMPARABLE, reason, metrics=(name,), is_loss=True)
        if moved := moved_points(bound, name, old, new):
            spell = format_bytes if name == "peak_memory" else "{:.4g}".format
            was, now = (spell(median(side[moved[-1]].numbers[name])) for side in (old, new))
            is_sure = sum(len(new[key].numbers[name]) for key in moved) >= CONFIRMING_RUNS
            verdict = Verdict.REGRESSED if is_sure else Verdict.INCONCLUSIVE
            yield Change(verdict, f"{name} went from {was} to {now}", metrics=(name,))
