"""Which programs a shell line or a script calls, as far as its text shows."""

import re
from collections.abc import Collection, Iterator
from functools import cache
from typing import NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

LAUNCHER = re.compile(r"(mpiexec|mpirun|srun)(\.\w+)?")
_PARSER = Parser(Language(tree_sitter_bash.language()))
# The parser would take a placeholder for a block, and it counts bytes where we count characters.
_UNPARSED = re.compile(r"(?<!\$)\{\w+\}|[^\0-\x7f]")
_QUOTING = {"raw_string": "'", "string": '"', "comment": "#", "command_substitution": "("}
_QUOTED = re.compile(r"""'([^']*)'|"((?:\\.|[^"\\])*)"|\\(.)""", re.DOTALL)
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?-([^{}]*))?\})")
_WRAPPERS = ("time", "exec", "env", "nohup", "nice", "timeout", "stdbuf", "taskset", "numactl", "xargs")
SHELLS = {"bash", "sh", "dash", "zsh", "ksh"}


class Word(NamedTuple):
    text: str  # without its quotes
    start: int
    end: int


def unquoted(typed: str) -> str:
    def content(match: re.Match[str]) -> str:
        return match[1] or re.sub(r'\\([\\"$`])', r"\1", match[2] or "") or match[3] or ""

    return _QUOTED.sub(content, typed)


def parsed(text: str) -> Node:
    return _PARSER.parse(text.encode(errors="replace")).root_node


def _outline(text: str) -> Node:
    """Parse a template. The places of its nodes are those in the text."""
    return parsed(_UNPARSED.sub(lambda match: "_" * len(match[0]), text))


def nodes_in(node: Node, kinds: Collection[str], *, nested: bool = True) -> Iterator[Node]:
    """Yield those of these kinds in the order of the text. Without `nested`, none lies within another."""
    waiting = [node]
    while waiting:
        node = waiting.pop()
        if node.type in kinds:
            yield node
        if nested or node.type not in kinds:
            waiting += reversed(node.named_children)


def _words(text: str, node: Node) -> list[Word]:
    parts = [node] if node.type == "variable_assignment" else node.named_children
    spans = (
        (each.start_byte, each.end_byte) for each in parts if not each.type.endswith(("redirect", "comment"))
    )
    return [Word(unquoted(text[start:end].replace("\\\n", "")), start, end) for start, end in spans]


def commands(text: str) -> list[list[Word]]:
    """Return each simple command as it is typed, without its redirections."""
    kinds = ("command", "declaration_command", "variable_assignment")
    return [_words(text, node) for node in nodes_in(_outline(text), kinds, nested=False)]


@cache
def quoting_at(line: str, position: int) -> str:
    """Tell which kind of quoting is open there. A bracket stands for none."""
    node = _outline(line).descendant_for_byte_range(position, position + 1)
    while node and node.type not in _QUOTING:
        if node.type == "heredoc_body" and node.parent:
            marker = next(nodes_in(node.parent, ["heredoc_start"]))
            return "raw heredoc" if re.search(rb"""['"\\]""", marker.text or b"") else "heredoc"
        node = node.parent
    return _QUOTING[node.type] if node else "("


def _program_first(words: list[str]) -> list[str]:
    """Drop the assignments and wrappers before the program."""
    is_wrapped = False
    for index, word in enumerate(words):
        if word.rpartition("/")[2] in _WRAPPERS:
            is_wrapped = True
        elif not (_ASSIGNMENT.match(word) or (is_wrapped and re.match(r"[-\d]", word))):
            return words[index:]
    return []


def calls(text: str, variables: dict[str, str] | None = None) -> Iterator[list[str]]:
    """Yield the words of each call, the program first. Variables that the text sets are filled in."""
    known = dict(variables or {})

    def filled(word: str) -> str:
        return _VARIABLE.sub(lambda match: known.get(match[1] or match[2], match[3] or match[0]), word)

    for node in nodes_in(_outline(text), ("command", "variable_assignment")):
        if not (typed := _words(text, node)):
            continue
        words = [filled(word.text) for word in typed]
        if node.type == "variable_assignment":
            if node.parent and node.parent.type != "command":
                known.update([words[0].partition("=")[::2]])
            continue
        call = _program_first(words)
        if call and typed[-len(call)].text.startswith("$"):
            call = _program_first([*call[0].split(), *call[1:]])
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
