"""The verdict on each row of a study, against its baseline."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import median

from breakline.engine.answers.baseline import began_at, if_same_axes
from breakline.engine.answers.large_moves import gross_changes, in_units, units_of
from breakline.kinds.inquiry import inquiry_of
from breakline.kinds.metrics import goals_of, points_of
from breakline.model.boundaries import Row
from breakline.model.divergence import Likeness
from breakline.model.outcomes import Outcome
from breakline.model.verdicts import Change, RowVerdict, Verdict
from breakline.store.campaigns import STUDY_FILE
from breakline.store.comparisons import difference_words
from breakline.store.measured import Measured
from breakline.store.nights import Night, is_imported, means_history
from breakline.store.store import Store
from breakline.text import describe_row
from breakline.verdicts.changes import FALSE_ALARMS, gravest
from breakline.verdicts.nights import change_over_nights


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
    folder, began, is_first = store.folder, began_at(store), True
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
