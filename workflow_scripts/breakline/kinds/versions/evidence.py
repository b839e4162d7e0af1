"""What the trials of versions show. A case is a version and the position of a size, or 0."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from breakline.kinds.versions.lineage import Lineage, Turn
from breakline.search.blur import TalliesOfSizes
from breakline.search.cases import Case, RunsByCase
from breakline.search.sameness import Failure
from breakline.search.space import Space
from breakline.search.tallies import tallies_of

BEYOND_A_BLUR = 0.05  # Versions are compared so many octaves from any size at which runs disagreed.


def relevance(failure: Failure) -> tuple[bool, bool]:
    """What the study names comes first, and what may be no bug at all last."""
    return failure.is_named, not (failure.is_rejection or failure.is_clash)


@dataclass(frozen=True)
class Comparison:
    """These are the verdicts of the versions at one size."""

    size: int
    verdicts: dict[int, bool]
    turns: list[Turn]

    @property
    def good(self) -> list[int]:
        return [version for turn in self.turns for version in turn.good]


class Bug(TalliesOfSizes):
    """This is one way of failing that repeats."""

    def __init__(
        self,
        lineage: Lineage,
        sizes: Space,
        runs: RunsByCase,
        excludes: Callable[[Case], bool],
        anchor: Case,
        failure: Failure,
    ) -> None:
        super().__init__(runs, excludes, anchor, {failure})
        self.lineage, self._sizes, self.sizes, self.failure = lineage, sizes, {1: sizes}, failure

    @cached_property
    def is_blurred(self) -> bool:
        """The versions can be compared only if some size lies beyond the blur."""
        has_room = self._sizes.last > 0 and self._sizes.has_sizes and not self._is_near_doubt(self.anchor[1])
        return has_room and super().is_blurred

    def is_in_the_blur(self, size: int) -> bool:
        """Tell whether chance, and not the version, may decide at this size."""
        if self.has_only_its_anchor:
            return size != self.anchor[1]
        return self.is_blurred and self._is_near_doubt(size)

    @property
    def has_only_its_anchor(self) -> bool:
        """Tell whether even the anchor may lie in a blur. Its rate of failure then holds at no other size."""
        return self.meets_a_limit and self.is_race

    def _is_near_doubt(self, size: int) -> bool:
        mixed = (case[1] for case, tally in self.by_case.items() if tally.failures and tally.passes)
        return any(self._sizes.octaves(*sorted((size, each))) < BEYOND_A_BLUR for each in mixed)

    def at_size(self, size: int) -> Comparison:
        verdicts = {}
        for case in self.by_case:
            if case[1] == size and (fails := self.verdict(case)) is not None:
                verdicts[case[0]] = fails
        return Comparison(size, verdicts, self.lineage.turns(verdicts))

    def sizes_failing(self, version: int) -> list[int]:
        return sorted(size for each, size in self.by_case if each == version and self.fails((each, size)))

    def sizes_passing(self, version: int) -> list[int]:
        clear = (size for each, size in self.by_case if each == version and self.is_clear((each, size)))
        return sorted(size for size in clear if not (self.is_blurred and self.of((version, size)).failures))

    def is_tried(self, version: int, size: int) -> bool:
        return self.verdict((version, size)) is not None or self.is_blocked((version, size))

    def is_established(self, found: Comparison) -> bool:
        """Tell whether both ends and all suspects were tried, and both sides of each turn ran twice."""
        ends = self.lineage.first, self.lineage.last
        suspects = [version for turn in found.turns for version in turn.suspects]
        if not all(self.is_tried(version, found.size) for version in (*ends, *suspects)):
            return False
        if not found.turns:
            return any(self.of((version, found.size)).failures > 1 for version in found.verdicts)
        sides = [version for turn in found.turns for version in (turn.version, *turn.before)]
        return all(len(self.runs[version, found.size]) > 1 for version in sides)

    def only_moves_a_limit(self, found: Comparison) -> bool:
        """Tell whether a version that counts as good fails at a larger size, at which another passes.

        Then the question is which version brought a limit, and not which moved it.
        """
        good = {version for version, fails in found.verdicts.items() if not fails}
        larger = {size for version, size in self.by_case if version in good and self.fails((version, size))}
        return any(
            size > found.size and size in larger and self.is_clear((at, size)) for at, size in self.by_case
        )

    @cached_property
    def comparison(self) -> Comparison:
        """Compare the versions at the size that tells most, or the smallest of equals."""

        def merit(found: Comparison) -> tuple[bool, bool, bool, bool, int]:
            return (
                not self.is_in_the_blur(found.size),
                bool(found.turns),
                self.is_established(found),
                not self.only_moves_a_limit(found),
                -found.size,
            )

        return max(map(self.at_size, {case[1] for case in self.by_case if self.fails(case)}), key=merit)

    def nearest_pass(self, version: int, size: int) -> int | None:
        """Return the largest size below this one at which the version passes."""
        return max((each for each in self.sizes_passing(version) if each < size), default=None)

    @cached_property
    def narrowed_version(self) -> int:
        """Return the bad version whose size is known best."""
        found = self.comparison
        bad = [version for version, fails in found.verdicts.items() if fails]

        def closeness(version: int) -> int:
            passing = self.nearest_pass(version, found.size)
            return -1 if passing is None else passing

        return max(bad, key=closeness)


class VersionEvidence:
    def __init__(
        self, lineage: Lineage, sizes: Space, runs: RunsByCase, excludes: Callable[[Case], bool]
    ) -> None:
        self.lineage, self.runs, self.excludes = lineage, runs, excludes
        self.bugs: list[Bug] = []  # in the order in which they were met
        self.doubtful: list[tuple[Case, Failure]] = []  # further runs must tell whether these were strays
        for failure in dict.fromkeys(run.failure for own in runs.values() for run in own if run.failure):
            tallies = tallies_of(runs, {failure})
            repeating = (case for case, tally in tallies.items() if tally.is_repeating)
            if anchor := max(repeating, key=lambda case: case[1], default=None):
                self.bugs.append(Bug(lineage, sizes, runs, excludes, anchor, failure))
            else:
                self.doubtful += [(case, failure) for case, tally in tallies.items() if tally.may_yet_repeat]

    @cached_property
    def most_relevant(self) -> list[Bug]:
        best = max((relevance(bug.failure) for bug in self.bugs), default=None)
        return [bug for bug in self.bugs if relevance(bug.failure) == best]

    @cached_property
    def bug(self) -> Bug | None:
        """A failure that all versions have, such as a lack of memory, may stand beside one that came."""
        return max(self.most_relevant, key=lambda bug: bool(bug.comparison.turns), default=None)
