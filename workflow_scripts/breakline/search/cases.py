"""Inquiries over several axes choose their trials by plain procedures.

A procedure is run anew against the trials so far, until it needs a run that they lack.
"""

from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from breakline.model.boundaries import Observation
from breakline.model.outcomes import Outcome
from breakline.search.sameness import Failure

Case = tuple[int, ...]  # a position on each axis
_GUESSES_PER_TRIAL = 4


class Run(NamedTuple):
    outcome: Outcome
    failure: Failure | None = None  # equal for all that are the same
    seen: Observation | None = None  # Its seconds count all of its nodes.


RunsByCase = Mapping[Case, Sequence[Run]]  # in the order of their first runs


def first_seen(runs: RunsByCase, case: Case) -> Observation | None:
    """Return what a case's first run showed. Later ones would change a procedure's path."""
    return runs[case][0].seen if runs.get(case) else None


def moved(case: Case, axis: int, position: int) -> Case:
    return (*case[:axis], position, *case[axis + 1 :])


class _Unanswered(Exception):
    def __init__(self, case: Case, runs: int, likely: bool | None) -> None:
        self.case, self.runs, self.likely = case, runs, likely


class Request:
    """A procedure calls this for runs that it lacks. That ends it, unless there is a guess to go on with."""

    def __init__(self, guesses: dict[Case, bool]) -> None:
        self.guesses = guesses

    def __call__(self, case: Case, runs: int = 1, likely: bool | None = None) -> bool:
        """Tell whether the case fails. With `likely`, the other answer is not worth planning for."""
        if case not in self.guesses:
            raise _Unanswered(case, runs, likely)
        return self.guesses[case]


def next_cases(
    procedure: Callable[[Request], object], count: int, running: Sequence[Case] = ()
) -> list[Case]:
    """Return the case that the procedure needs now, then those that it may need, less those `running`.

    Its path depends on the answers alone, so it ends alike however many trials run at a time.
    """
    wanted, busy = Counter[Case](), Counter(running)
    queue = deque([dict[Case, bool]()])
    for _ in range(_GUESSES_PER_TRIAL * (count + len(running))):
        if not queue or (wanted - busy).total() >= count:
            break
        guesses = queue.popleft()
        try:
            procedure(Request(guesses))
        except _Unanswered as asked:
            wanted |= Counter({asked.case: asked.runs})
            answers = (True, False) if asked.likely is None else (asked.likely,)
            queue += [guesses | {asked.case: answer} for answer in answers]
    return list((wanted - busy).elements())[:count]
