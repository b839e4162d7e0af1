"""Measures how far two fields lie apart at each step, piece by piece."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from breakline.comparing.fields import Field, Step

_PIECE = 2**19  # So many elements are read at a time.
_NOISE = {2: 2**-7, 4: 2**-17, 8: 2**-39}  # By bytes: sums in another order may differ by this share.
_MOST_PLACES, _MOST_GAPS = 1000, 5000
Index = tuple[slice, ...]
Place = tuple[int, ...]


@dataclass
class Gap:
    """This is how two fields differ at one step."""

    step: Step
    size: float  # It is relative to the field's scale, and infinite where only one side has a number.
    noise: float  # The type or the print alone may give this size. It is 0 for whole numbers.
    unchanged: float  # This share of the values differs by no more than the type's noise.
    pair: tuple[Field, Field]
    pieces: list[tuple[float, Index]]  # These differ, by that much.


def _pieces(shape: Place) -> Iterator[Index]:
    """Cut an array along as few leading axes as it takes."""
    if not shape:
        yield ()
    elif math.prod(shape):
        axis = next(at for at in range(len(shape)) if math.prod(shape[at + 1 :]) <= _PIECE)
        length = _PIECE // math.prod(shape[axis + 1 :])
        for *outer, start in itertools.product(*map(range, shape[:axis]), range(0, shape[axis], length)):
            yield (*(slice(at, at + 1) for at in outer), slice(start, min(start + length, shape[axis])))


def _distances(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    if one.dtype.kind in "biu":
        one = one.astype(np.longdouble if one.dtype.itemsize == 8 else float)
    distances = np.abs(one - other)
    if np.isnan(distances.max()):
        are_alike = (one == other) | (np.isnan(one) & np.isnan(other))
        distances = np.where(are_alike, 0, np.where(np.isnan(distances), np.inf, distances))
    return distances


def _largest(rows: np.ndarray) -> np.ndarray:
    """Return each row's largest size, apart from the huge value with which NetCDF marks a missing one."""
    sizes = np.abs(rows)
    largest = sizes.max(axis=1)
    return largest if np.all(largest < 1e30) else np.where(sizes < 1e30, sizes, 0).max(axis=1)


def _noise_of_type(field: Field, piece: np.ndarray) -> float:
    """Numbers that were computed in single precision show it, also in a wider type or with more digits."""
    if piece.dtype.kind not in "fc":
        return 0
    sample = piece.real.ravel()[:: piece.size // 4096 + 1]
    long = sample[np.isfinite(sample) & (sample != sample.astype(np.float16)) & (sample != sample.round())]
    if long.size > 4 and field.last_digit < 1e-8 * np.abs(long).max():
        single = long.astype(np.float32)
        if np.all(np.abs(long - single) <= field.last_digit) and np.unique(long).size > 4:
            return _NOISE[4]
    return _NOISE[min(sample.itemsize, 8)]


def _worth_keeping(sizes: np.ndarray) -> list[int]:
    """Return the rows to keep of a long history: a sample, each marked rise, and its neighbours."""
    rises = np.flatnonzero(
        np.diff(np.floor(10 * np.log10(np.maximum.accumulate(sizes))), prepend=-np.inf) > 0
    )
    sample = np.arange(0, len(sizes), len(sizes) // _MOST_GAPS + 1)
    return np.unique(np.concatenate([sample, rises - 1, rises, rises + 1]).clip(0, len(sizes) - 1)).tolist()


def gaps_between(one: Field, other: Field) -> list[Gap]:
    """Measure how two fields differ at each step. Their shapes agree, but for the number of steps."""
    by_row, shape = one.steps is not None, tuple(map(min, one.data.shape, other.data.shape))
    distance, scale, near, varied = np.zeros((4, shape[0] if by_row else 1))
    noise, differing = 0.0, []
    for index in _pieces(shape):
        rows = index[0] if by_row else slice(0, 1)
        first, second = (np.reshape(each.data[index], (rows.stop - rows.start, -1)) for each in (one, other))
        noise = noise or max(_noise_of_type(one, first), _noise_of_type(other, second))
        scale[rows] = np.maximum(scale[rows], _largest(first))
        # A constant background stays the same under any round-off, so it is not counted.
        varies = first[:, 1:] != first[:, :-1]
        varied[rows] += [np.count_nonzero(varies)] if len(first) == 1 else varies.sum(axis=1)
        if not np.array_equal(first, second):
            distances = _distances(first, second)
            largest = distances.max(axis=1)
            distance[rows] = np.maximum(distance[rows], largest)
            differing.append((float(largest.max()), index))
            varies &= (distances <= noise * np.abs(first))[:, 1:]
        near[rows] += [np.count_nonzero(varies)] if len(first) == 1 else varies.sum(axis=1)
    if len(shape) == 1:  # A single number passes through 0 at times, so its whole history gives its scale.
        scale[:] = scale.max(initial=0)
    scale = np.maximum(scale, one.least_scale)
    scale = np.where(scale > 0, scale, np.maximum(np.nan_to_num(distance, posinf=1), 1))
    digit = min((each.last_digit for each in (one, other) if each.last_digit), default=0)
    sizes, noises = distance / scale, np.maximum(noise, 2 * digit / scale)
    unchanged = np.where(varied > 3, near / np.maximum(varied, 1), 0)

    def gap(row: int) -> Gap:
        if one.steps is None:
            return Gap(one.step, sizes[row], noises[row], unchanged[row], (one, other), differing)
        own = [(distance[row], (slice(row, row + 1), *index)) for index in _pieces(shape[1:])]
        return Gap(one.steps[row].item(), sizes[row], noises[row], unchanged[row], (one, other), own)

    return [gap(row) for row in _worth_keeping(sizes)] if math.prod(shape) else []


def places_of(gap: Gap) -> tuple[list[Place], Place]:
    """Return the first places that differ about as much as any, and the shape of their array."""
    (one, other), places = gap.pair, list[Place]()
    least, by_row = max(size for size, _ in gap.pieces) / 10, one.steps is not None
    for index in (index for size, index in gap.pieces if size >= least and index):
        found = np.argwhere(_distances(one.data[index], other.data[index]) >= least)[:_MOST_PLACES]
        found[:, : len(index)] += [each.start for each in index]
        places += map(tuple, found.tolist())
        if len(places) >= _MOST_PLACES:
            break
    return places, one.data.shape[by_row:]


def lie_on_edges(places: list[Place], shape: Place, ranks: int) -> bool:
    """Tell whether all places lie beside the cuts that divide the axes evenly among a factor of the ranks."""
    for parts in (each for each in range(2, ranks + 1) if ranks % each == 0):
        widths = np.array(shape) / parts
        centres = np.array(places)[:, -len(shape) :] + 0.5
        is_near = (np.abs(centres - np.round(centres / widths) * widths) <= 2) & (widths >= 12)
        is_inside = np.abs(centres / widths - parts / 2) < (parts - 1) / 2
        if is_near.any(axis=1).all() and (is_near & is_inside).any():
            return True
    return False
