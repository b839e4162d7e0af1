"""A little linear algebra, since a compute node imports no NumPy for a search."""

from collections.abc import Sequence
from operator import mul

Vector = Sequence[float]
_REWEIGHTINGS = 25
_HOPELESS = 4  # tolerances by which a least-squares fit may miss, and a better one still fit


def dot(first: Vector, second: Vector) -> float:
    return float(sum(map(mul, first, second)))


def solve(matrix: Sequence[Vector], right: Vector) -> list[float] | None:
    """Gauss-Jordan with pivoting; None if the matrix is singular."""
    rows = [[*row, value] for row, value in zip(matrix, right, strict=True)]
    for column in range(len(rows)):
        best = max(range(column, len(rows)), key=lambda at: abs(rows[at][column]))
        rows[column], rows[best] = rows[best], rows[column]
        if not (pivot := rows[column][column]):
            return None
        unit = [cell / pivot for cell in rows[column]]
        rows = [[cell - row[column] * each for cell, each in zip(row, unit, strict=True)] for row in rows]
        rows[column] = unit
    return [row[-1] for row in rows]


def fit(
    rows: Sequence[Vector], targets: Vector, tolerances: Vector, *, closely: bool = True
) -> list[float] | None:
    """Coefficients that bring each row near its target. `closely` seeks the least worst miss (Lawson)."""
    scaled = [[cell / each for cell in row] for row, each in zip(rows, tolerances, strict=True)]
    goals, weights = (
        [target / each for target, each in zip(targets, tolerances, strict=True)],
        [1.0] * len(rows),
    )
    columns = list(zip(*scaled, strict=True))
    for _ in range(_REWEIGHTINGS):
        weighted = [list(map(mul, column, weights)) for column in columns]
        normal = [[dot(one, other) for other in columns] for one in weighted]
        if not (found := solve(normal, [dot(one, goals) for one in weighted])) or not closely:
            return found
        misses = [abs(dot(row, found) - goal) for row, goal in zip(scaled, goals, strict=True)]
        if max(misses) < 0.9 or max(misses) > _HOPELESS * len(rows):
            break
        total = dot(weights, misses)
        weights = [weight * miss / total + 1e-9 for weight, miss in zip(weights, misses, strict=True)]
    return found if max(misses) < _HOPELESS else None
