"""Joins a row's stored trials to the cutting of its decks. Its settings are shrunk before that."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Self

from breakline.kinds.choosing import Choosing, ChoosingRow
from breakline.kinds.lines import with_obstacle
from breakline.kinds.reduce.cutting import Cutter, Deck
from breakline.kinds.shrink.evidence import counted_failures
from breakline.kinds.shrink.inquiry import ShrinkRow, of_reported_failure
from breakline.model.boundaries import Row, Status, Threshold
from breakline.model.findings import Reduction, Smallest
from breakline.model.verdicts import Change, Verdict
from breakline.search.cases import Case, Request, Run, next_cases
from breakline.search.policy import CARE
from breakline.search.sameness import DistinctFailures
from breakline.search.tallies import RUNS_FOR_A_RATE, Tallies
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.study.deck_parts import WHOLE, lines_of
from breakline.study.deck_values import file_of, value_at

_MOST_TRIALS, _USUAL_TRIALS = 3000, 60
_TIMES_AS_LONG, _TO_START = 5, 20  # A cut deck may loop for ever, so it gets only so long.


class ReduceRow(ChoosingRow):
    def __init__(self, store: Store, row: Row, run: str = "") -> None:
        super().__init__(store, row, run)
        self.settings = ShrinkRow(store, row, run) if self.ranges else None
        self._whole: Row = dict.fromkeys(self.matrix.reduced, WHOLE)
        self._cuts: list[Row] = [self._whole]  # A case holds a place in this list.
        self._cases: dict[str, Case] = {str(self._whole): (0,)}

    def _start(self) -> Row | None:
        """Return the values at which the decks are cut, once those are known."""
        if not self.settings:
            return self.row
        smallest = self.settings.smallest()
        return self.row | smallest.values if smallest and not self.settings.choose(1, []) else None

    def _case(self, values: Row) -> Case:
        cuts = {file: values[file] for file in self._whole}
        if str(cuts) not in self._cases:
            self._cases[str(cuts)] = (len(self._cuts),)
            self._cuts.append(cuts)
        return self._cases[str(cuts)]

    def _trials_at(self, start: Row) -> list[Measured]:
        return [each for each in self.observed() if start.items() <= each.values.items()]

    def _tallies(self, start: Row) -> Tallies:
        failures, runs = DistinctFailures(), dict[Case, list[Run]]()
        for trial in self._trials_at(start):
            failure = failures.first_like(trial.failure) if trial.outcome.is_failure else None
            runs.setdefault(self._case(trial.values), []).append(Run(trial.outcome, failure))
        reported = [run.failure for run in runs.get((0,), ()) if run.failure]
        usual = sorted(reported, key=reported.count, reverse=True)[:1]
        return Tallies(runs, lambda _: False, (0,), counted_failures(usual, runs))

    def _deck(self, file: str) -> Deck:
        text = self.matrix.decks[file]
        return Deck(
            file, text, [value_at(text, axis).start for axis in self.matrix.axes if file_of(axis) == file]
        )

    def _procedure(self, tallies: Tallies, cutters: list[Cutter]) -> Callable[[Request], None]:
        """Each call adds its cutter to `cutters`. That of the first call rests on no guess."""

        def proceed(request: Request) -> None:
            cutter = Cutter(
                list(map(self._deck, self._whole)), lambda cuts: tallies.ask(self._case(cuts), request)
            )
            cutters.append(cutter)
            runs = len(tallies.runs.get((0,), ()))
            if not tallies.counted:
                if runs < self.policy.care.attempts and not tallies.is_blocked((0,)):
                    request((0,))
                return
            if tallies.is_chancy and runs < RUNS_FOR_A_RATE:
                request((0,), RUNS_FOR_A_RATE - runs, likely=True)
            cutter.run()
            wanted = max(self.policy.care.confirmations, self.policy.repeats)
            tallies.ask(self._case(cutter.values), request, likely=True, runs=wanted)

        return proceed

    def choose(self, count: int, running: list[Row]) -> list[Row]:
        if (start := self._start()) is None:
            return self.settings.choose(count, running) if self.settings else []
        cases = next_cases(self._procedure(self._tallies(start), []), count, list(map(self._case, running)))
        return [start | self._cuts[place] for (place,) in cases]

    def seconds_allowed(self, values: Row) -> float | None:
        start = {axis: value for axis, value in values.items() if axis not in self._whole}
        whole = [each for each in self._trials_at(start | self._whole) if each.outcome.is_failure]
        if not whole or self._case(values) == (0,):
            return None
        return _TIMES_AS_LONG * max(each.seconds for each in whole) + _TO_START

    def reduction(self) -> Reduction | None:
        """Return the best so far, or None if the failure has not been seen."""
        if (start := self._start()) is None or not (tallies := self._tallies(start)).counted:
            return None
        cutters: list[Cutter] = []
        is_minimal = not next_cases(self._procedure(tallies, cutters), 1)
        case = self._case(cutters[0].values)
        own = [each for each in self._trials_at(start) if self._case(each.values) == case]
        trial = next(
            each for each in own if each.outcome.is_failure and each.failure.is_among(tallies.counted)
        )
        lengths = {
            file: (len(lines_of(self.matrix.decks[file])), trial.trial.deck(file).count("\n"))
            for file in self._whole
        }
        failures, cause = tallies.of(case).failures, trial.diagnosis.cause
        return Reduction(
            self.row, trial.values, lengths, trial.outcome, cause, trial.id, failures, len(own), is_minimal
        )

    def _is_cleared(self) -> bool:
        if self.settings:
            return self.settings.is_established() and not self.settings.smallest()
        tallies = self._tallies(self.row)
        return not tallies.counted and tallies.of((0,)).passes >= CARE["quick"].attempts

    def is_established(self) -> bool:
        reduction = self.reduction()
        return reduction.is_minimal if reduction else self._is_cleared()

    def usual_trials(self) -> int:
        return _USUAL_TRIALS + (self.settings.usual_trials() if self.settings else 0)

    def most_trials(self) -> int:
        return self.policy.most_trials(_MOST_TRIALS)

    def thresholds(self) -> list[Threshold]:
        if self.settings:
            return self.settings.thresholds()
        file, found = self.matrix.reduced[0], self.reduction()
        line = Threshold(
            self.row, file, Status.ALL_PASS, None, None, None, len(self.trials_with_evidence()), ""
        )
        if found:
            others = {axis: value for axis, value in found.values.items() if axis != file}
            line = replace(
                line, row=others, status=Status.ALL_FAIL, fails_at=found.values[file], outcome=found.outcome
            )
        if not self.is_established():
            line = with_obstacle(self.store, [self.row], replace(line, status=Status.INCOMPLETE))
        return [line]

    def shown_in_verdict(self) -> list[Threshold]:
        return []

    def compare(self, before: Self, level: float) -> list[Change]:
        if self.settings and before.settings:
            return self.settings.compare(before.settings, level)
        was, now = before.reduction(), self.reduction()
        if now and not was:
            return [Change(Verdict.REGRESSED, f"a new failure: {now.cause}")]
        if was and now and was.outcome is not now.outcome:
            return [Change(Verdict.REGRESSED, f"fails differently: {was.outcome} before, {now.outcome} now")]
        if not now and not self._is_cleared():
            return [Change(Verdict.INCONCLUSIVE, "it is incomplete")]
        if was and not now:
            return [Change(Verdict.FIXED, "no longer fails")]
        return [Change(Verdict.UNCHANGED, "still fails" if now else "still passes")]


class Reductions(Choosing[ReduceRow]):
    row_type = ReduceRow
    varies_allocation = True

    @cached_property
    def reductions(self) -> list[Reduction]:
        return list(filter(None, (row.reduction() for row in self.rows)))

    @cached_property
    def smallest(self) -> list[Smallest]:
        return list(filter(None, (row.settings.smallest() for row in self.rows if row.settings)))

    @cached_property
    def decisive_trials(self) -> list[Measured]:
        named = [each.trial_id for each in self.smallest] + [each.trial_id for each in self.reductions]
        return of_reported_failure(self.evidence, named)


INQUIRY = Reductions
