"""Tells from a script's text whether it looks at the status of a command that failed."""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from tree_sitter import Node

from breakline.study.shell import SHELLS, nodes_in, parsed, unquoted
from breakline.trial.observer.notes import Call

_LARGEST_SCRIPT = 2**20
_READS_A_STATUS = re.compile(r"\$\{?(\?|PIPESTATUS)")
_ONLY_PRINTS = re.compile(r"(echo|printf)\b[^;&\n]*$")
_HANDLES_IN_PYTHON = re.compile(
    r"returncode|CalledProcessError|(=|\bif|\bwhile) +(not +)?(os\.system|subprocess\.call)\("
)


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def _script_of(call: Call) -> str:
    """Return the text that this interpreter runs."""
    for option, word in pairwise(call.words):
        if re.fullmatch(r"-\w*c", option):
            return word
        path = Path(call.folder, word[:255])
        if path.is_file() and path.stat().st_size < _LARGEST_SCRIPT:
            return path.read_text(errors="replace")
    return ""


def _likeness(command: Node, words: Sequence[str]) -> int:
    """Count the command's literal words, if they all stand among these in their order. Else return 0."""
    parts = [*command.children_by_field_name("name"), *command.children_by_field_name("argument")]
    typed = [unquoted(_text(part)) for part in parts if not re.search(r"[$*?`~{]|^(time|exec)$", _text(part))]
    left = (Path(word).name for word in words)
    return len(typed) if all(Path(word).name in left for word in typed) else 0


def _is_tested(node: Node, commands: Sequence[Node], is_launcher: bool) -> bool:
    """A launcher whose failure is merely printed has not been handled."""
    parent, following = node.parent, node.next_named_sibling
    if not parent:
        return False
    if parent.type == "negated_command" or node in parent.children_by_field_name("condition"):
        return True
    if parent.type == "elif_clause" and node == parent.named_children[0]:
        return True
    if parent.type == "list" and following and parent.children[1].type == "||":
        return not (is_launcher and _ONLY_PRINTS.match(_text(following)))
    if parent.type == "function_definition":
        name = _text(parent.named_children[0])
        calls = [
            each
            for each in commands
            if _text(each).split()[0] == name and not parent.start_byte <= each.start_byte < parent.end_byte
        ]
        return any(
            _is_tested(each, [other for other in commands if other not in calls], is_launcher)
            for each in calls
        )
    next_line = _text(following).partition("\n")[0] if following and parent.type != "pipeline" else ""
    if _READS_A_STATUS.search(next_line):
        return not (_ONLY_PRINTS.match(next_line) or _only_saves_to_print(following))  # type: ignore[arg-type]
    # Only the last command of a group gives it its status.
    is_in_a_group = parent.type in ("compound_statement", "subshell", "do_group", "program")
    return not (is_in_a_group and following) and _is_tested(parent, commands, is_launcher)


def _only_saves_to_print(statement: Node) -> bool:
    """Tell whether it is such as `status=$?`, and every later use of that variable is in an echo."""
    if statement.type != "variable_assignment" or not statement.parent:
        return False
    later = _text(statement.parent).partition(_text(statement))[2]
    name = re.escape(_text(statement.named_children[0]))
    return all(
        _ONLY_PRINTS.match(line.strip())
        for line in re.split("[;\n]", later)
        if re.search(rf"\b{name}\b", line)
    )


def is_handled(lineage: Sequence[Call], *, is_launcher: bool) -> bool:
    """Tell whether the script of any ancestor tests the command from which this failure came."""
    for child, parent in pairwise(lineage):
        if child.is_fork:
            continue
        script, interpreter = _script_of(parent), Path(parent.words[0]).name
        if interpreter.startswith("python") and _HANDLES_IN_PYTHON.search(script):
            return True
        if interpreter in SHELLS:
            commands = list(nodes_in(parsed(script), ["command"]))
            likeness = [_likeness(each, child.first_words) for each in commands]
            best = [
                each for each, count in zip(commands, likeness, strict=True) if count == max(likeness) > 0
            ]
            if best and all(_is_tested(each, commands, is_launcher) for each in best):
                return True
    return False
