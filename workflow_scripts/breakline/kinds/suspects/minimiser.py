"""Chooses the sets to try: finds a failing one without known culprits, and makes it as small as can be.

It only ever moves on to a set that has failed. So a pass by luck, or a set that cannot be tested, leaves an
innocent item in for a while, and never loses the culprit.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, combinations, islice

from breakline.kinds.suspects.evidence import MOST_RISK, SETS_FOR_ANY, SuspectEvidence, case_of, without
from breakline.search.cases import Case, Request
from breakline.search.minimising import needed_items, shortest_start
from breakline.search.tallies import BESIDE_AN_ANSWER, ON_THE_WAY, RUNS_FOR_A_RATE, Tallies, Tally

LARGEST_GROUP = 12
_MOST_LEFT_OUT = 20  # items of one set, so that it can be tested
_STAND_INS = 4  # for a set that cannot be
_FAILURES_BEYOND_DOUBT = 4
_MOST_PAIRS = 15
_MOST_RUNS = 60  # of one set


class _Hunt:
    """It looks for one group, in a set that fails and holds no known one."""

    def __init__(self, evidence: SuspectEvidence, pool: Case, request: Request) -> None:
        self._evidence, self._pool, self._request = evidence, pool, request
        runs = {case: own for case, own in evidence.runs.items() if not evidence.holds_a_group(case)}
        self._tallies = Tallies(runs, lambda _: False, pool, evidence.counted_at(pool))
        self._good: Case = ()  # a set that passes; its hosts make up the number in a smaller one

    def run(self) -> None:
        if self._tallies.is_chancy and self._evidence.of(self._pool).runs < RUNS_FOR_A_RATE:
            self._request(self._pool, likely=True)
        group = self._among_places() if self._evidence.choices.are_places else self._among_changes()
        if group and self._fails(group):
            self._show_again(self._filled(group))
            self._clear_contrasts(group)
        if self._tallies.is_chancy and not self._request.guesses:
            self._doubt_the_way()

    def _clear_contrasts(self, group: Sequence[int]) -> None:
        """A set that lacks one item may have failed once in another way, which further passes outweigh."""
        for case in (self._filled(without(group, [item])) for item in group):
            tally = self._evidence.of(case)
            if tally.passes and tally.may_yet_repeat and not self._evidence.is_clear(case):
                self._request(case, likely=False)

    def _doubt_the_way(self) -> None:
        """Repeat the least certain failure on a way that led to no group, since it may be a stray."""
        failing = (case for case in self._tallies.by_case if self._tallies.fails(case))
        least_shown = min(
            failing, key=lambda case: (self._tallies.of(case).failures, len(case)), default=None
        )
        if least_shown is None or self._evidence.size_that_fails_anyway is not None:
            return
        if self._tallies.of(least_shown).failures < _FAILURES_BEYOND_DOUBT:
            self._show_once_more(least_shown)

    def _filled(self, items: Sequence[int]) -> Case:
        spares = [item for item in self._good if item not in items]
        return case_of([*items, *spares[: max(len(self._good) - len(items), 0)]])

    def _fails(self, items: Sequence[int]) -> bool | None:
        return self._tallies.ask(self._filled(items), self._request)

    def _surely_fails(self, items: Sequence[int]) -> bool | None:
        return self._tallies.ask(self._filled(items), self._request, likely=False, risk=BESIDE_AN_ANSWER)

    def _confirm(self, items: Sequence[int]) -> None:
        self._tallies.ask(self._filled(items), self._request, likely=True, runs=2)

    def _show_again(self, case: Case) -> None:
        if not self._tallies.of(case).is_repeating:
            self._show_once_more(case)

    def _show_once_more(self, case: Case) -> None:
        if len(self._evidence.runs.get(case, ())) < _MOST_RUNS:
            self._request(case, likely=True)

    def _minimal(self, group: Sequence[int]) -> list[int]:
        """Drop items until the group passes, or cannot be tested, without any one of them."""
        for item in group:
            if len(group) > 1 and self._surely_fails(fewer := without(group, [item])):
                return self._minimal(fewer)
        return list(group)

    def _among_changes(self) -> list[int] | None:
        if self._fails([]):
            self._show_again(())
            return None
        group = needed_items(self._pool, self._fails, self._confirm, LARGEST_GROUP)
        while group:
            group = self._minimal(group)
            bound = [item for item in group if self._surely_fails(without(group, [item])) is None]
            # Some items go only together, as jax and jaxlib do.
            together = [bound, *islice(combinations(bound, 2), _MOST_PAIRS)] if len(bound) > 1 else []
            fewer = (without(group, out) for out in together)
            if not (smaller := next(filter(self._surely_fails, fewer), None)):
                for item in bound:
                    self._go_round(group, item)
                return group
            group = list(smaller)
        return None

    def _go_round(self, group: Sequence[int], item: int) -> None:
        """The group cannot be tested without this item, but perhaps with another in its place."""
        fewer = without(group, [item])
        stand_ins = [[*fewer, other] for other in without(self._pool, group)[:_STAND_INS]]
        for case in (*stand_ins, without(self._pool, [item])):
            if self._surely_fails(case) is not None:
                return

    def _first_that_fails(self, halves: Sequence[Sequence[int]]) -> Sequence[int] | None:
        """Where runs disagree, a failure tells far more than a pass, so the halves run in turn."""
        cases = [self._filled(half) for half in halves]
        for half, case in zip(halves, cases, strict=True):
            if self._has_failed(case):
                return half
        if undecided := [
            case for case in cases if not self._tallies.is_clear(case) and not self._tallies.is_blocked(case)
        ]:
            self._show_once_more(min(undecided, key=lambda case: len(self._evidence.runs.get(case, ()))))
        return None

    def _has_failed(self, case: Case) -> bool:
        """In a race one failure is enough to go on with."""
        if self._tallies.is_race and self._tallies.of(case).may_yet_repeat:
            return self._tallies.of(case).runs < RUNS_FOR_A_RATE or self._tallies.of(case).failures > 1
        return self._tallies.fails(case)

    def _halved(self) -> Sequence[int]:
        """Return a failing set, by halving. This bets on a single culprit, and takes few nodes."""
        failing: Sequence[int] = self._pool
        suspected = failing
        while len(suspected) > 1:
            first, second = suspected[: len(suspected) // 2], suspected[len(suspected) // 2 :]
            if self._tallies.is_race:
                if not (half := self._first_that_fails([first, second])):
                    return failing
                failing = suspected = half
            elif self._fails(first):
                failing = suspected = first
            else:
                suspected = second
        return suspected if self._fails(suspected) else failing

    def _among_places(self) -> list[int] | None:
        least = self._evidence.choices.at_least
        if not self._find_good_set(least, avoiding=()):
            return None
        failing = self._halved()
        failing = failing[: shortest_start([], failing, self._fails)]
        if len(failing) > least and self._is_their_number(failing):
            return None
        if not (group := needed_items(failing, self._fails, self._confirm, LARGEST_GROUP)):
            return None
        group = self._minimal(group)
        first = self._filled(group)
        if len(first) == 1:
            return None if self._surely_fails([]) else group
        # Each host in turn gives way to one that is known to be good.
        if not self._find_good_set(len(first), avoiding=[*without(first, group), *group]):
            return None
        if not self._fails(group):
            group = list(first)
        group = self._minimal(group)
        if self._surely_fails([]):
            return None
        good = self._good
        for spare in without(set(first) & set(self._filled(group)), group):
            self._surely_fails([*group, *[item for item in good if item != spare]][: len(first)])
        return group

    def _is_their_number(self, failing: Sequence[int]) -> bool:
        """Tell whether these hosts fail by their number: with another last one, and on any so many."""
        others = without(self._evidence.rest, failing)
        if not others or not self._fails([*failing[:-1], others[-1]]):
            return False
        return not self._passing_set(len(failing), avoiding=failing)

    def _find_good_set(self, size: int, avoiding: Sequence[int]) -> bool:
        self._good = self._passing_set(size, avoiding)
        return bool(self._good)

    def _passing_set(self, size: int, avoiding: Sequence[int]) -> Case:
        """Find a passing set of this size, or return none. The last of `avoiding` is avoided most."""
        order = [*reversed(without(self._evidence.rest, avoiding)), *avoiding]
        starts = (turn * size % len(order) for turn in range(SETS_FOR_ANY))
        in_turn = ((order[start:] + order[:start])[:size] for start in starts)
        tried: list[Case] = []
        for items in chain(in_turn, combinations(order, size)):
            if (case := case_of(items)) in tried or len(case) < size:
                continue
            risk = BESIDE_AN_ANSWER if self._tallies.is_chancy and self._evidence.groups else ON_THE_WAY
            if self._tallies.ask(case, self._request, likely=False, risk=risk) is False:
                return tuple(items)
            tried.append(case)
            if len(tried) == SETS_FOR_ANY:
                break
        return ()


class Minimiser:
    def __init__(self, evidence: SuspectEvidence, request: Request) -> None:
        self._evidence, self._request = evidence, request

    def run(self) -> None:
        if (pool := next(self._failing_pools(), None)) is not None:
            _Hunt(self._evidence, pool, self._request).run()
        self._make_sure()

    def _is_blocked(self, items: Sequence[int]) -> bool:
        case = case_of(items)
        if len(case) < self._evidence.choices.at_least:
            return False
        if case not in self._evidence.runs:
            self._request(case, likely=False)
        return self._evidence.is_blocked(case)

    def _testable_part(self, pool: Case) -> Case | None:
        for _ in range(_MOST_LEFT_OUT):
            if len(pool) < self._evidence.choices.at_least:
                return None
            if not self._is_blocked(pool):
                return pool
            if self._is_blocked([]) or not pool:
                return None
            pool = without(pool, [pool[shortest_start([], pool, self._is_blocked) - 1]])
        return None

    def _fails(self, pool: Case, passes: int) -> bool:
        tally = self._evidence.of(pool)
        if tally.is_repeating or (tally.failures and not tally.passes):
            return True
        # Failures after a pass are a race, or the program has stopped working. The good side tells which.
        if tally.failures and not self._evidence.choices.are_places and () not in self._evidence.runs:
            self._request((), likely=False)
        is_open = not self._evidence.has_passed(pool, passes)
        if (
            is_open
            and not self._evidence.is_blocked(pool)
            and len(self._evidence.runs.get(pool, ())) < _MOST_RUNS
        ):
            self._request(pool, likely=False)
        return False

    def _failing_pools(self) -> Iterator[Case]:
        evidence = self._evidence
        blocks = list(evidence.blocks())
        for block, runs in blocks:  # none is slow before its peers have run
            if len(evidence.runs.get(block, ())) < runs and not evidence.is_blocked(block):
                self._request(block, likely=False)
        yield from (block for block, _ in blocks if self._fails(block, 1))
        rest = self._testable_part(evidence.rest)
        if rest is not None and evidence.choices.compares_peers and not evidence.choices.are_places:
            self._fails((), evidence.passes_for_the_rest // 2)  # the level to compare with
        if rest is not None and self._fails(rest, evidence.passes_for_the_rest):
            yield rest
        yield from (pool for pool in evidence.overlapping() if self._fails(pool, 1))

    def _make_sure(self) -> None:
        evidence = self._evidence
        for group in evidence.groups:
            for item, contrast in group.contrasts.items():
                if evidence.risk_for(group, item) <= MOST_RISK:
                    continue
                there, elsewhere = evidence.with_and_without(group, item)
                # It ends with a pass where it can, which shows too that the program still works.
                would_do = (
                    evidence.risk_of(there, Tally(elsewhere.failures, elsewhere.passes + 1)) <= MOST_RISK
                )
                case = contrast if would_do or elsewhere.runs < there.runs else group.witness
                if len(evidence.runs[case]) < _MOST_RUNS:
                    self._request(case, likely=case == group.witness)
