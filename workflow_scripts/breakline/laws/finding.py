"""Which quantity decides between pass and fail, across all rows."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from breakline.laws.across_rows import fitted_cut
from breakline.laws.cuts import Fitting, fitting_cuts
from breakline.laws.known_limits import hypothesis, is_near
from breakline.laws.products import ITEMSIZE, Product
from breakline.laws.separating import separating_trial
from breakline.model.laws import Cut, Law, LawResult, Level, NoLaw, Point, QuantitiesOf
from breakline.model.outcomes import Outcome

MOST_GROUPS = 16
STARTS = 6  # points on each side of the cut from which to look for a separating trial

Mask = np.ndarray


def find_law(
    points: Sequence[Point],
    axis: str | None,
    quantities_of: QuantitiesOf,
    known_limits: Mapping[str, float],
    *,
    outcomes: Collection[Outcome] = (),
) -> LawResult:
    """Find the law that divides passes from failures. `axis` is the searched one, or None for a grid."""
    if len({point.failed for point in points}) < 2:
        return LawResult()
    data = _Data(points, axis, quantities_of, known_limits, outcomes)
    law, fitting = data.law_within(np.ones(len(points), bool))
    ruled_out = tuple(fitting.ruled_out)
    if law:
        return LawResult(law, ruled_out)
    if by_group := data.laws_by_group():
        in_every_group = (
            name for name in ruled_out if all(name in data.ruled_out[id(each)] for each in by_group)
        )
        return LawResult(None, tuple(in_every_group), by_group, NoLaw.GROUPS_DIFFER)
    if fitting.may_be_chance:
        might_fit = tuple(cut.quantity for cut in fitting.cuts)
        return LawResult(None, ruled_out, why_none=NoLaw.TOO_FEW_POINTS, might_fit=might_fit)
    return LawResult(None, ruled_out, why_none=NoLaw.NONE_FITS)


class _Data:
    """It holds the points as columns."""

    def __init__(
        self,
        points: Sequence[Point],
        axis: str | None,
        quantities_of: QuantitiesOf,
        limits: Mapping[str, float],
        outcomes: Collection[Outcome],
    ) -> None:
        self.points, self.quantities_of, self.known_limits = points, quantities_of, limits
        self.failed = np.array([point.failed for point in points], bool)
        self.numbers: dict[str, np.ndarray] = {}
        self.levels: dict[str, tuple[list[Level], np.ndarray]] = {}  # the values, and each point's index
        for name in dict.fromkeys(name for point in points for name in point.values):
            column = [point.values.get(name, "") for point in points]
            levels = {level: index for index, level in enumerate(dict.fromkeys(column))}
            is_switch = name != axis and set(levels) == {0, 1}
            if not is_switch and not any(isinstance(level, str) for level in levels):
                self.numbers[name] = np.array(column, float)
            elif len(levels) > 1:
                self.levels[name] = list(levels), np.array([levels[value] for value in column])
        self.movable = sorted(set(self.numbers) - {ITEMSIZE}, key=lambda name: (name != axis, name))
        self.axis, self.outcomes = axis, outcomes
        self.ruled_out: dict[int, list[str]] = {}  # within the group of each law
        self.controls = {
            name: self.numbers[name]
            for name in self.movable
            if name != axis and len(np.unique(self.numbers[name])) <= MOST_GROUPS
        }
        quantities = [quantities_of(point.values) for point in points]
        self.declared = {
            name: np.array([row.get(name, np.nan) for row in quantities], float)
            for name in dict.fromkeys(name for row in quantities for name in row)
        }

    def law_within(self, group: Mask) -> tuple[Law | None, Fitting]:
        """Return the law of `group`, or else of what remains without the rows that never fail."""
        attempts: list[Fitting] = []
        for scope in self._scopes(group):
            if self.failed[scope].all():
                continue
            fitting = fitting_cuts(
                {name: column[scope] for name, column in self.numbers.items()},
                {name: column[scope] for name, column in self.declared.items()},
                self.failed[scope],
            )
            # A declared quantity with a little overhead is what its author meant.
            if self.axis and not (
                fitting.cuts and (fitting.cuts[0].exact or fitting.cuts[0].quantity in self.declared)
            ):
                numbers = {name: column[scope] for name, column in self.numbers.items()}
                if cut := fitted_cut(numbers, self.axis, self.failed[scope]):
                    return law_of_cut(cut, self._holds_for(scope), outcomes=self.outcomes), fitting
            if fitting.cuts and not fitting.may_be_chance:
                return self._law(fitting.cuts, scope), fitting
            attempts.append(fitting)
        return None, attempts[-1] if attempts else Fitting([], [])

    def laws_by_group(self) -> tuple[Law, ...]:
        """Return a law for each value of the text axis that explains the most failures."""
        best: tuple[Law, ...] = ()
        best_merit = (0, 0)
        for levels, codes in self.levels.values():
            groups = [codes == code for code in np.unique(codes[self.failed])]
            if len(groups) < 2 or len(levels) > MOST_GROUPS:
                continue
            tried = [(*self.law_within(group), group) for group in groups]
            found = [(law, group) for law, _, group in tried if law]
            self.ruled_out |= {id(law): fitting.ruled_out for law, fitting, _ in tried}
            merit = (sum(int(self.failed[group].sum()) for _, group in found), -len(found))
            if found and merit > best_merit:
                best, best_merit = tuple(law for law, _ in found), merit
        return best

    def _scopes(self, group: Mask) -> list[Mask]:
        """Return `group`, and then ever less of it, without the values of an axis that never fail."""

        def failing_values(column: np.ndarray) -> Mask:
            return np.isin(column, column[group & self.failed])

        narrowed = [group & failing_values(codes) for _, codes in self.levels.values()]
        narrowest = np.logical_and.reduce([group, *narrowed])
        scopes = [group, *sorted(narrowed, key=lambda scope: -scope.sum()), narrowest]
        for column in self.controls.values():
            # A number can be a control too, as one rank is. On a grid, more such values are a threshold.
            kept = failing_values(column)
            if self.axis or len(np.unique(column[~kept])) == 1:
                scopes.append(narrowest & kept)
        return list({scope.tobytes(): scope for scope in scopes}.values())

    def _law(self, cuts: list[Cut], scope: Mask) -> Law:
        first = cuts[0]
        sizes = np.unique(self.numbers.get(ITEMSIZE, np.zeros(len(scope)))[scope])
        guesses = [
            # A declared quantity may be in bytes already.
            hypothesis(
                cut,
                self.known_limits,
                None if len(sizes) > 1 or cut.quantity in self.declared else float(sizes[0]),
                outcomes=self.outcomes,
            )
            for cut in cuts
        ]
        guess = min(
            (each for each in guesses if each and each.meaning),
            key=lambda guess: not guess.within_bracket,
            default=None,
        )
        limit = first.passes_to
        if own := guesses[0]:
            known = own.limit if own.quantity == first.quantity else own.limit / sizes[0]
            limit = known if is_near(known, first) else limit
        return Law(
            quantities=tuple(cut.quantity for cut in cuts),
            limit=_plain(limit),
            failing_side=first.failing_side,
            cuts=tuple(_plain_cut(cut) for cut in cuts),
            hypothesis=guess,
            separating_trial=separating_trial(
                cuts, self._near(first, scope), self.movable, self.quantities_of
            ),
            holds_for=self._holds_for(scope),
        )

    def _holds_for(self, scope: Mask) -> dict[str, tuple[Level, ...]]:
        holds_for: dict[str, tuple[Level, ...]] = {}
        described = np.ones_like(scope)
        for name, (levels, codes) in self.levels.items():
            present = np.unique(codes[scope])
            if len(present) < len(levels):
                holds_for[name] = tuple(levels[code] for code in present)
                described &= np.isin(codes, present)
        for name, column in self.controls.items():
            present = np.unique(column[scope])
            if len(present) < len(np.unique(column[described])):
                holds_for[name] = tuple(map(_plain, present))
        return holds_for

    def _near(self, cut: Cut, scope: Mask) -> list[Mapping[str, Level]]:
        column = self.declared.get(cut.quantity)
        if column is None:
            with np.errstate(all="ignore"):
                column = Product.parse(cut.quantity).of(self.numbers)
        order = np.argsort(np.abs(column - cut.fails_from), kind="stable")
        sides = (order[(scope & side)[order]][:STARTS] for side in (self.failed, ~self.failed))
        return [self.points[index].values for side in sides for index in side]


def law_of_cut(
    cut: Cut, holds_for: dict[str, tuple[Level, ...]], *, outcomes: Collection[Outcome] = ()
) -> Law:
    guess = hypothesis(cut, {}, outcomes=outcomes)
    limit = guess.limit if guess and guess.within_bracket else cut.passes_to
    return Law(
        (cut.quantity,),
        _plain(limit),
        cut.failing_side,
        (_plain_cut(cut),),
        guess if guess and guess.meaning else None,
        None,
        holds_for,
    )


def _plain(number: float) -> float:
    """Turn a whole number into an integer, so that it prints in full."""
    return int(number) if float(number).is_integer() else float(number)


def _plain_cut(cut: Cut) -> Cut:
    again = None if cut.passes_again_from is None else _plain(cut.passes_again_from)
    return replace(
        cut, passes_to=_plain(cut.passes_to), fails_from=_plain(cut.fails_from), passes_again_from=again
    )
