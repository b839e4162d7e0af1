"""Which suspects the runs so far accuse, whatever procedure chose them. A case is a sorted set of items."""

import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product

from breakline import tuning
from breakline.analysis.significance import fisher_greater
from breakline.model.outcomes import Outcome
from breakline.search.cases import Case, RunsByCase
from breakline.search.policy import Care
from breakline.search.sameness import Failure
from breakline.search.tallies import Tally, tallies_of

MOST_RISK = 0.01  # of accusing an item whose runs failed by chance
SETS_FOR_ANY = 6  # of one size that must all fail, before no host is said to matter
_MOST_LUCK = 0.02
_MOST_OVERLAPS = 8  # sets that are tried for further groups that share an item with a known one
_BLOCKS_RUN_TWICE = 4  # which tells the noise


def case_of(items: Iterable[int]) -> Case:
    return tuple(sorted(set(items)))


def without(case: Iterable[int], items: Collection[int]) -> Case:
    return case_of(set(case) - set(items))


def _may_be_luck(tally: Tally, rate: float) -> bool:
    """Tell whether a set that has failed would often pass as much if it had the fault, at this rate."""
    chances = (
        math.comb(tally.runs, count) * Tally(count, tally.runs - count).likelihood(rate)
        for count in range(tally.failures + 1)
    )
    return tally.failures > 0 and sum(chances) > _MOST_LUCK


@dataclass(frozen=True)
class Choices:
    """This is what a trial may be given."""

    items: Case
    at_least: int = 0  # above 0 for hosts and GPUs, without which nothing runs
    compares_peers: bool = False  # whether a set may be slow beside others of its size

    @property
    def are_places(self) -> bool:
        return self.at_least > 0


@dataclass(frozen=True)
class Group:
    """These items fail together."""

    items: Case
    witness: Case  # the set that fails: these, and any that they cannot run without
    contrasts: dict[int, Case]  # for each item, a like set without it that passes
    inseparable: Case  # of its items, those without which the others could not be tested
    counted: frozenset[Failure]


