"""Sets a study against the same study in another campaign."""

import glob
from contextlib import suppress
from dataclasses import replace

from breakline.errors import UserError
from breakline.kinds.inquiry import Expectation, inquiry_of
from breakline.kinds.metrics import points_of
from breakline.model.boundaries import Row
from breakline.model.divergence import Likeness
from breakline.model.outcomes import Outcome
from breakline.model.records import Prior
from breakline.model.verdicts import Change, RowVerdict, Verdict
from breakline.search.sameness import Failure
from breakline.store.campaigns import STUDY_FILE, thaw
from breakline.store.difference_words import difference_words
from breakline.store.store import Store
from breakline.study.matrix import Matrix

_WORTH_SAVING = 2  # A trial took so many node-seconds on average.


def _has_same_axes(one: Matrix, other: Matrix) -> bool:
    def axes(matrix: Matrix) -> list[set[str]]:
        return [
            set(matrix.row_axes),
            set(matrix.study.search),
            set(matrix.study.shrink),
            set(matrix.suspects),
        ]

    return axes(one) == axes(other)


def baseline_store(store: Store, baseline: str) -> Store | None:
    """The baseline's logs are read as the current study reads its own, so that only the program differs."""
    theirs = store.folder and store.folder.parents[1] / baseline / store.folder.name
    if not theirs or not (theirs / STUDY_FILE).exists():
        return None
    matrix, current = thaw(theirs), store.matrix
    old, new = matrix.study, store.unmasked_study
    are_same_files = all(
        current.program.get(name, content) == content for name, content in matrix.program.items()
    )
    is_same_program = are_same_files and store.mask(old.command or "") == current.study.command
    reading = {
        "metrics": new.metrics | old.metrics,
        "fail_if": new.fail_if if new.reference == old.reference else old.fail_if,
        "cliff": new.cliff,
        "patterns": new.patterns if is_same_program else old.patterns,
    }
    kind = current.kind if _has_same_axes(matrix, current) else matrix.kind
    return Store(
        replace(matrix, study=old.model_copy(update=reading), stored_kind=kind, _settings={}), theirs
    )


def if_same_axes(before: Store | None, after: Store) -> Store | None:
    return before if before and _has_same_axes(before.matrix, after.matrix) else None


def expectations(store: Store, baseline: str | None) -> dict[int, Expectation]:
    if baseline:
        return expectations_from(baseline_store(store, baseline), store)
    found = expectations_from(_earlier_search(store), store).items()
    return {at: Expectation(prior=Prior(each.prior.expected)) for at, each in found if each.prior}


def _earlier_search(store: Store) -> Store | None:
    """Return the same search in the latest other campaign, if its trials were worth saving."""
    if not store.folder or not store.matrix.searched:
        return None
    others = set(store.folder.parents[1].glob(f"*/{glob.escape(store.folder.name)}/{STUDY_FILE}"))
    latest = max(others - {store.folder / STUDY_FILE}, key=lambda path: path.stat().st_mtime, default=None)
    with suppress(UserError):
        earlier = baseline_store(store, latest.parents[1].name) if latest else None
        if earlier and earlier.spending.node_seconds > _WORTH_SAVING * earlier.spending.spent.trials:
            return earlier
    return None


def expectations_from(baseline: Store | None, store: Store) -> dict[int, Expectation]:
    """By position of the row: where a search starts from, and the outcomes and numbers to expect."""
    if not (before := if_same_axes(baseline, store)):
        return {}
    old, new, found = inquiry_of(before), inquiry_of(store), {}
    for position, row in enumerate(store.matrix.rows):
        if evidence := before.evidence(row):
            outcomes = tuple({each.outcome for each in evidence})
            found[position] = Expectation(
                outcomes, new.row(row).prior_from(old.row(row)), points_of(store.matrix, evidence)
            )
    return found


def _without_evidence(before: Store | None, after: Store, row: Row) -> RowVerdict:
    if before and before.evidence(row):
        reason = f"had evidence in the baseline and has none now ({after.obstacle(row) or 'it was not run'})"
        return RowVerdict(row, Change(Verdict.NOT_COMPARABLE, reason), lost=True)
    reason = "the baseline has no evidence" if after.evidence(row) else "neither campaign has evidence"
    return RowVerdict(row, Change(Verdict.NOT_COMPARABLE, f"{reason} for this row"))


