"""Finds a version that fails, the size from which it does, and the versions at which that begins and ends.

A case is a version and the position of a size. Without a size there is only position 0.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from breakline.search.cases import Case, Runs, Unknown
from breakline.search.landmarks import plain_near
from breakline.search.space import Effort, Space
from breakline.search.tallies import RUNS_FOR_A_RATE, Tallies
from breakline.versions.lineage import Change, Lineage

_SCANNED = {"quick": 9, "normal": 65, "thorough": 513}  # versions, before no failure is reported
_BETWEEN = {"quick": 0, "normal": 3, "thorough": 63}  # versions besides the ends, once a failure is known
_OTHER_SIZES = 4
_DETOURS = 5
_MOST_MOVES = 3


def _spread(last: int) -> Iterator[int]:
    """The newest, the oldest, and then ever finer."""
    yield from (last, 0)
    spans = [(0, last)]
    for low, high in spans:
        if high - low > 1:
            yield (middle := (low + high) // 2)
            spans += [(middle, high), (low, middle)]


class Bisection:
    """Its attributes say how far `run` got."""

    def __init__(
        self,
        lineage: Lineage,
        sizes: Space,
        runs: Runs,
        excludes: Callable[[Case], bool],
        effort: Effort,
        repeats: int,
    ) -> None:
        self._lineage, self._sizes, self._runs, self._excludes = lineage, sizes, runs, excludes
        self._effort, self._confirming = effort, max(repeats, 2)
        self.tallies: Tallies | None = None
        self.failing: Case | None = None  # the versions are compared at its size
        self.passing: int | None = None  # the nearest size at which its version passes
        self.changes: list[Change] = []
        self.verdicts: dict[int, bool] = {}
        self.fails_later: list[int] = []  # good versions that do fail at the size where the search began
        self.shifted: dict[int, int] = {}  # those of them that fail at twice the size, with that size
        self.is_finished = False

    def run(self, unknown: Unknown) -> None:
        """A failure that all versions have, such as a lack of memory, may stand beside one that came."""
        self._unknown = unknown
        if first := self._any_failure():
            self._follow(first)
            if not self.changes and (other := self._other_failure()):
                self._follow(other)
                if not self.changes:
                    self._follow(first)
        self.is_finished = True

    def _follow(self, anchor: Case) -> None:
        self.tallies, self.failing = Tallies(self._runs, self._excludes, anchor), anchor
        self._ask(anchor, runs=RUNS_FOR_A_RATE if self.tallies.is_chancy else 1)
        self._find_size(*anchor)
        self._find_sooner((0, self._lineage.last))
        self._bisect_versions()
        if not self.changes and self._find_sooner(self._versions(_SCANNED[self._effort])):
            self._bisect_versions()
        self._confirm(anchor[1])
        # If some version has no limit at all, the question is which brought one, and not which moved it.
        for _ in range(_MOST_MOVES):
            if (version := self._unexplained(anchor)) is not None:
                self._find_size(version, anchor[1])
                self._bisect_versions()
                self._confirm(anchor[1])

    def _unexplained(self, anchor: Case) -> int | None:
        """A version that counts as good so far, and fails at a size where another passes."""
        later = self.fails_later or [anchor[0]] * (self.verdicts.get(anchor[0]) is False)
        others = (0, self._lineage.last, *self._good())
        return later[0] if later and any(self._ask((at, anchor[1])) is False for at in others) else None

    def _versions(self, count: int) -> list[int]:
        """So many, spread over the history, and the range's older end if that is on a branch of its own."""
        return list(dict.fromkeys([*islice(_spread(self._lineage.last), count), *self._lineage.aside()[-1:]]))

    def _good(self) -> list[int]:
        return [at for change in self.changes for at in change.good]

    def _other_failure(self) -> Case | None:
        """The first that was gone round, and that repeats."""
        assert self.tallies
        for case, runs in self._runs.items():
            if self.tallies.is_blocked(case) and runs[0].outcome.is_failure and not runs[0].is_rejection:
                if len(runs) < 2:
                    self._unknown(case, 1, likely=True)
                return case
        return None

    def _find_sooner(self, versions: Sequence[int]) -> bool:
        """Goes on with a version that fails at a size where the current one passes."""
        before = self.failing
        for version in versions:
            if self.passing is not None and self._ask((version, self.passing), likely=False):
                self._find_size(version, self.passing)
        return self.failing != before

    def _ask(self, case: Case, likely: bool | None = None, runs: int = 1) -> bool | None:
        assert self.tallies
        return self.tallies.ask(case, self._unknown, likely, runs)

    def _any_failure(self) -> Case | None:
        """One that repeats, or else one that is seen twice in ten runs. Usage errors come last."""
        last, top = self._lineage.last, self._sizes.last
        versions = self._versions(_SCANNED[self._effort])
        smaller = dict.fromkeys(int(top ** (step / _OTHER_SIZES)) - 1 for step in range(_OTHER_SIZES) if top)
        cases = [
            *((version, top) for version in versions),
            *((end, size) for size in smaller for end in (last, 0)),
        ]
        rejected = None
        for case in (case for case in cases if not self._excludes(case)):
            runs = self._runs.get(case, ())
            failures = [run for run in runs if run.outcome.is_failure]
            if not runs or (len(failures) == 1 and len(runs) < RUNS_FOR_A_RATE):
                self._unknown(case, 1, likely=False if not runs else None)
            if len(failures) > 1 and not failures[0].is_rejection:
                return case
            rejected = rejected or (case if len(failures) > 1 and case[1] == top else None)
            if rejected and not top:
                return rejected
        return rejected

    def _find_size(self, version: int, failing: int) -> None:
        space = self._sizes
        self.failing, self.passing = (version, failing), None
        self.verdicts, self.changes, self.fails_later, self.shifted = {}, [], [], {}
        low, high = -1, failing
        if space.last and not failing and self._ask((version, space.last)) is False:
            return  # small values fail, and the smallest is as good as any
        while low < 0 < high or (low >= 0 and not space.is_narrow(low, high)):
            first, second = max(space.value(low), 1), space.value(high)
            is_wide = second > 4 * first and space.value(low) >= 0 and space.scale != "linear"
            middle = space.floor(math.isqrt(first * second)) if is_wide else (low + high) // 2
            middle = min(max(middle, low + 1), high - 1) if low >= 0 else 0
            reach = max(min(middle - low, high - middle) // 2, 1)
            plain = plain_near(space, middle, reach) if middle else middle
            first_choices = (plain, middle) if space.scale else (middle, plain)
            choices = [
                at
                for at in dict.fromkeys((*first_choices, middle + 1, middle + reach, middle - reach))
                if low < at < high
            ]
            answers = ((at, self._ask((version, at))) for at in choices[:_DETOURS])
            at, fails = next(((at, fails) for at, fails in answers if fails is not None), (middle, None))
            low, high = (low, at) if fails else (at, high)
            self.failing, self.passing = (version, high), at if fails is False else self.passing

    def _bisect_versions(self) -> None:
        assert self.failing
        size, tried = self.failing[1], set[int]()

        def test(version: int) -> None:
            tried.add(version)
            if (fails := self._ask((version, size))) is not None:
                self.verdicts[version] = fails
                self.changes = self._lineage.changes(self.verdicts)

        test(self.failing[0])
        for version in self._versions(2 + _BETWEEN[self._effort]):
            test(version)
        # Where an end cannot be tested, the version nearest to it that can stands in.
        for order in (range(self._lineage.last + 1), range(self._lineage.last, -1, -1)):
            for distance in (2**step - 1 for step in range(len(order).bit_length())):
                test(version := order[distance])
                if version in self.verdicts or (
                    (order[0] < version) == (self.failing[0] < version) and distance
                ):
                    break
        while change := next((each for each in self.changes if set(each.suspects) - tried), None):
            test(
                self._lineage.best_split(
                    change.suspects, [each for each in change.suspects if each not in tried]
                )
            )

    def _confirm(self, first_size: int) -> None:
        assert self.failing
        version, size = self.failing
        for each in (
            version,
            *(change.version for change in self.changes),
            *(at for change in self.changes for at in change.before),
        ):
            self._ask(
                (each, size), self.verdicts.get(each), self._confirming + 2 * self.verdicts.get(each, False)
            )
        self.fails_later = [
            at for at in self._good() if size != first_size and self._ask((at, first_size), likely=False)
        ]
        double = min(self._sizes.floor(2 * self._sizes.value(size)), first_size)
        self.shifted = {
            at: double for at in self.fails_later if double > size and self._ask((at, double), likely=False)
        }
        if self.passing is not None:
            self._ask((version, self.passing), False, self._confirming)
