"""The hypothesis that passes and failures alternate, alike in every run: by a rule, or in a ragged zone."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from breakline.search.evidence import Bracket, Evidence
from breakline.search.rules import Rule, fitting_rules, fitting_wrap
from breakline.search.skips import is_closed, open_ends

STEADY = 6  # values that agree beyond the zone, before it is said to end
_REPEATS = 12  # that rule out chance, which looks the same at first


@dataclass(frozen=True)
class Scoped:
    """This is a rule, with the positions between which it agrees with every trial."""

    rule: Rule
    start: int
    end: int
    edges: list[Bracket]  # where it sets in or ends; the outer position contradicts it
    is_convincing: bool  # a few odd values out fit some rule or other, and prove none


@dataclass(frozen=True)
class Pattern:
    evidence: Evidence

    @property
    def repeats_lacking(self) -> int:
        """Count the repeats that are lacking over all positions, since the flips move with the evidence."""
        evidence = self.evidence
        return (4 if evidence.space.is_short else _REPEATS) - (evidence.trials - len(evidence.tested))

    @property
    def is_established(self) -> bool:
        evidence = self.evidence
        if self.scoped and fitting_wrap(evidence) and not is_closed(evidence, evidence.flips[0]):
            return False  # Its answer names the first value that wraps.
        return self.repeats_lacking <= 0 and not open_ends(evidence)

    def candidates(self) -> Iterator[Scoped]:
        """Yield rules for the whole range, then those without its first stretch, its last, or both."""
        evidence, stretches = self.evidence, self.evidence.stretches
        for left, right in ((0, 0), (1, 0), (0, 1), (1, 1))[: 1 if evidence.space.is_short else 4]:
            tested = [at for stretch in stretches[left : len(stretches) - right] for at in stretch]
            for rule in fitting_rules(evidence, tested):
                wrong = [
                    at for at in evidence.tested if rule.fails(evidence.space.value(at)) != evidence.fails(at)
                ]
                edges = [(at, tested[0]) for at in wrong if at < tested[0]][-1:]
                edges += [(tested[-1], at) for at in wrong if at > tested[-1]][:1]
                # A pattern amid values that all agree is likelier one patch of a ragged zone.
                is_patch = (
                    left
                    and right
                    and evidence.fails(evidence.tested[0]) == evidence.fails(evidence.tested[-1])
                )
                if len(edges) == left + right and not is_patch:
                    failing = sum(map(evidence.fails, tested))
                    is_convincing = (
                        min(failing, len(tested) - failing) >= (2 if rule.family.is_plain else 4) + right * 2
                    )
                    start, end = tested[0] if left else 0, tested[-1] if right else evidence.last
                    yield Scoped(rule, start, end, edges, is_convincing)

    @cached_property
    def scoped(self) -> Scoped | None:
        if found := next((each for each in self.candidates() if each.is_convincing), None):
            return found
        wrap = fitting_wrap(self.evidence)
        return wrap and Scoped(wrap[0], 0, self.evidence.last, [], is_convincing=True)

    @property
    def zone(self) -> Bracket:
        """Return the stretch from the first change to the last, or to an end with too few values beyond."""
        first, *_, last = self.evidence.stretches
        low, high = self.evidence.flips[0][1], self.evidence.flips[-1][0]
        return (
            low if len(first) >= STEADY or not self.evidence.fails(first[0]) else first[0],
            high if len(last) >= STEADY else last[-1],
        )

    def fails_at(self, position: int) -> bool | None:
        evidence = self.evidence
        if position in evidence.latest:
            return evidence.fails(position)
        if scoped := self.scoped:
            by_rule = scoped.rule.fails(evidence.space.value(position))
            if scoped.start <= position <= scoped.end:
                return by_rule
            low, high = scoped.edges[0 if position < scoped.start else -1]
            beyond = evidence.fails(low if position < scoped.start else high)
            return None if low < position < high and by_rule != beyond else beyond
        # A zone's edges are uncertain, and failures that are rare in it may be as common outside.
        low, high = self.zone
        inside = [evidence.fails(at) for at in evidence.tested if low <= at <= high]
        outer = evidence.stretches[0 if position < low else -1]
        margin = min(high - low, abs(evidence.space.value(low if position < low else high))) // 2
        is_clear = not low - margin <= position <= high + margin and outer[0] < position < outer[-1]
        surprise = len(outer) * inside.count(not evidence.fails(outer[0])) / len(inside)
        return evidence.fails(outer[0]) if is_clear and surprise > STEADY else None
