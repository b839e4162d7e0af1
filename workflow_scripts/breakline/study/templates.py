"""Placeholders such as `{count}`, in shell lines and in plain text."""

import re
import shlex
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache

from breakline.study.shell import quoting_at

_PLACEHOLDER = re.compile(r"\{\{([A-Za-z_]\w*)\}\}|(?<!\$)\{([A-Za-z_]\w*)\}")
# ${x} is the deck's own, as in LAMMPS and the shell.
_IN_A_DECK = re.compile(r"(?<!\$)\{(\{)?([A-Za-z_]\w*)(?(1)\})\}")
_FORMULA = re.compile(r"(?<![${])\{([\w\s.+*/%^()-]*[\w)]) *(:[<>^+#\d.,_]*[a-z%]?)?\}")
_AWK_ACTIONS = {"print", "next", "exit", "getline"}
_Quote = Callable[[str], str]


def placeholders(template: str) -> set[str]:
    return {match[2] for match in _PLACEHOLDER.finditer(template) if match[2]} - _AWK_ACTIONS


def false_placeholders(template: str, known: Collection[str]) -> list[str]:
    """Such as `{n*8}` and `{n:05d}`, which look like placeholders but reach the program as typed."""
    return [
        match[0]
        for match in _FORMULA.finditer(template)
        if (names := re.findall(r"\b[A-Za-z_]\w*", match[1]))
        and all(name in known for name in names)
        and not _PLACEHOLDER.fullmatch(match[0])
    ]


def _escape(characters: str) -> _Quote:
    return lambda text: re.sub(f"[{re.escape(characters)}]", r"\\\g<0>", text)


_QUOTES: dict[str, _Quote] = {
    "(": shlex.quote,
    "'": lambda text: text.replace("'", "'\\''"),
    '"': _escape('\\"$`'),
    "#": lambda text: text.replace("\n", " "),
    "heredoc": _escape("\\$`"),
    "raw heredoc": str,
}


@cache
def _pieces(template: str, shell: bool) -> list[tuple[str, str, _Quote]]:
    """(literal text, the placeholder that follows it, how to quote its value)."""
    pieces: list[tuple[str, str, _Quote]] = []
    start = 0
    for match in _PLACEHOLDER.finditer(template):
        literal, start = template[start : match.start()], match.end()
        if match[1]:
            pieces.append((f"{literal}{{{match[1]}}}", "", str))
        else:
            pieces.append((literal, match[2], _QUOTES[quoting_at(template, match.start())] if shell else str))
    return [*pieces, (template[start:], "", str)]


class WordList(str):
    """Several words for one placeholder. In quotes, or after such as `CFLAGS=`, they are one word."""

    words: Sequence[str]

    def __new__(cls, words: Sequence[str]) -> "WordList":
        joined = super().__new__(cls, " ".join(words))
        joined.words = words
        return joined


def _filled(before: str, value: object, quote: _Quote) -> str:
    if isinstance(value, WordList) and quote is shlex.quote and not before.endswith("="):
        return shlex.join(value.words)
    return quote(str(value))


def render(template: str, values: Mapping[str, object], *, shell: bool = False) -> str:
    """Fill in the placeholders that have values. In a shell line, each value arrives as one word."""
    return "".join(
        literal + (_filled(literal, values[name], quote) if name in values else name and f"{{{name}}}")
        for literal, name, quote in _pieces(template, shell)
    )


def deck_placeholders(text: str) -> set[str]:
    return {match[2] for match in _IN_A_DECK.finditer(text) if not match[1]}


def filled(deck: str, values: Mapping[str, object]) -> str:
    """Fill in a deck. Braces around any other name stay as they are, also double ones."""

    def fill(match: re.Match[str]) -> str:
        name = match[2]
        return match[0] if name not in values else f"{{{name}}}" if match[1] else str(values[name])

    return _IN_A_DECK.sub(fill, deck)
