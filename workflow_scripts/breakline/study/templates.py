"""Placeholders such as `{count}`, in shell lines and in plain text."""

import re
import shlex
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache

_PLACEHOLDER = re.compile(r"\{\{([A-Za-z_]\w*)\}\}|(?<!\$)\{([A-Za-z_]\w*)\}")
_FORMULA = re.compile(r"(?<![${])\{([\w\s.+*/%^()-]*[\w)]) *(:[<>^+#\d.,_]*[a-z%]?)?\}")
_AWK_ACTIONS = {"print", "next", "exit", "getline"}
_SHELL_TOKEN = re.compile(r"""\\.|\$\(|<<<|<<-?\s*(['"\\]?)(\w+)['"]?|(?<!\S)#|['"()\n]""", re.DOTALL)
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


def _context_at(line: str, position: int) -> str:
    """Which kind of shell quoting is open at this position."""
    stack = ["("]
    heredoc = None
    start = 0
    while token := _SHELL_TOKEN.search(line, start, position):
        text, start, inside = token[0], token.end(), stack[-1]
        if inside == "'" and text.startswith("\\"):
            start -= 1  # a backslash escapes nothing here
        elif (text == inside and inside in "'\"") or (text, inside) in (("\n", "#"), (")", "(")):
            stack = stack[:-1] or ["("]
        elif text == "$(" and inside in '("':
            stack.append("(")
        elif inside == "(" and text in ("'", '"', "(", "#"):
            stack.append(text)
        elif inside == "(" and token[2] and not token[2].isdecimal():
            heredoc = token
        if heredoc and text == "\n" and stack[-1] == "(":
            end = re.compile(rf"^\t*{heredoc[2]}$", re.MULTILINE).search(line, start)
            if not end or end.start() > position:
                return "raw heredoc" if heredoc[1] else "heredoc"
            start, heredoc = end.end(), None
    return stack[-1]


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
            pieces.append(
                (literal, match[2], _QUOTES[_context_at(template, match.start())] if shell else str)
            )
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
