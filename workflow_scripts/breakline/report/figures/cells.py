"""Paints a grid of outcomes: a cell for each point, split where its trials disagree."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any

from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from breakline.model.outcomes import Outcome
from breakline.report.figures import lettering
from breakline.report.figures.layout import Layout
from breakline.report.figures.style import INK, MARKS, marker_of, tone
from breakline.report.words.wording import VERBS

Cells = Mapping[tuple[int, int], Counter[Outcome]]  # by column and row
Piece = tuple[float, float, int, Outcome | None]  # from, to, row, and the outcome if it was tried
_OUTLINE = "#c8c8c8"
_RASTER_FROM = 3000


def _evidence_first(outcomes: Counter[Outcome]) -> Counter[Outcome]:
    """A fault that was tried again says nothing beside the answer that followed."""
    return Counter({outcome: count for outcome, count in outcomes.items() if outcome.is_evidence}) or outcomes


def _worst(outcomes: Counter[Outcome]) -> Outcome | None:
    return max(outcomes, key=lambda outcome: (outcome.is_failure, outcomes[outcome], outcome), default=None)


def _merged(cells: Cells, columns: int, rows: int) -> Iterator[Piece]:
    """Cells too small to split or mark show their failure, if they have one."""
    for row in range(rows):
        start = -0.5
        for outcome, run in groupby(_worst(cells[column, row]) for column in range(columns)):
            yield start, (start := start + len(list(run))), row, outcome


def _split(cells: Cells) -> Iterator[Piece]:
    for (column, row), outcomes in cells.items():
        start = column - 0.5
        if not outcomes:
            yield start, start + 1, row, None
        for outcome in sorted(outcomes, key=lambda name: (name == Outcome.PASS, name)):
            yield start, (start := start + outcomes[outcome] / outcomes.total()), row, outcome


def paint(layout: Layout, axes: Axes, counts: Cells, columns: int, rows: int) -> None:
    style, width, height = layout.style, layout.width / columns, layout.height / rows
    cells = {
        (x, y): _evidence_first(counts.get((x, y), Counter())) for y in range(rows) for x in range(columns)
    }
    roomy = min(width, height) >= 0.85 * style.font_size
    pieces = list(_split(cells) if roomy else _merged(cells, columns, rows))
    boxes = [
        [(start, y - 0.5), (end, y - 0.5), (end, y + 0.5), (start, y + 0.5)] for start, end, y, _ in pieces
    ]
    fills = {outcome: tone(mark.fill, style) for outcome, mark in MARKS.items()}
    colours = [fills[outcome] for *_, outcome in pieces]
    look: dict[str, Any] = {"linewidths": 0, "antialiaseds": False, "rasterized": len(boxes) > _RASTER_FROM}
    axes.add_collection(PolyCollection(boxes, facecolors=colours, **look), autolim=False)
    if roomy:
        axes.vlines([x + 0.5 for x in range(columns - 1)], -0.5, rows - 0.5, color="white", linewidth=0.8)
    if height >= 0.85 * style.font_size:
        axes.hlines([y + 0.5 for y in range(rows - 1)], -0.5, columns - 0.5, color="white", linewidth=0.8)
    for spine in axes.spines.values():
        spine.set(visible=True, edgecolor=_OUTLINE)
    present = {outcome for *_, outcome in pieces}
    for outcome in (outcome for outcome in MARKS if outcome in present):
        swatch = Patch(facecolor=fills[outcome], edgecolor=_OUTLINE, linewidth=0.4)
        mark: dict[str, Any] = marker_of(outcome, style) | (
            {"markerfacecolor": "white"} if outcome in VERBS else {}
        )
        layout.key(MARKS[outcome].words, (swatch, Line2D([], [], **mark)) if roomy else swatch)
        places = [
            ((start + end) / 2, y)
            for start, end, y, each in pieces
            if roomy and each == outcome and len(cells[round((start + end) / 2), y]) <= 1
        ]
        if places:
            axes.plot(*zip(*places, strict=True), **mark)
    for (x, y), outcomes in cells.items() if roomy else ():
        share = f"{outcomes.total() - outcomes[Outcome.PASS]}/{outcomes.total()}"
        if len(outcomes) > 1 and lettering.width(share) + 4 < width and lettering.line_height() + 2 < height:
            plate = {"facecolor": "white", "linewidth": 0, "pad": 0.8}
            axes.text(x, y, share, ha="center", va="center", color=INK, bbox=plate, zorder=5)
