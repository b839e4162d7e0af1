"""Lays out panels at a paper's column width. Margins come from measured text, so nothing is clipped."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.text import Text

from breakline.model.outcomes import Outcome
from breakline.report.figures import lettering
from breakline.report.figures.scales import OVERHANG, Scale, Ticks
from breakline.report.figures.style import MARKS, marker_of
from breakline.study.schema import Figures

WIDTHS = {"single": 3.4 * 72, "double": 7 * 72}
TALLEST = 540  # of the panels, which leaves a page room for the legend and a caption
_EDGE, _TICK, _GAP = 3, 6, 2 * OVERHANG + 3
_RASTER_FROM = 4000
_PANEL_EMS = 14  # the least width
_CROWDED_FROM = 300
_LEGEND_SPACING: dict[str, Any] = {
    "borderaxespad": 0.3,
    "borderpad": 0,
    "columnspacing": 1.2,
    "labelspacing": 0.35,
    "handlelength": 1.8,
    "handleheight": 1.0,
    "handletextpad": 0.5,
}
Swatch = Artist | tuple[Artist, ...]  # a tuple is drawn in layers


@dataclass
class Panel:
    x: Scale
    title: str = ""


def full_width(style: Figures, wide: bool) -> float:
    return WIDTHS[style.width or ("double" if wide else "single")]


def most_panels(style: Figures) -> int:
    """Three rows of them fit a page."""
    return 3 * max(int(full_width(style, wide=True) // (_PANEL_EMS * style.font_size)), 1)


def row_labels(style: Figures, names: Sequence[str], wide: bool) -> list[str]:
    return lettering.wrap_apart(names, 0.36 * full_width(style, wide))


def row_pitch(labels: Sequence[str]) -> float:
    return max(lettering.line_height(), *map(lettering.height, labels)) + 0.6 * lettering.line_height()


class Layout:
    """Panels that share their vertical scale. Draw on `axes`, name what was drawn, then `finish`."""

    def __init__(
        self,
        style: Figures,
        panels: Sequence[Panel],
        y: Scale,
        *,
        wide: bool = False,
        height: float | None = None,
        notes: Sequence[str] = (),
        least_width: float | None = None,
    ) -> None:
        """`height` and `least_width` are a panel's; `notes` go to the right of the rows that `y` names."""
        self.style, self._panels = style, panels
        self._width = full_width(style, wide or len(panels) > 1)
        most = max(int(self._width // (least_width or _PANEL_EMS * style.font_size)), 1)
        self._rows = math.ceil(len(panels) / most)
        self._columns = math.ceil(len(panels) / self._rows)
        self.height = height or (9.5 if self._rows > 2 else 12 if len(panels) > 2 else 17) * style.font_size
        named = y.names and not y.may_thin
        labels = row_labels(style, y.names, self._width > WIDTHS["single"]) if named else []
        y_ticks: Ticks = list(enumerate(labels)) or y.ticks(self.height, level=False)
        notes = [lettering.wrap(note, 0.27 * self._width) for note in notes]
        if named:
            self.height = max(height or 0, len(y_ticks) * row_pitch([*labels, *notes]))
        if y.label:
            self.height = max(
                self.height, min(lettering.width(y.label) + 4, 12 * style.font_size) / self._rows
            )
        whole = 72 * style.height - 2 * _EDGE if style.height else math.inf
        self._y_label = lettering.wrap(y.label, min(self._rows * self.height, whole))
        tick_width = max((lettering.width(text) for _, text in y_ticks), default=0)
        self._left = _EDGE + max(lettering.height(self._y_label) + 2 + tick_width + _TICK, OVERHANG)
        right = _EDGE + max(OVERHANG, *(lettering.width(note) + _TICK for note in notes or [""]))
        self.width = (self._width - self._left - right + _GAP) / self._columns - _GAP
        self.figure = Figure((self._width / 72, 1), dpi=72)
        FigureCanvasAgg(self.figure)
        self.axes = [self.figure.add_axes((0, 0, 1, 1)) for _ in panels]
        self._keys: dict[str, Swatch] = {}
        self._y, self._y_ticks, self._notes = y, y_ticks, notes
        for axes, panel in zip(self.axes, panels, strict=True):
            for scale, set_scale in ((panel.x, axes.set_xscale), (y, axes.set_yscale)):
                options = {"linthresh": 1, "linscale": 0.5} if scale.kind == "symlog" else {}
                set_scale(scale.kind, **options, **({} if scale.kind == "linear" else {"base": 2}))
            axes.set(xlim=(panel.x.low, panel.x.high), ylim=(y.low, y.high), xticks=[], yticks=[])
            axes.minorticks_off()

    def key(self, words: str, sample: Swatch) -> None:
        self._keys.setdefault(words, sample)

    def line(self, axes: Axes, xs: Sequence[float], ys: Sequence[float], words: str, **look: Any) -> None:
        axes.plot(xs, ys, rasterized=len(xs) > _RASTER_FROM, **look)
        self.key(words, Line2D([], [], **look))

    def trace(self, axes: Axes, xs: Sequence[float], ys: Sequence[float], **look: Any) -> None:
        """Joins measurements."""
        import seaborn as sns  # loads pandas and SciPy, which would treble the time of a plain outcome map

        sns.lineplot(x=xs, y=ys, estimator=None, ax=axes, **look)

    def area_key(self, words: str, **look: Any) -> None:
        self.key(words, Patch(**look))

    def marks(self, axes: Axes, points: Sequence[tuple[float, float, Outcome]], shrink: float = 1) -> None:
        """Trials as (x, y, outcome); failures lie on top."""
        for outcome, mark in MARKS.items():
            if places := sorted({(x, y) for x, y, each in points if each == outcome}):
                look = marker_of(outcome, self.style)
                self.key(mark.words, Line2D([], [], **look))
                look["markersize"] *= shrink
                look["markeredgewidth"] *= shrink
                if len(places) >= _CROWDED_FROM and look["markeredgecolor"] == "white":
                    look["markeredgewidth"] = 0  # the rims would hide the marks beneath them
                axes.plot(*zip(*places, strict=True), rasterized=len(places) > _RASTER_FROM, zorder=3, **look)

    def _x_ticks(self, scale: Scale) -> tuple[Ticks, bool]:
        """And whether their labels must stand upright."""
        if not scale.names or scale.may_thin:
            ticks = scale.ticks(self.width, level=True)
            fit_upright = self.width / len(scale.names or [0]) >= lettering.line_height()
            if not scale.names or len(ticks) == len(scale.names) or not fit_upright or len(scale.names) > 16:
                return ticks, False
        room = self.width / len(scale.names) - 4
        words = (word for name in scale.names for word in lettering.printable(name).split(" "))
        if max(map(lettering.width, words)) <= room:
            return list(enumerate(lettering.wrap_apart(scale.names, room))), False
        stride = math.ceil(lettering.line_height() / (room + 4))
        most_lines = min(max(int(room // lettering.line_height()), 1), 3)
        labels = lettering.wrap_apart(scale.names, 12 * self.style.font_size, most_lines)
        return [(at, labels[at]) for at in range(0, len(labels), stride)], True

    def _dress(self, index: int, own_label: bool) -> tuple[float, float]:
        """Letters a panel, and gives the room that takes above and below it."""
        axes, panel = self.axes[index], self._panels[index]
        ticks, upright = self._x_ticks(panel.x)
        axes.set_xticks([at for at, _ in ticks], [text for _, text in ticks], rotation=90 * upright)
        axes.set_xlim(panel.x.low, panel.x.high)
        self._mark_y(index)
        if self._y.names:
            axes.tick_params(axis="y", length=0, pad=4)
            for name in axes.get_yticklabels():
                name.set(verticalalignment="center", multialignment="right")
        title = "\n".join(lettering.wrap(part, self.width + 4, 4) for part in panel.title.split("\n") if part)
        axes.set_title(title, loc="left", pad=4, y=1)
        label = lettering.wrap(panel.x.label, self.width) if own_label else ""
        axes.set_xlabel(label, labelpad=3)
        for row, note in enumerate(self._notes if index == len(self.axes) - 1 else ()):
            place = ("axes fraction", "data")
            axes.annotate(note, (1, row), (_TICK - 1, 0), place, "offset points", va="center")
        below = max(
            ((lettering.width if upright else lettering.height)(text) for _, text in ticks), default=0
        )
        return lettering.height(title) + 4, below + _TICK + (lettering.height(label) + 3 if label else 0)

    def _legend(self, heading: str) -> float:
        """Goes at the foot, in as many columns as fit; gives its height."""
        size, room = self.style.font_size, self._width - 2 * _EDGE
        labels = [lettering.wrap(words, room - 4 * size) for words in self._keys]

        def width(columns: int) -> float:
            share, extra = divmod(len(labels), columns)
            starts = [column * share + min(column, extra) for column in range(columns + 1)]
            stacks = (labels[start:end] for start, end in pairwise(starts))
            return sum(max(map(lettering.width, stack)) + 3.6 * size for stack in stacks)

        columns = next((count for count in range(len(labels), 0, -1) if width(count) <= room), 1)
        legend = self.figure.legend(
            list[Any](self._keys.values()),
            labels,
            title=lettering.wrap(heading, room) or None,
            loc="lower center",
            ncols=columns,
            frameon=False,
            **_LEGEND_SPACING,
        )
        return legend.get_window_extent().height + 0.3 * size

    def _fit_height(self, wanted: float) -> None:
        """Of each panel. Rows with names keep the room that those need."""
        is_named = self._y.names and not self._y.may_thin
        least = len(self._y_ticks) * max(
            map(lettering.height, [*(text for _, text in self._y_ticks), *self._notes, " "])
        )
        self.height = max(wanted, least if is_named else 3 * lettering.line_height())
        if not is_named:
            self._y_ticks = self._y.ticks(self.height, level=False)
            for index in range(len(self.axes)):
                self._mark_y(index)

    def _mark_y(self, index: int) -> None:
        first = index % self._columns == 0
        self.axes[index].set_yticks(
            [at for at, _ in self._y_ticks], [text if first else "" for _, text in self._y_ticks]
        )
        self.axes[index].set_ylim(self._y.low, self._y.high)

    def finish(self, fidelity: str = "", note: str = "") -> Figure:
        """Both are printed above the legend."""
        x_labels = {panel.x.label for panel in self._panels}
        rooms = [self._dress(index, len(x_labels) > 1) for index in range(len(self.axes))]
        below = max(room for _, room in rooms)
        span = self._columns * (self.width + _GAP) - _GAP
        centre = self._left + span / 2
        room = 2 * (min(centre, self._width - centre) - _EDGE)
        x_label = lettering.wrap(x_labels.pop(), room) if len(x_labels) == 1 else ""
        foot = self._legend(". ".join(filter(None, (fidelity and f"Fidelity: {fidelity}", note)))) + 7
        aboves = [
            max(room for room, _ in rooms[row * self._columns :][: self._columns])
            for row in range(self._rows)
        ]
        if self.style.height:
            around = (
                foot
                + lettering.height(x_label)
                - bool(x_label)
                + sum(aboves)
                + self._rows * (below + 3)
                + _EDGE
            )
            self._fit_height((72 * self.style.height - around) / self._rows)
        total, bottoms = foot + lettering.height(x_label) - bool(x_label), list[float]()
        for row in reversed(range(self._rows)):
            bottoms.insert(0, total + below)
            total += below + self.height + aboves[row] + 3
        total += _EDGE
        self.figure.set_size_inches(self._width / 72, total / 72)
        for index, axes in enumerate(self.axes):
            row, column = divmod(index, self._columns)
            left = self._left + column * (self.width + _GAP)
            size = (self.width / self._width, self.height / total)
            axes.set_position((left / self._width, bottoms[row] / total, *size))
        # In a low figure the label is longer than the panels beside it.
        highest = total - lettering.width(self._y_label) / 2 - 1
        middle = min((bottoms[-1] + bottoms[0] + self.height) / 2, highest)
        self.figure.text(centre / self._width, foot / total, x_label, ha="center", va="bottom")
        place = (_EDGE / self._width, middle / total)
        self.figure.text(*place, self._y_label, rotation=90, ha="left", va="center", multialignment="center")
        for text in self.figure.findobj(Text):
            lettering.set_formulas(text)
        return self.figure
