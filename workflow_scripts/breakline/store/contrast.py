"""Learns what a study's passing trials print, since that is no sign of a failure."""

from collections import Counter
from collections.abc import Hashable

from breakline.model.records import End
from breakline.trial.judge.printed import shapes_in

_MOST_FOR_A_ROW = 2**20  # So many characters of passing logs are read.


def _shapes(end: End, log: str) -> set[int]:
    return shapes_in("\n".join([log, *(text for _, text in end.written)]))


class Contrast:
    def __init__(self) -> None:
        self.usual: set[int] = set()
        self._read = Counter[Hashable]()
        self._failed: list[str] = []
        self._of_failures: set[int] = set()

    def add_failure(self, trial_id: str, end: End, log: str) -> None:
        if log or end.written:
            self._failed.append(trial_id)
            self._of_failures |= _shapes(end, log)

    def add_pass(self, row: Hashable, end: End, log: str) -> list[str]:
        """Return the ids of the trials that must be judged again, since they print some of this too."""
        if self._read[row] > _MOST_FOR_A_ROW:
            return []
        self._read[row] += len(log)
        is_first, new = not self.usual, _shapes(end, log) - self.usual
        self.usual |= new
        if not is_first and new.isdisjoint(self._of_failures):
            return []
        stale, self._failed, self._of_failures = self._failed, [], set()
        return stale
