"""Where in a history the verdict changes. Sets of versions are bits of an integer."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple


def members(bits: int) -> Iterator[int]:
    return (place for place, digit in enumerate(reversed(f"{bits:b}")) if digit == "1")


class Change(NamedTuple):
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
    def __init__(self, count: int, parents: Sequence[Sequence[int]] = ()) -> None:
        """Each version comes after its parents; without any, after the one before it."""
        self.last, self._ancestors = count - 1, list[int]()
        for version in range(count):
            own = parents[version] if parents else range(version - 1, version)[: bool(version)]
            self._ancestors.append(1 << version | self._reached(own))

    def aside(self) -> list[int]:
        """The versions that the newest lacks: those of the branch that the range's older end is on."""
        return list(members(~self._ancestors[self.last] & (1 << self.last) - 1))

    def _reached(self, versions: Iterable[int]) -> int:
        bits = 0
        for version in versions:
            bits |= self._ancestors[version]
        return bits

    def changes(self, verdicts: Mapping[int, bool]) -> list[Change]:
        """As for `git bisect`, a change is in a version whose nearest tested ancestors all lack it.

        A merge of a bad branch into a good one is no further change; nor is the merge of a cure.
        """
        tested, found = sum(1 << version for version in verdicts), list[Change]()
        for version, fails in sorted(verdicts.items()):
            earlier = self._ancestors[version] & ~(1 << version)
            known = list(members(earlier & tested))
            hidden = 0
            for each in known:
                hidden |= self._ancestors[each] & ~(1 << each)
            nearest = [each for each in known if not hidden >> each & 1]
            # A branch that left before a change does not undo it.
            old = [each for each in nearest if verdicts[each] != fails]
            inherits = any(
                verdicts[each] == fails and not self._predates(each, old, verdicts, found) for each in nearest
            )
            if old and not inherits:
                found.append(
                    Change(
                        version, fails, list(members(self._ancestors[version] & ~self._reached(known))), old
                    )
                )
        return found

    def _predates(
        self, version: int, others: Sequence[int], verdicts: Mapping[int, bool], changes: Sequence[Change]
    ) -> bool:
        """Whether it has its verdict from before a change that one of the others has."""
        own, theirs = self._ancestors[version], self._reached(others)
        unseen = (each for each in changes if theirs >> each.version & 1 and not own >> each.version & 1)
        return any(each.fails != verdicts[version] for each in unseen)

    def best_split(self, suspects: Sequence[int], untried: Sequence[int]) -> int:
        """The one that halves the suspects best, away from those that could not be tested."""
        bits, blocked = sum(1 << each for each in suspects), set(suspects[:-1]) - set(untried)

        def merit(version: int) -> float:
            share = (self._ancestors[version] & bits).bit_count()
            nearest = min((abs(version - each) for each in blocked), default=len(suspects))
            return min(share, len(suspects) - share) * min(nearest / (len(blocked) + 1), 1)

        return max(untried, key=merit)
