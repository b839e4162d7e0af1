"""What a baseline makes a run try: where its searches start, and which points run again."""

import glob
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from breakline.engine.answers.baseline import baseline_store, if_same_axes
from breakline.engine.answers.large_moves import bounds_of, in_units, moved_points, units_of
from breakline.errors import UserError
from breakline.kinds.inquiry import Expectation, inquiry_of
from breakline.kinds.metrics import goals_of, level_of_a_point, points_of
from breakline.model.boundaries import Row
from breakline.model.records import Prior
from breakline.store.campaigns import STUDY_FILE
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.study.matrix import Matrix
from breakline.verdicts.changes import wants_a_run
from breakline.verdicts.rows import CONFIRMING_RUNS, Goal, is_far_slower

_WORTH_SAVING = 2  # A trial took so many node-seconds on average.
_MOST_TRIES = 32  # A point that fails at times would otherwise run for ever.
_MOST_POINTS = 3  # So many of a searched row run again; a change at many shows without that.


def expectations(store: Store, baseline: str | None) -> dict[int, Expectation]:
    """Without a baseline, a search takes a hint from the latest other campaign, if that is worth it."""
    if baseline:
        return expectations_from(baseline_store(store, baseline), store)
    if not store.folder or not store.matrix.searched:
        return {}
    others = set(store.folder.parents[1].glob(f"*/{glob.escape(store.folder.name)}/{STUDY_FILE}"))
    latest = max(others - {store.folder / STUDY_FILE}, key=lambda path: path.stat().st_mtime, default=None)
    with suppress(UserError):
        earlier = baseline_store(store, latest.parents[1].name) if latest else None
        if earlier and earlier.spending.node_seconds > _WORTH_SAVING * earlier.spending.spent.trials:
            found = expectations_from(earlier, store).items()
            return {at: Expectation(prior=Prior(each.prior.expected)) for at, each in found if each.prior}
    return {}


def expectations_from(baseline: Store | None, store: Store) -> dict[int, Expectation]:
    """Return where each row's search starts from, and the outcomes and numbers to expect, by its position."""
    if not (before := if_same_axes(baseline, store)):
        return {}
    old, new, found = inquiry_of(before), inquiry_of(store), {}
    for position, row in enumerate(store.matrix.rows):
        if evidence := before.evidence(row):
            outcomes = tuple({each.outcome for each in evidence})
            prior, units = new.row(row).prior_from(old.row(row)), units_of(before.matrix, evidence)
            found[position] = Expectation(outcomes, prior, points_of(store.matrix, evidence), units)
    return found


def _worsening(goal: Goal, was: list[float], now: list[float]) -> float:
    """Return by what share the first runs got worse. Later runs must not change the choice of points."""
    rise = (now[0] - was[0]) / (abs(was[0]) or 1)
    return rise if goal.lower_is_better else -rise


def unsettled(matrix: Matrix, expected: Expectation, evidence: list[Measured]) -> Iterator[Row]:
    """Yield the values of one row that look worse than in the baseline, and need a further run."""
    before = expected.points
    after = points_of(matrix, (in_units(each, matrix, expected.units) for each in evidence))
    shared = [key for key in after if key in before]
    level = level_of_a_point(matrix, len(shared))
    tries = Counter(str({axis: each.values[axis] for axis in matrix.axes}) for each in evidence)
    for metric, goal in goals_of(matrix).items():
        pairs = {key: (before[key].numbers[metric], after[key].numbers[metric]) for key in shared}
        worst_first = sorted((-_worsening(goal, *pair), key) for key, pair in pairs.items() if all(pair))
        for _, key in worst_first[:_MOST_POINTS]:
            is_open = wants_a_run(*pairs[key], goal.lower_is_better, goal.tolerance, level)
            if is_open and tries[key] < _MOST_TRIES:
                yield after[key].values
    for name, bound in bounds_of(matrix, evidence).items():
        moved = moved_points(bound, name, before, after)
        if 0 < sum(tries[key] for key in moved) < CONFIRMING_RUNS:
            yield after[moved[0]].values
    for key in shared:
        was, now = before[key].numbers.get("seconds", []), after[key].numbers.get("seconds", [])
        is_open = not matrix.free_axes and tries[key] < CONFIRMING_RUNS
        if is_open and is_far_slower(was, now, matrix.study.time_tolerance):
            yield after[key].values
