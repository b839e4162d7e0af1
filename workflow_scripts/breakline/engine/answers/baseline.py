"""Sets a study against the same study in another campaign."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from statistics import median

from breakline.analysis.changes import FALSE_ALARMS, FEWEST_RUNS, gravest, metric_change, paired_change
from breakline.analysis.comparisons import Goal, Runs, compare_rows
from breakline.analysis.moves import Searched, compare_searches
from breakline.engine.baseline_cases import compare_cases
from breakline.engine.baseline_cliffs import compare_cliffs
from breakline.engine.cliffs import shape_of, with_cliffs
from breakline.engine.inquiries import inquiry_of
from breakline.engine.inquiry import Inquiry
from breakline.engine.lines import Line
from breakline.engine.running.pending import Expectation
from breakline.engine.row_search import RowSearch
from breakline.engine.row_shrink import RowShrink
from breakline.engine.settling import goals_of, level_of_a_point, points_of
from breakline.engine.thresholds import search_thresholds
from breakline.model.boundaries import Row, Status
from breakline.model.outcomes import Outcome
from breakline.model.records import Prior
from breakline.model.verdicts import Change, RowVerdict, Verdict
from breakline.store.campaigns import STUDY_FILE, thaw
from breakline.store.store import Store
from breakline.study.trials import describe_row
from breakline.units import plural

_FAILURES_RETRIED = 8  # of a row without sharp boundaries
_PASSES_OFFERED = 100


def baseline_store(store: Store, baseline: str) -> Store | None:
    """The baseline's logs are read as the current study reads its own, so that only the program differs."""
    theirs = store.folder and store.folder.parents[1] / baseline / store.folder.name
    if not theirs or not (theirs / STUDY_FILE).exists():
        return None
    matrix, current = thaw(theirs), store.matrix
    old, new = matrix.study, current.study
    same_program = (store.mask(old.command), matrix.files) == (new.command, current.files)
    reading = {
        "metrics": new.metrics | old.metrics,
        "fail_if": new.fail_if if new.reference == old.reference else old.fail_if,
        "cliff": new.cliff,
        "patterns": new.patterns if same_program else old.patterns,
    }
    return Store(replace(matrix, study=old.model_copy(update=reading), _settings={}), theirs)


def if_same_axes(before: Store | None, after: Store) -> Store | None:
    def axes(store: Store) -> list[set[str]]:
        return [set(store.matrix.row_axes), set(store.matrix.study.search), set(store.matrix.study.shrink)]

    return before if before and axes(before) == axes(after) else None


def expectations(store: Store, baseline: str | None) -> dict[int, Expectation]:
    return expectations_from(baseline_store(store, baseline) if baseline else None, store)


def expectations_from(baseline: Store | None, store: Store) -> dict[int, Expectation]:
    """By position of the row: where a search starts from, and the outcomes and numbers to expect."""
    if not (before := if_same_axes(baseline, store)):
        return {}
    matrix = store.matrix
    return {
        position: Expectation(
            outcomes=() if matrix.free_axes else tuple({each.outcome for each in evidence}),
            prior=_prior(RowSearch(before, row), RowSearch(store, row)) if matrix.searched else None,
            points=points_of(matrix, evidence),
        )
        for position, row in enumerate(matrix.rows)
        if (evidence := before.evidence(row))
    }


