"""The order of a search's stages. One function both chooses and concludes, so the two never disagree."""

from dataclasses import replace

from breakline.search.audit import audit, coverage_note
from breakline.search.chance import plan_chance
from breakline.search.evidence import Evidence
from breakline.search.explore import EXHAUSTIVE, explore, uniform_boundary
from breakline.search.kinds import kind_boundaries, mixed_kinds_note, probe_kinds
from breakline.search.locate import expected_brackets, split
from breakline.search.model import Boundary, Hints
from breakline.search.scatter import is_scattered, probe_scatter, scattered_boundary, specks_at_ends


def plan(evidence: Evidence, hints: Hints) -> int | list[Boundary]:
    """The next position to try or, when none is needed, the boundaries."""
    if evidence.repeats_disagree:
        step = plan_chance(evidence, hints)
        return step if isinstance(step, int) else [step]

    position = _opening(evidence, hints)
    if position is not None:
        return position
    if is_scattered(evidence, hints):
        position = probe_scatter(evidence, hints)
        return [scattered_boundary(evidence, hints)] if position is None else position

    flips = evidence.flips()
    for flip in flips:
        if not evidence.is_narrow(*flip):
            return split(evidence, hints, flip)
    position = audit(evidence, hints) if flips else explore(evidence, hints)
    if position is None:
        position = probe_kinds(evidence, hints)
    return _sharp_boundaries(evidence, hints) if position is None else position


def _opening(evidence: Evidence, hints: Hints) -> int | None:
    """Both ends, and each boundary that is expected for certain."""
    last = evidence.last
    if 0 < last < EXHAUSTIVE and evidence.runs(0) and not evidence.runs(last) and not hints.expected:
        # These trials are needed whatever the top does, and a budget may end before its turn.
        for bracket in evidence.flips() or [(evidence.tested[-1], last)]:
            if not evidence.is_narrow(*bracket):
                return split(evidence, hints, bracket)
    probes = [0, last]
    are_rivals = len({passes_at < fails_at for passes_at, fails_at in hints.expected}) == 1
    if hints.from_baseline or not are_rivals:
        probes += [position for bracket in expected_brackets(evidence, hints) for position in bracket]
    return evidence.first_untested(probes)


def _sharp_boundaries(evidence: Evidence, hints: Hints) -> list[Boundary]:
    boundaries = [
        Boundary("found", evidence.value(passing), evidence.value(failing), evidence.kind(failing))
        for passing, failing in map(evidence.sides, evidence.flips())
    ] or [uniform_boundary(evidence)]
    if evidence.last in specks_at_ends(evidence):
        caveat = "this is the very top of the range: widen it to be sure that it is a threshold"
        boundaries[-1] = replace(boundaries[-1], note=caveat)
    notes = (boundaries[0].note, mixed_kinds_note(evidence), coverage_note(evidence, hints))
    boundaries[0] = replace(boundaries[0], note="; ".join(filter(None, notes)))
    return sorted(boundaries + kind_boundaries(evidence), key=lambda boundary: boundary.fails_at or 0)
