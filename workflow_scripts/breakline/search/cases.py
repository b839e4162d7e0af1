"""Searches over several axes are plain procedures, which are replayed against the trials so far."""

from collections import Counter, deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from breakline.model.outcomes import Outcome

Case = tuple[int, ...]  # a position on each axis
_GUESSES_PER_TRIAL = 4


class Run(NamedTuple):
    outcome: Outcome
    manner: Hashable = ""  # equal for failures that are the same
    is_rejection: bool = False


Runs = Mapping[Case, Sequence[Run]]


def moved(case: Case, axis: int, position: int) -> Case:
    return (*case[:axis], position, *case[axis + 1 :])


class _Unanswered(Exception):
    def __init__(self, case: Case, runs: int, likely: bool | None) -> None:
        self.case, self.runs, self.likely = case, runs, likely


class Unknown:
    """Asked when the trials do not say whether a case fails. It guesses, or ends the replay."""

    def __init__(self, guesses: dict[Case, bool]) -> None:
        self.guesses = guesses

    def __call__(self, case: Case, runs: int = 1, likely: bool | None = None) -> bool:
        """`runs` are lacking. With `likely`, the other answer is not worth planning for."""
        if case not in self.guesses:
            raise _Unanswered(case, runs, likely)
        return self.guesses[case]


def replay(procedure: Callable[[Unknown], object]) -> None:
    """As far as the trials go."""
    with suppress(_Unanswered):
        procedure(Unknown({}))


def next_cases(
    procedure: Callable[[Unknown], object], count: int, running: Sequence[Case] = ()
) -> list[Case]:
    """The case that the procedure needs now, then those that it may need next, less those `running`.

    Its path depends on the answers alone, so it ends alike however many trials run at a time.
    """
    wanted, busy = Counter[Case](), Counter(running)
    queue = deque([dict[Case, bool]()])
    for _ in range(_GUESSES_PER_TRIAL * (count + len(running))):
        if not queue or (wanted - busy).total() >= count:
            break
        try:
            procedure(Unknown(guesses := queue.popleft()))
        except _Unanswered as asked:
            wanted |= Counter({asked.case: asked.runs})
            answers = (True, False) if asked.likely is None else (asked.likely,)
            queue += [guesses | {asked.case: answer} for answer in answers]
    return list((wanted - busy).elements())[:count]
