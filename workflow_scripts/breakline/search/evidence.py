"""A row's trials, arranged by position. Searches, grids, laws and baselines all read them through this."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import groupby, pairwise

from breakline.model.boundaries import FailureKind, Observation
from breakline.model.outcomes import Outcome
from breakline.search.costs import Costs
from breakline.search.space import Hints, Space

Bracket = tuple[int, int]  # two positions, ascending
WantedRuns = tuple[int, int]  # a position, and how many runs it should have in all

_MOST_KIND_CHANGES = 3
_SKIPS_ACCEPTED = 3  # at a value that has also run


class Evidence:
    """A pass is proof: a position that has both passed and failed counts as passing.

    With `kinds`, a failure of another kind counts as a skip, since it may hide one of these.
    """

    def __init__(
        self, space: Space, seen: Sequence[Observation], hints: Hints, kinds: Collection[FailureKind] = ()
    ) -> None:
        self.space, self.seen, self.hints, self.last = space, seen, hints, space.last
        self.is_part = bool(kinds)
        self.passes, self.failures, self.skips = Counter[int](), Counter[int](), Counter[int]()
        self.kinds: dict[int, list[FailureKind]] = {}
        self.latest: dict[int, int] = {}  # the number of each position's last trial
        self.trials = 0
        self.whole_passes = set[int]()
        for trial in seen:
            if (position := space.position(trial.value)) is None:
                continue
            if trial.outcome is Outcome.PASS:
                self.passes[position] += 1
                self.whole_passes.update([] if trial.ended_early else [position])
            elif trial.outcome is Outcome.SKIPPED or (kinds and trial.kind not in kinds):
                self.skips[position] += 1
                continue
            else:
                self.failures[position] += 1
                self.kinds.setdefault(position, []).append(trial.kind)
            self.latest[position] = self.trials = self.trials + 1
        self.tested = sorted(self.latest)
        self.skipped = sorted(self.skips.keys() - self.latest.keys())
        self.failing = sorted(self.failures.keys() - self.passes.keys())
        self.mixed = sorted(self.failures.keys() & self.passes.keys())

    @cached_property
    def costs(self) -> Costs:
        return Costs(self.space, self.seen, self.hints)

    def runs(self, position: int) -> int:
        return self.passes.get(position, 0) + self.failures.get(position, 0)

    def fails(self, position: int) -> bool:
        return position not in self.passes and position in self.failures

    def kind(self, position: int) -> FailureKind:
        """Return the commonest way in which `position` fails."""
        kinds = self.kinds[position]
        return max(kinds, key=kinds.count)

    def is_untestable(self, position: int) -> bool:
        if position in self.skips:
            return position not in self.latest or self.skips[position] >= _SKIPS_ACCEPTED
        return bool(self.hints.excludes and self.hints.excludes(self.space.value(position)))

    def lacking(self, wanted: Iterable[WantedRuns]) -> int:
        return sum(max(runs - self.runs(position), 0) for position, runs in wanted)

    @cached_property
    def stretches(self) -> list[list[int]]:
        """Return the tested positions, cut wherever the verdict changes."""
        return [list(members) for _, members in groupby(self.tested, self.fails)]

    @cached_property
    def flips(self) -> list[Bracket]:
        return [(before[-1], after[0]) for before, after in pairwise(self.stretches)]

    def sides(self, flip: Bracket) -> tuple[int, int]:
        """Return the passing and the failing position of a flip."""
        return (flip[1], flip[0]) if self.fails(flip[0]) else flip

    @cached_property
    def lone_failures(self) -> list[int]:
        """Return the single failures amid passes, which chance would explain as well as any rule."""
        lone = (stretch[0] for stretch in self.stretches[1:-1] if len(stretch) == 1)
        return [position for position in lone if self.fails(position) and self.runs(position) == 1]

    @cached_property
    def kind_changes(self) -> list[Bracket] | None:
        """Return where the kind of failure changes, or None if kinds alternate, as with corrupt memory."""
        changes: list[Bracket] = []
        for stretch in (each for each in self.stretches if self.fails(each[0])):
            own = [pair for pair in pairwise(stretch) if self.kind(pair[0]) != self.kind(pair[1])]
            kinds = {kind for position in stretch for kind in self.kinds[position]}
            if len(own) != len(kinds) - 1 or any(len(set(self.kinds[at])) > 1 for at in stretch):
                return None
            changes += own
        return changes if len(changes) <= _MOST_KIND_CHANGES else None

    @cached_property
    def expected(self) -> list[Bracket]:
        """Return the predicted boundaries, widened to the space's steps."""
        floor, pairs = self.space.floor, self.hints.prior.expected
        clipped = ((max(floor(min(pair)), 0), min(floor(max(pair) - 1) + 1, self.last)) for pair in pairs)
        return [(low, high) for low, high in clipped if low < high]

    @cached_property
    def is_as_expected(self) -> bool:
        return bool(self.flips) and all(
            any(start <= low and high <= end for start, end in self.expected) for low, high in self.flips
        )

    def gaps(self, tested: Sequence[int] = ()) -> Iterator[tuple[float, Bracket]]:
        """Yield the untested stretches between positions that agree, each with its octaves."""
        for low, high in pairwise(tested or self.tested):
            if high - low > 1 and self.fails(low) == self.fails(high):
                yield self.space.octaves(low, high), (low, high)
