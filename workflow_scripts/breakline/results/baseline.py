"""Sets a study against the same study in another campaign."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from breakline.analysis.changes import FALSE_ALARMS, Change
from breakline.analysis.comparisons import Goal, Runs, compare_rows
from breakline.analysis.moves import Searched, compare_searches
from breakline.errors import UserError
from breakline.results.findings import measurement
from breakline.results.row_search import RowSearch
from breakline.results.store import STUDY_FILE, Store, study_folders, thaw
from breakline.results.wording import boundary_words
from breakline.study.matrix import Matrix, Row

_INCIDENTAL = re.compile(r"^rank \d+(?: on \S+)?: |\S*[\d/]\S*")  # ranks, hosts, sizes, addresses and paths


@dataclass(frozen=True)
class RowVerdict:
    row: Row
    change: Change
    was: str = ""
    now: str = ""
    lost: bool = False  # it had evidence in the baseline, and has none now
    reworded: bool = False  # unchanged, but it fails with another message


def require_campaign(results: Path, name: str) -> None:
    if not study_folders(results / name):
        known = [path.name for path in sorted(results.glob("*")) if study_folders(path)]
        raise UserError(
            f"no campaign '{name}' in {results}; "
            + (f"there are: {', '.join(known)}" if known else "it holds none")
        )


def baseline_store(folder: Path, baseline: str, current: Matrix | None = None) -> Store | None:
    """The baseline's logs are read as the current study reads its own, so that only the program differs."""
    theirs = folder.parents[1] / baseline / folder.name
    if not (theirs / STUDY_FILE).exists():
        return None
    matrix, current = thaw(theirs), current or thaw(folder)
    old, new = matrix.study, current.study
    same_program = (old.command, matrix.files) == (new.command, current.files)
    reading = {
        "metrics": new.metrics | old.metrics,
        "patterns": new.patterns if same_program else old.patterns,
    }
    return Store(theirs, Matrix(matrix.name, matrix.folder, old.model_copy(update=reading), matrix.files))


def _same_axes(before: Store | None, after: Store) -> Store | None:
    same = before and (set(before.matrix.row_axes), before.matrix.searched) == (
        set(after.matrix.row_axes),
        after.matrix.searched,
    )
    return before if same else None


def baseline_priors(store: Store, baseline: str | None) -> dict[str, Any]:
    """By position of the row: the boundaries that a search starts from, or the outcomes to expect."""
    if not baseline or not (
        before := _same_axes(baseline_store(store.folder, baseline, store.matrix), store)
    ):
        return {}
    priors: dict[str, Any] = {}
    for position, row in enumerate(store.matrix.rows):
        if not (evidence := before.evidence(row)):
            continue
        if not store.matrix.searched:
            priors[str(position)] = {"outcomes": sorted({each.outcome.name for each in evidence})}
            continue
        old, new = RowSearch(before, row), RowSearch(store, row)
        boundaries = old.boundaries()
        pairs = [
            (old.value(each.passes_at), old.value(each.fails_at))
            for each in boundaries
            if each.passes_at is not None
        ]
        ends = [value for pair in pairs for value in pair]
        if (
            pairs
            and all(each.status == "found" for each in boundaries)
            and all(value is not None and new.search.covers(value) for value in ends)
        ):
            expected = [[new.position(value) for value in pair] for pair in pairs]
            priors[str(position)] = {"expected": expected, "from_baseline": True}
    return priors


def _runs(store: Store, row: Row, names: list[str]) -> Runs:
    evidence = store.evidence(row)
    passing = [each for each in evidence if each.outcome.name == "pass"]
    leaks: dict[str, list[tuple[float, float, float]]] = {}
    for leak in (leak for each in evidence for leak in each.leaks):
        leaks.setdefault(f"{leak.resource} per {leak.per}", []).append(
            (leak.rate_interval[0], leak.rate, leak.rate_interval[1])
        )
    metrics = {
        name: [number for each in passing if (number := measurement(each, name)) is not None]
        for name in names
    }
    return Runs([each.outcome.name for each in evidence], metrics, leaks)


def _grid_verdicts(before: Store, after: Store, rows: list[Row]) -> list[RowVerdict]:
    study = after.matrix.study
    goals = {
        name: Goal(metric.better == "lower", metric.tolerance)
        for name, metric in study.metrics.items()
        if metric.better
    }
    goals["seconds"] = Goal(True, study.time_tolerance)
    pairs = [(_runs(before, row, list(goals)), _runs(after, row, list(goals))) for row in rows]
    changes = compare_rows(pairs, goals)
    return [
        RowVerdict(row, change, str(was), str(now), lost=change.verdict == "not_comparable")
        for row, change, (was, now) in zip(rows, changes, pairs, strict=True)
    ]