def _prior(old: RowSearch, new: RowSearch) -> Prior:
    def carried(numbers: Iterable[int]) -> tuple[int, ...]:
        return tuple(new.number(value) for value in map(old.value, numbers) if new.search.covers(value))

    reading = old.reading()
    evidence, sharp = reading.evidence, [each for each in reading.boundaries if each.status is Status.FOUND]
    pairs = [
        carried((each.passes_at, each.fails_at))
        for each in sharp
        if each.passes_at is not None and each.fails_at is not None
    ]
    failed = sorted(evidence.failures) if len(sharp) < len(reading.boundaries) else []
    passed = sorted(evidence.passes.keys() - evidence.failures.keys())
    return Prior(
        tuple((pair[0], pair[1]) for pair in pairs if len(pair) == 2),
        from_baseline=True,
        suspects=carried(map(old.space.value, failed[:: len(failed) // _FAILURES_RETRIED + 1])),
        passed=carried(map(old.space.value, passed[:: len(passed) // _PASSES_OFFERED + 1])),
    )


def _runs(store: Store, row: Row, names: list[str]) -> Runs:
    evidence = store.evidence(row)
    passing = [each for each in evidence if each.own_outcome is Outcome.PASS]
    leaks: dict[str, list[tuple[float, float, float]]] = {}
    for leak in (leak for each in evidence for leak in each.leaks):
        leaks.setdefault(f"{leak.resource} per {leak.per}", []).append(
            (leak.rate_interval[0], leak.rate, leak.rate_interval[1])
        )
    metrics = {
        name: [number for each in passing if (number := each.number(name)) is not None] for name in names
    }
    return Runs([each.own_outcome for each in evidence], metrics, leaks)


def _grid_verdicts(before: Store, after: Store, rows: list[Row]) -> list[RowVerdict]:
    goals = goals_of(after.matrix) | {"seconds": Goal(True, after.matrix.study.time_tolerance)}
    pairs = [(_runs(before, row, list(goals)), _runs(after, row, list(goals))) for row in rows]
    changes = compare_rows(pairs, goals)
    return [
        RowVerdict(
            row,
            change,
            Counter(was.outcomes),
            Counter(now.outcomes),
            change.verdict is Verdict.NOT_COMPARABLE,
        )
        for row, change, (was, now) in zip(rows, changes, pairs, strict=True)
    ]


def _search_verdict(before: Store, after: Store, row: Row, level: float) -> RowVerdict:
    searches = [RowSearch(store, row, like=after.matrix.search(row)) for store in (before, after)]
    old, new = (Searched(search.reading()) for search in searches)
    was, now = map(search_thresholds, (before, after), searches)
    obstacle = after.obstacle(row)
    if obstacle and not after.matrix.study.cliff and Status.INCOMPLETE in new.statuses - old.statuses:
        return RowVerdict(
            row,
            Change(Verdict.NOT_COMPARABLE, f"the search could not finish: {obstacle.cause}"),
            was,
            now,
            lost=True,
        )
    lists = [search.search.values or [] for search in searches]
    if searches[0].search.is_real != searches[1].search.is_real:
        reason = "one campaign searched whole numbers, and the other real ones"
        return RowVerdict(row, Change(Verdict.NOT_COMPARABLE, reason), was, now)
    if lists[0] != lists[1][: len(lists[0])] or bool(lists[0]) != bool(lists[1]):
        return RowVerdict(
            row, Change(Verdict.NOT_COMPARABLE, "the searched lists differ, other than at the end"), was, now
        )
    level /= 1 + len(goals_of(after.matrix))
    if after.matrix.study.cliff:
        return _cliff_verdict(
            before,
            after,
            searches[1],
            level,
            [compare_searches(old, new, level)] * bool(old.failures or new.failures),
        )
    metrics = [*_metric_changes(before, after, searches[1], level), *_lost_values(old, new, searches[1])]
    is_lost = any(change.verdict is Verdict.NOT_COMPARABLE for change in metrics)
    return RowVerdict(row, gravest([compare_searches(old, new, level), *metrics]), was, now, is_lost)


def _lost_values(old: Searched, new: Searched, search: RowSearch) -> Iterator[Change]:
    """Values that passed, and that the program now refuses."""
    passed = {trial.value for trial in old.seen if trial.outcome is Outcome.PASS}
    skipped = {trial.value for trial in search.seen() if trial.outcome is Outcome.SKIPPED}
    if lost := sorted(passed & skipped - {trial.value for trial in new.seen}):
        where = describe_row({search.axis: search.value(lost[0])})
        yield Change(
            Verdict.NOT_COMPARABLE, f"now skips {plural(len(lost), 'value')} that passed, such as {where}"
        )


def _cliff_verdict(
    before: Store, after: Store, search: RowSearch, level: float, others: list[Change]
) -> RowVerdict:
    old, new = (
        shape_of(store, Line(search.row, search.axis, store.evidence(search.row)))
        for store in (before, after)
    )
    was, now = (
        with_cliffs(search_thresholds(store, RowSearch(store, search.row)), [shape])
        for store, shape in ((before, old), (after, new))
    )
    changes = [compare_cliffs(old, new), *others, *_metric_changes(before, after, search, level)]
    return RowVerdict(
        search.row,
        gravest(changes),
        was,
        now,
        any(each.verdict is Verdict.NOT_COMPARABLE for each in changes),
    )


def _cases_verdict(before: Store, after: Store, row: Row, level: float) -> RowVerdict:
    old, new = (inquiry_of(store, row) for store in (before, after))
    was, now = (
        [line for line in each.thresholds() if line.status is not Status.ALL_FAIL]
        if isinstance(each, RowShrink)
        else []
        for each in (old, new)
    )
    if (obstacle := after.obstacle(row)) and old.is_established() and not new.is_established():
        return RowVerdict(
            row, Change(Verdict.NOT_COMPARABLE, f"it could not finish: {obstacle.cause}"), was, now, lost=True
        )
    metrics = list(_metric_changes(before, after, new, level / (1 + len(goals_of(after.matrix)))))
    is_lost = any(change.verdict is Verdict.NOT_COMPARABLE for change in metrics)
    return RowVerdict(row, gravest([compare_cases(old, new), *metrics]), was, now, is_lost)


def _metric_changes(before: Store, after: Store, search: Inquiry, level: float) -> Iterator[Change]:
    """At the values that passed in both campaigns."""
    words: dict[tuple[int, ...], str] = {}

    def measured(store: Store, name: str) -> dict[tuple[int, ...], list[float]]:
        found: dict[tuple[int, ...], list[float]] = {}
        for each in (each for each in store.evidence(search.row) if each.own_outcome is Outcome.PASS):
            if not all(own.covers(each.values[axis]) for axis, own in search.ranges.items()):
                continue
            place = tuple(own.number(each.values[axis]) or 0 for axis, own in search.ranges.items())
            words[place] = describe_row({axis: each.values[axis] for axis in search.ranges})
            numbers = found.setdefault(place, [])
            numbers += [] if (number := each.number(name)) is None else [number]
        return found

    for name, goal in goals_of(after.matrix).items():
        was, now = measured(before, name), measured(after, name)
        shared = sorted(value for value in was.keys() & now.keys() if was[value])
        if gone := [value for value in shared if not now[value]]:
            reason = f"{name} is no longer reported as a finite number at {words[gone[0]]}"
            yield Change(Verdict.NOT_COMPARABLE, reason, metrics=(name,))
        elif shared:
            pairs = {words[value]: (median(was[value]), median(now[value])) for value in shared}
            change = paired_change(name, pairs, goal.lower_is_better, goal.tolerance, level)
            # A change at one value alone shows only in that value's own runs.
            own_level = level_of_a_point(after.matrix, len(shared))
            for value in (value for value in shared if len(now[value]) >= FEWEST_RUNS):
                own = metric_change(
                    name, was[value], now[value], goal.lower_is_better, goal.tolerance, own_level
                )
                if own.verdict is Verdict.REGRESSED and change.verdict is not Verdict.REGRESSED:
                    change = replace(own, reason=f"{own.reason} at {words[value]}")
            yield replace(change, metrics=(name,))


def _without_evidence(before: Store | None, after: Store, row: Row) -> RowVerdict:
    obstacle = after.obstacle(row)
    if before and before.evidence(row):
        why = obstacle or "it was not run"
        return RowVerdict(
            row,
            Change(Verdict.NOT_COMPARABLE, f"had evidence in the baseline and has none now ({why})"),
            lost=True,
        )
    reason = (
        "the baseline has no evidence for this row"
        if after.evidence(row)
        else "neither campaign has evidence for this row"
    )
    return RowVerdict(row, Change(Verdict.NOT_COMPARABLE, reason))


def verdicts(baseline: Store | None, after: Store) -> list[RowVerdict]:
    before, rows = if_same_axes(baseline, after), after.matrix.rows
    if baseline and not before:
        change = Change(
            Verdict.NOT_COMPARABLE, f"the baseline has other axes: {', '.join(baseline.matrix.axes)}"
        )
        return [
            RowVerdict(row, change, lost=any(each.outcome.is_evidence for each in baseline.trials()))
            for row in rows
        ]
    shared = [row for row in rows if before and before.evidence(row) and after.evidence(row)]
    compared: list[RowVerdict] = []
    if before and after.matrix.free_axes:
        compare = _search_verdict if after.matrix.searched else _cases_verdict
        compared = [compare(before, after, row, FALSE_ALARMS / len(shared)) for row in shared]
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
    if old == new or verdict.change.verdict == Verdict.UNCHANGED:
        return verdict
    return replace(
        verdict,
        change=replace(verdict.change, reason=f"{verdict.change.reason} (the study's limits differ too)"),
    )


def _noting_messages(verdict: RowVerdict, before: Store, after: Store) -> RowVerdict:
    """An upgrade may reword an error, or hide it behind another; only a reader can tell which."""
    if verdict.change.verdict != Verdict.UNCHANGED:
        return verdict
    old, new = (
        {
            each.gist: each.diagnosis.cause
            for each in store.evidence(verdict.row)
            if each.outcome in (Outcome.ERROR, Outcome.CRASH)
        }
        for store in (before, after)
    )
    if not old or not new or old.keys() & new.keys():
        return verdict
    messages = f"'{min(old.values())}' before, '{min(new.values())}' now"
    reason = f"{verdict.change.reason}, but with another message: {messages}"
    return replace(verdict, change=replace(verdict.change, reason=reason), reworded=True)
