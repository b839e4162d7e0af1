"""Joins a row's stored trials to the shrinker."""

from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Self

from breakline.kinds.case_rows import CaseRow
from breakline.kinds.choosing import Choosing, until_trials_change
from breakline.kinds.shrink.evidence import Setting, ShrinkEvidence
from breakline.kinds.shrink.passes import Shrinker
from breakline.model.boundaries import Row, Status, Threshold
from breakline.model.findings import Neighbour, SideFailure, Smallest, Untried
from breakline.model.outcomes import Outcome
from breakline.search.cases import Case, Request, moved
from breakline.search.policy import CARE
from breakline.search.sameness import Failure
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.study.deck_parts import WHOLE

_ALLOCATION = ("nodes", "gpus_per_node", "ranks", "ranks_per_node", "threads")  # the dearest first
_MOST_TRIALS = 1000
_SIZE = 64  # values; a shorter range is a switch


class ShrinkRow(CaseRow):
    def __init__(self, store: Store, row: Row, run: str = "") -> None:
        super().__init__(store, row, run)
        self.axes = sorted(self.ranges, key=lambda name: (self._rank(name), self.spaces[name].last < _SIZE))
        self._settings = [
            Setting(
                self.spaces[name], self.ranges[name].simplest == "max", self._rank(name) < len(_ALLOCATION)
            )
            for name in self.axes
        ]
        self._whole_decks: Row = dict.fromkeys(self.matrix.reduced, WHOLE)

    def observed(self) -> list[Measured]:
        return [each for each in super().observed() if self._whole_decks.items() <= each.values.items()]

    def _rank(self, name: str) -> int:
        """Return the place in `_ALLOCATION` of what this setting decides. Other settings come last."""
        for rank, part in enumerate(_ALLOCATION):
            if part == name or (
                part in self.matrix.study.quantities and name in self.matrix.axes_behind(part)
            ):
                return rank
        return len(_ALLOCATION)

    def values(self, case: Case) -> Row:
        numbers = {
            name: each.number(at) for name, each, at in zip(self.axes, self._settings, case, strict=True)
        }
        settings = {name: search.value(numbers[name]) for name, search in self.ranges.items()}
        return self.row | settings | self._whole_decks

    def _settings_at(self, case: Case) -> Row:
        return {name: value for name, value in self.values(case).items() if name in self.ranges}

    def case(self, values: Row) -> Case:
        pairs = zip(self.axes, self._settings, strict=True)
        return tuple(each.position(self.ranges[name].number(values[name]) or 0) for name, each in pairs)

    @until_trials_change
    def evidence(self) -> ShrinkEvidence:
        return ShrinkEvidence(self._settings, self.runs(), self.excludes)

    def proceed(self, request: Request) -> None:
        Shrinker(self.evidence(), self.policy, request).run()

    def _is_cleared(self) -> bool:
        """Tell whether the reported case has passed often enough to say that it does not fail."""
        evidence = self.evidence()
        return not evidence.counted and evidence.of(evidence.reported).passes >= CARE["quick"].attempts

    def is_established(self) -> bool:
        return self.evidence().is_established or self._is_cleared()

    def usual_trials(self) -> int:
        return 36 + 4 * len(self.axes)

    def most_trials(self) -> int:
        return self.policy.most_trials(_MOST_TRIALS)

    def smallest(self) -> Smallest | None:
        """Return the best case so far, or None if the failure has not been seen."""
        evidence = self.evidence()
        if not (case := evidence.smallest):
            return None
        trial = self.failure_at(case, evidence.counted)
        as_listed = [self.axes.index(name) for name in self.ranges]
        matters = [axis for axis in as_listed if case[axis] and evidence.is_minimal_in(axis)]
        restored = evidence.restored(evidence.restorable)
        must_be_small = [axis for axis in evidence.restorable if evidence.is_clear(evidence.restored([axis]))]
        return Smallest(
            row=self.row,
            values={name: trial.values[name] for name in self.ranges},
            matters=[self.axes[axis] for axis in matters],
            irrelevant=[self.axes[axis] for axis in as_listed if not case[axis]],
            passes_restored=evidence.is_clear(restored),
            neighbours=list(filter(None, map(self._neighbour, as_listed))),
            reported=self._settings_at(evidence.reported),
            outcome=trial.outcome,
            cause=trial.diagnosis.cause,
            trial_id=trial.id,
            failures=evidence.of(case).failures,
            runs=len(evidence.runs[case]),
            is_minimal=evidence.is_established,
            broke_in_time=evidence.is_broken,
            others=self._side_failures(),
            strays=sum(tally.failures for each, tally in evidence.by_case.items() if evidence.is_clear(each)),
            must_be_small=[self.axes[axis] for axis in as_listed if axis in must_be_small],
            restored=self._settings_at(restored),
            untried=[found for axis in matters if (found := self._untried(case, axis))],
            is_blurred=evidence.is_blurred,
        )

    def _untried(self, case: Case, axis: int) -> Untried | None:
        setting, name = self.evidence().settings[axis], self.axes[axis]
        known = sorted({case[axis], *self.evidence().tried_below(case, axis)})
        gaps = [(low, high) for low, high in pairwise(known) if not setting.is_narrow(low, high)]
        if not gaps:
            return None
        low, high = max(gaps, key=lambda gap: setting.octave(gap[1]) - setting.octave(gap[0]))
        # Between two real numbers there is no next one.
        ends = (low, high) if setting.space.scale else (low + 1, high - 1)
        return Untried(name, *(self.values(moved(case, axis, end))[name] for end in ends))

    def _neighbour(self, axis: int) -> Neighbour | None:
        """Return the nearest simpler value that passes, or else the nearest that was tried."""
        evidence, name = self.evidence(), self.axes[axis]
        if not (simpler := evidence.simpler(axis)):
            return None
        case = next(filter(evidence.is_clear, simpler), simpler[0])
        outcomes = [run.outcome for run in evidence.runs[case]]
        outcome = min(outcomes, key=lambda each: each.is_failure)
        runs, failures = outcomes.count(outcome), evidence.of(case).failures
        return Neighbour(name, self.values(case)[name], outcome, runs, case == simpler[0], failures)

    def _side_failures(self) -> list[SideFailure]:
        by_failure: dict[Failure, list[Measured]] = {}
        for trial in sorted(self.observed(), key=lambda each: self.read(each)[0], reverse=True):
            failure = self.read(trial)[1].failure
            if failure and failure not in self.evidence().counted:
                by_failure.setdefault(failure, []).append(trial)
        found = []
        for trials in by_failure.values():
            simplest = trials[-1]
            values = {name: simplest.values[name] for name in self.ranges}
            found.append(
                SideFailure(values, simplest.outcome, simplest.diagnosis.cause, simplest.id, len(trials))
            )
        return found

    def thresholds(self) -> list[Threshold]:
        """Return a line for each setting, through the smallest case."""
        if smallest := self.smallest():
            return [self._threshold_of(smallest, name) for name in smallest.values]
        reported, name = self.evidence().reported, self.axes[0]
        runs = self.evidence().of(reported).passes
        status = Status.ALL_PASS if self._is_cleared() else Status.INCOMPLETE
        passes_at = self.values(reported)[name] if runs else None
        note = f"the reported case passed {runs} of {runs} runs" if runs else "no trial gave evidence"
        return [self.threshold_at(self.values(reported), name, status, (passes_at, None), None, note)]

    def _threshold_of(self, smallest: Smallest, name: str) -> Threshold:
        near = next(
            (each for each in smallest.neighbours if each.axis == name and each.outcome is Outcome.PASS), None
        )
        status, note = Status.FOUND, ""
        if name in smallest.irrelevant:
            status, note = Status.ALL_FAIL, "it fails at the simplest value too"
        elif name not in smallest.matters:
            status, note = Status.INCOMPLETE, "the shrink stopped before this setting was settled"
        else:
            if self.evidence().is_chancy and smallest.failures < smallest.runs:
                status = Status.BAND
            if not near or not near.is_nearest:
                note = "the next simpler values cannot be tested, or fail in another way"
        ends = near.value if near else None, smallest.values[name]
        return self.threshold_at(
            self.values(self.case(smallest.values)), name, status, ends, smallest.outcome, note
        )

    def shown_in_verdict(self) -> list[Threshold]:
        return [each for each in self.thresholds() if each.status is not Status.ALL_FAIL]

    def bears_out_a_regression(self, before: Self) -> bool:
        was, now = before.smallest(), self.smallest()
        return bool(was and now and self.is_established() and self.case(now.values) < self.case(was.values))


def of_reported_failure(evidence: Sequence[Measured], named: Collection[str]) -> list[Measured]:
    """Return the passes, and the trials that failed like those named. Other failures were met on the way."""
    reported = [each.failure for each in evidence if each.id in named]
    return [each for each in evidence if not each.outcome.is_failure or each.failure.is_among(reported)]


class Shrinks(Choosing[ShrinkRow]):
    row_type = ShrinkRow
    varies_allocation = True

    @cached_property
    def smallest(self) -> list[Smallest]:
        return list(filter(None, (row.smallest() for row in self.rows)))

    @cached_property
    def decisive_trials(self) -> list[Measured]:
        return of_reported_failure(self.evidence, [each.trial_id for each in self.smallest])


INQUIRY = Shrinks
