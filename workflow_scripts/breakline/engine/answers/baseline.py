"""Sets a study against the same study in another campaign."""

import glob
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import NamedTuple

from breakline.analysis.changes import FALSE_ALARMS, gravest, wants_a_run
from breakline.analysis.comparisons import CONFIRMING_RUNS, Goal, is_far_slower
from breakline.analysis.drift import change_over_nights
from breakline.errors import UserError
from breakline.kinds.inquiry import Expectation, inquiry_of
from breakline.kinds.metrics import MeasuredPoint, goals_of, level_of_a_point, points_of
from breakline.model.boundaries import Row
from breakline.model.divergence import Likeness
from breakline.model.findings import StackChange
from breakline.model.outcomes import Outcome
from breakline.model.records import Prior
from breakline.model.verdicts import Change, RowVerdict, Verdict
from breakline.store.campaigns import STUDY_FILE, study_folders, thaw
from breakline.store.comparisons import difference_words
from breakline.store.measured import Measured
from breakline.store.nights import Night, good_nights, is_imported, means_history
from breakline.store.store import Store
from breakline.store.used import has_content, uses_of
from breakline.study.matrix import Matrix
from breakline.text import describe_row
from breakline.units import converted, format_bytes, timestamp, unit_of

_WORTH_SAVING = 2  # A trial took so many node-seconds on average.
_MOST_TRIES = 32  # A point that fails at times would otherwise run for ever.
_MOST_POINTS = 3  # So many of a searched row run again; a change at many shows without that.


# Which campaign it is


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
    """A grid's times have a finer test of their own."""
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
    """The answer is empty unless most of the points that can show such a move do."""
    pairs = {key: (old[key].numbers.get(name, []), new[key].numbers[name]) for key in new if key in old}
    pairs = {key: (was, now) for key, (was, now) in pairs.items() if was and now}
    telling = [key for key, (was, now) in pairs.items() if max(map(abs, was + now)) > bound.least]
    moved = [key for key in telling if bound.is_passed(*pairs[key])]
    return moved if 2 * len(moved) > len(telling) else []


def gross_changes(before: Store, after: Store, row: Row) -> Iterator[Change]:
    old, new = (points_of(after.matrix, store.evidence(row)) for store in (before, after))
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


def _axes(matrix: Matrix) -> list[set[str]]:
    study = matrix.study
    return [set(matrix.row_axes), set(study.search), set(study.shrink), set(matrix.suspects)]


def _began(store: Store) -> float:
    return min((each.start.started for each in store.every.values()), default=time.time())


def nights_before(store: Store, baseline: str) -> list[Night]:
    """Return the good nights, if the baseline is the history."""
    if not store.folder or not means_history(store.folder.parents[1], baseline):
        return []
    hosts = {node.host for each in store.fingerprints.values() for node in each.nodes}
    return good_nights(store.folder, timestamp(_began(store)), hosts)


def baseline_store(store: Store, baseline: str) -> Store | None:
    """The baseline's logs are read as the current study reads its own, so that only the program differs."""
    if nights := nights_before(store, baseline):
        baseline = nights[-1].campaign
    theirs = store.folder and store.folder.parents[1] / baseline / store.folder.name
    if not theirs or not (theirs / STUDY_FILE).exists():
        return None
    matrix, current = thaw(theirs), store.matrix
    current.studies_compared = len(study_folders(theirs.parent))
    old, new = matrix.study, store.unmasked_study
    are_same_files = all(current.program.get(name, then) == then for name, then in matrix.program.items())
    is_same_program = are_same_files and store.mask(old.command) == current.study.command
    reading = {
        "metrics": new.metrics | old.metrics,
        "fail_if": new.fail_if if new.reference == old.reference else old.fail_if,
        "cliff": new.cliff,
        "patterns": new.patterns if is_same_program else old.patterns,
    }
    kind = current.kind if _axes(matrix) == _axes(current) else matrix.kind
    return Store(replace(matrix, study=old.model_copy(update=reading), stored_kind=kind), theirs)


