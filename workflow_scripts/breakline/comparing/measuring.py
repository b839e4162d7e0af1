"""Measures how far two fields lie apart at each step, piece by piece."""

import math
from dataclasses import dataclass, replace

import numpy as np

from breakline.comparing.fields import Field, pieces

# Sums in another order may differ by so many units in the last place.
_ROUNDINGS = {2: 8, 4: 64, 8: 8192}
_LAST_DIGITS = 2
_MOST_SORTED, _MOST_PLACES = 2**23, 1000
_SINGLE = float(np.finfo(np.float32).eps)


@dataclass
class Gap:
    """This is how two fields differ at one step."""

    step: float | None
    size: float  # It is infinite where only one of them has a number.
    noise: float  # Round-off alone may give this size.
    epsilon: float
    unchanged: float  # This share of the values that are not 0 is equal to the last bit.
    pair: tuple[Field, Field]
    row: int | None


def _flat(piece: np.ndarray, *, by_row: bool) -> np.ndarray:
    piece = np.asarray(piece)
    return piece.reshape(len(piece) if by_row else 1, -1)


def _distances(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    if one.dtype.kind in "biu":
        one = one.astype(np.longdouble if one.dtype.itemsize == 8 else float)
    distances = np.abs(one - other)
    if np.isnan(distances.max(initial=0)):
        are_alike = (one == other) | (np.isnan(one) & np.isnan(other))
        distances = np.where(are_alike, 0, np.nan_to_num(distances, nan=np.inf))
    return distances


def _largest(values: np.ndarray) -> np.ndarray:
    """NetCDF marks a missing value with a huge one."""
    sizes = np.abs(values)
    largest = sizes.max(axis=1, initial=0)
    return largest if np.all(largest < 1e30) else np.where(sizes < 1e30, sizes, 0).max(axis=1, initial=0)


def _epsilon(field: Field, sample: np.ndarray) -> tuple[float, int]:
    """Numbers that were computed in single precision show it, also in a wider type or with more digits."""
    if sample.dtype.kind not in "fc":
        return 0, 0
    info = np.finfo(sample.dtype)
    if info.bits == 64 and sample.dtype.kind == "f":
        sample = sample.ravel()[:4096]
        inexact = sample[np.isfinite(sample) & (sample != sample.astype(np.float16))]
        has_digits = field.last_digit < 1e-8 * np.abs(inexact).max(initial=0)
        if (
            inexact.size > 2
            and has_digits
            and np.all(np.abs(inexact - inexact.astype(np.float32)) <= field.last_digit)
        ):
            return _SINGLE, _ROUNDINGS[4]
    return float(info.eps), _ROUNDINGS.get(info.bits // 8, _ROUNDINGS[8])


def in_the_same_order(one: Field, other: Field) -> tuple[Field, Field]:
    """Rows with ids are sorted by those."""
    if one.ids is None or other.ids is None or math.prod(one.data.shape) > _MOST_SORTED:
        return one, other
    orders = (np.argsort(each.ids[...], kind="stable") for each in (one, other))
    first, second = (
        replace(each, data=each.data[...][order], ids=each.ids[...][order])
        for each, order in zip((one, other), orders, strict=True)
    )
    return first, second


def gaps_between(one: Field, other: Field) -> list[Gap]:
    """Both have the same shape, but for the number of their steps."""
    by_row, shape = one.steps is not None, one.data.shape
    shape = (min(shape[0], other.data.shape[0]), *shape[1:]) if by_row else shape
    rows = shape[0] if by_row else 1
    distance, scale, equal, filled = np.zeros((4, rows))
    epsilon, roundings = 0.0, 0
    for index in pieces(shape) if math.prod(shape) else ():
        own = slice(0, 1)
        if by_row:
            own = slice(index[0].start, min(index[0].stop, rows))  # type: ignore[union-attr]
            index = (own, *index[1:])
        first, second = (_flat(each.data[index], by_row=by_row) for each in (one, other))
        if not epsilon:
            epsilon, roundings = max(_epsilon(one, first), _epsilon(other, second))
        distances = _distances(first, second)
        distance[own] = np.maximum(distance[own], distances.max(axis=1))
        scale[own] = np.maximum(scale[own], _largest(first))
        is_filled = first != 0
        filled[own] += np.count_nonzero(is_filled, axis=1)
        equal[own] += np.count_nonzero(is_filled & (distances == 0), axis=1)
    # A single number passes through 0 at times, so its whole history gives its scale.
    scale = np.maximum(scale.max(initial=0) if len(shape) == 1 else scale, one.least_scale) + np.zeros(rows)
    scale = np.where(
        scale > 0, scale, np.where(np.isfinite(distance) & (distance > 0), np.maximum(distance, 1), 1)
    )
    digits = [each.last_digit for each in (one, other) if each.last_digit]
    noise = np.maximum(epsilon * roundings, _LAST_DIGITS * min(digits, default=0) / scale)
    unchanged = np.where(filled > 2, equal / np.maximum(filled, 1), 0)
    steps = [one.step] if one.steps is None else one.steps.tolist()
    return [
        Gap(
            steps[at],
            distance[at] / scale[at],
            noise[at],
            epsilon,
            unchanged[at],
            (one, other),
            at if by_row else None,
        )
        for at in range(rows)
    ]


def places_of(gap: Gap) -> tuple[list[tuple[int, ...]], tuple[int, ...]]:
    """Return the first places that differ about as much as any, and the shape of their array."""
    (one, other), row = gap.pair, () if gap.row is None else (gap.row,)
    shape, found = one.data.shape[len(row) :], list[tuple[float, tuple[int, ...]]]()
    for index in pieces(shape) if shape else ():
        distances = _distances(*(np.asarray(each.data[(*row, *index)]) for each in (one, other)))
        start = [each.start for each in index] + [0] * (len(shape) - len(index))  # type: ignore[union-attr]
        if largest := distances.max():
            for place in np.argwhere(distances >= largest / 1000)[:_MOST_PLACES]:
                found.append((distances[tuple(place)], tuple((place + start).tolist())))
            most = max(size for size, _ in found)
            found = [each for each in found if each[0] >= most / 1000][:_MOST_PLACES]
    return [place for _, place in found], shape


def lie_on_edges(places: list[tuple[int, ...]], shape: tuple[int, ...], ranks: int) -> bool:
    """Tell whether all lie beside the cuts that divide an axis evenly among the ranks, or among a factor."""
    for parts in (each for each in range(2, min(ranks, 4096) + 1) if ranks % each == 0):
        axes = [axis for axis, length in enumerate(shape) if length >= 12 * parts]

        def is_near(place: tuple[int, ...], axis: int, parts: int = parts) -> bool:
            width = shape[axis] / parts
            return abs(place[axis] + 0.5 - round(place[axis] / width) * width) <= 2

        if places and all(any(is_near(place, axis) for axis in axes) for place in places):
            return True
    return False
