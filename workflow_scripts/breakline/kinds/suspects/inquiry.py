"""Joins a row's stored trials to the minimiser."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, partial
from typing import Self

from breakline.kinds.case_rows import CaseRow
from breakline.kinds.choosing import Choosing, until_trials_change
from breakline.kinds.labels import with_stragglers
from breakline.kinds.suspects.comparison import compare_accusations
from breakline.kinds.suspects.evidence import Choices, Group, SuspectEvidence, case_of, without
from breakline.kinds.suspects.minimiser import Minimiser
from breakline.model.accusations import Accusation, Culprit, TriedSet
from breakline.model.boundaries import Row, Status, Threshold
from breakline.model.verdicts import Change
from breakline.search.cases import Case, Request, next_cases
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.study.suspects import HOSTS, PIP, names_chosen, spelt_choice

_MOST_TRIALS = 600
_SIDE_BY_SIDE = 8  # sets of hosts, unless the study says otherwise
_TRIALS_BESIDE_BISECTION = 11


class SuspectsRow(CaseRow):
    def __init__(self, store: Store, row: Row, run: str = "") -> None:
        super().__init__(store, row, run, spans_versions=PIP in store.matrix.suspects)
        matrix = store.matrix
        self._items = [(axis, name) for axis, items in matrix.suspects.items() for name in items.names]
        self._numbers = {item: number for number, item in enumerate(self._items)}
        self._cases: dict[str, Case] = {}
        is_on_a_cluster = HOSTS in matrix.suspects and not matrix.calls_a_function
        if is_on_a_cluster and "parallel" not in matrix.study.model_fields_set:
            self.policy = replace(self.policy, parallel=_SIDE_BY_SIDE)

    def names(self, items: Iterable[int]) -> list[str]:
        return [self._items[item][1] for item in items]

    def values(self, case: Case) -> Row:
        chosen = [self._items[item] for item in case]
        return self.row | {
            axis: spelt_choice([name for own, name in chosen if own == axis]) for axis in self.matrix.suspects
        }

    def case(self, values: Row) -> Case:
        return case_of(
            self._numbers[axis, name] for axis in self.matrix.suspects for name in names_chosen(values[axis])
        )

    def case_run_by(self, trial: Measured) -> Case:
        if trial.id not in self._cases:
            self._cases[trial.id] = self.case(trial.values)
        return self._cases[trial.id]

    def labelled(self, trials: list[Measured]) -> list[Measured]:
        return with_stragglers(self.matrix, trials, self.case_run_by)

    def _lacking(self) -> dict[int, str]:
        """Return the hosts that could not be had, each with the reason."""
        return {
            self._numbers[HOSTS, host]: reason
            for trial in self.observed()
            for host, reason in trial.diagnosis.lacking
            if (HOSTS, host) in self._numbers
        }

    @until_trials_change
    def evidence(self) -> SuspectEvidence:
        items = without(range(len(self._items)), self._lacking())
        choices = Choices(items, self.matrix.fewest_places, bool(self.matrix.study.compared_metrics))
        return SuspectEvidence(choices, self.runs(), self.policy.care)

    def proceed(self, request: Request) -> None:
        Minimiser(self.evidence(), request).run()

    def choose(self, count: int, running: list[Row]) -> list[Row]:
        """Sets of hosts that run side by side must have none in common."""
        evidence, busy = self.evidence(), list(map(self.case, running))
        cases = next_cases(self.proceed, count, busy)
        if not evidence.choices.are_places:
            return list(map(self.values, cases))
        taken, disjoint = {item for case in busy for item in case}, []
        for case in cases:
            if taken.isdisjoint(case):
                disjoint.append(self.values(case))
                taken.update(case)
        return disjoint

    def is_established(self) -> bool:
        return self.evidence().is_established

    def usual_trials(self) -> int:
        blocks = len(list(self.evidence().blocks()))
        return _TRIALS_BESIDE_BISECTION + len(self._items).bit_length() + blocks

    def likely_trials(self, upcoming: Row) -> list[tuple[Row, float]]:
        """Expect a few runs of all the rest, and the others on the fewest hosts."""
        evidence, left = self.evidence(), self.trials_left()[0]
        if not evidence.choices.are_places:
            return [(upcoming, left)]
        large = min(self.policy.care.confirmations + 2, left)
        smallest = evidence.choices.items[: evidence.choices.at_least]
        return [(self.values(evidence.rest or smallest), large), (self.values(smallest), left - large)]

    def most_trials(self) -> int:
        return self.policy.most_trials(_MOST_TRIALS + 2 * len(self._items))

    def _tried(self, case: Case) -> TriedSet:
        own = self.trials_at(case)
        failed = [each for each in own if each.outcome.is_failure]
        shown = next(iter(failed), own[0])
        runs = sum(each.outcome.is_evidence for each in own)
        return TriedSet(
            self.names(case), shown.values, shown.outcome, shown.diagnosis.cause, shown.id, len(failed), runs
        )

    def _culprit(self, group: Group) -> Culprit:
        evidence = self.evidence()
        weakest = max(group.contrasts, key=lambda item: evidence.risk_for(group, item))
        there, elsewhere = evidence.with_and_without(group, weakest)
        return Culprit(
            names=self.names(group.items),
            axes=[self._items[item][0] for item in group.items],
            inseparable=self.names(group.inseparable),
            failing=self._tried(group.witness),
            passing=self._tried(group.contrasts[weakest]),
            with_them=(there.failures, there.runs),
            without_them=(elsewhere.failures, elsewhere.runs),
            confidence=math.floor(10_000 * (1 - evidence.risk(group))) / 10_000,
        )

    def _failing_anyway(self) -> list[TriedSet]:
        evidence = self.evidence()
        size, rest = evidence.size_that_fails_anyway, set(evidence.rest)
        alike = (case for case in evidence.runs if len(case) == size and set(case) <= rest)
        return [self._tried(case) for case in alike if evidence.of(case).failures]

    def accusation(self) -> Accusation:
        evidence = self.evidence()
        cleared, lacking = evidence.cleared, self._lacking()
        open_cases = (
            case for case in evidence.runs if evidence.of(case).failures and not evidence.holds_a_group(case)
        )
        unexplained = sorted(open_cases, key=len)
        is_open = bool(unexplained) and not evidence.is_established
        untested = {self._items[item][1]: reason for item, reason in lacking.items()}
        if cleared is not None:
            untested |= dict.fromkeys(
                self.names(without(evidence.rest, cleared)), "no set with it could be tested"
            )
        return Accusation(
            row=self.row,
            culprits=list(map(self._culprit, evidence.culprits)),
            doubtful=[self._culprit(each) for each in evidence.groups if each not in evidence.culprits],
            cleared=None if cleared is None else self._tried(cleared),
            failing_anyway=self._failing_anyway(),
            smallest_so_far=self._tried(unexplained[0]) if is_open else None,
            other_failures=list(map(self._tried, unexplained)) if evidence.is_established else [],
            untested=untested,
            is_finished=evidence.is_established,
        )

    def thresholds(self) -> list[Threshold]:
        """Return a line for each culprit, from the set that passes to the one that fails."""
        found, lines = self.accusation(), []
        for culprit in found.culprits:
            axis, failing = culprit.axes[0], culprit.failing
            ends, note = (culprit.passing.values[axis], failing.values[axis]), " with ".join(culprit.names)
            lines.append(
                self.threshold_at(
                    failing.values, axis, Status.FOUND, ends, failing.outcome, f"culprit: {note}"
                )
            )
        line = partial(self.threshold_at, self.row, next(iter(self.matrix.suspects)))
        if not found.is_finished:
            lines.append(line(Status.INCOMPLETE))
        elif found.failing_anyway:
            lines.append(
                line(Status.ALL_FAIL, outcome=found.failing_anyway[0].outcome, note="no item is singled out")
            )
        return lines or [line(Status.ALL_PASS)]

    def compare(self, before: Self, level: float) -> list[Change]:
        return [
            compare_accusations(
                before.accusation(), self.accusation(), set(self.names(self.evidence().choices.items))
            )
        ]


class SuspectsInquiry(Choosing[SuspectsRow]):
    row_type = SuspectsRow
    varies_allocation = True

    @cached_property
    def accusations(self) -> list[Accusation]:
        return [row.accusation() for row in self.rows if row.observed()]


INQUIRY = SuspectsInquiry
