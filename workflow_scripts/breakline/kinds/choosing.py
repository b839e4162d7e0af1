"""What all kinds share whose rows choose their own trials: ranges, the policy, and the comparison."""

import math
import re
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, wraps
from typing import Any, Generic, Self, TypeVar

from breakline.errors import UserError
from breakline.kinds.inquiry import Expectation, Inquiry, RowInquiry
from breakline.kinds.lines import with_obstacle
from breakline.kinds.metrics import goals_of, metric_changes
from breakline.model.boundaries import Observation, Row, Status, Threshold, Value
from breakline.model.outcomes import Diagnosis, Outcome, passing_fault
from breakline.model.verdicts import Change, RowVerdict, Verdict
from breakline.search.policy import Policy
from breakline.search.space import Space
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.study.axes import Search
from breakline.text import describe_row
from breakline.verdicts.changes import FALSE_ALARMS, gravest

_FEWEST_EXPECTED = 4  # A row that is not over is expected to take at least so many further trials.
_WHOLE_NUMBER = re.compile(r"(?<![\w.-])(?<!\w:)(?:\d{1,3}(?:,\d{3})+|\d{1,30})(?!\w|\.\d)")
RowType = TypeVar("RowType", bound="ChoosingRow")
Kept = TypeVar("Kept")


def _spelt(value: Value) -> str:
    return value if isinstance(value, str) else f"{value:,}"


def list_space(values: Sequence[Value], *, is_numeric: bool) -> Space:
    numbers = tuple(map(float, values)) if is_numeric else ()
    are_sizes = numbers and numbers[0] > 0 and list(numbers) == sorted(numbers)
    sizes = numbers if are_sizes else ()
    return Space(0, len(values) - 1, ordinal=True, sizes=sizes, spell=lambda number: _spelt(values[number]))


def space_of(search: Search, *, is_numeric: bool, numbering: Search | None = None) -> Space:
    """With `numbering`, real numbers get the integers that they have there."""
    if search.values:
        return list_space(search.values, is_numeric=is_numeric)
    own = numbering or search
    return Space(
        *own.span_of(search),
        search.closeness,
        scale=search.real_scale,
        spell=lambda number: _spelt(own.value(number)),
    )


def until_trials_change(method: Callable[[RowType], Kept]) -> Callable[[RowType], Kept]:
    """Keep what a method of a row returns, until one of its trials is added or judged anew."""

    @wraps(method)
    def keeping(row: RowType) -> Kept:
        state = len(row.store.history(row.row)), row.store.rereadings
        if row.kept.get(method, (None,))[0] != state:
            row.kept[method] = state, method(row)
        kept: Kept = row.kept[method][1]
        return kept

    return keeping


