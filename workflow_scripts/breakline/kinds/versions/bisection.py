"""Finds a version that fails, the size from which it does, and the versions at which that begins and ends."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice

from breakline.kinds.versions.evidence import BEYOND_A_BLUR, Bug, VersionEvidence, relevance
from breakline.kinds.versions.lineage import Lineage, Turn
from breakline.model.boundaries import Observation
from breakline.model.outcomes import Outcome
from breakline.search.blur import coarser
from breakline.search.cases import Case, Request, first_seen
from breakline.search.conclusion import Reading
from breakline.search.narrowing import Line, Testable, at_octave, octaves_to_try
from breakline.search.policy import CARE, Policy
from breakline.search.space import Hints, Space
from breakline.search.strategy import next_values
from breakline.search.tallies import BESIDE_AN_ANSWER

_MOST_MOVES = 3
_RUNS_AT_A_LIMIT = 4
_REFUSING_VERSIONS = 4  # that skip the largest size, before that size is doubted


def _ever_finer(first: int, last: int) -> Iterator[int]:
    """Yield the newest, the oldest, and then the middles."""
    yield from (last, first)
    spans = [(first, last)]
    for low, high in spans:
        if high - low > 1:
            yield (middle := (low + high) // 2)
            spans += [(middle, high), (low, middle)]


def spread_versions(lineage: Lineage, count: int) -> list[int]:
    """Return so many versions, and the range's older end if that is on a branch of its own."""
    return list(
        dict.fromkeys([*islice(_ever_finer(lineage.first, lineage.last), count), *lineage.aside()[-1:]])
    )


class Bisection:
    def __init__(self, evidence: VersionEvidence, sizes: Space, policy: Policy, request: Request) -> None:
        self._evidence, self._lineage, self._sizes = evidence, evidence.lineage, sizes
        self._policy, self._request = policy, request
        self._testable = Testable(sizes)

    def run(self) -> None:
        evidence = self._evidence
        self._look_for_failures()
        for bug in evidence.most_relevant:
            Pursuit(bug, self._testable, self._policy, self._request).run()
            if bug.comparison.turns:
                return

    def _look_for_failures(self) -> None:
        evidence, care = self._evidence, self._policy.care
        at_the_bottom = self._climb(self._lineage.last)
        if self._has_passed((self._lineage.last, self._sizes.last)):
            at_the_bottom += self._climb(self._lineage.first)
        bugs = [bug for bug in evidence.bugs if bug.anchor not in at_the_bottom or bug.comparison.turns]
        best = max((relevance(bug.failure) for bug in bugs), default=None)
        has_turns = bool(evidence.bug and evidence.bug.comparison.turns)
        # A failure that was met on the way may be the one that is sought.
        for case, failure in sorted(evidence.doubtful, key=lambda each: -each[0][1]):
            if best is None:
                is_worth_a_run = case not in at_the_bottom
            else:
                is_worth_a_run = relevance(failure) > best or (
                    relevance(failure) == best and self._is_in_all()
                )
            if is_worth_a_run:
                self._request(case, 1)
        if best is not None and (best[1] or (best[0] and has_turns)):
            return
        top = self._largest_size()
        for version in spread_versions(self._lineage, care.versions_scanned):
            self._runs_there((version, top), self._policy.repeats if version == self._lineage.last else 1)
        if self._sizes.last:
            self._search_sizes(top)
        elif not evidence.bugs:  # a failure that needs luck
            self._runs_there((self._lineage.last, top), care.confirmations)
        for case, _ in evidence.doubtful:
            if case in at_the_bottom and not evidence.bugs:
                self._request(case, 1)

    def _climb(self, version: int) -> list[Case]:
        """Try ever larger sizes, until one fails after a pass. Return the failures below all passes."""
        if not self._sizes.last or not self._sizes.has_sizes:
            return []
        line = Line(
            self._testable,
            partial(self._never_passes, version),
            lambda size: first_seen(self._evidence.runs, (version, size)),
        )
        line.climb(self._policy.effort)
        first_pass = min(
            (size for size, fails in line.verdicts.items() if not fails), default=self._sizes.last
        )
        return [(version, size) for size in line.verdicts if size < first_pass]

    def _never_passes(self, version: int, size: int) -> bool | None:
        if self._runs_there((version, size)) is None:
            return None
        return (version, size) in self._evidence.runs and not self._has_passed((version, size))

    def _has_passed(self, case: Case) -> bool:
        return any(run.outcome is Outcome.PASS for run in self._evidence.runs.get(case, ()))

    def _is_in_all(self) -> bool:
        """Tell whether all versions have turned out to have the bug in hand."""
        bug = self._evidence.bug
        return bool(bug and not bug.comparison.turns and bug.is_established(bug.comparison))

    def _runs_there(self, case: Case, runs: int = 1) -> bool | None:
        """Ask for so many runs of a case. Return False once it has them, and None if it is skipped."""
        own = self._evidence.runs.get(case, ())
        if self._evidence.excludes(case) or any(run.outcome is Outcome.SKIPPED for run in own):
            return None
        if len(own) < runs:
            self._request(case, runs - len(own), likely=False)
        return False

    def _size_line(self, version: int) -> Line:
        return Line(self._testable, lambda size: self._runs_there((version, size)))

    def _largest_size(self) -> int:
        """Return the largest size that the program accepts."""
        last, versions = self._sizes.last, spread_versions(self._lineage, _REFUSING_VERSIONS)
        if not last or any(self._runs_there((version, last)) is not None for version in versions):
            return last
        for line in map(self._size_line, versions):
            if (size := line.any_position()) is not None:
                return line.outermost(size, last)
        return last

    def _search_sizes(self, top: int) -> None:
        """Search the sizes of the newest and oldest versions, for a failure in a window or by a rule."""
        sizes, runs, care = self._sizes, self._evidence.runs, self._policy.care
        ran = sorted(at for at, size in runs if size == top and self._runs_there((at, top)) is not None)
        if not ran:
            return
        seen = [
            Observation(sizes.value(size), run.outcome, bool(run.failure and run.failure.is_rejection))
            for (version, size), own in runs.items()
            if version == ran[-1]
            for run in own
        ]
        hints = Hints(
            effort=self._policy.effort,
            repeats=self._policy.repeats,
            excludes=lambda value: self._evidence.excludes((ran[-1], sizes.floor(value))),
        )
        for value in next_values(Reading(sizes, seen, hints)):
            self._request((ran[-1], sizes.floor(value)), 1, likely=False)
        for octave in octaves_to_try((0, sizes.octaves(0, top)), lambda _: care.passing_gap):
            self._runs_there((ran[0], self._testable.likely_near(at_octave(sizes, octave))))


