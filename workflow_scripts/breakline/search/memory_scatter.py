"""The hypothesis that chance decides only because peak memory varies a little from run to run.

The measured peaks then show where a run is safe. Counting failures would take dozens of runs to show that.
"""

from functools import cached_property

from breakline import tuning
from breakline.model.boundaries import Boundary, Status
from breakline.model.outcomes import Outcome
from breakline.search.chance import Chance
from breakline.search.evidence import Evidence, WantedRuns
from breakline.search.skips import open_ends, testable_in, testable_near

_SAFE_RUNS, _FAILING_RUNS = 3, 2


def _headrooms(evidence: Evidence) -> dict[int, list[float]]:
    """Return the share of its tightest memory limit that each whole pass left free, by position."""
    found: dict[int, list[float]] = {}
    for run in evidence.seen:
        position = evidence.space.position(run.value)
        if position is not None and run.outcome is Outcome.PASS and not run.ended_early:
            used = (peak / limit for peak, limit in zip(run.memory, run.memory_limits, strict=True) if limit)
            found.setdefault(position, []).append(1 - max(used, default=0))
    return found


def may_be_luck(evidence: Evidence, passing: int) -> bool:
    """Tell whether the peaks near a memory limit vary too much for what this position left free."""
    headrooms = _headrooms(evidence)
    close = [own for at, own in headrooms.items() if at <= passing and min(own) < tuning.CLOSE_TO_A_LIMIT]
    if not close or passing not in headrooms:
        return False
    # Without scatter, no value up to this one would have left less free.
    scatter = max(headrooms[passing]) - min(map(min, close))
    return min(headrooms[passing]) < tuning.LUCKY_HEADROOM * scatter


class MemoryScatter(Chance):
    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        self._first_failing, self._headrooms = min(evidence.failures), _headrooms(evidence)

    @classmethod
    def fit(cls, evidence: Evidence) -> "MemoryScatter | None":
        """Return None unless every failure is for memory, and every lucky pass came close to the limit."""
        if not evidence.mixed or evidence.skips or evidence.is_part or evidence.space.is_short:
            return None
        if not evidence.costs.matter or evidence.hints.effort == "thorough":
            return None
        if any(kind.outcome is not Outcome.OOM for kinds in evidence.kinds.values() for kind in kinds):
            return None
        found = cls(evidence)
        if not found._lucky or max(map(abs, found._lucky)) > tuning.CLOSE_TO_A_LIMIT or found._safe < 0:
            return None
        return found if found._nearer or found._failing <= evidence.tested[-1] else None

    @cached_property
    def _lucky(self) -> list[float]:
        """Return the headrooms of the passes at or beyond the first failure."""
        return [room for at, own in self._headrooms.items() if at >= self._first_failing for room in own]

    @cached_property
    def _margin(self) -> float:
        """Return the headroom that no run is likely to use up."""
        ranges = (max(own) - min(own) for own in self._headrooms.values())
        return tuning.TIMES_THE_SCATTER * max(tuning.LEAST_SCATTER, *self._lucky, *ranges)

    @cached_property
    def _unsafe(self) -> int:
        """Return the first position at which a run failed, or came within the margin."""
        close = (at for at, own in self._headrooms.items() if min(own) < self._margin)
        return min([self._first_failing, *close])

    @cached_property
    def _safe(self) -> int:
        return max((at for at in self._headrooms if at < self._unsafe), default=-1)

    @cached_property
    def _nearer(self) -> int | None:
        """Return a position to try first, if the safe one lies needlessly far from the limit."""
        is_far = min(self._headrooms[self._safe]) > 2 * self._margin
        has_room = self._unsafe - self._safe > (self._first_failing - self._safe) / 4
        following = min(at for at in self.evidence.tested if at > self._safe)
        if not is_far or not has_room or following < self._unsafe:
            return None
        return testable_in(self.evidence, (self._safe, self._unsafe), (self._safe + self._unsafe) // 2)

    @cached_property
    def _failing(self) -> int:
        """Return a position as far beyond the last pass as the safe one lies before the first failure."""
        last_pass, reach = max(self.evidence.passes), self._first_failing - self._safe
        tried = (at for at in self.evidence.failing if reach <= at - last_pass <= 2 * reach)
        return next(tried, last_pass + reach)

    def needed(self) -> list[WantedRuns]:
        if self._nearer:
            return [(self._nearer, 1)]
        repeats = self.evidence.hints.repeats
        return [
            (testable_near(self.evidence, self._failing), max(_FAILING_RUNS, repeats)),
            (self._safe, max(_SAFE_RUNS, repeats)),
        ]

    @property
    def is_established(self) -> bool:
        return not open_ends(self.evidence) and not self.evidence.lacking(self.needed())

    def boundaries(self) -> list[Boundary]:
        (failing, _), (safe, _) = self.needed()
        note = "between these values the peak is so close to the limit that chance decides"
        return [self._boundary(Status.BAND, safe, failing, note, [safe + 1, failing])]

    def fails_at(self, position: int) -> bool | None:
        return False if self.evidence.tested[0] <= position <= self._safe else None