class ChoosingRow(RowInquiry):
    def __init__(self, store: Store, row: Row, run: str = "") -> None:
        self.store, self.matrix, self._run = store, store.matrix, run
        self.row = {axis: row[axis] for axis in store.matrix.row_axes}
        self.ranges = store.matrix.ranges(self.row)
        self.kept: dict[object, tuple[object, Any]] = {}
        study = store.matrix.study
        budgets = [study.budget, *(each.budget for each in self.ranges.values())]
        self.allowed_seconds = min(each.time or math.inf for each in budgets)
        allowed_trials = min(each.trials or math.inf for each in budgets)
        self.policy = Policy(
            study.effort, study.repeats, study.parallel, allowed_trials, self.allowed_seconds
        )

    @abstractmethod
    def choose(self, count: int, running: list[Row]) -> list[Row]: ...

    @abstractmethod
    def is_established(self) -> bool:
        """Tell whether the row's trials give an answer."""

    @abstractmethod
    def usual_trials(self) -> int:
        """Return the trials that a deterministic bug takes in all."""

    @abstractmethod
    def most_trials(self) -> int:
        """Return the most trials that the row may take, whatever the program does."""

    @abstractmethod
    def thresholds(self) -> list[Threshold]: ...

    @abstractmethod
    def compare(self, before: Self, level: float) -> list[Change]:
        """Compare the outcomes with the baseline's. `level` is the row's share of the false alarms."""

    def shown_in_verdict(self) -> list[Threshold]:
        return []

    def threshold_at(
        self,
        values: Row,
        axis: str,
        status: Status,
        ends: tuple[Value | None, Value | None] = (None, None),
        outcome: Outcome | None = None,
        note: str = "",
    ) -> Threshold:
        """Return a line along one axis through these values. Its ends are where it passes and fails."""
        others = {name: value for name, value in values.items() if name != axis}
        fidelity, trials = self.matrix.settings(self.row).fidelity or "", len(self.trials_with_evidence())
        found = Threshold(others, axis, status, *ends, outcome, trials, fidelity, note)
        return with_obstacle(self.store, [self.row], found)

    def observation(self, number: int, trial: Measured) -> Observation:
        """Return all that a trial tells a search, which knows its value by that number."""
        if trial.end.ended_early and trial.outcome is Outcome.SKIPPED:
            return Observation(number, Outcome.PASS, seconds=trial.seconds, ended_early=True)
        said = _WHOLE_NUMBER.findall(trial.diagnosis.quoted)
        return Observation(
            number,
            trial.outcome,
            trial.is_rejection,
            trial.seconds,
            memory=(int(trial.end.peak_memory or 0), int(trial.number("peak_gpu_memory") or 0)),
            memory_limits=(trial.trial.limits.memory or self._least("memory"), self._least("gpu_memory")),
            numbers=tuple(int(each.replace(",", "")) for each in said),
        )

    def _least(self, part_of_a_node: str) -> int:
        nodes = (node for each in self.store.fingerprints.values() for node in each.nodes)
        return min(filter(None, (getattr(node, part_of_a_node) for node in nodes)), default=0)

    def labelled(self, trials: list[Measured]) -> list[Measured]:
        """Give trials the outcomes that they have only beside one another."""
        return trials

    @until_trials_change
    def observed(self) -> list[Measured]:
        return self.labelled(self.store.observed(self.row, self._run))

    def relabelled(self) -> Iterable[Measured]:
        pairs = zip(self.observed(), self.store.observed(self.row, self._run), strict=True)
        return [labelled for labelled, stored in pairs if labelled is not stored]

    def trials_with_evidence(self) -> list[Measured]:
        return self.store.evidence(self.row)

    def why_stuck(self) -> Diagnosis | None:
        if self.store.obstacle(self.row) or self.is_waiting():
            return None
        if self.trials_with_evidence() and not self.wanted():
            return passing_fault("no further trial would settle it; narrow the range, or raise `repeats`")
        if self.matrix.value_exclusions and not self.store.history(self.row) and not self.wanted():
            return Diagnosis(Outcome.SKIPPED, "`exclude` leaves no value that the search could find")
        return None

    def is_excluded(self, values: Row) -> bool:
        try:
            return self.matrix.excludes(values)
        except ValueError as error:
            raise UserError(f"{self.matrix.name}: {error} (at {describe_row(values)})") from None

    def _room(self) -> float:
        """Return how many trials the row may still run."""
        observed = self.observed()
        ran = [each for each in observed if not each.end.fault]
        in_budget = self.policy.room(len(ran), sum(each.seconds for each in ran))
        return min(in_budget, self.most_trials() - len(observed))

    def is_out_of_budget(self) -> bool:
        return self._room() <= 0

    def is_waiting(self) -> bool:
        return bool(self.store.running_in(self.row))

    def takes_controls(self) -> bool:
        return True

    def wanted(self) -> list[Row]:
        running = [start.values for start in self.store.running_in(self.row)]
        count = int(min(self.policy.parallel, self._room())) - len(running)
        return self.choose(count, running) if count > 0 else []

    def is_over(self) -> bool:
        return bool(self.trials_with_evidence()) and (self.is_out_of_budget() or self.is_established())

    def trials_left(self) -> tuple[int, int]:
        usual, most = self.usual_trials() - len(self.trials_with_evidence()), int(self._room())
        return min(max(usual, _FEWEST_EXPECTED), most), most


class Choosing(Inquiry, Generic[RowType]):
    row_type: type[RowType]

    def row(self, row: Row, expected: Expectation | None = None) -> RowType:
        return self.row_type(self.store, row, self.run)

    @cached_property
    def rows(self) -> list[RowType]:
        return [self.row(row) for row in self.matrix.rows]

    @cached_property
    def thresholds(self) -> list[Threshold]:
        return [threshold for row in self.rows for threshold in row.thresholds()]

    @cached_property
    def as_read(self) -> Store:
        relabelled = [trial for row in self.rows for trial in row.relabelled()]
        return self.store.copy_with(relabelled) if relabelled else self.store

    def compare(self, before: Self, rows: Sequence[Row]) -> list[RowVerdict]:
        tests = self.matrix.studies_compared * len(rows) * (1 + len(goals_of(self.matrix)))
        return [self._verdict(before.row(row), self.row(row), FALSE_ALARMS / tests) for row in rows]

    def _verdict(self, old: RowType, new: RowType, level: float) -> RowVerdict:
        obstacle = self.store.obstacle(new.row)
        if obstacle and old.is_established() and not new.is_established():
            change = Change(
                Verdict.NOT_COMPARABLE, f"the search could not finish: {obstacle.cause}", is_loss=True
            )
        else:
            runs = old.trials_with_evidence(), new.trials_with_evidence()
            change = gravest(
                [*new.compare(old, level), *metric_changes(self.matrix, new.ranges, *runs, level)]
            )
        return RowVerdict(new.row, change, old.shown_in_verdict(), new.shown_in_verdict(), change.is_loss)
