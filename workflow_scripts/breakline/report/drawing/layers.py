"""What a panel can hold. Each layer draws itself, and names itself in the legend."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from breakline.model.outcomes import Outcome
from breakline.report.drawing.style import MARKS, Look, marker_of
from breakline.study.schema import Figures

RASTER_FROM = 3000
_CROWDED_FROM = 300
Point = tuple[float, float, Outcome]
Box = tuple[float, float, float, float]  # These are its left, right, bottom and top.


@dataclass
class Frame:
    """A panel's axes, with about their size in points."""

    axes: Axes
    style: Figures
    width: float
    height: float
    keys: dict[str, Any]  # All panels share these entries of the legend.


class Layer(Protocol):
    def draw(self, frame: Frame) -> None: ...


@dataclass
class Trials:
    """A mark for each trial. Failures lie on top."""

    points: Sequence[Point]
    size: float = 1

    def draw(self, frame: Frame) -> None:
        for outcome, mark in MARKS.items():
            if places := sorted({(x, y) for x, y, each in self.points if each == outcome}):
                look = marker_of(outcome, frame.style, self.size)
                if len(places) >= _CROWDED_FROM and look["markeredgecolor"] == "white":
                    look["markeredgewidth"] = 0  # The rims would hide the marks beneath them.
                xs, ys = zip(*places, strict=True)
                frame.axes.plot(xs, ys, rasterized=len(xs) > RASTER_FROM, zorder=3, **look)
                frame.keys.setdefault(mark.words, Line2D([], [], **marker_of(outcome, frame.style)))


@dataclass
class Lines:
    """Paths that share a look. One without words stays out of the legend."""

    paths: Sequence[Sequence[tuple[float, float]]]
    words: str
    look: Look

    def draw(self, frame: Frame) -> None:
        gap = float("nan"), float("nan")
        if points := [point for path in self.paths for point in (*path, gap) if path]:
            xs, ys = zip(*points[:-1], strict=True)
            frame.axes.plot(xs, ys, rasterized=len(xs) > RASTER_FROM, **self.look)
            key = frame.keys.setdefault(self.words, Line2D([], [], **self.look))
            key.set_markersize(min(key.get_markersize(), frame.style.font_size))


@dataclass
class Rule:
    """A line right across the panel, at an x or at a y."""

    words: str
    look: Look
    x: float | None = None
    y: float | None = None

    def draw(self, frame: Frame) -> None:
        if self.x is not None:
            frame.keys.setdefault(self.words, frame.axes.axvline(self.x, **self.look))
        if self.y is not None:
            frame.keys.setdefault(self.words, frame.axes.axhline(self.y, **self.look))


@dataclass
class Band:
    """The area between two curves. Each point has its x, and the lower and the upper y."""

    points: Sequence[Sequence[float]]
    words: str
    look: Look

    def draw(self, frame: Frame) -> None:
        xs, lows, highs = zip(*self.points, strict=True)
        frame.axes.fill_between(xs, lows, highs, **self.look)
        frame.keys.setdefault(self.words, Patch(**self.look))


@dataclass
class Boxes:
    boxes: Sequence[Box]
    words: str
    look: Look

    def draw(self, frame: Frame) -> None:
        corners = [
            [(left, low), (right, low), (right, high), (left, high)] for left, right, low, high in self.boxes
        ]
        if corners:
            shapes = PolyCollection(corners, rasterized=len(corners) > RASTER_FROM, **self.look)
            frame.axes.add_collection(shapes, autolim=False)
            frame.keys.setdefault(self.words, Patch(**self.look))


@dataclass
class Measurements:
    """A line through the median at each x. With `spans`, bars reach from the least to the greatest."""

    points: Sequence[tuple[float, float]]
    words: str
    look: Look
    spans: bool = False

    def draw(self, frame: Frame) -> None:
        import seaborn as sns  # It is slow to import, and a plain outcome map does without it.

        if not self.points:
            return
        xs, ys = zip(*self.points, strict=True)
        bars = {"err_style": "bars", "err_kws": {"elinewidth": 0.7, "capsize": 2, "capthick": 0.7}}
        errorbar = ("pi", 100) if self.spans else None
        sns.lineplot(x=xs, y=ys, estimator="median", errorbar=errorbar, ax=frame.axes, **bars, **self.look)
        frame.keys.setdefault(self.words, Line2D([], [], **self.look))
