"""Makes any text stay text in Markdown, LaTeX and Jinja's templates."""

import re
import shlex
import unicodedata
from collections.abc import Sequence

from jinja2 import Environment, FileSystemLoader, StrictUndefined, select_autoescape

from breakline.paths import PACKAGE
from breakline.text import one_line

# An underscore inside a word is no emphasis. @ and # would notify a person or link an issue.
_MARKDOWN = re.compile(r"[\\`*\[\]|$~#]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "@&#8203;"})
_LATEX = {
    **{each: f"\\{each}" for each in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "µ": r"\textmu{}",
    "\N{MULTIPLICATION SIGN}": r"$\times$",
}
_ACCENTED = re.compile(r"[aeiouyncAEIOUYNC][\u0300-\u0303\u0308]|[cC]\u0327|[aA]\u030a")
_POWER = re.compile(r"2\^(\d+)( [+-] 1)?( \([a-z ]+\))?")


def markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", one_line(text)).translate(_ENTITIES)


def as_markdown(table: Sequence[Sequence[str]]) -> str:
    header, *lines = ([markdown(cell) for cell in line] for line in table)
    return "".join(f"| {' | '.join(line)} |\n" for line in (header, ["---"] * len(header), *lines))


def fenced(text: str, language: str = "text") -> str:
    """Put it in a fence longer than any inside it."""
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall(r"`+|$", text)))
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def _latex_character(character: str) -> str:
    if character in _LATEX:
        return _LATEX[character]
    if character.isascii() or _ACCENTED.fullmatch(unicodedata.normalize("NFD", character)):
        return character
    return f"[U+{ord(character):04X}]"  # pdfLaTeX would stop at it


def latex(text: str) -> str:
    if power := _POWER.fullmatch(text):
        return f"$2^{{{power[1]}}}{power[2] or ''}${power[3] or ''}"
    return re.sub(r"-(?=-)", "-{}", "".join(map(_latex_character, one_line(text))))


def render(template: str, **values: object) -> str:
    environment = Environment(
        loader=FileSystemLoader(PACKAGE / "report" / "templates"),
        autoescape=select_autoescape(["html"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "md": markdown,
        "table": as_markdown,
        "fenced": fenced,
        "quoted": shlex.quote,
        "line": one_line,
    }
    environment.tests["link"] = re.compile(r"https?://[\w./#?=&%+~:-]+").fullmatch
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template(template).render(values)
