"""Whether each case of a frontier fails, in any way. A pass is proof, unless the failure is a race."""

from collections.abc import Callable, Sequence

from breakline.kinds.frontier.evidence import Axis, FrontierEvidence
from breakline.search.blur import TalliesOfSizes
from breakline.search.cases import Case, RunsByCase
from breakline.search.tallies import RUNS_FOR_A_RATE, Tallies, tallies_of

RISK_OF_A_PASS = 0.0003  # in a race; one wrong pass refutes the law, and a law rests on dozens


class Verdicts:
    def __init__(self, axes: Sequence[Axis], runs: RunsByCase, excludes: Callable[[Case], bool]) -> None:
        self.runs = runs
        failures = {run.failure for own in runs.values() for run in own if run.failure}
        # A usage error beside other failures says as little as a skip.
        counted = {each for each in failures if not each.is_rejection} or failures
        self.tallies = tallies_of(runs, counted)
        self.mixed = [case for case, tally in self.tallies.items() if tally.failures and tally.passes]
        # The earliest failures lie furthest from the frontier, so there only a race would ever pass.
        steady = (case for case, tally in self.tallies.items() if tally.is_repeating or not tally.passes)
        earliest = next(steady, None)
        self.anchor = earliest if earliest and self.tallies[earliest].is_repeating else None
        self.race: Tallies | None = None
        self._runs_of_the_anchor = RUNS_FOR_A_RATE
        self.unlucky: list[Case] = []  # These failed within a blur, while a case beyond them passed.
        if self.mixed and self.anchor and self.tallies[self.anchor].runs >= RUNS_FOR_A_RATE:
            weighed = TalliesOfSizes(runs, excludes, self.anchor, counted)
            self.race = weighed if weighed.is_race else None
            self._runs_of_the_anchor = weighed.runs_of_the_anchor
            if weighed.is_blurred:
                self.unlucky = FrontierEvidence(axes, self.sure()).contradictions_near_the_frontier()

    def fails(self, case: Case) -> bool:
        """Tell whether a case that has run fails, where there is no race."""
        return not self.tallies[case].passes and case not in self.unlucky

    def sure(self) -> dict[Case, bool]:
        if not (race := self.race):
            return {case: self.fails(case) for case in self.tallies}
        settled = (case for case in self.tallies if race.fails(case) or race.is_clear(case, RISK_OF_A_PASS))
        return {case: race.fails(case) for case in settled}

    def case_to_repeat(self) -> Case | None:
        """Return the case whose repeats are to tell a race from strays, once runs disagree."""
        if not self.mixed:
            return None
        if self.anchor:
            return self.anchor if len(self.runs[self.anchor]) < self._runs_of_the_anchor else None
        doubtful = [case for case, tally in self.tallies.items() if tally.may_yet_repeat]
        return max(
            doubtful, key=lambda case: self.tallies[case].failures / self.tallies[case].runs, default=None
        )
