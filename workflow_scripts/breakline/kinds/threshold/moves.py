"""Whether a searched row's boundaries moved between two campaigns."""

import math
import operator
from collections.abc import Mapping
from dataclasses import replace

from breakline.kinds.threshold.boundaries import boundaries_of
from breakline.model.boundaries import Status, Value
from breakline.model.outcomes import Outcome
from breakline.model.verdicts import Change, Verdict
from breakline.search.conclusion import Reading
from breakline.verdicts.changes import JITTER, gravest, rate_change


class Searched:
    def __init__(self, reading: Reading) -> None:
        evidence = reading.evidence
        self.space, self.boundaries, self.is_chancy = (
            evidence.space,
            boundaries_of(reading),
            reading.is_chancy,
        )
        self.outcome_at = reading.outcome_at
        self.statuses = {boundary.status for boundary in self.boundaries}
        strays = {value for boundary in self.boundaries for value in boundary.strays}
        runs = (trial for trial in evidence.seen if trial.outcome.is_evidence and not trial.ended_early)
        self.has_early_ends = any(trial.ended_early for trial in evidence.seen)
        self.seen = [trial for trial in runs if not (trial.outcome.is_failure and trial.value in strays)]
        self.failures = [trial for trial in self.seen if trial.outcome.is_failure]


def compare_searches(before: Searched, after: Searched, level: float) -> Change:
    unfinished = Change(Verdict.INCONCLUSIVE, "a search is incomplete; raise its budget")
    incomplete = Status.INCOMPLETE in before.statuses | after.statuses
    if before.is_chancy or after.is_chancy:
        return unfinished if incomplete else _with_chance(before, after, level)
    change = _without_chance(before, after)
    if after.has_early_ends and change.verdict is Verdict.UNCHANGED:
        return Change(Verdict.INCONCLUSIVE, "trials were ended early; measure a new campaign with --baseline")
    # A value that passed and now fails is proof, however early the search stopped.
    return unfinished if incomplete and change.verdict != Verdict.REGRESSED else change


def compare_lists(
    before: Mapping[Value, Outcome | None], after: Mapping[Value, Outcome | None], *, is_finished: bool
) -> Change:
    """Compare lists that differ. An added value is expected to do as one of its old neighbours did."""
    shared = [value for value in after if value in before]
    if not shared:
        return Change(Verdict.NOT_COMPARABLE, "the searched lists have no value in common")
    order, improved = list(after), False
    for index, (value, now) in enumerate(after.items()):
        earlier = [each for each in order[: index + 1] if each in before]
        later = [each for each in order[index:] if each in before]
        expected = {before[each] for each in (*earlier[-1:], *later[:1])}
        if now is None or None in expected or now in expected:
            continue
        if now.is_failure:
            how = "fails where it did not" if value in before else "was added, and fails"
            return Change(Verdict.REGRESSED, f"{value} {how}")
        improved = True
    if not is_finished:
        return Change(Verdict.INCONCLUSIVE, "a search is incomplete; raise its budget")
    if not improved:
        return Change(Verdict.UNCHANGED, "the same outcomes")
    if any(outcome and outcome.is_failure for outcome in after.values()):
        return Change(Verdict.IMPROVED, "passes where it failed")
    return Change(Verdict.FIXED, "no longer fails")


def _without_chance(before: Searched, after: Searched) -> Change:
    values = sorted({trial.value for trial in (*before.seen, *after.seen)})
    known = [
        (value, was, now)
        for value in values
        if (was := before.outcome_at(value)) and (now := after.outcome_at(value))
    ]
    if not known:
        return Change(Verdict.NOT_COMPARABLE, "the two searches have no value in common")
    changed = [
        (value, was, now) for value, was, now in known if was != now and not _is_jitter(value, before, after)
    ]
    if broken := {value for value, was, _ in changed if was == Outcome.PASS}:
        reason = "fails where it passed" if before.failures else "a new failure"
        if broken.isdisjoint(trial.value for trial in before.seen):
            reason += " (the baseline passed on both sides of these values, and tried none of them)"
        return Change(Verdict.REGRESSED, reason)
    if kinds := next(((was, now) for _, was, now in changed if now != Outcome.PASS), None):
        return Change(Verdict.REGRESSED, f"fails differently: {kinds[0]} before, {kinds[1]} now")
    for edge, beyond in ((before.space.low, operator.lt), (before.space.high, operator.gt)):
        if before.outcome_at(edge) == Outcome.PASS and any(
            beyond(trial.value, edge) for trial in after.failures
        ):
            # A version added to a list is the upgrade itself; a wider range may just reach an old bug.
            verdict = Verdict.REGRESSED if after.space.ordinal else Verdict.INCONCLUSIVE
            return Change(verdict, "fails beyond the values that the baseline covered")
    if changed:
        uncovered = any(not after.space.low <= trial.value <= after.space.high for trial in before.failures)
        cured = not after.failures and not uncovered
        return (
            Change(Verdict.FIXED, "no longer fails")
            if cured
            else Change(Verdict.IMPROVED, "passes where it failed")
        )
    if before.failures and not any(was != Outcome.PASS for _, was, _ in known):
        return Change(Verdict.INCONCLUSIVE, "no value that failed before was tried again")
    return Change(Verdict.UNCHANGED, "the same boundary" if before.failures else "still passes")


