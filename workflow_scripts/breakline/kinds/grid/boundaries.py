"""The boundaries along one line of a plain grid, which can run no further trial to settle a doubt."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import replace

from breakline.analysis.significance import fisher_greater
from breakline.kinds.boundaries import between, kind_boundaries, with_strays
from breakline.model.boundaries import Boundary, Observation, Rate, Status
from breakline.model.outcomes import Outcome
from breakline.search.chance import STRAY_PASSES, Chance
from breakline.search.evidence import Evidence
from breakline.search.rates import rate
from breakline.search.space import Hints, Space
from breakline.search.steps import MOST_BOUNDARIES

MOST_RATES = 32  # a longer stretch is pooled into this many rates
_SURPRISE = 0.01


def grid_boundaries(space: Space, seen: Sequence[Observation]) -> list[Boundary]:
    """Return at least one boundary, in ascending order. `space` lists the planned points."""
    evidence = Evidence(space, seen, Hints())
    if not evidence.tested:
        return [Boundary(Status.INCOMPLETE, note="no trial gave evidence")]
    holes = [position for position in range(space.last + 1) if position not in evidence.latest]
    if evidence.mixed and not _are_strays(evidence):
        return _beside_steady_failures(evidence) or [_mind_holes(_with_chance(evidence), holes)]
    if not evidence.flips:
        return [_uniform(evidence, holes), *_kind_changes(evidence, holes)]
    boundaries = [between(evidence, Status.FOUND, *evidence.sides(flip)) for flip in evidence.flips]
    # Pass, fail, pass, fail at successive points is a pattern, not three thresholds.
    if len(boundaries) > MOST_BOUNDARIES or sum(len(each) == 1 for each in evidence.stretches[1:-1]) > 1:
        note = f"passes and failures alternate {len(boundaries)} times along the axis"
        zone = evidence.flips[0][1], evidence.flips[-1][0]
        boundaries = [replace(boundaries[0], status=Status.IRREGULAR, note=note, zone=zone)]
    else:
        boundaries += _kind_changes(evidence, holes)
    first, *others = sorted(boundaries, key=lambda boundary: boundary.fails_at or 0)
    return [_mind_holes(boundary, holes) for boundary in (with_strays(first, evidence), *others)]


def _beside_steady_failures(evidence: Evidence) -> list[Boundary]:
    """Where one kind of failure strikes by chance and another always, each gets its own boundaries."""
    by_chance = {kind for at in evidence.mixed for kind in evidence.kinds[at]}
    repeated = (evidence.kinds[at] for at in evidence.failing if evidence.runs(at) > 1)
    if not any(map(by_chance.isdisjoint, repeated)):
        return []
    others = [run for run in evidence.seen if run.kind not in by_chance]
    own = [run for run in evidence.seen if run.kind in by_chance or run.outcome is Outcome.PASS]
    chancy = _with_chance(Evidence(evidence.space, own, Hints()))
    return sorted([*grid_boundaries(evidence.space, others), chancy], key=lambda each: each.fails_at or 0)


def _are_strays(evidence: Evidence) -> bool:
    """Beside a point that always fails, a failure is likelier the start of a rise, unless it is as rare."""
    beside = {position for flip in evidence.flips for position in flip}
    if not beside or any(evidence.passes[at] < STRAY_PASSES * evidence.failures[at] for at in evidence.mixed):
        return False
    others = [at for at in evidence.passes if at not in beside]
    elsewhere = sum(evidence.failures[at] for at in others), sum(map(evidence.runs, others))
    for at in beside.intersection(evidence.mixed):
        if (
            not elsewhere[0]
            or fisher_greater(evidence.failures[at], evidence.runs(at), *elsewhere) < _SURPRISE
        ):
            return False
    return not Chance.fit(evidence)


def _uniform(evidence: Evidence, holes: list[int]) -> Boundary:
    if evidence.failing:
        boundary = between(evidence, Status.ALL_FAIL, None, evidence.tested[0]).noting(
            "every point tried fails"
        )
    else:
        boundary = Boundary(Status.ALL_PASS, evidence.tested[-1], note="every point tried passes")
    return replace(boundary, status=Status.INCOMPLETE).noting(_missing(len(holes))) if holes else boundary


def _kind_changes(evidence: Evidence, holes: list[int]) -> list[Boundary]:
    return [
        replace(boundary, status=Status.INCOMPLETE) if _count_between(holes, *change) else boundary
        for boundary, change in zip(kind_boundaries(evidence), evidence.kind_changes or (), strict=True)
    ]


def _with_chance(evidence: Evidence) -> Boundary:
    """Put one band around all that is uncertain, since beside chance a few like runs prove little."""
    tested, kind = evidence.tested, evidence.kind(evidence.mixed[0]).outcome
    failing = [index for index, position in enumerate(tested) if position in evidence.failures]
    passing = [index for index, position in enumerate(tested) if position in evidence.passes]
    is_clean = [end not in evidence.failures for end in (tested[0], tested[-1])]
    is_certain = [evidence.fails(end) for end in (tested[0], tested[-1])]
    if all(is_clean) or all(is_certain):
        outer = "passes" if all(is_clean) else "fails"
        note = f"{outer} at both ends of the axis; between them repeats disagree"
        first, *_, last = (failing if all(is_clean) else passing) * 2
        rates = _rates(evidence, tested[first - 1 : last + 2])
        passes_at = tested[first - 1] if all(is_clean) else None
        if all(is_clean) and not evidence.failing:
            return Boundary(Status.BAND, passes_at, tested[last], kind, note, rates)
        return Boundary(Status.IRREGULAR, passes_at, tested[failing[0]], kind, note, rates)

    if is_clean[0] or is_certain[1] or not (is_clean[1] or is_certain[0]):
        clean, certain = failing[0] - 1, min(passing[-1] + 1, len(tested) - 1)
    else:
        clean, certain = failing[-1] + 1, max(passing[0] - 1, 0)
    low, high = sorted((clean, certain))
    passes_at = tested[clean] if 0 <= clean < len(tested) else None
    note = "repeats disagree"
    note += "; no point is known to be safe" if passes_at is None else ""
    note += (
        "; failure is not certain even at the end of the axis" if tested[certain] in evidence.mixed else ""
    )
    return Boundary(
        Status.BAND, passes_at, tested[certain], kind, note, _rates(evidence, tested[max(low, 0) : high + 1])
    )


def _rates(evidence: Evidence, positions: list[int]) -> tuple[Rate, ...]:
    size = -(-len(positions) // MOST_RATES)
    pools = (positions[start : start + size] for start in range(0, len(positions), size))
    return tuple(
        rate(pool[0], pool[-1], sum(evidence.failures[at] for at in pool), sum(map(evidence.runs, pool)))
        for pool in pools
    )


def _mind_holes(boundary: Boundary, holes: list[int]) -> Boundary:
    """A hole inside a bracket leaves it open. One elsewhere does not move it, and is only mentioned."""
    if not holes:
        return boundary
    if boundary.status == Status.FOUND and boundary.passes_at is not None and boundary.fails_at is not None:
        inside = _count_between(holes, *sorted((boundary.passes_at, boundary.fails_at)))
        if inside:
            return replace(boundary, status=Status.INCOMPLETE, note=f"{_missing(inside)} inside the bracket")
    return boundary.noting(_missing(len(holes)))


def _count_between(holes: list[int], low: int, high: int) -> int:
    return bisect_left(holes, high) - bisect_right(holes, low)


def _missing(count: int) -> str:
    return f"{count} planned point{'' if count == 1 else 's'} gave no evidence"
