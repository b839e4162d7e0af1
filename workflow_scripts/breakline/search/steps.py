"""The hypothesis of a few sharp boundaries, or none: a step, a window, a single round value."""

from collections import Counter
from dataclasses import dataclass

from breakline.search.evidence import Evidence, WantedRuns
from breakline.search.landmarks import landmarks, powers
from breakline.search.rules import fitting_rules
from breakline.search.skips import is_closed, open_ends

MOST_BOUNDARIES = 4
FAILING_GAP = 2  # octaves that `all_fail` may leave untested
_FEWEST_VALUES = 6  # behind `all_pass` or `all_fail`
_ISLAND = 3  # fewer values than this are no window


@dataclass(frozen=True)
class Steps:
    evidence: Evidence

    @classmethod
    def fit(cls, evidence: Evidence) -> "Steps | None":
        steps, flips = cls(evidence), len(evidence.flips)
        if flips > MOST_BOUNDARIES:
            return None
        if flips < 2:
            return steps
        if evidence.space.is_short:
            rules = fitting_rules(evidence, evidence.tested)
            return None if any(rule.family.is_plain for rule in rules) else steps
        # To hit one value that differs takes luck, unless it is round, or many others differ too.
        islands, ends = steps.islands, {evidence.tested[0], evidence.tested[-1]}
        inner = [island for island in islands if ends.isdisjoint(island)]
        return steps if len(islands) < 2 and all(map(steps._is_round, inner)) else None

    @property
    def islands(self) -> list[list[int]]:
        """Return the stretches that are known to hold a value or two, and no more."""
        evidence, space = self.evidence, self.evidence.space
        if space.is_short or not evidence.flips:
            return []
        edges = [(-1, evidence.tested[0]), *evidence.flips, (evidence.tested[-1], evidence.last + 1)]
        return [
            stretch
            for stretch, before, after in zip(evidence.stretches, edges, edges[1:], strict=False)
            if len(stretch) < _ISLAND and space.is_narrow(*before) and space.is_narrow(*after)
            if stretch[-1] - stretch[0] < _ISLAND * max(before[1] - before[0], after[1] - after[0]) - 1
        ]

    def _is_round(self, island: list[int]) -> bool:
        space = self.evidence.space
        marks = [mark.position for mark in landmarks(space, self.evidence.hints) if mark.exponent > 5]
        known = [*marks, *powers(space, 10), *(high for _, high in self.evidence.expected)]
        return self.evidence.fails(island[0]) and any(abs(at - island[0]) <= 1 for at in known)

    def needed(self) -> list[WantedRuns]:
        """Return the runs without which nothing is claimed. The last is one that should pass."""
        evidence, repeats = self.evidence, self.evidence.hints.repeats
        if not evidence.flips:
            # A failure that needs luck is likeliest at the top, where one pass proves little.
            top_runs = 4
            if evidence.failing:
                top_runs = 1
            elif evidence.space.is_short or evidence.costs.is_dear(evidence.tested[-1], fails=False):
                top_runs = 2
            return [(evidence.tested[0], repeats), (evidence.tested[-1], max(repeats, top_runs))]
        is_trusted = evidence.hints.prior.from_baseline or evidence.hints.effort == "quick"
        runs = repeats if evidence.is_as_expected and is_trusted else max(repeats, 2)
        needed = Counter({at: 2 for change in evidence.kind_changes or () for at in change})
        for passing, failing in map(evidence.sides, evidence.flips):
            is_scarce = evidence.space.is_short and len(evidence.flips) == 1 and not evidence.is_as_expected
            with_a_whole_run = 0 if passing in evidence.whole_passes else evidence.runs(passing) + 1
            needed |= Counter({failing: runs, passing: max(runs, 3 * is_scarce, with_a_whole_run)})
        return list(needed.items())

    @property
    def is_established(self) -> bool:
        evidence = self.evidence
        brackets = [*evidence.flips, *(evidence.kind_changes or ())]
        if not evidence.tested or open_ends(evidence) or evidence.lacking(self.needed()):
            return False
        if evidence.failing and not evidence.flips and not evidence.space.is_short:
            gaps = evidence.gaps()
            brackets += [
                (low, high)
                for _, (low, high) in gaps
                if evidence.space.octaves(low + 1, high) > FAILING_GAP + 0.01
            ]
        if not evidence.flips and len(evidence.tested) < _FEWEST_VALUES:
            brackets += [gap for _, gap in evidence.gaps()]
        return all(is_closed(evidence, bracket) for bracket in brackets)

    def fails_at(self, position: int) -> bool | None:
        around = neighbours(self.evidence, position)
        verdicts = set(map(self.evidence.fails, around))
        return verdicts.pop() if len(verdicts) == 1 else None


def neighbours(evidence: Evidence, position: int) -> list[int]:
    """Return the nearest tested positions on both sides, or none unless there are both."""
    below = max((at for at in evidence.tested if at <= position), default=None)
    above = min((at for at in evidence.tested if at >= position), default=None)
    return [] if below is None or above is None else [below, above]
