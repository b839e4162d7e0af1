"""The boundaries and notes that grids and searches share."""

from dataclasses import replace

from breakline.model.boundaries import Boundary, Status
from breakline.search.evidence import Evidence
from breakline.units import plural

_STRAYS_NAMED = 5


def _how_it_fails(evidence: Evidence, position: int) -> str:
    kind = evidence.kind(position)
    return "what reads like a usage error" if kind.is_rejection else kind.outcome


def between(evidence: Evidence, status: Status, passing: int | None, failing: int) -> Boundary:
    value, kind = evidence.space.value, evidence.kind(failing)
    passes_at = None if passing is None else value(passing)
    return Boundary(status, passes_at, value(failing), kind.outcome, is_rejection=kind.is_rejection)


def kind_boundaries(evidence: Evidence) -> list[Boundary]:
    return [
        between(evidence, Status.FOUND, None, new).noting(
            f"the failure changes from {_how_it_fails(evidence, old)}, "
            f"last seen at {evidence.space.words(old)}, to {_how_it_fails(evidence, new)}"
        )
        for old, new in evidence.kind_changes or ()
    ]


def with_strays(boundary: Boundary, evidence: Evidence) -> Boundary:
    if not evidence.mixed:
        return boundary
    count = sum(evidence.failures[position] for position in evidence.mixed)
    named = [f"{evidence.space.words(at)} ({_how_it_fails(evidence, at)})" for at in evidence.mixed]
    others = " and others" if len(named) > _STRAYS_NAMED else ""
    note = (
        f"{plural(count, 'one-off failure')} in {count + evidence.passes.total()} runs of values that "
        f"otherwise pass, at {', '.join(named[:_STRAYS_NAMED])}{others}"
    )
    return replace(boundary, strays=tuple(map(evidence.space.value, evidence.mixed))).noting(note)
