"""The hypothesis that chance decides only because peak memory varies a little from run to run.

The measured peaks then show where a run is safe. Counting failures would take dozens of runs to show that.
"""

from functools import cached_property

from breakline import tuning
from breakline.model.boundaries import Observation
from breakline.model.outcomes import Outcome
from breakline.search.chance import EDGE_RUNS, Chance
from breakline.search.evidence import Evidence, WantedRuns
from breakline.search.skips import open_ends, testable_in, testable_near

_SAFE_RUNS, _FAILING_RUNS = 3, 2
_NEARLY_FULL = 0.15  # This is the headroom of a pass that still counts towards the safe side.


def _headroom(run: Observation) -> float:
    """Return the share of its tightest memory limit that a run left free."""
    used = (peak / limit for peak, limit in zip(run.memory, run.memory_limits, strict=True) if limit)
    return 1 - max(used, default=0)


def _headrooms(evidence: Evidence) -> dict[int, list[float]]:
    """Return those of the whole passes, by position."""
    found: dict[int, list[float]] = {}
    for run in evidence.seen:
        position = evidence.space.position(run.value)
        if position is not None and run.outcome is Outcome.PASS and not run.ended_early:
            found.setdefault(position, []).append(_headroom(run))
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
        if found._safe < 0 or not found._lucky or not found._peaks_vary_little():
            return None
        return found if found._nearer or found._failing <= evidence.tested[-1] else None

    def _usual_headroom(self, position: int) -> float:
        """Interpolate between the passes on both sides. Beyond the last, the position's own runs tell."""
        below = max(at for at in self._headrooms if at < position)
        above = min((at for at in self._headrooms if at > position), default=position)
        share = (position - below) / (above - below)
        return (1 - share) * max(self._headrooms[below]) + share * max(self._headrooms[above])

    def _peaks_vary_little(self) -> bool:
        """Tell whether no run has shown a peak far above the usual one, by failing or as measured."""
        close, last_pass = tuning.CLOSE_TO_A_LIMIT, self.evidence.space.value(max(self._headrooms))
        is_far_over = any(run.value <= last_pass and _headroom(run) < -close for run in self.evidence.seen)
        inner = sorted(self._headrooms)[1:]
        stands_out = any(self._usual_headroom(at) - min(self._headrooms[at]) > 2 * close for at in inner)
        failed_early = self._usual_headroom(self._first_failing) > close
        return max(map(abs, self._lucky)) <= close and not (is_far_over or stands_out or failed_early)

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
        # Passes a little further down also speak against a rare peak that is far higher than the usual one.
        below = (room for at, own in self._headrooms.items() if at < self._safe for room in own)
        safe_runs = EDGE_RUNS - sum(room < _NEARLY_FULL for room in below)
        return [
            (testable_near(self.evidence, self._failing), max(_FAILING_RUNS, repeats)),
            (self._safe, max(_SAFE_RUNS, safe_runs, repeats)),
        ]

    @property
    def is_established(self) -> bool:
        return not open_ends(self.evidence) and not self.evidence.lacking(self.needed())

    @cached_property
    def band(self) -> tuple[int, int]:
        (failing, _), (safe, _) = self.needed()
        return safe, failing

    def fails_at(self, position: int) -> bool | None:
        if self._failing <= position <= self.evidence.tested[-1]:
            return True
        return False if self.evidence.tested[0] <= position <= self._safe else None
