"""Renders a grid of outcomes: a cell for each point, split where its trials disagree."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke

from breakline.model.outcomes import Outcome
from breakline.report.drawing import lettering
from breakline.report.drawing.layers import Boxes, Frame
from breakline.report.drawing.style import FORECAST, INK, MARKS, Look, marker_of, tone

HALO = {"path_effects": [withStroke(linewidth=2.6, foreground="white")], "zorder": 4}
_OUTLINE = "#c8c8c8"
Piece = tuple[
    float, float, int, Outcome | None
]  # These are its ends, its row, and its outcome if it was tried.


def _worst(outcomes: Counter[Outcome]) -> Outcome | None:
    return max(outcomes, key=lambda outcome: (outcome.is_failure, outcomes[outcome], outcome), default=None)


class Cells:
    def __init__(self, trials: Iterable[tuple[int, int, Outcome]], columns: int, rows: int) -> None:
        self._columns, self._rows = columns, rows
        self._counts = {(x, y): Counter[Outcome]() for y in range(rows) for x in range(columns)}
        for x, y, outcome in trials:
            self._counts[x, y][outcome] += 1
        # A fault that was tried again says nothing beside the answer that followed.
        for place, counts in self._counts.items():
            self._counts[place] = (
                Counter({each: counts[each] for each in counts if each.is_evidence}) or counts
            )

    def _merged(self) -> Iterator[Piece]:
        """Cells that are too small to split show their failure, if they have one."""
        for row in range(self._rows):
            start = -0.5
            for outcome, run in groupby(_worst(self._counts[column, row]) for column in range(self._columns)):
                end = start + len(list(run))
                yield start, end, row, outcome
                start = end

    def _split(self) -> Iterator[Piece]:
        for (column, row), outcomes in self._counts.items():
            start = column - 0.5
            if not outcomes:
                yield start, start + 1, row, None
            for outcome in sorted(outcomes, key=lambda name: (name == Outcome.PASS, name)):
                end = start + outcomes[outcome] / outcomes.total()
                yield start, end, row, outcome
                start = end

    def draw(self, frame: Frame) -> None:
        axes, width, height = frame.axes, frame.width / self._columns, frame.height / self._rows
        is_roomy = min(width, height) >= 0.85 * frame.style.font_size
        pieces = list(self._split() if is_roomy else self._merged())
        for outcome, mark in MARKS.items():
            if not (own := [piece[:3] for piece in pieces if piece[3] == outcome]):
                continue
            fill = tone(mark.fill, frame.style)
            boxes = [(start, end, y - 0.5, y + 0.5) for start, end, y in own]
            Boxes(boxes, "", {"facecolor": fill, "linewidth": 0, "antialiased": False}).draw(frame)
            swatch: Any = Patch(facecolor=fill, edgecolor=_OUTLINE, linewidth=0.4)
            if is_roomy:
                look: Look = marker_of(outcome, frame.style) | {"markerfacecolor": "white"}
                whole = [(start + 0.5, y) for start, end, y in own if end - start == 1]
                axes.plot([x for x, _ in whole], [y for _, y in whole], **look)
                swatch = swatch, Line2D([], [], **look)
            frame.keys.setdefault(mark.words, swatch)
        if is_roomy:
            axes.vlines(np.arange(self._columns - 1) + 0.5, -0.5, self._rows - 0.5, "white", linewidth=0.8)
        if height >= 0.85 * frame.style.font_size:
            axes.hlines(np.arange(self._rows - 1) + 0.5, -0.5, self._columns - 0.5, "white", linewidth=0.8)
        axes.spines[:].set(visible=True, edgecolor=_OUTLINE)
        for (x, y), outcomes in self._counts.items():
            share = f"{outcomes.total() - outcomes[Outcome.PASS]}/{outcomes.total()}"
            if (
                len(outcomes) > 1
                and lettering.width(share) + 4 < width
                and lettering.line_height() + 2 < height
            ):
                plate = {"facecolor": "white", "linewidth": 0, "pad": 0.8}
                axes.text(x, y, share, ha="center", va="center", color=INK, bbox=plate, zorder=5)


@dataclass
class Contour:
    """The line along which a field of one number for each cell has this level."""

    field: np.ndarray
    level: float
    words: str

    def draw(self, frame: Frame) -> None:
        dashes = [FORECAST["linestyle"]]
        frame.axes.contour(self.field, [self.level], colors=INK, linewidths=0.9, linestyles=dashes).set(
            **HALO
        )
        frame.keys.setdefault(self.words, Line2D([], [], **FORECAST))
