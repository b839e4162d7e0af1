"""Renders rows as lanes: each trial is a mark along one axis, and each boundary a bracket."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from breakline.model.outcomes import Outcome
from breakline.report.drawing import lettering
from breakline.report.drawing.layers import Boxes, Layer, Lines, Trials
from breakline.report.drawing.scales import Scale, categories
from breakline.report.drawing.style import BOUNDARY, CHANCE, MARKS, tone
from breakline.report.drawing.xy import Drawing, Panel
from breakline.study.schema import Figures

Span = tuple[float, float]


@dataclass
class Lane:
    label: str
    note: str = ""
    points: Sequence[tuple[float, Outcome]] = ()
    boundaries: Sequence[Span] = ()
    is_unsharp: bool = False  # Nothing is known between its trials.


def _stretches(lane: Lane) -> Iterator[tuple[Span, Outcome]]:
    """Yield the first and the last of each run of neighbouring trials with the same outcome."""
    seen: dict[float, set[Outcome]] = {}
    for at, outcome in sorted(lane.points):
        seen.setdefault(at, set()).add(outcome)
    for outcomes, run in groupby(seen, key=seen.__getitem__):
        places = list(run)
        if len(outcomes) == 1 and min(outcomes).is_evidence:
            yield (places[0], places[-1]), min(outcomes)


def _chancy_span(lane: Lane) -> Span | None:
    """Return the span of the failures, out to the next trial on either side."""
    places = sorted({at for at, _ in lane.points})
    failing = [at for at, outcome in lane.points if outcome.is_failure]
    if not failing:
        return None
    first, last = places.index(min(failing)), places.index(max(failing))
    return places[max(first - 1, 0)], places[min(last + 1, len(places) - 1)]


def in_lanes(
    style: Figures, lanes: Sequence[Lane], x: Scale, more: Sequence[Layer] = (), y: Scale | None = None
) -> Drawing:
    """With `y`, the lanes are packed along that numeric axis, and their notes are left out."""
    half = 0.5 if y else 0.4
    sharp = [(row, lane) for row, lane in enumerate(lanes) if not lane.is_unsharp]
    shaded = [
        (outcome, (*span, row - half, row + half))
        for row, lane in sharp
        for span, outcome in _stretches(lane)
    ]
    layers: list[Layer] = []
    for outcome in dict(shaded):
        look = {"facecolor": tone(MARKS[outcome].fill, style), "alpha": 0.35 if outcome.is_failure else 0.6}
        layers.append(Boxes([box for each, box in shaded if each is outcome], "", look | {"linewidth": 0}))
    # Passes sit a little low and failures a little high, since a search piles both up at the boundary.
    offsets = {each: -0.17 if each.is_failure else 0.17 for each in Outcome if each.is_evidence and not y}
    points = [
        (at, row + offsets.get(each, 0), each) for row, lane in enumerate(lanes) for at, each in lane.points
    ]
    height = min(0.75 * len(lanes), 50) if y else 5
    size = min(max(height / len(lanes), 0.35), 0.9) if y else 0.9
    spans = ((row, _chancy_span(lane)) for row, lane in enumerate(lanes) if lane.is_unsharp)
    brackets = [[(start, row), (end, row)] for row, lane in sharp for start, end in lane.boundaries]
    layers += [
        Trials(points, size),
        Boxes([(*span, row - half, row + half) for row, span in spans if span], "no sharp boundary", CHANCE),
        Lines(
            brackets, "boundary", BOUNDARY | {"marker": "|", "markersize": 3 if y else 1.7 * style.font_size}
        ),
        *more,
    ]
    if y:
        return Drawing([Panel(x, layers)], y, is_wide=True, height=height)
    labels, notes = [lane.label for lane in lanes], [lane.note for lane in lanes]
    is_wide = max(map(lettering.width, labels)) + max(map(lettering.width, notes)) > 60
    return Drawing([Panel(x, layers)], categories("", labels, downward=True), is_wide, height, notes=notes)
