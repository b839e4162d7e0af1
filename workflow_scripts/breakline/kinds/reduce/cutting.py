"""Cuts decks by blocks, lines and numbers. It only moves on to a deck that has failed in the same way."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import pairwise
from pathlib import PurePath

from breakline.model.boundaries import Row
from breakline.search.minimising import needed_in_order
from breakline.search.ranges import first_where
from breakline.study.deck_parts import WHOLE, Cut, fixed_lines, lines_of, parts_of
from breakline.study.decks import numbered_values, sizes_in

Place = tuple[int, int]  # It has a number's line, and its place there.
_MOST_LOWERED_FIRST, _LARGE = 4, 1000
_MOST_IN_A_GROUP = 4  # So many lines may share a name and go only together.


class Deck:
    """It holds one file, and what is left of it so far."""

    def __init__(self, file: str, text: str, of_axes: Collection[int]) -> None:
        """The values that start at the offsets `of_axes` are set by an axis."""
        self.file, self.text, self.parts = file, text, parts_of(text, file)
        self._fixed, self._length = fixed_lines(text), len(lines_of(text))
        self._blocks = {part.parent for part in self.parts}
        sizes = {each.start for each in sizes_in(text, file)} - set(of_axes)
        self.sizes = {
            place: value.number
            for place, value in numbered_values(text, file).items()
            if isinstance(value.number, int) and value.start in sizes
        }
        self.kept, self.numbers = set(range(len(self.parts))), dict[Place, int]()

    def ancestors(self, part: int) -> list[int]:
        parent = self.parts[part].parent
        return [] if parent is None else [parent, *self.ancestors(parent)]

    def well_formed(self, kept: Iterable[int]) -> set[int]:
        """Add the blocks around each part, and drop a heading such as `if x:` that has lost its body."""
        whole = [part for part in kept if not (self.parts[part].needs_a_body and part in self._blocks)]
        return {*whole, *(block for part in whole for block in self.ancestors(part))}

    def without(self, parts: Collection[int]) -> set[int]:
        return {each for each in self.kept if not any(at in parts for at in (each, *self.ancestors(each)))}

    def lines(self, kept: Iterable[int]) -> frozenset[int]:
        return frozenset(
            [*self._fixed, *(at for part in self.well_formed(kept) for at in self.parts[part].lines)]
        )

    def value(self, kept: Iterable[int], numbers: Mapping[Place, int]) -> str:
        lines = self.lines(kept)
        changed = {
            place: new for place, new in numbers.items() if place[0] in lines and new != self.sizes[place]
        }
        return WHOLE if len(lines) == self._length and not changed else str(Cut(lines, changed))

    def names(self, other: "Deck") -> bool:
        lines = lines_of(self.text)
        return any(PurePath(other.file).name in lines[at - 1] for at in self.lines(self.kept))


class Cutter:
    def __init__(self, decks: Sequence[Deck], fails: Callable[[Row], bool | None]) -> None:
        self._decks, self._fails = decks, fails

    @property
    def values(self) -> Row:
        """Return the smallest decks so far."""
        return {deck.file: deck.value(deck.kept, deck.numbers) for deck in self._decks}

    def _try(self, deck: Deck, kept: Iterable[int], numbers: Mapping[Place, int]) -> bool | None:
        """Move on to that deck if it fails. The answer is None if it fails in another way."""
        kept = deck.well_formed(kept)
        if fails := self._fails(self.values | {deck.file: deck.value(kept, numbers)}):
            deck.kept, deck.numbers = kept, dict(numbers)
        return fails

    def run(self) -> None:
        """Cut until no single statement can go."""
        for deck in self._decks:
            self._lower_large_counts(deck)
            self._cut_lines(deck)
        for deck in self._decks:
            self._lower_numbers(deck)
            self._drop_groups(deck, self._drop_each_part(deck))
        before = None
        while before != (before := self.values):
            for deck in self._decks:
                self._drop_each_part(deck)

    def _lower_large_counts(self, deck: Deck) -> None:
        """Try their square roots, since the other trials may then be quick, even those that pass."""
        large = [place for place, size in deck.sizes.items() if size >= _LARGE]
        for place in sorted(large, key=lambda place: -deck.sizes[place])[:_MOST_LOWERED_FIRST]:
            self._try(deck, deck.kept, deck.numbers | {place: math.isqrt(deck.sizes[place])})

    def _cut_lines(self, deck: Deck) -> None:
        was_included = any(PurePath(deck.file).name in each.text for each in self._decks if each is not deck)
        if was_included and not any(each.names(deck) for each in self._decks) and self._try(deck, [], {}):
            return
        self._try(deck, [at for at in deck.kept if not deck.parts[at].is_comment], deck.numbers)
        needed_in_order(sorted(deck.kept), lambda kept: self._try(deck, kept, deck.numbers))

    def _drop_each_part(self, deck: Deck) -> list[int]:
        """Return the parts without which it fails in another way, since some other part may need them."""
        needed = []
        for part in sorted(deck.kept, reverse=True):
            if part in deck.kept and self._try(deck, deck.without([part]), deck.numbers) is None:
                needed.append(part)
        return needed

    def _drop_groups(self, deck: Deck, needed: Sequence[int]) -> None:
        """Neighbours such as `pair_style` and `pair_coeff` go together, as do lines that share a name."""
        groups = [{first, second} for first, second in pairwise(sorted(deck.kept)) if first in needed]
        for word in sorted({word for part in needed for word in deck.parts[part].words}):
            groups.append({part for part in deck.kept if word in deck.parts[part].words})
        for group in reversed(groups):
            if 1 < len(group) <= _MOST_IN_A_GROUP and group <= deck.kept:
                self._try(deck, deck.without(group), deck.numbers)

    def _lower_numbers(self, deck: Deck) -> None:
        lines = deck.lines(deck.kept)
        sizes = {place: size for place, size in (deck.sizes | deck.numbers).items() if place[0] in lines}
        places = [place for place, size in sizes.items() if size > 1]

        def fails_with_only(unchanged: Sequence[Place]) -> bool | None:
            return self._try(
                deck, deck.kept, {at: size if at in unchanged else 1 for at, size in sizes.items()}
            )

        needed = [] if fails_with_only([]) else needed_in_order(places, fails_with_only)
        for place in needed:

            def fails_at(size: int, place: Place = place) -> bool:
                return bool(self._try(deck, deck.kept, deck.numbers | {place: size}))

            if sizes[place] > 2 and fails_at(sizes[place] - 1):
                bits = first_where(lambda bits: fails_at(2**bits), 1, (sizes[place] - 2).bit_length())
                first_where(fails_at, 2 ** (bits - 1) + 1, deck.numbers[place])
