"""Matches rows that two runs wrote in different orders, as in a dump of particles."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from breakline.comparing.fields import NAMES_AN_ID, Field

_MOST_SORTED = 2**23


def _in_order_of_ids(field: Field) -> Field:
    if math.prod(field.data.shape) > _MOST_SORTED:
        raise ValueError("its rows are in another order, and too many to sort")
    ids, data = field.ids[...], field.data[...]
    order = np.argsort(ids, kind="stable")
    spread = order.reshape(order.shape + (1,) * (data.ndim - ids.ndim))
    return replace(field, data=np.take_along_axis(data, spread, ids.ndim - 1), ids=np.sort(ids))


def _tables(pairs: Iterable[tuple[Field, Field]]) -> list[list[tuple[Field, Field]]]:
    """Return the pairs of columns of each printed snapshot."""
    by_table = defaultdict[object, list[tuple[Field, Field]]](list)
    for one, other in pairs:
        is_a_snapshot = one.is_column and one.data.ndim == 1 + (one.steps is not None)
        if is_a_snapshot and one.data.shape == other.data.shape:
            by_table[one.step, one.data.shape].append((one, other))
    return [each for each in by_table.values() if len(each) > 1]


def _orders_by_content(table: Sequence[Sequence[Field]]) -> list[np.ndarray]:
    """Return the order that sorts each side's rows, if that brings the two much closer."""
    sides = [[each.data for each in side] for side in zip(*table, strict=True)]
    orders = [np.lexsort([each.astype("f4") for each in side[::-1]]) for side in sides]
    before = after = 0
    for one, other in zip(*sides, strict=True):
        before += np.nansum(np.abs(one - other))
        after += np.nansum(
            np.abs(np.take_along_axis(one, orders[0], -1) - np.take_along_axis(other, orders[1], -1))
        )
    return orders if after < before / 1000 else []


def _in_the_same_image(one: Field, other: Field) -> Field:
    """A particle that has left a periodic box may have been put back in one run only."""
    apart = one.data - other.data
    has_left = (np.abs(apart) > 0.9 * np.ptp(one.data)) & (other.data != 0) & (one.data != 0)
    if not 0 < has_left.mean() < 0.1:
        return other
    return replace(other, data=other.data + has_left * np.sign(apart) * np.median(np.abs(apart[has_left])))


def in_the_same_order(one: Field, other: Field) -> tuple[Field, Field]:
    if one.ids is None or other.ids is None:
        return one, other
    if not np.array_equal(one.ids[:_MOST_SORTED], other.ids[:_MOST_SORTED]):
        one, other = _in_order_of_ids(one), _in_order_of_ids(other)
    is_a_position = one.is_column and one.last_digit and one.name in ("x", "y", "z", "xs", "ys", "zs")
    return one, _in_the_same_image(one, other) if is_a_position else other


class Rows:
    """It matches the rows of one file. Renumbered particles are matched in their first snapshot."""

    _new_ids: dict[int, int] | None = None

    def match(self, pairs: Iterable[tuple[Field, Field]]) -> None:
        for table in _tables(pairs):
            if table[0][0].ids is None and (orders := _orders_by_content(table)):
                for one, other in table:
                    one.data = np.take_along_axis(one.data, orders[0], -1)
                    other.data = np.take_along_axis(other.data, orders[1], -1)
            ids = [[each.data for each in pair] for pair in table if NAMES_AN_ID.fullmatch(pair[0].name)]
            has_ids = all(each.ids is not None for pair in table for each in pair)
            if has_ids and ids and ids[0][0].ndim == 1 and len(table) > 3:
                self._renumber(table, *ids[0])

    def _renumber(self, table: list[tuple[Field, Field]], ids: np.ndarray, other_ids: np.ndarray) -> None:
        if self._new_ids is None:
            by_id = [list(map(_in_order_of_ids, pair)) for pair in table if pair[0].data is not ids]
            orders = _orders_by_content(by_id) or [np.arange(0)] * 2
            self._new_ids = dict(zip(np.sort(other_ids)[orders[1]], np.sort(ids)[orders[0]], strict=True))
        if self._new_ids:
            other_ids[:] = [self._new_ids.get(each, each) for each in other_ids]
