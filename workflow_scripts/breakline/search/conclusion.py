"""What the values tried so far show: the simplest hypothesis that agrees with every trial.

A claim needs the trials that its hypothesis names and no others, whatever the strategy would try next.
So a better strategy changes no stored answer, but a stricter standard here would.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from breakline.model.boundaries import FailureKind, Observation
from breakline.model.outcomes import Outcome
from breakline.search.chance import Chance
from breakline.search.early_ends import seconds_for_a_look, steering
from breakline.search.evidence import Bracket, Evidence
from breakline.search.memory_scatter import MemoryScatter
from breakline.search.pattern import Pattern
from breakline.search.policy import CARE
from breakline.search.skips import is_closed, is_likely_skipped, testable_near
from breakline.search.space import Hints, Space
from breakline.search.steps import Steps, neighbours

Hypothesis = Steps | Pattern | Chance

_DOUBTS_SETTLED = 2


class Reading:
    def __init__(self, space: Space, seen: Sequence[Observation], hints: Hints) -> None:
        """Fit the hypotheses, only to the part that was tried if the rest was too expensive."""
        self.look = seconds_for_a_look(seen) if hints.may_end_early and not hints.prior.expected else None
        self._short_runs = {each.value for each in seen if each.ended_early}
        seen = steering(seen)
        self.whole = self.evidence = Evidence(space, seen, hints)
        if part := _part_tried(self.whole):
            self.evidence = Evidence(part, seen, hints)
        self.hypotheses = _explain(self.evidence)
        if part and not any(isinstance(each, Chance) or each.evidence.flips for each in self.hypotheses):
            self.evidence, self.hypotheses = self.whole, _explain(self.whole)

    @property
    def is_cut_short(self) -> bool:
        return self.evidence is not self.whole

    @property
    def is_established(self) -> bool:
        return all(hypothesis.is_established for hypothesis in self.hypotheses)

    def early_end(self, value: int) -> float | None:
        """Return the seconds after which a trial may be ended. The pass that an answer names runs whole."""
        whole, position = self.whole, self.whole.space.floor(value)
        if self.look and position == whole.last:
            return self.look
        is_named = any(position in flip and is_closed(whole, flip) for flip in whole.flips)
        return None if is_named and position not in whole.whole_passes else whole.costs.early_end(position)

    def in_doubt(self) -> list[int]:
        """Return the roundest values that passed a short run, and are now taken to fail late."""
        if not any(each.forbids_early_ends for each in self.whole.seen):
            return []
        failing = [value for value in self._short_runs if self.outcome_at(value) not in (None, Outcome.PASS)]
        return sorted(failing, key=lambda value: (-(value & -value), value))[:_DOUBTS_SETTLED]

    @property
    def is_chancy(self) -> bool:
        return any(isinstance(hypothesis, Chance) for hypothesis in self.hypotheses)

    def outcome_at(self, value: int) -> Outcome | None:
        """Return the outcome as measured or as the hypotheses imply, or None where they do not say."""
        whole = self.evidence
        if (
            (position := whole.space.position(value)) is None
            or not whole.tested
            or is_likely_skipped(whole, position)
        ):
            return None
        if whole.fails(position) and not self.is_chancy:
            return whole.kind(position).outcome
        verdicts = [(each.fails_at(position), each.evidence) for each in self.hypotheses]
        if all(fails is False for fails, _ in verdicts):
            is_unsure = any(low < position < high for low, high in gaps_in_whole_runs(whole))
            return None if is_unsure else Outcome.PASS
        outcomes = {
            evidence.kind(at).outcome
            for fails, evidence in verdicts
            if fails
            for at in [at for at in neighbours(evidence, position) if evidence.fails(at)] or evidence.failing
        }
        return outcomes.pop() if len(outcomes) == 1 else None


def gaps_in_whole_runs(evidence: Evidence) -> list[Bracket]:
    """Return where trials were ended early, and whole runs lie further apart than a search leaves them."""
    short = evidence.passes.keys() - evidence.whole_passes
    return [
        (low, high)
        for low, high in pairwise(sorted(evidence.whole_passes))
        if any(low < at < high for at in short)
        and evidence.space.octaves(low, high) > CARE[evidence.hints.effort].passing_gap
    ]


def _part_tried(whole: Evidence) -> Space | None:
    """Return the part that was tried, if it has both verdicts and the expensive end is untried."""
    space, costs = whole.space, whole.costs
    if not (whole.passes and whole.failures and len(whole.tested) > 1 and space.has_sizes):
        return None
    # A usage error is not the failure that is sought.
    if all(kind.is_rejection for kinds in whole.kinds.values() for kind in kinds):
        return None
    if not costs.matter or whole.hints.effort == "thorough":
        return None
    dear_end = testable_near(whole, 0 if costs.fall_with_the_value else space.last)
    if dear_end in whole.latest or dear_end in whole.skips:
        return None
    if not costs.fall_with_the_value:
        return replace(space, high=space.value(whole.tested[-1]))
    return replace(space, low=space.value(whole.tested[0]))


def _simplest(evidence: Evidence) -> Hypothesis:
    counted = Chance.fit(evidence) or Steps.fit(evidence) or Pattern(evidence)
    if not (scatter := MemoryScatter.fit(evidence)):
        return counted
    is_counted_better = isinstance(counted, Chance) or not scatter.is_established
    return counted if counted.is_established and is_counted_better else scatter


def _explain(evidence: Evidence) -> list[Hypothesis]:
    """Return one hypothesis for all failures or, where no few steps will do, one for each kind."""
    together = _simplest(evidence)
    kinds = Counter(kind for found in evidence.kinds.values() for kind in found)
    if isinstance(together, Steps) or len(kinds) < 2:
        return [together]

    def only(chosen: set[FailureKind]) -> Evidence:
        return Evidence(evidence.space, evidence.seen, evidence.hints, chosen)

    if sum(len(set(found)) > 1 for found in evidence.kinds.values()) > 1:
        return [together]  # the kind is itself a matter of chance
    apart = {kind: _simplest(only({kind})) for kind in kinds}
    kind = min(apart, key=lambda kind: isinstance(apart[kind], Steps))
    parts = [apart[kind], *_explain(only(set(kinds) - {kind}))]
    is_clearer = all(part.evidence.failing or isinstance(part, Chance) for part in parts)
    return parts if is_clearer and sum(isinstance(part, Chance) for part in parts) < 2 else [together]
