"""The trials of one pass through a survey: at single points, and along lines that cross the frontier."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from breakline.kinds.frontier.evidence import COARSE, Axis, FrontierEvidence
from breakline.kinds.frontier.verdicts import RISK_OF_A_PASS, Verdicts
from breakline.laws.fitting import FittedLaw, Quantity
from breakline.search.cases import Case, Request, first_seen, moved
from breakline.search.landmarks import plain_near
from breakline.search.narrowing import Line, Testable, at_octave, usually_accepted
from breakline.search.ranges import first_where

# They spread points evenly in up to three dimensions.
_IRRATIONALS = 0.8191725134, 0.6710436067, 0.5497004779
_T = TypeVar("_T")


@dataclass(frozen=True)
class Aim:
    """This is where a line along one axis is expected to cross the frontier."""

    axis: int
    case: Case  # its position along the axis is the guess
    guess: tuple[int, int] | None = None  # positions that should enclose the crossing
    rises: bool = True


class Probes:
    """`memo` outlives a pass, and keeps what was worked out after each sequence of answers."""

    def __init__(
        self,
        axes: Sequence[Axis],
        declared: Sequence[Quantity],
        verdicts: Verdicts,
        excludes: Callable[[Case], bool],
        request: Request,
        memo: dict[Any, Any],
    ) -> None:
        self.axes, self.verdicts, self._runs = axes, verdicts, verdicts.runs
        self._declared, self._excludes, self._request, self._memo = declared, excludes, request, memo
        self.path: dict[Case, bool] = {}  # the answers so far
        self.spent = 0  # trials, if nothing is left to chance
        self.is_cut_short = False  # Trials are expensive, so none runs far beyond the frontier.
        self._answers = 0  # a digest of them
        self._testable = [Testable(axis.space) for axis in axes]

    def fails(self, case: Case, likely: bool | None = None) -> bool | None:
        """Tell whether a case fails. The answer is None if it cannot be tested."""
        if case in self.path:
            return self.path[case]
        if case not in self.verdicts.tallies and (case in self._runs or self._excludes(case)):
            fails = None
        elif race := self.verdicts.race:
            fails = race.ask(case, self._request, likely)
        elif case in self.verdicts.tallies:
            fails = self.verdicts.fails(case)
        else:
            fails = self._request(case, 1, likely)
        self._answers = hash((self._answers, case, fails))
        if fails is not None:
            self.path[case] = fails
            self.spent += 1
        return fails

    def repeat(self, case: Case, runs: int = 2) -> None:
        """Run a case again. If that changes its verdict, the next pass takes another path."""
        self.spent += 1
        done = len(self._runs.get(case, ()))
        if 0 < done < runs and case in self.verdicts.tallies:
            self._request(case, runs - done, self.path.get(case, self.verdicts.fails(case)))
        self.make_sure(case)

    def make_sure(self, case: Case) -> None:
        """In a race, a pass that the answer rests on needs more runs than one on the way."""
        if race := self.verdicts.race:
            race.ask(case, self._request, self.path.get(case), risk=RISK_OF_A_PASS)

    def tell_a_race_from_strays(self) -> None:
        if case := self.verdicts.case_to_repeat():
            self._request(case, 1, likely=True)

    def once(self, name: str, work: Callable[[], _T]) -> _T:
        if (key := (name, self._answers)) not in self._memo:
            self._memo[key] = work()
        found: _T = self._memo[key]
        return found

    def evidence(self) -> FrontierEvidence:
        return self.once("evidence", lambda: FrontierEvidence(self.axes, dict(self.path), self._declared))

    def case_at(self, point: Sequence[float], *, is_round: bool = False) -> Case:
        """Return the case at these octaves, with values that the program is likely to accept."""
        case = []
        for testable, octave in zip(self._testable, point, strict=True):
            space, position = testable.space, at_octave(testable.space, octave)
            if (is_round or space.scale) and 0 < position < space.last:
                position = plain_near(space, position, position // 8)
            case.append(testable.likely_near(position))
        return tuple(case)

    def spread(self, start: int, stop: int) -> Iterator[list[float]]:
        spans = [axis.octave(axis.space.last) for axis in self.axes]
        for index in range(start, stop):
            yield [span * ((0.5 + index * step) % 1) for span, step in zip(spans, _IRRATIONALS, strict=False)]

    def scattered(self, number: int) -> list[Case]:
        """Return cases spread over the box. Every other one has round values, which may be special."""

        def cases() -> list[Case]:
            points = enumerate(self.spread(0, number))
            return [self.case_at(point, is_round=index % 2 == 1) for index, point in points]

        return self.once(f"scattered {number}", cases)

    def guess(self, aim: Aim, law: FittedLaw) -> tuple[int, int]:
        """Return the positions between which the law puts the crossing."""
        evidence, last = self.evidence(), self.axes[aim.axis].space.last

        def verdict(position: int) -> bool | None:
            return law.fails(evidence.values(moved(aim.case, aim.axis, position)))

        at_low_end = not aim.rises
        before = first_where(lambda at: verdict(at) is not at_low_end, 0, last + 1) - 1
        return before, first_where(lambda at: verdict(at) is aim.rises, 0, last + 1)

    def line(self, aim: Aim, likely: bool | None = None) -> Line:
        case_at = partial(moved, aim.case, aim.axis)
        return Line(
            self._testable[aim.axis],
            lambda at: self.fails(case_at(at), likely),
            lambda at: first_seen(self._runs, case_at(at)),
        )

    def any_case(self) -> Case | None:
        """Find a case that gives a verdict, among the values that most programs accept."""
        choices = [usually_accepted(axis.space) for axis in self.axes]
        for index in range(max(map(len, choices))):
            case = tuple(own[index % len(own)] for own in choices)
            if self.fails(case) is not None:
                return case
        return None

    def with_few_digits(self, axis: int, position: int) -> int:
        """Round a real value as far as its precision allows."""
        space = self.axes[axis].space
        if not space.scale or space.step > 1 or not 0 < position < space.last:
            return position
        return plain_near(space, position, int(abs(space.value(position)) * space.precision / 4))

    def locate(self, aim: Aim, low: int, high: int, precision: float) -> tuple[int, int]:
        """Narrow the crossing between two positions whose verdicts differ."""

        def guessed(low: int, high: int) -> int | None:
            guesses = (self.with_few_digits(aim.axis, at) for at in aim.guess or ())
            return next((at for at in guesses if low < at < high), None)

        line = self.line(aim)
        line.at(low)
        high_fails = bool(line.at(high))
        low, high = line.narrow(low, high, high_fails=high_fails, precision=precision, aim=guessed)
        passing, failing = (low, high) if high_fails else (high, low)
        if precision <= COARSE:
            self.repeat(moved(aim.case, aim.axis, failing))
        self.make_sure(moved(aim.case, aim.axis, passing))
        return low, high
