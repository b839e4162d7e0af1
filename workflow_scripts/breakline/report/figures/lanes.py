"""Draws rows as lanes: each trial is a mark along one axis, and each boundary a bracket."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from matplotlib.axes import Axes

from breakline.model.boundaries import Status, Threshold, Value
from breakline.model.outcomes import Outcome
from breakline.report.drawing.chart import Chart, trace
from breakline.report.drawing.scales import Scale
from breakline.report.drawing.style import BOUNDARY, CHANCE, MARKS, tone
from breakline.report.words.wording import failing_stretches, value_words
from breakline.store.measured import Measured


class Lane(NamedTuple):
    points: list[tuple[float, Outcome]]
    thresholds: Sequence[Threshold] = ()


def lane_of(axis: str, trials: Iterable[Measured], lines: Sequence[Threshold], x: Scale) -> Lane:
    return Lane([(x.place(each.values[axis]), each.outcome) for each in trials], lines)


def _shade(chart: Chart, panel: Axes, lane: Lane, band: tuple[float, float]) -> None:
    """Join neighbours with the same outcome, or else hatch all among which failures are scattered."""
    seen: dict[float, set[Outcome]] = {}
    for at, outcome in sorted(lane.points):
        seen.setdefault(at, set()).add(outcome)
    if any(line.status.is_unsharp for line in lane.thresholds):
        places = list(seen)
        if failing := [index for index, at in enumerate(places) if any(each.is_failure for each in seen[at])]:
            span = places[max(failing[0] - 1, 0) : failing[-1] + 2]
            panel.fill_between(span, *band, label="no sharp boundary", **CHANCE)
        return
    for (outcome, *others), run in groupby(seen, key=seen.__getitem__):
        if len(span := list(run)) > 1 and outcome.is_evidence and not others:
            colour, alpha = tone(MARKS[outcome].fill, chart.style), 0.35 if outcome.is_failure else 0.6
            panel.fill_between([span[0], span[-1]], *band, facecolor=colour, alpha=alpha, linewidth=0)


def draw_lanes(chart: Chart, panel: Axes, x: Scale, lanes: Sequence[Lane]) -> None:
    pitch = chart.panel_height / len(lanes)
    points, brackets = [], []
    for row, lane in enumerate(lanes):
        _shade(chart, panel, lane, (row - 0.4, row + 0.4))
        # Passes and failures sit a little apart, since a search piles both up at the boundary.
        points += [(at, row + (-0.17 if each.is_failure else 0.17), each) for at, each in lane.points]
        if not any(line.status.is_unsharp for line in lane.thresholds):
            ends = (line.ends for line in lane.thresholds if line.is_bracket)
            brackets += [[(x.place(end), row) for end in each] for each in ends]
    chart.mark(panel, points, min(max(pitch / 14, 0.35), 0.9))
    trace(panel, brackets, label="boundary", marker="|", markersize=min(0.8 * pitch, 12), **BOUNDARY)


def _stretch_words(first: Value | None, last: Value | None) -> str:
    if first == last:
        return f"fails at {value_words(first)}"
    ends = (("from", first), ("up to", last))
    return "fails " + " ".join(f"{word} {value_words(end)}" for word, end in ends if end is not None)


def _notes(thresholds: Sequence[Threshold]) -> Iterator[str]:
    for is_exact, lines in groupby(thresholds, lambda line: line.is_exact):
        if is_exact:  # Only between neighbours is it known that failure begins or ends exactly there.
            yield from (_stretch_words(*ends) for ends in failing_stretches(list(lines)))
            continue
        for line in lines:
            if line.is_bracket:
                yield f"passes at {value_words(line.passes_at)}, fails at {value_words(line.fails_at)}"
            elif line.status is Status.FOUND:
                yield f"{line.outcome} at {value_words(line.fails_at)}"
            elif line.fails_when:
                yield f"fails when {line.fails_when}"
            else:
                yield "fails by chance" if line.status is Status.BAND else line.status.replace("_", " ")


def note_on(thresholds: Sequence[Threshold]) -> str:
    """Return the few words that stand beside a lane."""
    return "; ".join(dict.fromkeys(_notes(thresholds)))