def _is_jitter(value: int, before: Searched, after: Searched) -> bool:
    def near(searched: Searched) -> bool:
        return any(
            boundary.status == Status.FOUND
            and boundary.fails_at
            and abs(value - boundary.fails_at) < JITTER.get(boundary.outcome, 0) * abs(boundary.fails_at)
            for boundary in searched.boundaries
        )

    return not before.space.ordinal and near(before) and near(after)


def _edge(searched: Searched) -> tuple[int, int, bool] | None:
    """Return the values that enclose the first boundary, and whether failure lies above them."""
    first = searched.boundaries[0]
    if first.status == Status.ALL_PASS or first.fails_at is None:
        return None
    if first.passes_at is None or first.status == Status.ALL_FAIL:
        return searched.space.low, first.fails_at, True
    return (
        min(first.passes_at, first.fails_at),
        max(first.passes_at, first.fails_at),
        first.fails_at > first.passes_at,
    )


def _failed(searched: Searched, low: float, high: float) -> tuple[int, int]:
    outcomes = [trial.outcome for trial in searched.seen if low <= trial.value <= high]
    return len(outcomes) - outcomes.count(Outcome.PASS), len(outcomes)


def _with_chance(before: Searched, after: Searched, level: float) -> Change:
    changes = [_beside_the_bands(before, after, level)]
    old = _edge(before)
    if old:
        clean = (-math.inf, old[0]) if old[2] else (old[1], math.inf)
        was, now = _failed(before, *clean), _failed(after, *clean)
        if was[1] and not was[0] and now[0] and changes[0].verdict is not Verdict.REGRESSED:
            change = rate_change(was, now, level)
            changes.append(replace(change, reason=f"where the baseline passed, it {change.reason}"))
    old_kinds, new_kinds = ({trial.outcome for trial in side.failures} for side in (before, after))
    if old_kinds and new_kinds and not old_kinds & new_kinds:
        change = rate_change((0, len(before.failures)), (len(after.failures), len(after.failures)), level)
        changes.append(
            replace(change, reason=f"fails differently: {min(old_kinds)} before, {min(new_kinds)} now")
        )
    return gravest(changes)


def _beside_the_bands(before: Searched, after: Searched, level: float) -> Change:
    """Test the stretch between two bands that do not overlap, or else the stretch where both fail."""
    old, new = _edge(before), _edge(after)
    edges = [edge for edge in (old, new) if edge]
    where = "between the old boundary and the new one"
    # Each side's trials beyond its own band, towards the other's, stand for the stretch between them.
    if old and new and old[1] <= new[0]:
        counts = _failed(before, old[1], math.inf), _failed(after, -math.inf, new[0])
    elif old and new and new[1] <= old[0]:
        counts = _failed(before, -math.inf, old[0]), _failed(after, new[1], math.inf)
    else:
        where, rising = "on the failing side", not edges or edges[0][2]
        stretch = (
            (max((edge[1] for edge in edges), default=0), math.inf)
            if rising
            else (-math.inf, min(edge[0] for edge in edges))
        )
        counts = _failed(before, *stretch), _failed(after, *stretch)
    if not all(runs for _, runs in counts):
        return Change(Verdict.INCONCLUSIVE, "too few runs on the failing side of the band")
    change = rate_change(*counts, level)
    verdict = Verdict.IMPROVED if change.verdict == Verdict.FIXED and after.failures else change.verdict
    return replace(change, verdict=verdict, reason=f"{where}, it {change.reason}")
