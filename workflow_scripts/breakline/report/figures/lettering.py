"""Makes any text printable in the figure's font, measures it and wraps it. Lengths are in points."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache

import matplotlib as mpl
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.ft2font import LoadFlags
from matplotlib.mathtext import MathTextParser
from matplotlib.text import Text

from breakline.study.checks import FORMULA
from breakline.text import one_line

_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_POWER = re.compile(r"(?<![\w.^])2\^(\d+)\b(?: ([+-]) 1\b)?")
_SIGNS = {None: "", "+": "\xa0+\xa01", "-": "\xa0\N{MINUS SIGN}\xa01"}

_FIRST_STAND_IN = 0xF0000  # a plane of Unicode for private use
_formulas: list[str] = []


@cache
def _advance(family: str, character: str) -> float | None:
    """In ems; None if the font lacks the character."""
    font = get_font(findfont(FontProperties(family=[family])))
    if not font.get_char_index(ord(character)):
        return None
    return font.load_char(ord(character), LoadFlags.NO_SCALE).horiAdvance / font.units_per_EM


def use_formulas(labels: Iterable[str]) -> None:
    """Those in these labels. While a text is measured and wrapped, one character stands for each."""
    _formulas[:] = dict.fromkeys(formula for label in labels for formula in FORMULA.findall(label))


def _formula_of(character: str) -> str | None:
    return _formulas[at] if 0 <= (at := ord(character) - _FIRST_STAND_IN) < len(_formulas) else None


def set_formulas(text: Text) -> None:
    """Any other dollar stays as it is."""
    if any(map(_formula_of, content := text.get_text())):
        text.set_text("".join(_formula_of(each) or each.replace("$", r"\$") for each in content))
        text.set_parse_math(True)


def _ems(family: str, character: str) -> float | None:
    if formula := _formula_of(character):
        return float(MathTextParser("path").parse(formula, 72, FontProperties(size=10)).width) / 10
    return _advance(family, character)


def line_height() -> float:
    return 1.25 * mpl.rcParams["font.size"]


def printable(text: str) -> str:
    """Powers are raised, and a character that the font lacks is given by its code, not as an empty box."""
    family = mpl.rcParams["font.family"][0]
    for at, formula in enumerate(_formulas):
        text = text.replace(formula, chr(_FIRST_STAND_IN + at))
    text = _POWER.sub(lambda power: f"2{power[1].translate(_RAISED)}{_SIGNS[power[2]]}", one_line(text))
    return "".join(each if _ems(family, each) is not None else ascii(each)[1:-1] for each in text)


def width(text: str) -> float:
    family = mpl.rcParams["font.family"][0]
    ems = max(sum(_ems(family, each) or 0 for each in line) for line in text.split("\n"))
    return ems * mpl.rcParams["font.size"]


def height(text: str) -> float:
    return (text.count("\n") + 1) * line_height() if text else 0


def _fitting(text: str, room: float) -> int:
    """How many of its first characters fit; at least one."""
    used = 0.0
    for count, character in enumerate(text):
        if (used := used + width(character)) > room:
            return max(count, 1)
    return len(text)


def wrap(text: str, room: float, most_lines: int = 3) -> str:
    """What is too long loses its middle: labels tend to differ at their ends."""
    rest, lines = printable(text).strip(), list[str]()
    while (count := _fitting(rest, room)) < len(rest):
        if len(lines) == most_lines - 1:
            head = "" if lines else rest[: _fitting(rest, room / 2)]
            tail = _fitting(rest[::-1], room - width(f"{head}…"))
            return "\n".join([*lines, f"{head}…{rest[-tail:]}"])
        clause, word = rest.rfind(", ", 0, count + 1) + 1, rest.rfind(" ", 0, count + 1)
        cut = next((at for at in (clause, word) if at > count / 3), count)
        lines.append(rest[:cut])
        rest = rest[cut:].lstrip(" ")
    return "\n".join([*lines, rest])


def wrap_apart(texts: Sequence[str], room: float, most_lines: int = 3) -> list[str]:
    """Labels that shortening would make alike are numbered."""
    wrapped = [wrap(text, room, most_lines) for text in texts]
    meanings = Counter(short for short, _ in set(zip(wrapped, texts, strict=True)))
    return [
        wrap(f"{text} ({place})", room, most_lines) if meanings[short] > 1 else short
        for place, (short, text) in enumerate(zip(wrapped, texts, strict=True), start=1)
    ]
