"""Which quantities divide the passing points from the failing ones."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from breakline.laws.products import Product, products
from breakline.model.laws import Cut

OVERHEAD = 0.05  # how far the rows' cuts may differ, relative to their size
SMALLEST_WINDOW = 3  # failing points
ODDS_AGAINST_CHANCE = 4
SAMPLE = 500  # points that a formula must fit before it is computed for all

Columns = Mapping[str, np.ndarray]
CutFinder = Callable[[str, np.ndarray, np.ndarray], Cut | None]


@dataclass(frozen=True)
class Fitting:
    cuts: list[Cut]
    ruled_out: list[str]
    may_be_chance: bool = False


def fitting_cuts(axes: Columns, declared: Columns, failed: np.ndarray) -> Fitting:
    """Try for an exact cut, then one blurred by an overhead, then a window of failures."""
    varying = [name for name, column in axes.items() if np.ptp(column) > 0]
    generated = [formula for formula in products(varying) if formula.name not in declared]
    computable = {name: column for name, column in declared.items() if np.isfinite(column).all()}
    # Beyond two factors the rejects are legion, and nobody suspected them.
    suspects = [*computable, *(formula.name for formula in generated if len(formula.axes) <= 2)]

    for finder in (_exact_cut, _blurred_cut, _window):
        cuts = [cut for name, column in computable.items() if (cut := finder(name, column, failed))]
        listed = [computable[cut.quantity] for cut in cuts]
        fits = {cut.quantity for cut in cuts}
        candidates = len(computable) if cuts else None
        for index, formula in enumerate(generated):
            found = _try_formula(finder, formula, axes, failed)
            if found is None:
                continue
            cut, column = found
            fits.add(formula.name)
            candidates = candidates or len(computable) + index + 1
            if len(formula.axes) == 1 or not any(_restates(column, other) for other in listed):
                cuts.append(cut)
                listed.append(column)
        if candidates:
            # Along a single axis there is only one order, so there is nothing to be lucky with.
            orders = 0 if len(varying) == 1 else candidates
            # Rows that differ only in words repeat a point, and are no further evidence for a formula.
            distinct = (
                np.unique(np.column_stack([*(axes[name] for name in varying), failed]), axis=0)[:, -1] > 0
            )
            orders *= len(distinct) if finder is _window else 1
            return Fitting(
                cuts, [name for name in suspects if name not in fits], _may_be_chance(distinct, orders)
            )
    return Fitting([], suspects)


def _try_formula(
    finder: CutFinder, formula: Product, axes: Columns, failed: np.ndarray
) -> tuple[Cut, np.ndarray] | None:
    with np.errstate(all="ignore"):
        if len(failed) > 4 * SAMPLE and _is_hopeless(formula, axes, failed):
            return None
        column = formula.of(axes)
        cut = finder(formula.name, column, failed) if np.isfinite(column).all() else None
        if cut and cut.failing_side == "below" and len(formula.above) == len(formula.below) == 1:
            # "ranks/rows above 1" reads better than "rows/ranks below 1".
            inverse = formula.inverse().of(axes)
            if np.isfinite(inverse).all() and (turned := finder(formula.inverse().name, inverse, failed)):
                return turned, inverse
    return (cut, column) if cut else None


def _is_hopeless(formula: Product, axes: Columns, failed: np.ndarray) -> bool:
    """Tell whether a sample already has passes well inside the span of its failures."""
    sample = np.random.default_rng(0).integers(len(failed), size=SAMPLE)
    column = formula.of({name: axes[name][sample] for name in formula.axes})
    failing, passing = column[failed[sample]], column[~failed[sample]]
    if len(failing) == 0 or failing.min() <= 0:
        return False
    return bool(
        np.any((passing > failing.min() * (1 + OVERHEAD)) & (passing < failing.max() / (1 + OVERHEAD)))
    )


def _either_side(finder: CutFinder) -> CutFinder:
    """Let a finder of failures above a cut find them below one too."""

    def on_either_side(name: str, column: np.ndarray, failed: np.ndarray) -> Cut | None:
        if cut := finder(name, column, failed):
            return cut
        cut = finder(name, -column, failed)
        return cut and replace(
            cut, failing_side="below", passes_to=-cut.passes_to, fails_from=-cut.fails_from
        )

    return on_either_side


@_either_side
def _exact_cut(name: str, column: np.ndarray, failed: np.ndarray) -> Cut | None:
    passes_to, fails_from = float(column[~failed].max()), float(column[failed].min())
    # Equal quantities can differ in the last place after a division.
    if passes_to < fails_from and not math.isclose(passes_to, fails_from, rel_tol=1e-15):
        return Cut(name, "above", passes_to, fails_from)
    return None


@_either_side
def _blurred_cut(name: str, column: np.ndarray, failed: np.ndarray) -> Cut | None:
    passing, failing = column[~failed], column[failed]
    clean, certain = passing[passing < failing.min()], failing[failing > passing.max()]
    if len(clean) == 0 or len(certain) == 0:
        return None
    passes_to, fails_from = float(clean.max()), float(certain.min())
    # On an axis that spans little more than the blur, anything would fit.
    if fails_from - passes_to > OVERHEAD * min(abs(passes_to), abs(fails_from), 4 * np.ptp(column)):
        return None
    return Cut(name, "above", passes_to, fails_from, exact=False)


def _window(name: str, column: np.ndarray, failed: np.ndarray) -> Cut | None:
    passing, failing = column[~failed], column[failed]
    below, above = passing[passing < failing.min()], passing[passing > failing.max()]
    if len(np.unique(failing)) < SMALLEST_WINDOW or len(below) + len(above) < len(passing):
        return None
    if len(below) == 0 or len(above) == 0:
        return None
    return Cut(name, "above", float(below.max()), float(failing.min()), passes_again_from=float(above.min()))


def _restates(column: np.ndarray, other: np.ndarray) -> bool:
    """Tell whether one quantity is a constant multiple of the other, or of its inverse."""
    with np.errstate(all="ignore"):
        for relation in (column / other, column * other):
            defined = relation[~np.isnan(relation)]
            if len(defined) and np.allclose(defined, defined[0], rtol=1e-12, atol=0):
                return True
    return False


def _may_be_chance(failed: np.ndarray, orders: int) -> bool:
    """Tell whether one of `orders` arbitrary orderings could well have put the failures at one end."""
    failures = int(failed.sum())
    arrangements = math.comb(len(failed), min(failures, len(failed) - failures, 32))
    return arrangements < 2 * orders * ODDS_AGAINST_CHANCE
