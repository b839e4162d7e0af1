"""Joins a row's stored trials to the cutting of its decks. Its settings are shrunk before that."""

from functools import cached_property
from typing import Self

from breakline.kinds.case_rows import CaseRow
from breakline.kinds.choosing import Choosing, until_trials_change
from breakline.kinds.reduce.cutting import Cutter, Deck
from breakline.kinds.shrink.evidence import counted_failures
from breakline.kinds.shrink.inquiry import ShrinkRow, of_reported_failure
from breakline.model.boundaries import Row, Status, Threshold
from breakline.model.findings import Reduction, Smallest
from breakline.model.verdicts import Change, Verdict
from breakline.search.cases import Case, Request, next_cases
from breakline.search.policy import CARE
from breakline.search.tallies import RUNS_FOR_A_RATE, Tallies
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.study.deck_parts import WHOLE, lines_of
from breakline.study.decks import file_of, value_at

_UNCUT = (0,)
_MOST_TRIALS, _USUAL_TRIALS = 3000, 60
_TIMES_AS_LONG, _TO_START = 5, 20  # A cut deck may loop for ever, so it gets only so long.


class ReduceRow(CaseRow):
    def __init__(self, store: Store, row: Row, run: str = "") -> None:
        super().__init__(store, row, run)
        self.settings = ShrinkRow(store, row, run) if self.ranges else None
        self._whole: Row = dict.fromkeys(self.matrix.reduced, WHOLE)
        self._cuts: list[Row] = [self._whole]  # A case holds a place in this list.
        self._cases: dict[str, Case] = {str(self._whole): _UNCUT}

    @until_trials_change
    def _start(self) -> Row | None:
        """Return the values at which the decks are cut, once those are known."""
        if not self.settings:
            return self.row
        smallest = self.settings.smallest()
        return self.row | smallest.values if smallest and not self.settings.choose(1, []) else None

    def values(self, case: Case) -> Row:
        return (self._start() or self.row) | self._cuts[case[0]]

    def case(self, values: Row) -> Case:
        cuts = {file: values[file] for file in self._whole}
        if str(cuts) not in self._cases:
            self._cases[str(cuts)] = (len(self._cuts),)
            self._cuts.append(cuts)
        return self._cases[str(cuts)]

    def _trials_with(self, values: Row) -> list[Measured]:
        return [each for each in self.observed() if values.items() <= each.values.items()]

    def trials_at(self, case: Case) -> list[Measured]:
        return self._trials_with(self.values(case))

    @until_trials_change
    def _tallies(self) -> Tallies:
        runs = self.by_case(self._trials_with(self._start() or self.row))
        reported = [run.failure for run in runs.get(_UNCUT, ()) if run.failure]
        usual = sorted(reported, key=reported.count, reverse=True)[:1]
        return Tallies(runs, lambda _: False, _UNCUT, counted_failures(usual, runs))

    def _deck(self, file: str) -> Deck:
        text = self.matrix.decks[file]
        return Deck(
            file, text, [value_at(text, axis).start for axis in self.matrix.axes if file_of(axis) == file]
        )

    def proceed(self, request: Request) -> None:
        tallies, decks = self._tallies(), list(map(self._deck, self._whole))
        cutter = Cutter(decks, lambda cuts: tallies.ask(self.case(cuts), request))
        if not request.guesses:
            self._cutter = cutter  # It holds the smallest decks that have failed.
        runs = len(tallies.runs.get(_UNCUT, ()))
        if not tallies.counted:
            if runs < self.policy.care.attempts and not tallies.is_blocked(_UNCUT):
                request(_UNCUT)
            return
        if tallies.is_chancy and runs < RUNS_FOR_A_RATE:
            request(_UNCUT, RUNS_FOR_A_RATE - runs, likely=True)
        cutter.run()
        wanted = max(self.policy.care.confirmations, self.policy.repeats)
        tallies.ask(self.case(cutter.values), request, likely=True, runs=wanted)

    def choose(self, count: int, running: list[Row]) -> list[Row]:
        if self.settings and self._start() is None:
            return self.settings.choose(count, running)
        return super().choose(count, running)

    def seconds_allowed(self, values: Row) -> float | None:
        whole = [each for each in self._trials_with(values | self._whole) if each.outcome.is_failure]
        if not whole or self.case(values) == _UNCUT:
            return None
        return _TIMES_AS_LONG * max(each.seconds for each in whole) + _TO_START

    @until_trials_change
    def reduction(self) -> Reduction | None:
        """Return the best so far, or None if the failure has not been seen."""
        if self._start() is None or not self._tallies().counted:
            return None
        is_minimal = not next_cases(self.proceed, 1)
        tallies, case = self._tallies(), self.case(self._cutter.values)
        trial = self.failure_at(case, tallies.counted)
        lengths = {
            file: (len(lines_of(self.matrix.decks[file])), trial.trial.deck(file).count("\n"))
            for file in self._whole
        }
        failures, runs = tallies.of(case).failures, len(tallies.runs[case])
        return Reduction(
            self.row,
            trial.values,
            lengths,
            trial.outcome,
            trial.diagnosis.cause,
            trial.id,
            failures,
            runs,
            is_minimal,
        )

    def _is_cleared(self) -> bool:
        if self.settings:
            return self.settings.is_established() and not self.settings.smallest()
        return not self._tallies().counted and self._tallies().of(_UNCUT).passes >= CARE["quick"].attempts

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
        status = Status.ALL_FAIL if found else Status.ALL_PASS
        status = status if self.is_established() else Status.INCOMPLETE
        if not found:
            return [self.threshold_at(self.row, file, status)]
        return [self.threshold_at(found.values, file, status, (None, found.values[file]), found.outcome)]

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
