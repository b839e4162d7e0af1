"""Where in a history the verdict turns. Sets of versions are bits of an integer."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple


def _members(bits: int) -> Iterator[int]:
    return (place for place, digit in enumerate(reversed(f"{bits:b}")) if digit == "1")


class Turn(NamedTuple):
    """`version` is the earliest known to have the new verdict; any of the `suspects` may have brought it."""

    version: int
    fails: bool
    suspects: list[int]
    before: list[int]  # the latest versions known to have the old verdict

    @property
    def bad(self) -> int:
        return self.version if self.fails else self.before[0]

    @property
    def good(self) -> list[int]:
        return self.before if self.fails else [self.version]


class Lineage:
    def __init__(self, count: int, parents: Sequence[Sequence[int]] = (), first: int = 0) -> None:
        """Each version comes after its parents; without any, after the one before it.

        The range begins at `first`. Those before it are older versions, at which branches of the range left.
        """
        self.first, self.last = first, count - 1
        self._ancestors: list[int] = []  # each is among its own
        for version in range(count):
            own = parents[version] if parents else range(max(version - 1, 0), version)
            self._ancestors.append(1 << version | self._reached(own))

    def aside(self) -> list[int]:
        """Return the versions that the newest lacks, which are on the branch of the range's older end."""
        return list(_members(~self._ancestors[self.last] & (1 << self.last) - 1))

    def _reached(self, versions: Iterable[int]) -> int:
        bits = 0
        for version in versions:
            bits |= self._ancestors[version]
        return bits

    def _earlier(self, version: int) -> int:
        return self._ancestors[version] & ~(1 << version)

    def turns(self, verdicts: Mapping[int, bool]) -> list[Turn]:
        """Return the turns in the range. An unjudged fork is a suspect if its branch differs from `first`."""
        unjudged = [fork for fork in range(self.first) if fork not in verdicts and self.first in verdicts]
        assumed = dict.fromkeys(unjudged, verdicts.get(self.first, False))
        found = []
        for turn in self._turns({**verdicts, **assumed}):
            forks = [each for each in turn.before if each in assumed]
            before = [each for each in turn.before if each not in assumed] or [self.first]
            if turn.version > self.first:
                found.append(turn._replace(suspects=[*forks, *turn.suspects], before=before))
        return found

    def _turns(self, verdicts: Mapping[int, bool]) -> list[Turn]:
        """As for `git bisect`, a turn is in a version whose nearest tested ancestors all lack it.

        A merge of a bad branch into a good one is no further turn; nor is the merge of a cure.
        """
        tested, found = sum(1 << version for version in verdicts), list[Turn]()
        for version, fails in sorted(verdicts.items()):
            known = list(_members(self._earlier(version) & tested))
            hidden = 0
            for each in known:
                hidden |= self._earlier(each)
            nearest = [each for each in known if not hidden >> each & 1]
            unlike = [each for each in nearest if verdicts[each] != fails]
            alike = [each for each in nearest if verdicts[each] == fails]
            # A branch that left before a turn does not undo it.
            if unlike and all(self._predates(each, unlike, verdicts, found) for each in alike):
                suspects = list(_members(self._ancestors[version] & ~self._reached(known)))
                found.append(Turn(version, fails, suspects, unlike))
        return found

    def _predates(
        self, version: int, others: Sequence[int], verdicts: Mapping[int, bool], turns: Sequence[Turn]
    ) -> bool:
        """Tell whether a version has its verdict from before a turn that one of the others has."""
        own, theirs = self._ancestors[version], self._reached(others)
        unseen = (each for each in turns if theirs >> each.version & 1 and not own >> each.version & 1)
        return any(each.fails != verdicts[version] for each in unseen)

    def best_split(self, suspects: Sequence[int], untried: Sequence[int]) -> int:
        """Return the version that halves the suspects best, away from those that could not be tested."""
        bits, blocked = sum(1 << each for each in suspects), set(suspects[:-1]) - set(untried)

        def merit(version: int) -> float:
            share = (self._ancestors[version] & bits).bit_count()
            nearest = min((abs(version - each) for each in blocked), default=len(suspects))
            return min(share, len(suspects) - share) * min(nearest / (len(blocked) + 1), 1)

        return max(untried, key=merit)
