"""Known limits that would explain a cut."""

import math
from collections.abc import Collection, Mapping

from breakline.model.laws import Cut, Hypothesis
from breakline.model.outcomes import Outcome
from breakline.text import in_formula

OVERHEAD = 0.02  # headers and descriptors that count against a limit, relative to it
MACHINE_OVERHEAD = 0.25  # the runtime's own share of memory
BUFFER = "a buffer or table of fixed size fills"
_OF_ROUNDING = {Outcome.WRONG, Outcome.ERROR, Outcome.HANG, Outcome.TIMEOUT}
WIDEST_BRACKET = 16  # one that spans a larger factor is sure to hold some limit or other

POWERS_OF_TWO = {
    31: ("2^31", "a signed 32-bit integer overflows"),
    32: ("2^32", "an unsigned 32-bit integer overflows"),
    24: ("2^24", "float32 stops counting in ones"),
    16: ("2^16 (64 KiB)", "a 16-bit integer overflows, or a 64 KiB buffer such as a pipe's fills"),
    15: ("2^15", "a signed 16-bit integer overflows"),
    53: ("2^53", "float64 stops counting in ones"),
    63: ("2^63", "a signed 64-bit integer overflows"),
    10: ("1024", "a 1 KiB buffer fills, or the usual cap on descriptors or on a GPU block's threads is met"),
}


def _meaning(exponent: int, outcomes: Collection[Outcome]) -> str:
    """A full buffer makes a program slow or wait. No overflow slows it, and rounding does not crash it."""
    if Outcome.SLOW in outcomes or (exponent not in POWERS_OF_TWO and Outcome.HANG in outcomes):
        return BUFFER
    is_of_floats = exponent in (24, 53)
    if exponent not in POWERS_OF_TWO or (is_of_floats and outcomes and _OF_ROUNDING.isdisjoint(outcomes)):
        return ""
    return POWERS_OF_TWO[exponent][1]


def hypothesis(
    cut: Cut,
    known_limits: Mapping[str, float],
    itemsize: float | None = None,
    *,
    outcomes: Collection[Outcome] = (),
) -> Hypothesis | None:
    """Return the known limit near the cut, if any. With a constant `itemsize`, bytes are tried too.

    Its meaning is empty where nothing in the way that trials failed speaks for one.
    """
    low, high = sorted((cut.passes_to, cut.fails_from))
    if low <= 0 or high > WIDEST_BRACKET * low:
        return None
    # Such as JPEG's 65,500: somebody may have typed this limit, and nothing overflows.
    is_typed = high <= low * (1 + OVERHEAD) and any(map(_is_round_decimal, (low, high)))
    named = [
        (2.0**exponent, name, _meaning(exponent, outcomes), OVERHEAD)
        for exponent, (name, _) in POWERS_OF_TWO.items()
        if not is_typed and (exponent > 16 or high <= 2 * low)
    ]
    named += [
        (float(limit), name, f"{name} is reached", MACHINE_OVERHEAD) for name, limit in known_limits.items()
    ]
    found = _nearest(cut.quantity, low, high, named)
    if found is None and itemsize and "itemsize" not in cut.quantity:
        found = _nearest(f"{in_formula(cut.quantity)}*itemsize", low * itemsize, high * itemsize, named)
    exponent = round(math.log2(high))
    if found is None and not is_typed and exponent >= 7 and high <= low * (1 + OVERHEAD):
        other = (2.0**exponent, f"2^{exponent}", _meaning(exponent, outcomes), OVERHEAD)
        found = _nearest(cut.quantity, low, high, [other])
    return found


def _is_round_decimal(number: float) -> bool:
    return number % 100 == 0 and len(str(int(number)).rstrip("0")) <= 3


def is_near(limit: float, cut: Cut) -> bool:
    """Tell whether `limit` lies within the cut's bracket, or a small overhead from it."""
    low, high = sorted((cut.passes_to, cut.fails_from))
    return low * (1 - OVERHEAD) <= limit <= high / (1 - OVERHEAD)


def _nearest(
    quantity: str, low: float, high: float, limits: list[tuple[float, str, str, float]]
) -> Hypothesis | None:
    # An overhead only ever makes a program fail before the limit.
    near = [entry for entry in limits if low - 1 <= entry[0] and entry[0] * (1 - entry[3]) <= high]
    if not near:
        return None
    limit, name, meaning, _ = min(near, key=lambda entry: max(entry[0] / high, 1))
    return Hypothesis(quantity, name, limit, meaning, within_bracket=low <= limit <= high)
