"""What the values tried so far show."""

from collections.abc import Sequence
from dataclasses import replace

from breakline.search.chance import rates_between
from breakline.search.evidence import Evidence
from breakline.search.model import Boundary, Hints, Observation, Space
from breakline.search.planner import plan
from breakline.search.scatter import is_scattered


def conclude(space: Space, seen: Sequence[Observation], hints: Hints) -> list[Boundary]:
    """The boundaries in ascending order; `incomplete` ones while the search has trials left to run."""
    evidence = Evidence(space, seen)
    step = plan(evidence, hints)
    return _so_far(evidence, hints) if isinstance(step, int) else step


def _so_far(evidence: Evidence, hints: Hints) -> list[Boundary]:
    stopped = f"stopped after {evidence.trials} trial{'' if evidence.trials == 1 else 's'}"
    if not evidence.tested:
        return [Boundary("incomplete", note="no trial gave evidence")]
    if not evidence.failing:
        return [_unfinished(evidence, evidence.passing[-1], None, f"{stopped}, none of which failed")]
    if not evidence.passing:
        return [_unfinished(evidence, None, evidence.failing[0], f"{stopped}, none of which passed")]
    if evidence.repeats_disagree:
        # Under chance a pass vouches for nothing, so there is no passing side to report.
        first, last = evidence.failing[0], evidence.failing[-1]
        boundary = _unfinished(evidence, None, first, f"{stopped}; repeats disagree")
        return [replace(boundary, rates=rates_between(evidence, [first, last + 1]))]

    flips = evidence.flips()
    if is_scattered(evidence, hints):
        return [_unfinished(evidence, *evidence.sides(flips[0]), f"{stopped}; passes and failures alternate")]
    return [
        _unfinished(
            evidence,
            *evidence.sides(flip),
            f"{stopped}, before {'the last checks' if evidence.is_narrow(*flip) else 'the bracket closed'}",
        )
        for flip in flips
    ]


def _unfinished(evidence: Evidence, passing: int | None, failing: int | None, note: str) -> Boundary:
    passes_at = None if passing is None else evidence.value(passing)
    if failing is None:
        return Boundary("incomplete", passes_at, note=note)
    return Boundary("incomplete", passes_at, evidence.value(failing), evidence.kind(failing), note)