def _with_timeouts_as_hangs(before: Store, after: Store) -> Store:
    """Without a stall limit, the same hang may be seen as one in this campaign and not in that."""
    rows = {after.row_key(each.values) for each in after.trials() if each.end.idle_for}
    hangs = [
        replace(each, diagnosis=replace(each.diagnosis, outcome=Outcome.HANG))
        for each in (before.trials() if rows else ())
        if each.outcome is Outcome.TIMEOUT and after.row_key(each.values) in rows
    ]
    return before.copy_with(hangs) if hangs else before


def verdicts(before: Store | None, after: Store) -> list[RowVerdict]:
    rows = after.matrix.rows
    if not before:
        return [_without_evidence(None, after, row) for row in rows]
    if not _has_same_axes(before.matrix, after.matrix):
        change = Change(
            Verdict.NOT_COMPARABLE, f"the baseline has other axes: {', '.join(before.matrix.axes)}"
        )
        had_evidence = any(each.outcome.is_evidence for each in before.trials())
        return [RowVerdict(row, change, lost=had_evidence) for row in rows]
    before = _with_timeouts_as_hangs(before, after)
    shared = [row for row in rows if before.evidence(row) and after.evidence(row)]
    by_row = {}
    for verdict in inquiry_of(after).compare(inquiry_of(before), shared):
        is_unchanged = verdict.change.verdict is Verdict.UNCHANGED
        remark_on = _noting_messages if is_unchanged else _noting_limits
        by_row[after.row_key(verdict.row)] = _with_outputs(remark_on(verdict, before, after), before, after)
    current = set(map(after.row_key, rows))
    dropped = [
        row for row in before.matrix.rows if after.row_key(row) not in current and before.evidence(row)
    ]
    return [
        by_row.get(after.row_key(row)) or _without_evidence(before, after, row) for row in (*rows, *dropped)
    ]


def _with_outputs(verdict: RowVerdict, before: Store, after: Store) -> RowVerdict:
    """Compare the outputs of the first trial that has passed in both campaigns."""
    if after.matrix.study.compare is None:
        return verdict
    old = {
        str(each.values): each
        for each in reversed(before.evidence(verdict.row))
        if each.outcome is Outcome.PASS
    }
    passes = (each for each in after.evidence(verdict.row) if each.outcome is Outcome.PASS)
    if not (new := next((each for each in passes if str(each.values) in old), None)):
        return verdict
    found = after.divergence(before.side(old[str(new.values)]), new)
    verdict, words = replace(verdict, divergence=found), difference_words(found)
    if found.verdict is Likeness.DIFFERS:
        return replace(verdict, change=Change(Verdict.REGRESSED, words))
    if found.verdict is Likeness.CANNOT_TELL and verdict.change.verdict is not Verdict.REGRESSED:
        return replace(verdict, change=Change(Verdict.NOT_COMPARABLE, words), lost=True)
    return replace(
        _with_remark(verdict, f"; {words}"), reworded=verdict.reworded or found.verdict is Likeness.ROUND_OFF
    )


def _with_remark(verdict: RowVerdict, remark: str) -> RowVerdict:
    return replace(verdict, change=replace(verdict.change, reason=verdict.change.reason + remark))


def _noting_limits(verdict: RowVerdict, before: Store, after: Store) -> RowVerdict:
    old, new = (dict(store.matrix.settings(verdict.row).limits) for store in (before, after))
    return verdict if old == new else _with_remark(verdict, " (the study's limits differ too)")


def _noting_messages(verdict: RowVerdict, before: Store, after: Store) -> RowVerdict:
    """An upgrade may reword an error, or hide it behind another; only a reader can tell which."""

    def causes(store: Store) -> dict[Failure, str]:
        trials = (
            each for each in store.evidence(verdict.row) if each.outcome in (Outcome.ERROR, Outcome.CRASH)
        )
        return {each.failure: each.diagnosis.cause for each in trials}

    old, new = causes(before), causes(after)
    if not old or not new or any(failure.is_among(old) for failure in new):
        return verdict
    remark = f", but with another message: '{min(old.values())}' before, '{min(new.values())}' now"
    return replace(_with_remark(verdict, remark), reworded=True)
