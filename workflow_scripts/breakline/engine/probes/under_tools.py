"""The runs under tools that are still to come."""

from collections.abc import Iterator
from dataclasses import replace

from breakline.engine.probes.origins import bad_writes_on_both_sides, tools_for
from breakline.engine.probes.probing import Probing, Sides, deciding_sides, is_given_up
from breakline.kinds.inquiry import Inquiry
from breakline.model.outcomes import Outcome
from breakline.model.records import Probe, Purpose
from breakline.model.tools import Tool
from breakline.store.measured import Measured
from breakline.study.trials import Trial

_RUNS_OF_A_RACE = 8


class CrashStacks(Probing):
    """Each crash that the answer rests on runs once more."""

    purpose = Purpose.CRASH_STACK
    outcome: Outcome | None = Outcome.CRASH

    def _failures(self, inquiry: Inquiry) -> list[Sides]:
        has_any = any(self.outcome in (None, each.outcome) for each in self._store.trials())
        return deciding_sides(inquiry, self.outcome) if has_any else []

    def _lacks(self, trial: Measured, tool: Tool) -> bool:
        """A failure by chance gets more tries. A run for a crash's stack does not serve an explanation."""
        examined = self._store.examined(trial, tool)
        runs = [each for each in examined if each.start.purpose in (self.purpose, Purpose.EXPLANATION)]
        if not (ran := [each for each in runs if each.outcome.is_evidence]):
            return not is_given_up(runs, self._run, self._config.retries)
        has_passed = any(each.outcome is Outcome.PASS for each in self._store.evidence_at(trial.values))
        has_shown = any(each.outcome.is_failure for each in ran)
        return trial.outcome.is_failure and has_passed and not has_shown and len(ran) < _RUNS_OF_A_RACE

    def _runs_for(self, sides: Sides) -> Iterator[tuple[Measured, Tool]]:
        if not self._store.stacks_of(sides.failing):
            yield sides.failing, Tool.PLAIN

    def _next(self, sides: Sides) -> Trial | None:
        for trial, tool in self._runs_for(sides):
            if self._lacks(trial, tool):
                probe = Probe(self.purpose, tool=tool, plain_seconds=trial.seconds)
                return replace(trial.trial, serves=None, probe=probe)
        return None


class Explaining(CrashStacks):
    """Both sides of each boundary run under the tools that apply."""

    purpose, outcome = Purpose.EXPLANATION, None

    def _runs_for(self, sides: Sides) -> Iterator[tuple[Measured, Tool]]:
        store = self._store
        for tool in tools_for(store, sides):
            yield sides.failing, tool
            if sides.passing and any(each.end.reports for each in store.examined(sides.failing, tool)):
                yield sides.passing, tool
            if sides.far and bad_writes_on_both_sides(store, sides, tool):
                yield sides.far, tool