def if_same_axes(before: Store | None, after: Store) -> Store | None:
    return before if before and _axes(before.matrix) == _axes(after.matrix) else None


# What it makes a run do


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
    """This goes by the first runs, so that the choice of points stays while further ones come in."""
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


# The verdicts


def _not_comparable(row: Row, reason: str, *, lost: bool = False) -> RowVerdict:
    return RowVerdict(row, Change(Verdict.NOT_COMPARABLE, reason), lost=lost)


def _without_evidence(before: Store | None, after: Store, row: Row) -> RowVerdict:
    if before and before.evidence(row):
        why = after.obstacle(row) or "it was not run"
        return _not_comparable(row, f"had evidence in the baseline and has none now ({why})", lost=True)
    reason = "the baseline has no evidence" if after.evidence(row) else "neither campaign has evidence"
    return _not_comparable(row, f"{reason} for this row")


def verdicts_without_a_store(store: Store, baseline: str) -> list[RowVerdict]:
    """Only a folder's very first night may fail and pass the gate, or a renamed study would too."""
    folder, began, is_first = store.folder, _began(store), True
    if folder and means_history(folder.parents[1], baseline):
        older = (each for each in folder.parents[1].glob(f"*/*/{STUDY_FILE}") if each.stat().st_mtime < began)
        is_first = all(each.parents[1] == folder.parent or is_imported(each.parents[1]) for each in older)
    return [
        _not_comparable(row, "fails, and has no good night; see `breakline history --accept`", lost=True)
        if not is_first and any(each.outcome.is_failure for each in store.evidence(row))
        else _without_evidence(None, store, row)
        for row in store.matrix.rows
    ]


def verdicts(before: Store, after: Store, nights: Sequence[Night] = ()) -> list[RowVerdict]:
    rows, row_key, old_matrix = after.matrix.rows, after.row_key, before.matrix
    if not if_same_axes(before, after):
        reason = f"the baseline has other axes: {', '.join(old_matrix.axes)}"
        had_evidence = any(each.outcome.is_evidence for each in before.trials())
        return [_not_comparable(row, reason, lost=had_evidence) for row in rows]
    units = units_of(old_matrix, list(before.trials()))
    after = after.copy_with([in_units(each, after.matrix, units) for each in after.trials()])
    over_nights = {row_key(row): list(_over_nights(nights, after, row, units)) for row in rows}
    idle_rows = {row_key(each.values) for each in after.trials() if each.end.idle_for}

    def comparable(trial: Measured) -> Measured:
        trial = in_units(trial, old_matrix, units)
        # Without a stall limit, the same hang may be seen as one in this campaign and not in that.
        if trial.outcome is Outcome.TIMEOUT and row_key(trial.values) in idle_rows:
            trial = replace(trial, diagnosis=replace(trial.diagnosis, outcome=Outcome.HANG))
        # One night's runs do not show how nights differ, so they must not judge a metric a second time.
        if done := [each.metrics[0] for each in over_nights.get(row_key(trial.values), ())]:
            metrics = {name: text for name, text in trial.metrics.items() if name not in done}
            trial = replace(trial, metrics=metrics)
        return trial

    before, found = before.copy_with(list(map(comparable, before.trials()))), {}
    shared = [row for row in rows if before.evidence(row) and after.evidence(row)]
    for verdict in inquiry_of(after).compare(inquiry_of(before), shared):
        further = [*gross_changes(before, after, verdict.row), *over_nights[row_key(verdict.row)]]
        if further := [each for each in further if each.verdict is not Verdict.UNCHANGED]:
            change = gravest([verdict.change, *further])
            verdict = replace(verdict, change=change, lost=verdict.lost or change.is_loss)
        found[row_key(verdict.row)] = _with_outputs(_with_remarks(verdict, before, after), before, after)
    dropped = [row for row in old_matrix.rows if row_key(row) not in over_nights and before.evidence(row)]
    return [found.get(row_key(row)) or _without_evidence(before, after, row) for row in (*rows, *dropped)]