def _search_verdict(before: Store, after: Store, row: Row, level: float) -> RowVerdict:
    searches = [RowSearch(store, row) for store in (before, after)]
    old, new = (Searched(search.space, search.seen(), search.boundaries()) for search in searches)
    was, now = (
        "; ".join(
            boundary_words(
                each.status,
                search.axis,
                search.value(each.passes_at),
                search.value(each.fails_at),
                each.outcome,
                each.rule,
            )
            for each in side.boundaries
        )
        for search, side in zip(searches, (old, new), strict=True)
    )
    obstacle = after.obstacle(row)
    if obstacle and "incomplete" in new.statuses - old.statuses:
        return RowVerdict(
            row,
            Change("not_comparable", f"the search could not finish: {obstacle.outcome.cause}"),
            was,
            now,
            lost=True,
        )
    lists = [search.search.values or [] for search in searches]
    if lists[0] != lists[1][: len(lists[0])] or bool(lists[0]) != bool(lists[1]):
        return RowVerdict(
            row, Change("not_comparable", "the searched lists differ, other than at the end"), was, now
        )
    return RowVerdict(row, compare_searches(old, new, level), was, now)


def _without_evidence(before: Store | None, after: Store, row: Row) -> RowVerdict:
    obstacle = after.obstacle(row)
    if before and before.evidence(row):
        why = f"{obstacle.outcome.name}: {obstacle.outcome.cause}" if obstacle else "it was not run"
        return RowVerdict(
            row, Change("not_comparable", f"had evidence in the baseline and has none now ({why})"), lost=True
        )
    reason = (
        "the baseline has no evidence for this row"
        if after.evidence(row)
        else "neither campaign has evidence for this row"
    )
    return RowVerdict(row, Change("not_comparable", reason))


def verdicts(baseline: Store | None, after: Store) -> list[RowVerdict]:
    before, rows = _same_axes(baseline, after), after.matrix.rows
    if baseline and not before:
        change = Change("not_comparable", f"the baseline has other axes: {', '.join(baseline.matrix.axes)}")
        return [
            RowVerdict(row, change, lost=any(each.is_evidence for each in baseline.trials())) for row in rows
        ]
    shared = [row for row in rows if before and before.evidence(row) and after.evidence(row)]
    compared: list[RowVerdict] = []
    if before and after.matrix.searched:
        compared = [_search_verdict(before, after, row, FALSE_ALARMS / len(shared)) for row in shared]
    elif before:
        compared = _grid_verdicts(before, after, shared)
    by_row = {
        after.row_key(each.row): _noting_messages(_noting_limits(each, before, after), before, after)
        for each in compared
        if before
    }
    current = set(map(after.row_key, rows))
    dropped = (
        [row for row in before.matrix.rows if after.row_key(row) not in current and before.evidence(row)]
        if before
        else []
    )
    return [
        by_row.get(after.row_key(row)) or _without_evidence(before, after, row) for row in (*rows, *dropped)
    ]


def _noting_limits(verdict: RowVerdict, before: Store, after: Store) -> RowVerdict:
    old, new = (dict(store.matrix.settings(verdict.row).limits) for store in (before, after))
    if old == new or verdict.change.verdict == "unchanged":
        return verdict
    return replace(
        verdict,
        change=replace(verdict.change, reason=f"{verdict.change.reason} (the study's limits differ too)"),
    )


def _noting_messages(verdict: RowVerdict, before: Store, after: Store) -> RowVerdict:
    """An upgrade may reword an error, or hide it behind another; only a reader can tell which."""
    if verdict.change.verdict != "unchanged":
        return verdict
    old, new = (
        {
            _INCIDENTAL.sub("", each.outcome.cause): each.outcome.cause
            for each in store.evidence(verdict.row)
            if each.outcome.name in ("error", "crash")
        }
        for store in (before, after)
    )
    if not old or not new or old.keys() & new.keys():
        return verdict
    messages = f"'{min(old.values())}' before, '{min(new.values())}' now"
    reason = f"{verdict.change.reason}, but with another message: {messages}"
    return replace(verdict, change=replace(verdict.change, reason=reason), reworded=True)
