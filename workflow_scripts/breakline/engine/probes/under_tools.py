"""The runs under tools that are still to come."""

from collections.abc import Iterator
from dataclasses import replace

from breakline.engine.probes.origins import bad_writes_on_both_sides, tools_for
from breakline.engine.probes.probing import Probing
from breakline.engine.probes.sides import Sides, deciding_sides
from breakline.kinds.inquiry import inquiry_of
from breakline.model.boundaries import Row, Value
from breakline.model.outcomes import Outcome
from breakline.model.records import Probe, Purpose
from breakline.model.tools import Tool
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.study.schema import Config
from breakline.study.trials import Trial

_RUNS_OF_A_RACE = 8


class CrashStacks(Probing):
    """One more run of each crash that the answer rests on."""

    purpose = Purpose.CRASH_STACK
    outcome: Outcome | None = Outcome.CRASH

    def __init__(self, store: Store, run: str, config: Config) -> None:
        super().__init__(store, run, config)
        self._sides: dict[tuple[Value, ...], list[Sides]] = {}
        has_any = any(self.outcome in (None, each.outcome) for each in store.trials())
        for sides in deciding_sides(inquiry_of(store, run), self.outcome) if has_any else ():
            self._sides.setdefault(store.row_key(sides.failing.values), []).append(sides)

    def _lacks(self, trial: Measured, tool: Tool) -> bool:
        """A failure by chance gets more tries."""
        runs = [
            each
            for each in self._store.examined(trial, tool)
            if each.start.purpose is Purpose.EXPLANATION or self.outcome
        ]
        if ran := [each for each in runs if each.outcome.is_evidence]:
            own = [
                each.outcome.is_failure
                for each in self._store.evidence(trial.values)
                if each.values == trial.values
            ]
            is_race = trial.outcome.is_failure and not all(own)
            return is_race and len(ran) < _RUNS_OF_A_RACE and not any(each.outcome.is_failure for each in ran)
        return not self._is_given_up(runs)

    def _runs_for(self, sides: Sides) -> Iterator[tuple[Measured, Tool]]:
        if not self._store.stacks_of(sides.failing):
            yield sides.failing, Tool.PLAIN

    def wanted(self, row: Row) -> list[Trial]:
        runs = (
            each for sides in self._sides.get(self._store.row_key(row), ()) for each in self._runs_for(sides)
        )
        lacking = next((each for each in runs if self._lacks(*each)), None)
        if not lacking:
            return []
        trial, tool = lacking
        return [
            replace(
                trial.trial, serves=None, probe=Probe(self.purpose, tool=tool, plain_seconds=trial.seconds)
            )
        ]


class Explaining(CrashStacks):
    """Both sides of each boundary, under the tools that apply."""

    purpose, outcome = Purpose.EXPLANATION, None

    def _runs_for(self, sides: Sides) -> Iterator[tuple[Measured, Tool]]:
        store = self._store
        for tool in tools_for(store, sides):
            yield sides.failing, tool
            if sides.passing and any(each.end.reports for each in store.examined(sides.failing, tool)):
                yield sides.passing, tool
            if sides.far and bad_writes_on_both_sides(store, sides, tool):
                yield sides.far, tool
