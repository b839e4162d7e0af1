"""Sets a row over several axes against its baseline.

Both campaigns follow the same procedure, so they run the same cases up to the first that differs.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from breakline.model.boundaries import Row, Value
from breakline.model.outcomes import Outcome
from breakline.model.verdicts import Change, Verdict
from breakline.store.measured import Measured
from breakline.text import as_float, describe_row
from breakline.verdicts.changes import JITTER
from breakline.verdicts.rows import RowRuns, compare_rows

Settings = tuple[tuple[str, Value], ...]


class Campaign:
    def __init__(
        self, axes: Sequence[str], evidence: Iterable[Measured], implied: Callable[[Row], Outcome | None]
    ) -> None:
        self._implied = implied
        self.runs: dict[Settings, list[Outcome]] = {}
        for each in evidence:
            self.runs.setdefault(tuple((axis, each.values[axis]) for axis in axes), []).append(each.outcome)
        mixed = [own for own in self.runs.values() if len({each.is_failure for each in own}) > 1]
        self.is_chancy = len(mixed) > 1

    def outcome(self, case: Settings) -> Outcome | None:
        if case not in self.runs:
            return self._implied(dict(case))
        return Outcome.PASS if Outcome.PASS in self.runs[case] else self.runs[case][0]

    def has_near(self, case: Settings, fails: bool, share: float) -> bool:
        """Tell whether a case within that share of each value has this verdict."""
        for other, outcomes in self.runs.items():
            pairs = zip(other, case, strict=True)
            if (Outcome.PASS not in outcomes) == fails and all(
                _is_near(a, b, share) for (_, a), (_, b) in pairs
            ):
                return True
        return False


def _is_near(one: Value, other: Value, share: float) -> bool:
    first, second = as_float(str(one)), as_float(str(other))
    if first is None or second is None:
        return one == other
    return abs(first - second) <= share * abs(first)


class _Difference(NamedTuple):
    values: Row
    was: Outcome
    now: Outcome
    runs: int  # in this campaign

    def __str__(self) -> str:
        return f"{describe_row(self.values)} gave {self.was} in the baseline, and gives {self.now} now"


def _differences(old: Campaign, new: Campaign) -> Iterator[_Difference]:
    """Yield the cases whose outcomes differ, first those that both campaigns ran."""
    for case in sorted(new.runs | old.runs, key=lambda at: at not in old.runs or at not in new.runs):
        was, now = old.outcome(case), new.outcome(case)
        if not was or not now or was == now:
            continue
        jitter = JITTER.get(was) or JITTER.get(now)
        if jitter and (
            old.has_near(case, now.is_failure, jitter) or new.has_near(case, was.is_failure, jitter)
        ):
            continue
        yield _Difference(dict(case), was, now, len(new.runs.get(case, ())))


def compare_cases(old: Campaign, new: Campaign, *, is_finished: bool, is_borne_out: bool) -> Change:
    shared, differences = [case for case in new.runs if case in old.runs], list(_differences(old, new))
    if not any(map(old.outcome, new.runs)) and not differences:
        return Change(Verdict.NOT_COMPARABLE, "the campaigns have no case in common")
    if shared and (old.is_chancy or new.is_chancy):
        case = max(shared, key=lambda at: min(len(old.runs[at]), len(new.runs[at])))
        (change,) = compare_rows([(RowRuns(old.runs[case]), RowRuns(new.runs[case]))], {})
        if change.verdict is not Verdict.UNCHANGED:
            return Change(change.verdict, f"at {describe_row(dict(case))}: {change.reason}", change.p_value)
        if differences:
            return Change(Verdict.INCONCLUSIVE, f"it fails by chance, and {differences[0]}")
    if worse := [each for each in differences if each.was is Outcome.PASS]:
        is_repeated = len(worse) > 1 or worse[0].runs > 1 or is_borne_out
        return Change(Verdict.REGRESSED if is_repeated else Verdict.INCONCLUSIVE, str(worse[0]))
    if not is_finished:
        return Change(Verdict.INCONCLUSIVE, "it is incomplete; raise its budget")
    if better := [each for each in differences if each.now is Outcome.PASS]:
        is_gone = all(Outcome.PASS in own for own in new.runs.values())
        return Change(Verdict.FIXED if is_gone else Verdict.IMPROVED, str(better[0]))
    if differences:
        return Change(Verdict.INCONCLUSIVE, f"it fails in another way: {differences[0]}")
    return Change(Verdict.UNCHANGED, f"the same outcome in all {len(shared)} cases that both campaigns ran")
