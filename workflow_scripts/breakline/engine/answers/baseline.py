"""Sets a study against the same study in another campaign."""

import glob
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from statistics import median

from breakline.analysis.changes import FALSE_ALARMS, gravest
from breakline.analysis.drift import change_over_nights
from breakline.engine.answers.gross_changes import gross_changes, store_in_units, units_of
from breakline.errors import UserError
from breakline.kinds.inquiry import Expectation, inquiry_of
from breakline.kinds.metrics import goals_of, points_of
from breakline.model.boundaries import Row, Value
from breakline.model.divergence import Likeness
from breakline.model.findings import StackChange
from breakline.model.outcomes import Outcome
from breakline.model.records import Prior
from breakline.model.verdicts import Change, RowVerdict, Verdict
from breakline.search.sameness import Failure
from breakline.store.campaigns import STUDY_FILE, study_folders, thaw
from breakline.store.difference_words import difference_words
from breakline.store.nights import Night, good_nights, is_imported, means_history
from breakline.store.store import Store
from breakline.store.used import read_uses
from breakline.study.matrix import Matrix
from breakline.text import describe_row
from breakline.trial.files.uses import READ, UNKNOWN
from breakline.units import timestamp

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


def _began(store: Store) -> float:
    return min((each.started for each in store.starts().values()), default=time.time())


def nights_before(store: Store, baseline: str) -> list[Night]:
    """Return the good nights, if the baseline is the history."""
    if not store.folder or not means_history(store.folder.parents[1], baseline):
        return []
    hosts = {node.host for each in store.fingerprints.values() for node in each.nodes}
    return good_nights(store.folder, timestamp(_began(store)), hosts)


def failing_from_the_start(store: Store, baseline: str, found: list[RowVerdict]) -> list[RowVerdict]:
    """Only a folder's very first night may fail and pass the gate, or a renamed study would too."""
    if not store.folder or not means_history(results := store.folder.parents[1], baseline):
        return found
    others = (each for each in results.glob(f"*/*/{STUDY_FILE}") if each.parents[1] != store.folder.parent)
    if not any(each.stat().st_mtime < _began(store) and not is_imported(each.parents[1]) for each in others):
        return found
    change = Change(Verdict.NOT_COMPARABLE, "fails, and has no good night; see `breakline history --accept`")
    return [
        replace(each, change=change, lost=True)
        if any(trial.outcome.is_failure for trial in store.evidence(each.row))
        else each
        for each in found
    ]


def baseline_store(store: Store, baseline: str) -> Store | None:
    """The baseline's logs are read as the current study reads its own, so that only the program differs."""
    if nights := nights_before(store, baseline):
        baseline = nights[-1].campaign
    theirs = store.folder and store.folder.parents[1] / baseline / store.folder.name
    if not theirs or not (theirs / STUDY_FILE).exists():
        return None
    store.matrix.studies_compared = len(study_folders(theirs.parent))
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
            prior, units = new.row(row).prior_from(old.row(row)), units_of(before.matrix, evidence)
            found[position] = Expectation(outcomes, prior, points_of(store.matrix, evidence), units)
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


def verdicts(before: Store | None, after: Store, nights: Sequence[Night] = ()) -> list[RowVerdict]:
    rows = after.matrix.rows
    if not before:
        return [_without_evidence(None, after, row) for row in rows]
    if not _has_same_axes(before.matrix, after.matrix):
        change = Change(
            Verdict.NOT_COMPARABLE, f"the baseline has other axes: {', '.join(before.matrix.axes)}"
        )
        had_evidence = any(each.outcome.is_evidence for each in before.trials())
        return [RowVerdict(row, change, lost=had_evidence) for row in rows]
    units = units_of(before.matrix, list(before.trials()))
    before, after = (
        store_in_units(_with_timeouts_as_hangs(before, after), units),
        store_in_units(after, units),
    )
    over_nights = {after.row_key(row): list(_over_nights(nights, after, row, units)) for row in rows}
    before = _without_metrics(
        before, {key: [each.metrics[0] for each in own] for key, own in over_nights.items()}
    )
    shared = [row for row in rows if before.evidence(row) and after.evidence(row)]
    by_row = {}
    for verdict in inquiry_of(after).compare(inquiry_of(before), shared):
        further = [*gross_changes(before, after, verdict.row), *over_nights[after.row_key(verdict.row)]]
        if further := [each for each in further if each.verdict is not Verdict.UNCHANGED]:
            change = gravest([verdict.change, *further])
            verdict = replace(verdict, change=change, lost=verdict.lost or change.is_loss)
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


def _over_nights(
    nights: Sequence[Night], after: Store, row: Row, units: Mapping[str, str]
) -> Iterator[Change]:
    """Judge each metric of a grid's row that enough good nights have measured."""
    matrix, goals = after.matrix, goals_of(after.matrix)
    passes = [each for each in after.evidence(row) if each.outcome is Outcome.PASS] if nights else []
    for name, goal in goals.items() if passes and not matrix.free_axes else ():
        earlier = [
            number for each in nights if (number := each.number(describe_row(row), name, units)) is not None
        ]
        now = [number for each in passes if (number := each.number(name)) is not None]
        if len(earlier) > 1 and now and min(*earlier, *now) > 0:
            level = FALSE_ALARMS / matrix.studies_compared / len(matrix.rows) / len(goals)
            if change := change_over_nights(name, earlier, median(now), goal, level):
                yield replace(change, metrics=(name,))


def _without_metrics(before: Store, by_row: Mapping[tuple[Value, ...], list[str]]) -> Store:
    """One night's runs do not show how nights differ, so they must not judge these a second time."""
    trials = [
        replace(each, metrics={name: text for name, text in each.metrics.items() if name not in names})
        for each in before.trials()
        if (names := by_row.get(before.row_key(each.values)))
    ]
    return before.copy_with(trials) if trials else before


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


def _files_used(store: Store) -> dict[str, tuple[str, str]]:
    """Return the path and state of each library and each file of the user's that trials read, by its name."""
    counted = {each.id for each in store.trials()}
    uses = (
        use
        for ids, own in (read_uses(store.folder) if store.folder else ())
        if counted & set(ids)
        for use in own
    )
    read = (use for use in uses if use.how == READ and use.state not in ("", "there", UNKNOWN))
    own = (
        use
        for use in read
        if not use.name.startswith("/") or (".so" in use.name and "-packages/" not in use.name)
    )
    return {Path(use.name).name: (use.name, use.state.partition(" ")[0]) for use in own}


def replaced_files(before: Store, after: Store) -> list[StackChange]:
    """A library may be replaced in place, with no version that tells of it."""
    old, new = _files_used(before), _files_used(after)
    changed = (name for name in sorted(old.keys() & new.keys()) if old[name][1] != new[name][1])
    return [
        StackChange(
            f"file {name}",
            "the baseline's",
            "replaced" if old[name][0] == new[name][0] else "one from another folder",
        )
        for name in changed
    ]
