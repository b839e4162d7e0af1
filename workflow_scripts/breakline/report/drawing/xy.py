"""Renders panels of x against y at a paper's column width. Lanes and cells are such panels too."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D

from breakline.report.drawing import lettering
from breakline.report.drawing.layers import Frame, Layer
from breakline.report.drawing.scales import Scale, Ticks
from breakline.report.drawing.style import Look
from breakline.study.schema import Figures

WIDTHS = {"single": 3.4 * 72, "double": 7 * 72}
_TALLEST = 540  # Panels of this height leave a page room for the legend and a caption.
_PANEL_EMS = 14
_GAP = 14
_SCALES: dict[str, Look] = {"linear": {}, "log": {}, "symlog": {"base": 2, "linthresh": 1, "linscale": 0.5}}


@dataclass
class Panel:
    x: Scale
    layers: Sequence[Layer]
    title: str = ""


@dataclass
class Drawing:
    """Panels that share their vertical scale. Sizes are those of one panel, in ems."""

    panels: Sequence[Panel]
    y: Scale
    is_wide: bool = False
    height: float = 0  # The number of panels decides, if this is 0.
    least_width: float = _PANEL_EMS
    notes: Sequence[str] = ()  # These stand to the right of the rows that `y` names.


def _full_width(style: Figures, *, is_wide: bool) -> float:
    return WIDTHS[style.width or ("double" if is_wide else "single")]


def most_panels(style: Figures) -> int:
    """Return how many panels fit a page, in three rows."""
    return 3 * max(int(_full_width(style, is_wide=True) // (_PANEL_EMS * style.font_size)), 1)


def _pitch(texts: Sequence[str]) -> float:
    return (max(text.count("\n") for text in texts) + 1.6) * lettering.line_height()


def most_rows(style: Figures, labels: Sequence[str]) -> int:
    """Return how many rows with such labels fit a page."""
    return max(
        int(_TALLEST // _pitch(lettering.wrap_apart(labels, 0.36 * _full_width(style, is_wide=True)))), 1
    )


def _x_ticks(scale: Scale, width: float) -> tuple[Ticks, bool]:
    """Return the ticks, and whether their labels must stand upright."""
    room = width / max(len(scale.names), 1) - 4
    if not scale.names or (scale.may_thin and (len(scale.names) > 16 or room + 4 < lettering.line_height())):
        return scale.ticks(width, level=True), False
    words = (word for name in scale.names for word in lettering.printable(name).split(" "))
    if max(map(lettering.width, words)) <= room:
        return list(enumerate(lettering.wrap_apart(scale.names, room))), False
    lines = min(max(int(room // lettering.line_height()), 1), 3)
    labels = lettering.wrap_apart(scale.names, 10 * lettering.line_height(), lines)
    return list(enumerate(labels))[:: math.ceil(lettering.line_height() / (room + 4))], True


def _set_scales(axes: Axes, x: Scale, y: Scale, width: float, y_ticks: Ticks) -> None:
    x_ticks, is_upright = _x_ticks(x, width)
    for scale, name, ticks in ((x, "x", x_ticks), (y, "y", y_ticks)):
        getattr(axes, f"set_{name}scale")(scale.kind, **_SCALES[scale.kind])
        getattr(axes, f"{name}axis").set_ticks([at for at, _ in ticks], [text for _, text in ticks])
    axes.set(xlim=(x.low, x.high), ylim=(y.low, y.high))
    axes.minorticks_off()
    axes.tick_params(axis="x", labelrotation=90 if is_upright else 0)
    if y.names:
        axes.tick_params(axis="y", length=0, pad=4)
        axes.spines["left"].set_visible(y.may_thin or axes.spines["top"].get_visible())


def _add_legend(figure: Figure, keys: dict[str, Any], width: float) -> None:
    """Put it at the foot, in as many columns as fit."""
    swatch = 2.6 * lettering.line_height()
    labels = [lettering.wrap(words, width - swatch) for words in keys]

    def fits(columns: int) -> bool:
        share, extra = divmod(len(labels), columns)
        starts = [column * share + min(column, extra) for column in range(columns + 1)]
        stacks = (labels[starts[column] : starts[column + 1]] for column in range(columns))
        return sum(max(map(lettering.width, stack)) + swatch for stack in stacks) <= width + swatch / 3

    columns = next(filter(fits, range(len(labels), 0, -1)), 1)
    figure.legend(list(keys.values()), labels, loc="outside lower center", ncols=columns)


def render(drawing: Drawing, style: Figures, remarks: Sequence[str] = ()) -> Figure:
    """The remarks stand at the end of the legend."""
    panels, y, em = drawing.panels, drawing.y, style.font_size
    width = _full_width(style, is_wide=drawing.is_wide or len(panels) > 1)
    rows = math.ceil(len(panels) / max(int(width // (drawing.least_width * em)), 1))
    columns = math.ceil(len(panels) / rows)
    height = em * (drawing.height or (9.5 if rows > 2 else 12 if len(panels) > 2 else 17))
    notes, least = [lettering.wrap(note, 0.27 * width) for note in drawing.notes], 3 * em
    if style.height:
        height = max((72 * style.height - 3 * em) / rows - 5 * em, least)
    if y.names and not y.may_thin:
        y_ticks: Ticks = list(enumerate(lettering.wrap_apart(y.names, 0.36 * width)))
        least = len(y_ticks) * _pitch([*(text for _, text in y_ticks), *notes])
        height = max(height, least)
    else:
        y_ticks = y.ticks(height, level=False)
    y_label = lettering.wrap(y.label, rows * height + 2 * em)
    margins = ([text for _, text in y_ticks], notes, ["nn" * len(y_label.splitlines())])
    inner = width - sum(max(map(lettering.width, texts), default=0) for texts in margins) - _GAP / 2
    panel_width = inner / columns - _GAP

    figure = Figure((width / 72, rows * (height + 30 * em) / 72), dpi=72)
    FigureCanvasAgg(figure)
    grid, keys = figure.add_gridspec(rows, columns), dict[str, Any]()
    has_one_x = len({panel.x.label for panel in panels}) == 1
    for index, panel in enumerate(panels):
        axes = figure.add_subplot(grid[divmod(index, columns)])
        for layer in panel.layers:
            layer.draw(Frame(axes, style, panel_width, height, keys))
        _set_scales(axes, panel.x, y, panel_width, y_ticks)
        axes.tick_params(axis="y", labelleft=index % columns == 0)
        title = [lettering.wrap(part, panel_width, 4) for part in panel.title.split("\n") if part]
        axes.set_title("\n".join(title), loc="left", pad=4, y=1)
        if not has_one_x or index + columns >= len(panels):
            axes.set_xlabel(lettering.wrap(panel.x.label, panel_width))
    for row, note in enumerate(notes):
        axes.annotate(note, (1, row), (5, 0), ("axes fraction", "data"), "offset points", va="center")
    if y_label and rows > 1:
        figure.supylabel(y_label)
    else:
        figure.axes[0].set_ylabel(y_label)
    keys.pop("", None)
    _add_legend(figure, keys | dict.fromkeys(filter(None, remarks), Line2D([], [], linestyle="none")), width)

    # The first pass shows what the lettering takes, and the figure then gets the height that is wanted.
    layout = ConstrainedLayoutEngine(w_pad=0.05, h_pad=0.04, hspace=0, wspace=0)
    layout.execute(figure)
    around = figure.bbox.height - rows * figure.axes[0].bbox.height
    total = max(72 * style.height, around + rows * least) if style.height else around + rows * height
    figure.set_figheight(total / 72)
    layout.execute(figure)
    return figure
