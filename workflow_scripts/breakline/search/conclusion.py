"""What the values tried so far show: the simplest hypothesis that agrees with every trial.

A claim needs the trials that its hypothesis names and no others, whatever the strategy would try next.
So a better strategy changes no stored answer, but a stricter standard here would.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

from breakline.model.boundaries import Boundary, FailureKind, Observation, Status
from breakline.model.outcomes import Outcome
from breakline.search.chance import Chance, rates_between
from breakline.search.early_ends import seconds_for_a_look, steering
from breakline.search.evidence import Bracket, Evidence
from breakline.search.memory_scatter import MemoryScatter
from breakline.search.pattern import Pattern
from breakline.search.policy import CARE
from breakline.search.skips import is_closed, is_likely_skipped, skips_note, testable_near
from breakline.search.space import Hints, Space
from breakline.search.steps import Steps, between, neighbours
from breakline.units import plural

Hypothesis = Steps | Pattern | Chance

_STRAYS_NAMED = 5
_DOUBTS_SETTLED = 2


class Reading:
    def __init__(self, space: Space, seen: Sequence[Observation], hints: Hints) -> None:
        """Where the rest of the range was too dear to try, it speaks of the part that was tried."""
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

    @cached_property
    def boundaries(self) -> list[Boundary]:
        """In ascending order; `incomplete` ones if the trials do not establish them."""
        found = []
        for hypothesis in self.hypotheses:
            first, *others = hypothesis.boundaries() if hypothesis.is_established else _so_far(hypothesis)
            if first.status is not Status.INCOMPLETE:
                first = first if isinstance(hypothesis, Chance) else with_strays(first, hypothesis.evidence)
                first = _with_untested(first, hypothesis)
            found += [first, *others]
        found.sort(key=lambda boundary: boundary.fails_at or 0)
        found[0] = found[0].noting(skips_note(self.evidence))
        if gaps := _gaps_in_whole_runs(self.evidence):
            ends = tuple(map(self.evidence.space.value, (gaps[0][0], gaps[-1][1])))
            found[0] = replace(found[0], only_short_runs=ends)
        if self.is_cut_short:
            space = self.evidence.space
            side = f"above {space.words(space.last)}"
            if space.low > self.whole.space.low:
                side = f"below {space.words(0)}"
            found[0] = found[0].noting(f"no value {side} was tried, to save time")
            found = [replace(each, tried_span=(space.low, space.high)) for each in found]
        return found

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
        """As measured, or as the hypotheses imply. None where they do not say."""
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
            is_unsure = any(low < position < high for low, high in _gaps_in_whole_runs(whole))
            return None if is_unsure else Outcome.PASS
        outcomes = {
            evidence.kind(at).outcome
            for fails, evidence in verdicts
            if fails
            for at in [at for at in neighbours(evidence, position) if evidence.fails(at)] or evidence.failing
        }
        return outcomes.pop() if len(outcomes) == 1 else None


def _gaps_in_whole_runs(evidence: Evidence) -> list[Bracket]:
    """Return where trials were ended early, and whole runs lie further apart than a search leaves them."""
    short = evidence.passes.keys() - evidence.whole_passes
    return [
        (low, high)
        for low, high in pairwise(sorted(evidence.whole_passes))
        if any(low < at < high for at in short)
        and evidence.space.octaves(low, high) > CARE[evidence.hints.effort].passing_gap
    ]


def _part_tried(whole: Evidence) -> Space | None:
    """None unless it has both verdicts, and the dear end of the range is untried."""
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
    """One for all failures or, where no few steps will do, one for a kind and others for the rest."""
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


def with_strays(boundary: Boundary, evidence: Evidence) -> Boundary:
    if not evidence.mixed:
        return boundary
    count = sum(evidence.failures[position] for position in evidence.mixed)
    named = [f"{evidence.space.words(at)} ({evidence.kind(at)})" for at in evidence.mixed[:_STRAYS_NAMED]]
    note = (
        f"{plural(count, 'one-off failure')} in {count + evidence.passes.total()} runs of values that "
        f"otherwise pass, at {', '.join(named)}{' and others' * (len(evidence.mixed) > _STRAYS_NAMED)}"
    )
    return replace(boundary, strays=tuple(map(evidence.space.value, evidence.mixed))).noting(note)


def _with_untested(boundary: Boundary, hypothesis: Hypothesis) -> Boundary:
    """Add the widest stretch of each verdict in which a window of the other could hide."""
    evidence, space = hypothesis.evidence, hypothesis.evidence.space
    untried = evidence.last + 1 - len(evidence.tested) - len(evidence.skipped)
    if space.is_short:
        return boundary.noting(f"{untried} of the {evidence.last + 1} values not tried" if untried else "")
    whole_runs = [at for at in evidence.tested if at in evidence.whole_passes or evidence.fails(at)]
    gaps = sorted(
        each for each in evidence.gaps(whole_runs) if hypothesis.fails_at(sum(each[1]) // 2) is not None
    )
    widest = {evidence.fails(low): (space.value(low), space.value(high)) for _, (low, high) in gaps}
    return replace(boundary, untested=tuple((fails, *ends) for fails, ends in sorted(widest.items())))


def _so_far(hypothesis: Hypothesis) -> list[Boundary]:
    evidence = hypothesis.evidence
    stopped = f"stopped after {plural(evidence.trials, 'trial')}"

    def unfinished(passing: int | None, failing: int, why: str) -> Boundary:
        return between(evidence, Status.INCOMPLETE, passing, failing).noting(stopped + why)

    if not evidence.tested:
        return [Boundary(Status.INCOMPLETE, note="no trial gave evidence")]
    if not evidence.failures:
        passes_at = evidence.space.value(evidence.tested[-1])
        return [Boundary(Status.INCOMPLETE, passes_at, note=f"{stopped}, none of which failed")]
    if not evidence.passes:
        return [unfinished(None, evidence.failing[0], ", none of which passed")]
    if isinstance(hypothesis, Chance) or not evidence.flips:
        # Under chance a pass vouches for nothing, so there is no passing side to report.
        first, last = min(evidence.failures), max(evidence.failures)
        rates = rates_between(evidence, [first, last + 1])
        return [replace(unfinished(None, first, "; repeats disagree"), rates=rates)]
    if isinstance(hypothesis, Pattern):
        return [unfinished(*evidence.sides(evidence.flips[0]), "; passes and failures alternate")]
    stages = {True: ", before the last checks", False: ", before the bracket closed"}
    return [unfinished(*evidence.sides(flip), stages[is_closed(evidence, flip)]) for flip in evidence.flips]
