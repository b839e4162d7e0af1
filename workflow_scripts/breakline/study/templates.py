"""Placeholders such as `{count}`, in shell lines and in plain text."""

import re
import shlex
from collections.abc import Callable, Collection, Mapping, Sequence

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
    """Find such as `{n*8}` and `{n:05d}`, which look like placeholders but reach the program as typed."""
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


class WordList(str):
    """These words fill one placeholder. In quotes, or after such as `CFLAGS=`, they are one word."""

    words: Sequence[str]

    def __new__(cls, words: Sequence[str]) -> "WordList":
        joined = super().__new__(cls, " ".join(words))
        joined.words = words
        return joined


def render(template: str, values: Mapping[str, object], *, shell: bool = False) -> str:
    """Fill in the placeholders that have values. In a shell line, each value arrives as one word."""

    def fill(match: re.Match[str]) -> str:
        if match[2] not in values:
            return f"{{{match[1] or match[2]}}}"
        value, quote = values[match[2]], _QUOTES[quoting_at(template, match.start())] if shell else str
        stands_alone = quote is shlex.quote and not template.endswith("=", 0, match.start())
        if isinstance(value, WordList) and stands_alone:
            return shlex.join(value.words)
        return quote(str(value))

    return _PLACEHOLDER.sub(fill, template)


def deck_placeholders(text: str) -> set[str]:
    return {match[2] for match in _IN_A_DECK.finditer(text) if not match[1]}


def filled(deck: str, values: Mapping[str, object]) -> str:
    """Fill in a deck. Braces around any other name stay as they are, also double ones."""

    def fill(match: re.Match[str]) -> str:
        name = match[2]
        return match[0] if name not in values else f"{{{name}}}" if match[1] else str(values[name])

    return _IN_A_DECK.sub(fill, deck)
