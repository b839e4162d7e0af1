"""Which programs a shell line or a script calls, as far as its text shows."""

import re
from collections.abc import Iterator
from typing import NamedTuple

LAUNCHER = re.compile(r"(mpiexec|mpirun|srun)(\.\w+)?")
_SUBSTITUTION = r"\$\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)|`[^`]*`"
_WORD = rf"""(?:{_SUBSTITUTION}|'[^']*'|"(?:{_SUBSTITUTION}|\\.|[^"\\])*+"|\\.|[^\s;&|()<>'"\\`])++"""
_TOKEN = re.compile(
    r"(?P<skipped>\\\n|#[^\n]*|(?<==)\([^()]*\))"
    rf"|(?P<redirection>\d*(?:&>>?|<<<|<<-?|[<>][>&|]?)[ \t]*(?:{_WORD})?)"
    rf"|(?P<word>{_WORD})|(?P<end>[;&|()\n])",
    re.DOTALL,
)
_HERE_DOCUMENT = re.compile(
    r"""((?<!<)<<-?\s*['"\\]?([A-Za-z_]\w*)[^\n]*)\n.*?^\t*\2$""", re.DOTALL | re.MULTILINE
)
_CASE_LABEL = re.compile(r"(\bin\s|;;)\s*(?:#[^\n]*\s*)*[^\s()|;$=]+(?:\s*\|\s*[^\s()|;]+)*\)")
_QUOTED = re.compile(r"""'([^']*)'|"((?:\\.|[^"\\])*)"|\\(.)""", re.DOTALL)
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?-([^{}]*))?\})")
_KEYWORDS = {"if", "then", "elif", "else", "do", "while", "until", "!", "{", "export", "local", "readonly"}
_RUN_WHAT_FOLLOWS = {
    "time",
    "exec",
    "env",
    "nohup",
    "nice",
    "timeout",
    "stdbuf",
    "taskset",
    "numactl",
    "xargs",
}
SHELLS = {"bash", "sh", "dash", "zsh", "ksh"}


class Word(NamedTuple):
    text: str  # without its quotes
    start: int
    end: int


def unquoted(typed: str) -> str:
    def content(match: re.Match[str]) -> str:
        return match[1] or re.sub(r'\\([\\"$`])', r"\1", match[2] or "") or match[3] or ""

    return _QUOTED.sub(content, typed)


def commands(text: str) -> Iterator[list[Word]]:
    """Each simple command as it is typed, without its redirections."""
    words: list[Word] = []
    for token in _TOKEN.finditer(f"{text}\n"):
        if token["word"]:
            words.append(Word(unquoted(token[0]), *token.span()))
        elif token["end"] and words:
            yield words
            words = []


def _program_first(words: list[str]) -> list[str]:
    """Less the keywords, assignments and wrappers before the program."""
    is_wrapped = False
    for index, word in enumerate(words):
        if word.rpartition("/")[2] in _RUN_WHAT_FOLLOWS:
            is_wrapped = True
        elif not (word in _KEYWORDS or _ASSIGNMENT.match(word) or (is_wrapped and re.match(r"[-\d]", word))):
            return words[index:]
    return []


def calls(text: str, variables: dict[str, str] | None = None) -> Iterator[list[str]]:
    """The words of each call, the program first. Variables that the text sets are filled in."""
    known = dict(variables or {})
    text = _CASE_LABEL.sub(r"\1;", _HERE_DOCUMENT.sub(r"\1", text))

    def filled(word: str) -> str:
        return _VARIABLE.sub(lambda match: known.get(match[1] or match[2], match[3] or match[0]), word)

    for typed in commands(text):
        for word in typed:
            outside_single_quotes = _QUOTED.sub(lambda match: match[2] or "", text[word.start : word.end])
            for inner in re.findall(_SUBSTITUTION, outside_single_quotes):
                yield from calls(inner.removeprefix("$")[1:-1], known)
        words = [filled(word.text) for word in typed]
        if not (call := _program_first(words)):
            known.update((match[1], match[2]) for match in map(_ASSIGNMENT.match, words) if match)
            continue
        was_variable = typed[-len(call)].text.startswith("$")
        call = _program_first([*call[0].split(), *call[1:]]) if was_variable else call
        if not call:
            continue
        yield call
        if call[0] == "eval":
            yield from calls(" ".join(call[1:]), known)
        elif program_name(call) in SHELLS and len(call) > 2 and re.fullmatch(r"-\w*c", call[1]):
            yield from calls(call[2], known)


def program_name(call: list[str]) -> str:
    return call[0].rpartition("/")[2]


def starts_ranks(call: list[str]) -> bool:
    asks_only = len(call) == 2 and call[1] in ("--version", "-V", "--help", "-h", "--mpi=list")
    return bool(LAUNCHER.fullmatch(program_name(call))) and not asks_only
