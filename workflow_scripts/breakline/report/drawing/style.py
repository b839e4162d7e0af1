"""Fonts, lettering, colours and marks. Every outcome has its own shape, so colour is never the only clue."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib as mpl
import matplotlib.style
from matplotlib.colors import to_hex, to_rgb
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.patheffects import withStroke

from breakline.model.outcomes import Outcome
from breakline.study.checks import FORMULA
from breakline.study.schema import Figures
from breakline.text import one_line

_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_POWER = re.compile(r"(?<![\w.^])2\^(\d+)\b(?: ([+-]) 1\b)?")
_SIGNS = {None: "", "+": "\xa0+\xa01", "-": "\xa0\N{MINUS SIGN}\xa01"}
_LONG_WORD = re.compile(r"(?<!\S)(\S{12})\S{30,}(\S{18})")
_CHARACTER_EMS = 0.58  # This is a little above DejaVu's average.

_formulas: list[str] = []  # The theme lists those of the study's labels here.
INK, FAINT, ACCENT = "#1a1a1a", "#8c8c8c", "#0b5394"
NEVER_TRIED = "never tried"
Look = dict[str, Any]  # These are keywords of matplotlib's.
FITTED: Look = {"color": INK, "linewidth": 0.8}
BOUNDARY: Look = {"color": INK, "linewidth": 0.9, "markeredgewidth": 1.1, "zorder": 4}
EDGE: Look = BOUNDARY | {"linewidth": 1.4, "path_effects": [withStroke(linewidth=2.6, foreground="white")]}
FORECAST: Look = {"color": INK, "linewidth": 0.9, "linestyle": (0, (4, 2))}
LIMIT: Look = {"color": INK, "linewidth": 0.9, "linestyle": (0, (1, 1.5)), "zorder": 2.5}
GUIDE: Look = {"color": "#bbbbbb", "linewidth": 0.6, "zorder": 1}
DOT: Look = {"color": INK, "marker": "o", "markersize": 3.4, "linestyle": "none", "clip_on": False}
INTERVAL: Look = {"facecolor": "#dddddd", "linewidth": 0, "zorder": 0}
CHANCE: Look = {"facecolor": "none", "edgecolor": FAINT, "hatch": "/////", "linewidth": 0}


def line_height() -> float:
    return 1.25 * mpl.rcParams["font.size"]


def text_width(text: str) -> float:
    return max(map(len, text.split("\n"))) * _CHARACTER_EMS * mpl.rcParams["font.size"]


def printable(text: str) -> str:
    """Raise powers of two, cut the middle of long names, and give the code of what the font lacks."""
    if formula := next((each for each in _formulas if each in text), None):
        return formula.join(map(printable, text.split(formula)))
    font = get_font(findfont(FontProperties()))
    text = _POWER.sub(lambda power: f"2{power[1].translate(_RAISED)}{_SIGNS[power[2]]}", one_line(text))
    text = _LONG_WORD.sub(r"\1…\2", text)
    text = "".join(each if font.get_char_index(ord(each)) else ascii(each)[1:-1] for each in text)
    return text.replace("$", r"\$") if _formulas else text


def wrap(text: str, room: float, most_lines: int = 3) -> str:
    """Wrap each line. One that is too long loses its middle, since labels tend to differ at their ends."""
    if "\n" in text:
        return "\n".join(wrap(line, room, most_lines) for line in text.split("\n") if line)
    if any(each in text for each in _formulas):
        return printable(text)
    text, columns = printable(text).strip(), max(int(room / text_width("n")), 4)
    line = rf"(?! ).{{1,{columns}}}"  # It ends between words if it can, and else between a name's parts.
    lines = re.findall(rf"{line}(?= |$)|{line}(?<=[_:/=-])|{line}", text)
    if len(lines) > most_lines:
        lines[most_lines - 1 :] = [f"…{text[1 - columns :]}"]
    return "\n".join(lines)


def wrap_apart(texts: Sequence[str], room: float, most_lines: int = 3) -> list[str]:
    """Number the labels that shortening would make alike."""
    wrapped = [wrap(text, room, most_lines) for text in texts]
    meanings = Counter(short for short, _ in set(zip(wrapped, texts, strict=True)))
    return [
        wrap(f"{text} ({place})", room, most_lines) if meanings[short] > 1 else short
        for place, (short, text) in enumerate(zip(wrapped, texts, strict=True), start=1)
    ]


class Mark(NamedTuple):
    words: str
    marker: str
    colour: str
    fill: str  # A cell of the outcome map has this colour.


# Passes are light and failures dark, in hues from Paul Tol's and Okabe and Ito's colour-blind schemes.
MARKS: dict[Outcome | None, Mark] = {
    Outcome.PASS: Mark("pass", "o", ACCENT, "#cfe5f5"),
    Outcome.WRONG: Mark("wrong result", "D", "#882255", "#882255"),
    Outcome.ERROR: Mark("error", "s", "#a8500a", "#a8500a"),
    Outcome.CRASH: Mark("crash", "X", "#661100", "#661100"),
    Outcome.OOM: Mark("out of memory", "^", "#d55e00", "#d55e00"),
    Outcome.HANG: Mark("hang", "P", "#332288", "#332288"),
    Outcome.TIMEOUT: Mark("timeout", "v", "#aa4499", "#aa4499"),
    Outcome.LEAK: Mark("leak", "p", "#d1246b", "#d1246b"),
    Outcome.SLOW: Mark("slow", ">", "#b8860b", "#b8860b"),
    Outcome.INFRASTRUCTURE: Mark("no answer", "x", "#555555", "#b5b5b5"),
    Outcome.SKIPPED: Mark("skipped", "_", "#555555", "#b5b5b5"),
    None: Mark(NEVER_TRIED, "none", FAINT, "#ffffff"),
}


_SERIES = {"#0072b2": "o", "#d55e00": "s", "#009e73": "^", "#cc79a7": "D", "#332288": "v", "#b8860b": "P"}


def tone(colour: str, style: Figures) -> str:
    if not style.greyscale:
        return colour
    red, green, blue = to_rgb(colour)
    grey = 0.299 * red + 0.587 * green + 0.114 * blue
    return to_hex((grey, grey, grey))


def series_looks(style: Figures) -> list[Look]:
    return [
        {"color": tone(colour, style), "marker": marker, "ms": 3.5, "mew": 0}
        for colour, marker in _SERIES.items()
    ]


def marker_of(outcome: Outcome | None, style: Figures, size: float = 1) -> Look:
    """Return the look of a trial. A pass is hollow, and a failure solid."""
    mark = MARKS[outcome]
    colour, ems = tone(mark.colour, style), {"o": 0.5, "x": 0.5, "s": 0.6, "D": 0.58}.get(mark.marker, 0.78)
    return {
        "linestyle": "none",
        "marker": mark.marker,
        "markersize": size * ems * style.font_size,
        "markerfacecolor": "white" if outcome == Outcome.PASS else colour,
        "markeredgecolor": colour if mark.marker in "ox_" else "white",
        "markeredgewidth": size * (0.8 if mark.marker in "ox_" else 0.3),
    }


@contextmanager
def theme(style: Figures) -> Iterator[None]:
    """Start from matplotlib's defaults and its own fonts, so that no user's settings reach a figure."""
    _formulas[:] = FORMULA.findall("\n".join(style.labels.values())) if style.math else []
    settings = {
        **dict.fromkeys(("font.size", "axes.titlesize", "figure.labelsize"), style.font_size),
        **dict.fromkeys(("axes.linewidth", "xtick.major.width", "ytick.major.width"), 0.6),
        **dict.fromkeys(("xtick.major.size", "ytick.major.size", "xtick.major.pad", "ytick.major.pad"), 2.5),
        "font.family": "DejaVu Serif" if style.font == "serif" else "DejaVu Sans",
        "text.parse_math": bool(_formulas),
        "mathtext.fontset": "dejavuserif" if style.font == "serif" else "dejavusans",
        "text.hinting": "no_hinting",  # so that text is as wide in a PNG as in a PDF
        "axes.spines.top": False,
        "axes.spines.right": False,
        "lines.linewidth": 0.9,
        "lines.solid_capstyle": "butt",
        "hatch.linewidth": 0.5,
        "legend.frameon": False,
        "legend.borderpad": 0,
        "legend.borderaxespad": 0.3,
        "legend.columnspacing": 1.2,
        "legend.labelspacing": 0.35,
        "legend.handlelength": 1.8,
        "legend.handletextpad": 0.5,
        "pdf.fonttype": 42,  # publishers refuse Type 3
        "svg.hashsalt": "breakline",
    }
    with mpl.style.context(["default", settings]):
        yield
