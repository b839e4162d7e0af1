"""Where a row should fail, going by the laws and the rules of other rows."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from itertools import islice

from breakline.laws.products import ITEMSIZE, Product, products
from breakline.model.boundaries import Boundary, Status
from breakline.model.laws import Levels, QuantitiesOf
from breakline.search.conclusion import Reading
from breakline.search.pattern import Pattern
from breakline.search.ranges import first_where
from breakline.search.space import Space

Pair = tuple[int, int]  # passes_at, fails_at
Law = Callable[[Levels, int], float]  # a quantity, from a row and a value of the searched axis
RowPair = tuple[Levels, Pair]

ROWS_USED = 6
RULES_USED = 2
MOST_GUESSES = 6
LARGEST_OVERHEAD = 64  # in values of the searched axis


@dataclass(frozen=True)
class SolvedRow:
    values: Levels
    boundaries: Sequence[Boundary]
    odd_values: Sequence[int] = ()  # a few that a rule or a zone sets apart, from the lowest to the highest
    modulus: int = 0  # of that rule

    @classmethod
    def of(cls, values: Levels, reading: Reading, boundaries: Sequence[Boundary]) -> "SolvedRow":
        if not (pattern := next((each for each in reading.hypotheses if isinstance(each, Pattern)), None)):
            return cls(values, boundaries)
        evidence, rule = pattern.evidence, pattern.scoped and pattern.scoped.rule
        odd = [at for at in evidence.tested if evidence.fails(at) == (rule.members_fail if rule else True)]
        sample = [evidence.space.value(odd[(len(odd) - 1) * share // 3]) for share in range(4)]
        return cls(values, boundaries, sample, rule.family.modulus if rule else 0)


def suspects(space: Space, others: Sequence[SolvedRow], values: Levels) -> tuple[int, ...]:
    """Return the values that another row's rule sets apart, as it stands or scaled to this row."""
    found: list[int] = []
    for row in islice((row for row in others if row.odd_values), RULES_USED):
        pairs = [(new, row.values[name]) for name, new in values.items() if name in row.values]
        ratios = [
            Fraction(new, old)
            for new, old in pairs
            if isinstance(new, int) and isinstance(old, int) and new * old > 0
        ]
        found += row.odd_values
        if not row.modulus:
            continue
        for ratio in dict.fromkeys([*ratios, math.prod(ratios), *(1 / each for each in ratios)]):
            modulus, old = row.modulus * ratio, row.odd_values[0] % row.modulus
            if ratio != 1 and modulus > 1 and modulus == int(modulus):
                remainders = {old, old - row.modulus, int(old * ratio)} if old > 1 else {old}
                anchors = (row.odd_values[0] + modulus, row.odd_values[-1] - modulus)
                starts = (
                    int(anchor // modulus * modulus) + each
                    for anchor in anchors
                    for each in sorted(remainders)
                )
                found += (start + extra for start in starts for extra in (0, int(modulus)))
    return tuple(value for value in dict.fromkeys(found) if space.position(value) is not None)


def expected_boundaries(
    space: Space, earlier: Sequence[SolvedRow], values: Levels, quantities_of: QuantitiesOf, axis: str
) -> tuple[Pair, ...]:
    """Return `Prior.expected`: rival guesses at one boundary, or one guess for each of several."""
    solved = [(row.values, pairs) for row in reversed(earlier) if (pairs := _sharp_pairs(row))]
    if not solved:
        return ()
    # Rows that share their text axes with this one are likelier to share its bug.
    solved.sort(key=lambda row: sum(isinstance(v, str) and values.get(k) != v for k, v in row[0].items()))
    nearest = solved[0][1]
    if space.ordinal:
        return tuple(nearest)
    alike = [row for row in solved if _shape(row[1]) == _shape(nearest)][:ROWS_USED]
    laws = _laws([values, *(row for row, _ in alike)], quantities_of, axis, nearest[0][1])
    guesses = [
        _guesses(space, laws, [(row, pairs[index]) for row, pairs in alike], values)
        for index in range(len(nearest))
    ]
    if len(guesses) == 1:
        return tuple(guesses[0][:MOST_GUESSES])
    return tuple(rivals[0] for rivals in guesses if rivals)


def _sharp_pairs(row: SolvedRow) -> list[Pair]:
    return [
        (boundary.passes_at, boundary.fails_at)
        for boundary in row.boundaries
        if boundary.status == Status.FOUND
        and boundary.passes_at is not None
        and boundary.fails_at is not None
    ]


def _shape(pairs: Sequence[Pair]) -> list[bool]:
    return [passes_at < fails_at for passes_at, fails_at in pairs]


def _laws(rows: Sequence[Levels], quantities_of: QuantitiesOf, axis: str, sample: int) -> list[Law]:
    """Return the declared quantities, then formulas of the searched axis and of those that differ."""

    def declared(name: str, row: Levels, value: int) -> float:
        return quantities_of({**row, axis: value}).get(name, math.nan)

    def generated(formula: Product, row: Levels, value: int) -> float:
        try:
            return formula.of({**row, axis: value})
        except ZeroDivisionError:
            return math.nan

    varying = [
        name
        for name in rows[0]
        if name != axis
        and all(isinstance(row.get(name), int | float) for row in rows)
        and len({row[name] for row in rows}) > 1
    ]
    usable = [formula for formula in products([axis, *varying]) if axis in formula.axes]
    usable.sort(key=lambda formula: len(set(formula.axes) - {ITEMSIZE}))
    laws: list[Law] = [partial(declared, name) for name in quantities_of({**rows[0], axis: sample})]
    return laws + [partial(generated, formula) for formula in usable]


def _guesses(space: Space, laws: Sequence[Law], rows: Sequence[RowPair], values: Levels) -> list[Pair]:
    """Return guesses from the laws that explain the most rows, counting from the nearest."""
    for count in range(len(rows), 0, -1):
        guesses = [pair for law in laws for pair in _by_law(space, law, rows[:count], values)]
        if not guesses and count > 1:
            guesses = [pair for law in laws for pair in _with_overhead(space, law, rows[:count], values)]
        if guesses:
            return list(dict.fromkeys(guesses))
    return []


def _by_law(space: Space, law: Law, rows: Sequence[RowPair], values: Levels) -> Iterator[Pair]:
    cut = _common_cut(law, rows)
    if cut is None:
        return
    low, high = cut
    rising = rows[0][1][0] < rows[0][1][1]
    # The rows leave the limit anywhere in low..high; a round number there is the best bet.
    limit = _round_limit(low, high)
    cuts = [cut]
    if limit is not None:
        if limit > low:
            cuts.insert(0, (math.nextafter(limit, -math.inf), limit))
        if limit < high:
            cuts.insert(0, (limit, math.nextafter(limit, math.inf)))
    for below, above in cuts:
        if bracket := _solve(space, partial(law, values), below, above):
            yield bracket if rising else (bracket[1], bracket[0])


def _with_overhead(space: Space, law: Law, rows: Sequence[RowPair], values: Levels) -> Iterator[Pair]:
    """Yield guesses from a law of the axis plus a few, such as a count with a header."""

    def shifted(overhead: int, row: Levels, value: int) -> float:
        return law(row, value + overhead)

    # An overhead as large as the thresholds themselves would make any two rows fit.
    largest = min(LARGEST_OVERHEAD, max(2, min(abs(pair[0]) for _, pair in rows) // 4))
    overheads = sorted(range(-largest, largest + 1), key=abs)
    fitting = [partial(shifted, extra) for extra in overheads if _common_cut(partial(shifted, extra), rows)]
    for candidate in fitting[:3]:
        yield from _by_law(space, candidate, rows, values)


def _common_cut(law: Law, rows: Sequence[RowPair]) -> tuple[float, float] | None:
    """Return the range of the quantity that lies within every row's bracket."""
    low, high = -math.inf, math.inf
    for row, pair in rows:
        first, second = sorted(law(row, value) for value in pair)
        low, high = max(low, first), min(high, second)
        if not (first < second and low < high):
            return None
    return low, high


def _round_limit(low: float, high: float) -> float | None:
    if low <= 0 or not math.isfinite(high):
        return None
    power = 2.0 ** math.floor(math.log2(high))
    if power >= low:
        return power
    for unit in (power / 8, 10.0 ** (math.floor(math.log10(high)) - 1)):
        if unit > 8 * (high - low) and high // unit * unit >= low:
            return high // unit * unit
    return None


def _solve(space: Space, quantity: Callable[[int], float], low: float, high: float) -> Pair | None:
    """Return the closest two values of the space between which `quantity` crosses all of low..high."""
    values = range(space.low, space.high + 1, space.step)
    if not math.isfinite(quantity(values[0])):
        values = values[1:]
    if not values or not math.isfinite(quantity(values[0]) + quantity(values[-1])):
        return None
    if quantity(values[0]) > quantity(values[-1]):
        values = values[::-1]
    last = values.index(values[-1])
    before = first_where(lambda index: quantity(values[index]) > low, 0, last + 1) - 1
    after = first_where(lambda index: quantity(values[index]) >= high, 0, last + 1)
    if after <= 0 or before >= last:
        return None
    first, second = sorted((values[max(before, 0)], values[min(after, last)]))
    return first, second
