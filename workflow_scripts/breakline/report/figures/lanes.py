"""Draws rows as lanes: each trial is a mark along one axis, and each boundary a bar."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import TypeVar

from matplotlib.collections import PolyCollection
from matplotlib.lines import Line2D

from breakline.model.boundaries import Status, Threshold, Value
from breakline.model.outcomes import Outcome
from breakline.report.figures import lettering
from breakline.report.figures.layout import TALLEST, Layout, Panel, row_labels, row_pitch
from breakline.report.figures.scales import Scale, categories, names_of, scale_of
from breakline.report.figures.style import CHANCE, INK, MARKS, tone
from breakline.report.study_results import StudyResults
from breakline.report.words.wording import value_words
from breakline.store.measured import Measured
from breakline.study.schema import Figures

MOST_ROWS = 200
Place = Callable[[Value], float]
Span = tuple[float, float]
_T = TypeVar("_T")


@dataclass
class Lane:
    label: str
    note: str
    points: list[tuple[float, Outcome]] = field(default_factory=list)  # place and outcome
    boundaries: list[Span] = field(default_factory=list)
    is_unsharp: bool = False  # nothing is known between the trials


def searched_scale(results: StudyResults, values: Sequence[Value], axis: str = "") -> tuple[Scale, Place]:
    """For these values of an axis, by default the one that runs across."""
    axis, study = axis or results.across, results.matrix.study
    search = (study.search | study.shrink).get(axis)
    if axis in results.matrix.numeric and not (search and search.values):
        return scale_of(results, axis, map(float, values)), float
    order = list(
        dict.fromkeys([*(search.values if search and search.values else results.order(axis)), *values])
    )
    return names_of(results, axis, order), {value: float(at) for at, value in enumerate(order)}.__getitem__


def _found_words(line: Threshold) -> str:
    """Only between neighbours is it known that failure begins or ends exactly there."""
    passes, fails = value_words(line.passes_at), value_words(line.fails_at)
    if line.passes_at is None:
        return f"{line.outcome} at {fails}"
    step = (
        line.fails_at - line.passes_at
        if isinstance(line.passes_at, int) and isinstance(line.fails_at, int)
        else 0
    )
    return {1: f"fails from {fails}", -1: f"fails up to {fails}"}.get(
        step, f"passes at {passes}, fails at {fails}"
    )


def _window_words(first: str, last: str) -> str:
    return f"at {first}" if first == last else f"from {first} up to {last}"


def note_on(thresholds: Sequence[Threshold]) -> str:
    def words(line: Threshold) -> str:
        if line.status is Status.FOUND:
            return _found_words(line)
        if line.fails_when:
            return f"fails when {line.fails_when}"
        if line.status is Status.INCOMPLETE and not line.trials:
            return MARKS[line.outcome].words
        return "fails by chance" if line.status is Status.BAND else line.status.replace("_", " ")

    note = "; ".join(dict.fromkeys(map(words, thresholds)))
    return re.sub(r"from ([^;]*); fails up to ([^;]*)", lambda ends: _window_words(*ends.groups()), note)


def lane_of(
    results: StudyResults,
    label: str,
    trials: Sequence[Measured],
    thresholds: Sequence[Threshold],
    place: Place,
) -> Lane:
    sharp = [line.ends for line in thresholds if line.status is Status.FOUND and len(line.ends) == 2]
    return Lane(
        label,
        note_on(thresholds),
        [(place(trial.values[results.across]), trial.outcome) for trial in trials],
        [(place(passes), place(fails)) for passes, fails in sharp],
        any(line.status.is_unsharp for line in thresholds),
    )


def pages(
    style: Figures, items: Sequence[_T], labels: Sequence[str], together: int = 1
) -> list[Sequence[_T]]:
    """Splits rows evenly over as many figures as it takes for each to fit a page."""
    pitch = row_pitch(row_labels(style, labels, wide=True))
    count = -(-len(items) // max(int(TALLEST // pitch) // together * together, together))
    size = -(-len(items) // (count * together)) * together
    return [items[start : start + size] for start in range(0, len(items), size)]


def _stretches(lane: Lane) -> Iterator[tuple[Span, Outcome]]:
    """From the first to the last of each run of neighbouring trials with the same outcome."""
    seen: dict[float, set[Outcome]] = {}
    for at, outcome in sorted(lane.points):
        seen.setdefault(at, set()).add(outcome)
    for outcomes, run in groupby(seen, key=seen.__getitem__):
        places = list(run)
        if len(outcomes) == 1 and (outcome := min(outcomes)).is_evidence:
            yield (places[0], places[-1]), outcome


def _chancy_span(lane: Lane) -> Span | None:
    """All that lies between the last safe trial and the first beyond which every trial failed."""
    places = sorted({at for at, _ in lane.points})
    failing = [at for at, outcome in lane.points if outcome.is_failure]
    if not failing:
        return None
    first, last = places.index(min(failing)), places.index(max(failing))
    return places[max(first - 1, 0)], places[min(last + 1, len(places) - 1)]


def _box(span: Span, row: int, half: float) -> list[tuple[float, float]]:
    return [(span[0], row - half), (span[1], row - half), (span[1], row + half), (span[0], row + half)]


def draw_lanes(style: Figures, lanes: Sequence[Lane], x: Scale, y: Scale | None = None) -> Layout:
    """With `y`, the lanes are packed along that numeric axis, and their notes left out."""
    labels, notes = [lane.label for lane in lanes], [lane.note for lane in lanes]
    wide = max(map(lettering.width, labels)) + max(map(lettering.width, notes)) > 60
    if y:
        layout = Layout(style, [Panel(x)], y, wide=True, height=min(6 * len(lanes), 400))
    else:
        least = 3 * style.font_size
        layout = Layout(
            style, [Panel(x)], categories("", labels, downward=True), wide=wide, height=least, notes=notes
        )
    axes, pitch = layout.axes[0], layout.height / len(lanes)
    axes.spines["left"].set_visible(bool(y))
    half = 0.5 if y else min(0.4, 0.9 * style.font_size / pitch)
    shaded = [
        (_box(span, row, half), outcome)
        for row, lane in enumerate(lanes)
        if not lane.is_unsharp
        for span, outcome in _stretches(lane)
    ]
    colours = [
        (tone(MARKS[outcome].fill, style), 0.6 if outcome == Outcome.PASS else 0.35) for _, outcome in shaded
    ]
    axes.add_collection(
        PolyCollection([box for box, _ in shaded], facecolors=colours, linewidths=0), autolim=False
    )
    # Passes sit a little low and failures a little high, since a search piles both up at the boundary.
    offsets = {each: (-0.42 if each.is_failure else 0.42) * half for each in Outcome if each.is_evidence}
    points = [
        (at, row + (0 if y else offsets.get(outcome, 0)), outcome)
        for row, lane in enumerate(lanes)
        for at, outcome in lane.points
    ]
    layout.marks(axes, points, shrink=min(max(pitch / style.font_size, 0.35), 0.9))
    for row, lane in enumerate(lanes):
        if lane.is_unsharp and (span := _chancy_span(lane)):
            axes.fill(*zip(*_box(span, row, half), strict=True), **CHANCE)
            layout.area_key("no sharp boundary", **CHANCE)
    _draw_boundaries(layout, lanes, x, half)
    return layout


def _draw_boundaries(layout: Layout, lanes: Sequence[Lane], x: Scale, half: float) -> None:
    """A bar where the two trials coincide at this scale, and a bracket where there is room between them."""
    bars, brackets = list[float](), list[float]()
    gap = float("nan")
    for row, lane in enumerate(lanes):
        top, foot = row - 1.15 * half, row + 1.15 * half
        for start, end in lane.boundaries if not lane.is_unsharp else ():
            if abs(x.share(start) - x.share(end)) * layout.width < 2:
                bars += [end, top, end, foot, gap, gap]
            else:
                brackets += [start, row, end, row, gap, gap]
    if bars:
        layout.axes[0].plot(bars[::2], bars[1::2], color=INK, linewidth=1.1, zorder=4)
        layout.key(
            "boundary",
            Line2D([], [], color=INK, linestyle="none", marker="|", markersize=9, markeredgewidth=1.1),
        )
    if brackets:
        look = {
            "color": INK,
            "linewidth": 0.9,
            "marker": "|",
            "markersize": min(8, layout.height / len(lanes)),
            "zorder": 2,
        }
        layout.line(layout.axes[0], brackets[::2], brackets[1::2], "boundary lies in between", **look)
