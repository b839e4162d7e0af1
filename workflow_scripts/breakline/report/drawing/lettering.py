"""Makes any text printable in the figure's font, and wraps it. Lengths are in points."""

import re
from collections import Counter
from collections.abc import Sequence

import matplotlib as mpl
from matplotlib.font_manager import FontProperties, findfont, get_font

from breakline.text import one_line

_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_POWER = re.compile(r"(?<![\w.^])2\^(\d+)\b(?: ([+-]) 1\b)?")
_SIGNS = {None: "", "+": "\xa0+\xa01", "-": "\xa0\N{MINUS SIGN}\xa01"}
_LONG_WORD = re.compile(r"(?<!\S)(\S{12})\S{30,}(\S{18})")
_CHARACTER_EMS = 0.58  # This is a little above DejaVu's average.

formulas: list[str] = []  # The theme lists those of the study's labels here.


def line_height() -> float:
    return 1.25 * mpl.rcParams["font.size"]


def width(text: str) -> float:
    return max(map(len, text.split("\n"))) * _CHARACTER_EMS * mpl.rcParams["font.size"]


def printable(text: str) -> str:
    """Raise powers of two, cut the middle of long names, and give the code of what the font lacks."""
    if formula := next((each for each in formulas if each in text), None):
        return formula.join(map(printable, text.split(formula)))
    font = get_font(findfont(FontProperties()))
    text = _POWER.sub(lambda power: f"2{power[1].translate(_RAISED)}{_SIGNS[power[2]]}", one_line(text))
    text = _LONG_WORD.sub(r"\1…\2", text)
    text = "".join(each if font.get_char_index(ord(each)) else ascii(each)[1:-1] for each in text)
    return text.replace("$", r"\$") if formulas else text


def wrap(text: str, room: float, most_lines: int = 3) -> str:
    """Wrap each line. One that is too long loses its middle, since labels tend to differ at their ends."""
    if "\n" in text:
        return "\n".join(wrap(line, room, most_lines) for line in text.split("\n") if line)
    if any(each in text for each in formulas):
        return printable(text)
    text, columns = printable(text).strip(), max(int(room / width("n")), 4)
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
