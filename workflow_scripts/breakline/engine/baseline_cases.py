"""Sets a shrink or a frontier against its baseline.

Both campaigns follow the same procedure, so they run the same cases up to the first that differs.
"""

from collections.abc import Iterator
from typing import NamedTuple

from breakline.analysis.comparisons import Runs, compare_rows
from breakline.analysis.moves import JITTERY
from breakline.engine.inquiry import Inquiry
from breakline.engine.row_frontier import RowFrontier
from breakline.engine.row_shrink import RowShrink
from breakline.model.boundaries import Row, Value
from breakline.model.outcomes import Outcome
from breakline.model.verdicts import Change, Verdict
from breakline.study.trials import describe_row
from breakline.text import as_float

Point = tuple[tuple[str, Value], ...]


class _Campaign:
    def __init__(self, inquiry: Inquiry) -> None:
        self.inquiry, self.runs = inquiry, dict[Point, list[Outcome]]()
        for each in (each for each in inquiry.observed() if each.outcome.is_evidence):
            point = tuple((axis, each.values[axis]) for axis in sorted(inquiry.ranges))
            self.runs.setdefault(point, []).append(each.outcome)
        self.mixed = [at for at, own in self.runs.items() if len({each.is_failure for each in own}) > 1]

    def outcome(self, point: Point) -> Outcome | None:
        """As measured or, inside a finished frontier, as that says."""
        if own := self.runs.get(point):
            return Outcome.PASS if Outcome.PASS in own else own[0]
        inquiry, values = self.inquiry, dict(point)
        is_inside = all(search.covers(values[axis]) for axis, search in inquiry.ranges.items())
        return (
            inquiry.outcome_at(values, by_curve=False)
            if is_inside and isinstance(inquiry, RowFrontier)
            else None
        )

    def has_near(self, point: Point, fails: bool, share: float) -> bool:
        alike = (at for at, own in self.runs.items() if (Outcome.PASS not in own) == fails)
        return any(
            all(_is_near(a, b, share) for (_, a), (_, b) in zip(at, point, strict=True)) for at in alike
        )


def _is_near(one: Value, other: Value, share: float) -> bool:
    first, second = as_float(str(one)), as_float(str(other))
    return one == other or (
        first is not None and second is not None and abs(first - second) <= share * abs(first)
    )


class _Difference(NamedTuple):
    values: Row
    was: Outcome
    now: Outcome
    runs: int  # in this campaign

    def __str__(self) -> str:
        return f"{describe_row(self.values)} gave {self.was} in the baseline, and gives {self.now} now"


def _differences(old: _Campaign, new: _Campaign) -> Iterator[_Difference]:
    """Those that both campaigns ran come first."""
    for point in sorted(new.runs | old.runs, key=lambda at: at not in old.runs or at not in new.runs):
        was, now = old.outcome(point), new.outcome(point)
        if not was or not now or was == now:
            continue
        share = JITTERY.get(was) or JITTERY.get(now)
        if not share or not (
            old.has_near(point, now.is_failure, share) or new.has_near(point, was.is_failure, share)
        ):
            yield _Difference(dict(point), was, now, len(new.runs.get(point, ())))


def _is_smaller_now(before: Inquiry, after: Inquiry) -> bool:
    if not (isinstance(before, RowShrink) and isinstance(after, RowShrink) and after.is_established()):
        return False
    was, now = before.smallest(), after.smallest()
    return bool(was and now and after.case(now.values) < after.case(was.values))


def compare_cases(before: Inquiry, after: Inquiry) -> Change:
    old, new = _Campaign(before), _Campaign(after)
    if not (shared := [point for point in new.runs if point in old.runs]) and not isinstance(
        after, RowFrontier
    ):
        return Change(Verdict.NOT_COMPARABLE, "the campaigns have no case in common")
    differences = list(_differences(old, new))
    if (len(old.mixed) > 1 or len(new.mixed) > 1) and shared:
        point = max(shared, key=lambda at: min(len(old.runs[at]), len(new.runs[at])))
        (change,) = compare_rows([(Runs(old.runs[point], {}, {}), Runs(new.runs[point], {}, {}))], {})
        if change.verdict is not Verdict.UNCHANGED:
            return Change(change.verdict, f"at {describe_row(dict(point))}: {change.reason}", change.p_value)
        if differences:
            return Change(Verdict.INCONCLUSIVE, f"it fails by chance, and {differences[0]}")
    worse = [each for each in differences if each.was is Outcome.PASS]
    better = [each for each in differences if each.now is Outcome.PASS]
    if worse:
        is_repeated = len(worse) > 1 or worse[0].runs > 1 or _is_smaller_now(before, after)
        return Change(Verdict.REGRESSED if is_repeated else Verdict.INCONCLUSIVE, str(worse[0]))
    if not after.is_established():
        return Change(Verdict.INCONCLUSIVE, "it is incomplete; raise its budget")
    if better:
        is_gone = all(Outcome.PASS in own for own in new.runs.values())
        return Change(Verdict.FIXED if is_gone else Verdict.IMPROVED, str(better[0]))
    if differences:
        return Change(Verdict.INCONCLUSIVE, f"it fails in another way: {differences[0]}")
    return Change(Verdict.UNCHANGED, f"the same outcome in all {len(shared)} cases that both campaigns ran")