def _over_nights(
    nights: Sequence[Night], after: Store, row: Row, units: Mapping[str, str]
) -> Iterator[Change]:
    """Judge each metric of a grid's row that enough good nights have measured."""
    if not nights or after.matrix.free_axes:
        return
    matrix, goals = after.matrix, goals_of(after.matrix)
    for point in points_of(matrix, after.evidence(row)).values():
        for name, goal in goals.items():
            numbers = (each.number(describe_row(row), name, units) for each in nights)
            earlier, now = [each for each in numbers if each is not None], point.numbers[name]
            if len(earlier) > 1 and now and min(*earlier, *now) > 0:
                level = FALSE_ALARMS / matrix.studies_compared / len(matrix.rows) / len(goals)
                if change := change_over_nights(name, earlier, median(now), goal, level):
                    yield replace(change, metrics=(name,))


def _with_outputs(verdict: RowVerdict, before: Store, after: Store) -> RowVerdict:
    """Compare the outputs of the first trial that has passed in both campaigns."""
    if after.matrix.study.compare is None:
        return verdict
    pairs = ((old, new) for new in after.evidence(verdict.row) for old in before.evidence_at(new.values))
    pair = next((each for each in pairs if each[0].outcome is each[1].outcome is Outcome.PASS), None)
    if not pair:
        return verdict
    found = after.divergence(before.side(pair[0]), pair[1])
    verdict, words = replace(verdict, divergence=found), difference_words(found)
    if found.verdict is Likeness.DIFFERS:
        return replace(verdict, change=Change(Verdict.REGRESSED, words))
    if found.verdict is Likeness.CANNOT_TELL and verdict.change.verdict is not Verdict.REGRESSED:
        return replace(verdict, change=Change(Verdict.NOT_COMPARABLE, words), lost=True)
    return _remark(verdict, f"; {words}", is_news=found.verdict is Likeness.ROUND_OFF)


def _remark(verdict: RowVerdict, words: str, *, is_news: bool = False) -> RowVerdict:
    change = replace(verdict.change, reason=verdict.change.reason + words)
    return replace(verdict, change=change, reworded=verdict.reworded or is_news)


def _with_remarks(verdict: RowVerdict, before: Store, after: Store) -> RowVerdict:
    """An upgrade may reword an error, or hide it behind another; only a reader can tell which."""
    if verdict.change.verdict is not Verdict.UNCHANGED:
        was, now = (dict(store.matrix.settings(verdict.row).limits) for store in (before, after))
        return verdict if was == now else _remark(verdict, " (the study's limits differ too)")
    worded = (Outcome.ERROR, Outcome.CRASH)
    old, new = (
        {each.failure: each.diagnosis.cause for each in store.evidence(verdict.row) if each.outcome in worded}
        for store in (before, after)
    )
    if not old or not new or any(failure.is_among(old) for failure in new):
        return verdict
    words = f", but with another message: '{min(old.values())}' before, '{min(new.values())}' now"
    return _remark(verdict, words, is_news=True)


def _files_used(store: Store) -> dict[str, tuple[str, str]]:
    """Return the path and state of each library and each file of the user's that trials read, by its name."""
    return {
        Path(use.name).name: (use.name, use.state.partition(" ")[0])
        for use in filter(has_content, uses_of(store.folder, {each.id for each in store.trials()}))
        if not use.name.startswith("/") or (".so" in use.name and "-packages/" not in use.name)
    }


def replaced_files(before: Store, after: Store) -> Iterator[StackChange]:
    """A library may be replaced in place, with no version that tells of it."""
    old, new = _files_used(before), _files_used(after)
    for name in sorted(old.keys() & new.keys()):
        if old[name][1] != new[name][1]:
            how = "replaced" if old[name][0] == new[name][0] else "one from another folder"
            yield StackChange(f"file {name}", "the baseline's", how)
