"""A figure at a paper's column width, with its caption and data. Callers draw on its panels."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D

from breakline.files import write_table, write_text
from breakline.model.outcomes import Outcome
from breakline.report.drawing.scales import Scale
from breakline.report.drawing.style import (
    MARKS,
    Look,
    line_height,
    marker_of,
    printable,
    text_width,
    wrap,
    wrap_apart,
)
from breakline.study.schema import Figures
from breakline.text import one_line

RASTER_FROM = 3000
_WIDTHS = {"single": 3.4 * 72, "double": 7 * 72}
_TALLEST = 540  # Panels of this height leave a page room for the legend and a caption.
_PANEL_EMS = 14
_LABEL_SHARE, _NOTE_SHARE = 0.36, 0.27  # The labels and notes of rows may take so much of the width.
_STRIDES = [digit * 10**power for power in range(7) for digit in (1, 2, 3, 4, 5)]
_SCALES: dict[str, Look] = {"linear": {}, "log": {}, "symlog": {"base": 2, "linthresh": 1, "linscale": 0.5}}
# Without dates, the same results give the same bytes.
_METADATA: dict[str, dict[str, None]] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}
Point = tuple[float, float, Outcome]
Data = Sequence[Mapping[str, object]]


def most_panels(style: Figures) -> int:
    """Return how many panels fit a page, in three rows."""
    return 3 * max(int(_WIDTHS[style.width or "double"] // (_PANEL_EMS * style.font_size)), 1)


def _pitch(texts: Iterable[str]) -> float:
    return (max(text.count("\n") for text in texts) + 1.6) * line_height()


def most_rows(style: Figures, labels: Sequence[str]) -> int:
    """Return how many rows with such labels fit a page."""
    wrapped = wrap_apart(labels, _LABEL_SHARE * _WIDTHS[style.width or "double"])
    return max(int(_TALLEST // _pitch(wrapped)), 1)


def _set_ticks(axis: Axis, scale: Scale, texts: Sequence[str], length: float, room: float) -> None:
    """Label as many ticks as lie `room` apart, on an axis of this length."""
    places = list(scale.ticks)
    low, high, *along = axis.get_transform().transform(np.array([scale.low, scale.high, *places], float))
    points = np.array(along) * length / abs(high - low)
    stretches = (slice(scale.anchor % stride, None, stride) for stride in _STRIDES)
    kept = next(each for each in stretches if all(np.diff(points[each]) >= room))
    axis.set_ticks(places[kept], texts[kept])


class Chart:
    def __init__(
        self,
        name: str,
        style: Figures,
        x: Scale | list[Scale],
        y: Scale,
        titles: Sequence[str] = ("",),
        *,
        notes: Sequence[str] = (),
        is_wide: bool = False,
        height: float = 0,
        least_width: float = _PANEL_EMS,
    ) -> None:
        """Make a panel for each title. Its sizes are in ems, and the notes stand beside the rows of `y`."""
        self.name, self.style, self.keys = name, style, dict[str, Any]()
        self._width = _WIDTHS[style.width or ("double" if is_wide or len(titles) > 1 else "single")]
        em, xs = style.font_size, x if isinstance(x, list) else [x] * len(titles)
        self._rows = math.ceil(len(titles) / max(self._width // (least_width * em), 1))
        columns = math.ceil(len(titles) / self._rows)
        notes = [wrap(note, _NOTE_SHARE * self._width) for note in notes]
        y_texts = wrap_apart(list(y.ticks.values()), _LABEL_SHARE * self._width)
        is_a_list = y.has_names and y.low > y.high
        self._least_height = max(len(y_texts) * _pitch([*y_texts, *notes]) if is_a_list else 0, 3 * em)
        height = em * (height or (9.5 if self._rows > 2 else 12 if len(titles) > 2 else 17))
        height = max(height, min(text_width(y.label), _PANEL_EMS * em) / self._rows)
        if style.height:
            height = (72 * style.height - 3 * em) / self._rows - 5 * em
        self.panel_height = max(height, self._least_height)
        y_label = wrap(y.label, self._rows * self.panel_height + 2 * em)
        margins = sum(text_width("\n".join(texts)) for texts in (y_texts, notes))
        margins += line_height() * (len(y_label.splitlines()) + 0.7)
        self.panel_width = (self._width - margins) / columns - 14

        self.figure = Figure((self._width / 72, self._rows * (self.panel_height + 30 * em) / 72), dpi=72)
        FigureCanvasAgg(self.figure)
        self.panels = [self.figure.add_subplot(self._rows, columns, at + 1) for at in range(len(titles))]
        titles = wrap_apart(titles, self.panel_width, 4)
        for at, (panel, own) in enumerate(zip(self.panels, xs, strict=True)):
            panel.set_title(titles[at], loc="left", pad=4, y=1)
            self._set_scales(panel, own, y)
            _set_ticks(panel.yaxis, y, y_texts, self.panel_height, 1.5 * line_height())
            panel.tick_params(axis="y", labelleft=at % columns == 0, left=not y.has_names)
            if at + columns >= len(xs) or xs[at + columns].label != own.label:
                panel.set_xlabel(wrap(own.label, self.panel_width))
        for row, note in enumerate(notes):
            panel.annotate(note, (1, row), (5, 0), ("axes fraction", "data"), "offset points", va="center")
        (self.figure.supylabel if y_label and self._rows > 1 else self.panels[0].set_ylabel)(y_label)

    def _set_scales(self, panel: Axes, x: Scale, y: Scale) -> None:
        """Set both ranges, and the ticks that run across. A few names wrap, or else stand upright."""
        panel.set_xscale(x.kind, **_SCALES[x.kind])
        panel.set_yscale(y.kind, **_SCALES[y.kind])
        panel.set(xlim=(x.low, x.high), ylim=(y.low, y.high))
        panel.minorticks_off()
        panel.spines["left"].set_visible(not y.has_names)
        texts, line = list(map(printable, x.ticks.values())), line_height()
        room = text_width("\n".join(texts)) + line
        if x.has_names and len(texts) <= 40:
            cell = self.panel_width / len(texts) - 4
            if text_width("\n".join(texts).replace(" ", "\n")) <= cell:
                texts, room = wrap_apart(list(x.ticks.values()), cell), 0
            else:
                texts, room = wrap_apart(list(x.ticks.values()), 10 * line, 1), line
                panel.tick_params(axis="x", labelrotation=90)
        _set_ticks(panel.xaxis, x, texts, self.panel_width, room)

    def mark(self, panel: Axes, points: Sequence[Point], size: float = 1) -> None:
        """Draw a mark for each trial. Failures lie on top."""
        for outcome, mark in MARKS.items():
            if places := sorted({(x, y) for x, y, each in points if each == outcome}):
                look = marker_of(outcome, self.style, size)
                if len(places) >= 300 and look["markeredgecolor"] == "white":
                    look["markeredgewidth"] = 0  # The rims would hide the marks beneath them.
                trace(panel, [places], zorder=3, **look)
                self.keys[mark.words] = Line2D([], [], **marker_of(outcome, self.style))

    def finish(self, sentences: Iterable[str], data: Data, *remarks: str) -> Self:
        """Add a legend of all that has a label, with the remarks at its end, and lay the figure out."""
        self.caption, self.data, keys = " ".join(filter(None, sentences)), data, self.keys
        for panel in self.panels:
            handles, labels = panel.get_legend_handles_labels()
            keys |= zip(labels, handles, strict=True)
        keys |= dict.fromkeys(filter(None, remarks), Line2D([], [], linestyle="none"))
        swatch = 2.6 * line_height()
        labels = [wrap(words, self._width - swatch) for words in keys]
        widths = [text_width(label) + swatch for label in labels]
        counts = range(len(labels), 1, -1)
        fitting = (count for count in counts if sum(map(max, np.array_split(widths, count))) <= self._width)
        self.figure.legend(list(keys.values()), labels, loc="outside lower center", ncols=next(fitting, 1))

        # The first pass shows what the lettering takes, and the figure then gets the height that is wanted.
        layout = ConstrainedLayoutEngine(w_pad=0.05, h_pad=0.04, hspace=0, wspace=0)
        layout.execute(self.figure)
        around = self.figure.bbox.height - self._rows * self.panels[0].bbox.height
        height = around + self._rows * (self._least_height if self.style.height else self.panel_height)
        self.figure.set_figheight(max(height / 72, self.style.height or 0))
        layout.execute(self.figure)
        return self

    def save(self, folder: Path) -> None:
        for kind, metadata in _METADATA.items():
            self.figure.savefig(folder / f"{self.name}.{kind}", dpi=300, metadata=metadata)
        write_table(folder / f"{self.name}.tsv", [column for line in self.data for column in line], self.data)
        sentences = re.sub(r"(?<=\.) (?=[A-Z])", "\n", one_line(self.caption))
        write_text(folder / f"{self.name}.txt", f"{sentences}\n")


def trace(panel: Axes, paths: Iterable[Sequence[tuple[float, float]]], **look: Any) -> None:
    """Draw paths that share a look, if there are any."""
    gap = math.nan, math.nan
    if points := [point for path in paths if path for point in (*path, gap)]:
        panel.plot(*zip(*points[:-1], strict=True), rasterized=len(points) > RASTER_FROM, **look)