class SuspectEvidence:
    def __init__(self, choices: Choices, runs: RunsByCase, care: Care) -> None:
        self.choices, self.runs, self._care = choices, runs, care
        failures = {run.failure for own in runs.values() for run in own if run.failure}
        of_bad_side = {run.failure for run in runs.get(choices.items, ())}
        self._reported = list(filter(None, of_bad_side))
        self._failures = frozenset(filter(self._counts, failures))
        self._tallies = tallies_of(runs, self._failures)

    def _counts(self, failure: Failure) -> bool:
        """Another error than the bad side's is a fault of the mix. A bad host may fail in any way."""
        if self.choices.are_places or failure.is_among(self._reported):
            return True
        alike = {Outcome.ERROR, *(each.outcome for each in self._reported)} if self._reported else ()
        return not failure.is_clash and failure.outcome not in alike

    def of(self, case: Case) -> Tally:
        """Return the tally of a set, with failures of any kind."""
        return self._tallies.get(case) or Tally(0, 0)

    def is_blocked(self, case: Case) -> bool:
        return len(case) < self.choices.at_least or (case in self.runs and case not in self._tallies)

    def counted_at(self, case: Case) -> frozenset[Failure]:
        """Return the failures that stand for that of this case. A bad host may fail in any way."""
        if self.choices.are_places:
            return self._failures
        own = [run.failure for run in self.runs.get(case, ()) if run.failure in self._failures]
        return frozenset(filter(None, [max(own, key=own.count, default=None)]))

    @cached_property
    def _clear(self) -> list[Case]:
        """Return the sets that pass, the smallest first."""
        clear = (
            case
            for case, tally in self._tallies.items()
            if tally.passes > max(1, tuning.PASSES_PER_ACCIDENT * tally.failures) and not tally.is_repeating
        )
        return sorted(clear, key=len)

    def is_clear(self, case: Case) -> bool:
        return case in self._clear

    # The groups

    @cached_property
    def groups(self) -> list[Group]:
        """Return all groups that the runs single out, however weakly."""
        found: list[Group] = []
        for case in sorted((case for case, tally in self._tallies.items() if tally.is_repeating), key=len):
            is_explained = any(set(each.items) <= set(case) for each in found)
            if case and not is_explained and (group := self._group_in(case)):
                found.append(group)
        return sorted(found, key=lambda each: each.items)

    def _group_in(self, witness: Case) -> Group | None:
        counted = self.counted_at(witness)
        tallies = tallies_of(self.runs, counted)
        if not tallies[witness].is_repeating:
            return None
        failing = [case for case, tally in tallies.items() if tally.failures and case not in self._clear]
        untestable = {item for item in witness if self._is_untestable(without(witness, [item]), tallies)}
        contrasts = self._contrasts(witness, untestable)
        inseparable = []
        for item in without(witness, contrasts):
            if not self.choices.are_places and item not in untestable:
                return None
            if not any(self._does_without(case, item, witness, contrasts) for case in failing):
                inseparable.append(item)
        if inseparable and self.choices.are_places:
            return None
        if inseparable and (beside := self._clear_beside(contrasts, inseparable)) is not None:
            contrasts = contrasts | dict.fromkeys(inseparable, beside)
        items = case_of([*contrasts, *inseparable])
        return Group(items, witness, contrasts, case_of(inseparable), counted) if contrasts else None

    def _is_untestable(self, case: Case, tallies: Collection[Case]) -> bool:
        """Tell whether a set was skipped, or failed in another way."""
        return case in self.runs and case not in tallies

    def _contrasts(self, witness: Case, untestable: Collection[int]) -> dict[int, Case]:
        """Return a passing set for each item that it lacks. Hosts are swapped, since fewer might pass."""
        contrasts: dict[int, Case] = {}
        with_all = [tally for case, tally in self._tallies.items() if set(witness) <= set(case)]
        rate = sum(each.failures for each in with_all) / sum(each.runs for each in with_all)
        for case in self._clear:
            missing = without(witness, case)
            if len(missing) != 1 or _may_be_luck(self.of(case), rate):
                continue
            if self.choices.compares_peers and self.choices.are_places:
                is_like = len(case) == len(witness)
            elif self.choices.are_places:
                is_like = len(case) >= len(witness)
            else:
                is_like = len(case) < len(witness) or missing[0] in untestable
            if is_like:
                contrasts.setdefault(missing[0], case)
        return contrasts

    def _does_without(self, failing: Case, item: int, witness: Case, needed: Collection[int]) -> bool:
        """Tell whether this set shows that the `needed` items fail without that one."""
        if item in failing or not needed or not set(needed) <= set(failing):
            return False
        if not self.choices.are_places:
            return True
        others = set(failing) - set(needed)
        passed = (case for case, tally in self._tallies.items() if tally.passes > tally.failures)
        return len(failing) == len(witness) and any(others <= set(case) for case in passed)

    def _clear_beside(self, needed: Collection[int], inseparable: Collection[int]) -> Case | None:
        like = (
            case for case in self._clear if set(needed) <= set(case) and set(inseparable).isdisjoint(case)
        )
        return next(like, None)

    def holds_a_group(self, case: Case) -> bool:
        return any(set(each.items) <= set(case) for each in self.groups)

    # How sure they are

    def with_and_without(self, group: Group, item: int) -> tuple[Tally, Tally]:
        """Tally the runs with the whole group, and those that lack only this item of it."""
        fellows = set(group.items) - {item, *(group.inseparable if item in group.inseparable else ())}
        others = [set(each.items) for each in self.groups if each is not group]
        is_slow = any(run.outcome is Outcome.SLOW for run in self.runs[group.witness])
        needs_peers = is_slow and self.choices.compares_peers and self.choices.are_places
        sums = {True: Tally(0, 0), False: Tally(0, 0)}
        for case, tally in tallies_of(self.runs, group.counted).items():
            chosen = set(case)
            if not fellows <= chosen or any(each <= chosen for each in others):
                continue
            if not needs_peers or len(case) == len(group.witness):
                so_far = sums[item in chosen]
                sums[item in chosen] = Tally(so_far.failures + tally.failures, so_far.passes + tally.passes)
        return sums[True], sums[False]

    def risk_for(self, group: Group, item: int) -> float:
        return self.risk_of(*self.with_and_without(group, item))

    def risk_of(self, there: Tally, elsewhere: Tally) -> float:
        """Return the chance that luck singles out an item as clearly: Fisher's p times the items."""
        chance = fisher_greater(there.failures, there.runs, elsewhere.failures, elsewhere.runs)
        return min(chance * len(self.choices.items), 1)

    def risk(self, group: Group) -> float:
        return max(self.risk_for(group, item) for item in group.contrasts)

    @cached_property
    def culprits(self) -> list[Group]:
        return [each for each in self.groups if self.risk(each) <= MOST_RISK]

    # The rest

    @cached_property
    def rest(self) -> Case:
        return without(self.choices.items, [item for each in self.groups for item in each.items])

    @cached_property
    def passes_for_the_rest(self) -> int:
        """Return the passes that rule out a culprit of one run in two, or as rare as one that was found."""
        if not self.groups:
            return (self._care.attempts + 1) // 2
        rate = min((tally := self.of(each.witness)).failures / tally.runs for each in self.groups)
        by_rate = math.ceil(math.log(MOST_RISK) / math.log(1 - rate)) if rate < 1 else 0
        least = self._care.confirmations if self.choices.are_places else max(self._care.confirmations - 1, 2)
        return max(least, min(by_rate, 2 * self._care.attempts))

    def blocks(self) -> Iterator[tuple[Case, int]]:
        """Yield sets of one size that cover the rest, each with the runs that it needs."""
        size, items = self.choices.at_least, self.choices.items
        if not (self.choices.compares_peers and self.choices.are_places) or len(self.rest) < size:
            return
        for number, start in enumerate(range(0, len(items), size)):
            if own := [item for item in items[start : start + size] if item in self.rest]:
                filled = [*own, *without(self.rest, own)][:size]
                yield case_of(filled), 2 if number < _BLOCKS_RUN_TWICE else 1

    def overlapping(self) -> list[Case]:
        """Return the largest sets without a known group. They hold any group that overlaps with one."""
        if not 1 < math.prod(len(each.items) for each in self.groups) <= _MOST_OVERLAPS:
            return []
        return [without(self.choices.items, out) for out in product(*(each.items for each in self.groups))]

    def has_passed(self, case: Case, runs: int) -> bool:
        """Tell whether a set has passed so many runs, apart from strays."""
        tally = self.of(case)
        if tally.failures and not self.groups and tally.runs < tuning.RUNS_OF_A_SOLE_FAILURE:
            return False  # it may be all that a rare culprit shows
        return tally.passes >= runs and not tally.is_repeating and not tally.may_yet_repeat

    @cached_property
    def cleared(self) -> Case | None:
        """Return the rest if it passes or, if it cannot be tested, the largest part of it that does."""
        if not self.is_blocked(self.rest):
            return self.rest if self.has_passed(self.rest, self.passes_for_the_rest) else None
        parts = (case for case in self._tallies if set(case) <= set(self.rest))
        return max(
            (case for case in parts if self.has_passed(case, self.passes_for_the_rest)), key=len, default=None
        )

    @cached_property
    def size_that_fails_anyway(self) -> int | None:
        """Return a number of hosts that fails whichever they are, or 0 if the good side fails."""
        if not self.choices.are_places:
            is_alike = bool(self.counted_at(()) & self.counted_at(self.rest))
            return 0 if self.of(()).is_repeating and is_alike else None
        free = {case: tally for case, tally in self._tallies.items() if set(case) <= set(self.rest)}
        failing = [case for case, tally in free.items() if tally.failures]
        is_chancy = any(tally.failures and tally.passes for tally in free.values())
        passing = [
            case for case in free if self.has_passed(case, self.passes_for_the_rest if is_chancy else 1)
        ]
        for size in sorted(set(map(len, failing))):
            needed = min(SETS_FOR_ANY, math.comb(len(self.rest), size))
            if sum(len(case) == size for case in failing) < needed:
                continue
            if any(len(case) >= size for case in passing):
                continue
            one_fewer = sum(len(case) == size - 1 and not tally.failures for case, tally in free.items())
            if size == self.choices.at_least or one_fewer >= (size if size == len(self.rest) else 1):
                return size
        return None

    @property
    def is_established(self) -> bool:
        if len(self.culprits) < len(self.groups):
            return False
        if self.size_that_fails_anyway is not None:
            return True
        is_nothing_left = bool(self.groups) and len(self.rest) < self.choices.at_least
        blocks_pass = all(self.has_passed(case, 1) or self.is_blocked(case) for case, _ in self.blocks())
        return blocks_pass and (self.cleared is not None or is_nothing_left)