class Pursuit:
    """It follows one bug to the versions that brought it."""

    def __init__(self, bug: Bug, testable: Testable, policy: Policy, request: Request) -> None:
        self._bug, self._lineage = bug, bug.lineage
        self._testable = Testable(coarser(testable.space)) if bug.is_blurred else testable
        self._policy, self._request = policy, request
        self._failing = bug.anchor  # the versions are compared at its size
        self._passing: int | None = None  # the nearest size at which its version passes
        self._verdicts: dict[int, bool] = {}
        self._turns: list[Turn] = []

    def run(self) -> None:
        bug, lineage = self._bug, self._lineage
        self._ask(bug.anchor, runs=max(bug.runs_of_the_anchor if bug.is_chancy else 1, self._policy.repeats))
        self._narrow_size(*bug.anchor)
        self._move_to_any_that_fails_sooner((lineage.first, lineage.last))
        self._bisect_versions(self._failing[1])
        scanned = spread_versions(lineage, self._policy.care.versions_scanned)
        if not self._turns and self._move_to_any_that_fails_sooner(scanned):
            self._bisect_versions(self._failing[1])
        self._confirm()
        for _ in range(_MOST_MOVES):
            if (version := self._with_a_later_limit()) is not None:
                self._narrow_size(version, bug.anchor[1])
                self._bisect_versions(self._failing[1])
                self._confirm()
        # Trials off this path, as of a guess that was wrong, may have made another size tell more.
        if not bug.is_established(bug.comparison):
            self._failing, self._passing = (bug.narrowed_version, bug.comparison.size), None
            self._bisect_versions(bug.comparison.size)
            self._confirm()

    def _ask(self, case: Case, likely: bool | None = None, runs: int = 1) -> bool | None:
        return self._bug.ask(case, self._request, likely, runs)

    def _narrow_size(self, version: int, failing: int) -> None:
        line = Line(
            self._testable,
            lambda size: self._ask((version, size)),
            lambda size: first_seen(self._bug.runs, (version, size)),
        )
        self._failing, self._passing = (version, failing), None
        if self._bug.has_only_its_anchor:
            return
        line.at(failing)
        if not failing:
            line.at(line.space.last)  # whether only small values fail
        elif line.at(0):
            self._failing = version, 0
        else:
            low, high = line.narrow(0, failing)
            if self._bug.meets_a_limit:  # Repeats show whether chance blurs it.
                for size in {low, high} & line.verdicts.keys():
                    self._ask((version, size), line.verdicts[size], _RUNS_AT_A_LIMIT)
            if self._bug.is_blurred:
                low, high = self._out_of_the_blur(line, low, 0), self._out_of_the_blur(line, high, failing)
            self._failing, self._passing = (version, high), low if low in line.verdicts else None

    def _out_of_the_blur(self, line: Line, size: int, end: int) -> int:
        """Step towards an end of the line, to a size with its verdict at which chance has no say."""
        space, step = line.space, 1 if end > size else -1
        while size != end and (self._bug.is_in_the_blur(size) or line.at(size) is not line.at(end)):
            further = at_octave(space, space.octaves(0, size) + step * BEYOND_A_BLUR)
            size = min(max(further, size + 1), end) if step > 0 else max(min(further, size - 1), end)
        return size

    def _move_to_any_that_fails_sooner(self, versions: Iterable[int]) -> bool:
        before = self._failing
        for version in versions:
            if self._passing is not None and self._ask((version, self._passing), likely=False):
                self._narrow_size(version, self._passing)
        return self._failing != before

    def _bisect_versions(self, size: int) -> None:
        lineage, tried = self._lineage, set[int]()
        self._verdicts = {}

        def test(version: int) -> bool | None:
            tried.add(version)
            if (fails := self._ask((version, size))) is not None:
                self._verdicts[version] = fails
            return fails

        test(self._failing[0])
        for version in spread_versions(lineage, 2 + self._policy.care.versions_between):
            test(version)
        for end, step in ((lineage.first, 1), (lineage.last, -1)):
            # Where an end cannot be tested, a version near it stands in.
            distance = 0
            while distance < abs(self._failing[0] - end) and test(end + step * distance) is None:
                distance = 2 * distance + 1
        self._verdicts = self._bug.at_size(size).verdicts | self._verdicts
        while True:
            self._turns = lineage.turns(self._verdicts)
            turn = next(
                (each for each in self._turns if set(each.suspects) - tried - self._verdicts.keys()), None
            )
            if not turn:
                return
            untried = [each for each in turn.suspects if each not in tried and each not in self._verdicts]
            test(lineage.best_split(turn.suspects, untried))

    def _good(self) -> list[int]:
        return [version for turn in self._turns for version in turn.good]

    def _confirm(self) -> None:
        (failing_version, size), first_size = self._failing, self._bug.anchor[1]
        sides = [version for turn in self._turns for version in (turn.version, *turn.before)]
        for version in (failing_version, *sides):
            fails = self._verdicts.get(version)
            runs = self._policy.runs_beside_an_answer
            if fails or self._bug.is_blurred:
                runs = max(runs, CARE["normal"].confirmations)
            self._bug.ask((version, size), self._request, fails, runs, BESIDE_AN_ANSWER)
        sizes = self._testable.space
        double = self._testable.likely_near(min(sizes.floor(2 * sizes.value(size)), first_size))
        for version in self._good():
            if size < first_size and self._ask((version, first_size), likely=False) and double > size:
                self._ask((version, double), likely=False)
        if self._passing is not None:
            case, runs = (failing_version, self._passing), self._policy.runs_beside_an_answer
            self._bug.ask(case, self._request, False, runs, BESIDE_AN_ANSWER)

    def _with_a_later_limit(self) -> int | None:
        """Find a version that counts as good so far, but fails at the first size, where another passes."""
        first_version, first_size = self._bug.anchor
        good = [version for version in (*self._good(), first_version) if self._verdicts.get(version) is False]
        later = [version for version in good if self._bug.fails((version, first_size))]
        others = (self._lineage.first, self._lineage.last, *self._good())
        if later and any(self._ask((version, first_size)) is False for version in others):
            return later[0]
        return None
