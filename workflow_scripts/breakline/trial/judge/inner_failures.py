"""Decides which failures within a command fail its trial, whatever the command's own exit status."""

import re
import signal
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise, takewhile
from pathlib import Path

from tree_sitter import Node

from breakline.model.records import InnerFailure
from breakline.schedulers.launchers import PROCESS_NAME
from breakline.study.inputs import is_environment
from breakline.study.shell import SHELLS, nodes_in, parsed, unquoted
from breakline.trial.observer.notes import Call, Ending, Notes

_LARGEST_SCRIPT = 2**20
_READS_A_STATUS = re.compile(r"\$\{?(\?|PIPESTATUS)")
_ONLY_PRINTS = re.compile(r"(echo|printf)\b[^;&\n]*$")
_HANDLES_IN_PYTHON = re.compile(
    r"returncode|CalledProcessError|(=|\bif|\bwhile) +(not +)?(os\.system|subprocess\.call)\("
)
FAULTS = {
    "Segmentation fault": signal.SIGSEGV,
    "Bus error": signal.SIGBUS,
    "Floating point exception": signal.SIGFPE,
    "Illegal instruction": signal.SIGILL,
    "Aborted": signal.SIGABRT,
    "Trace/breakpoint trap": signal.SIGTRAP,
    "Bad system call": signal.SIGSYS,
}
KILLED = 128 + signal.SIGKILL
MOST = 16
_SIGNALS = FAULTS | {"Killed": signal.SIGKILL}
_NAMES = "|".join(_SIGNALS)
# This is how bash, dash, srun, MPICH and Open MPI tell of a process that failed.
ANNOUNCED = re.compile(
    rf"(?:: line \d+: +|^ {{4,}})\d+ (?P<bash>{_NAMES})\b.*|^(?P<dash>{_NAMES})(?: \(core dumped\))?$"
    r"|^srun: error: \S+ tasks? \S+ "
    rf"(?:(?P<srun>{_NAMES})|Exited with exit code (?P<code>\d+)|Out Of Memory).*"
    r"|^=   BAD TERMINATION OF ONE OF.*"
    r"|^\S+ (?:noticed that process rank|detected that one or more processes).*",
    re.MULTILINE,
)
_LAUNCHER = re.compile(r"(mpiexec|mpirun|prterun|srun|ibrun|aprun|jsrun|torchrun|deepspeed)(\.\w+)?")
# The status of these is an answer, or concerns a step beside the work.
_UTILITY = re.compile(
    r"\w?grep|rg|ls|find|which|whereis|pidof|pgrep|pkill|kill|killall|test|\[|expr|false|diff|cmp|\w*diff|git|svn"
    r"|cat|head|tail|tee|sort|uniq|wc|cut|tr|sed|yes|seq|stat|du|df|ps|readlink|realpath|hostname|id|tty|stty|tput"
    r"|rm|rmdir|mkdir|cp|mv|ln|touch|chmod|ldd|ldconfig|getent|sleep|scontrol|squeue|sacct|sstat|scancel"
)
_WRAPPERS = {*SHELLS, "csh", "tcsh", "xargs", "time", "timeout", "flock", "setsid", "env", "nice", "nohup"}
_ASKED_TO_END = {128 + each for each in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGPIPE)}
NOT_STARTED = (126, 127)
_NOT_FOUND = re.compile(
    r": (?:line )?\d+: (.+): (?:(?:command )?not found|No such file or directory|Permission denied)$", re.M
)
SKIP_STATUS, _OF_TIMEOUT = 77, 124
_SHORTEST_VALUE = 3  # A shorter one stands in many command lines by chance.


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


def is_fault(status: int) -> bool:
    return status - 128 in FAULTS.values()


def is_helper(name: str) -> bool:
    """Tell whether this is a shell, a wrapper or a utility."""
    return name in _WRAPPERS or bool(_UTILITY.fullmatch(name) or re.match(r"\w?awk$|python|ld-", name))


def announced(log: str) -> Iterator[InnerFailure]:
    """Yield the failures that shells and launchers tell of. These serve where nothing was observed."""
    for match in ANNOUNCED.finditer(log):
        name = match["bash"] or match["dash"] or match["srun"]
        status = 128 + _SIGNALS[name] if name else int(match["code"] or 1)
        of = "process" if match["bash"] or match["dash"] else "launcher"
        yield InnerFailure(of, status, " ".join(match[0].lstrip(": ").split())[:400])  # type: ignore[arg-type]


def _name(call: Call) -> str:
    """Return the name of the program or script, and not that of its interpreter."""
    return Path(call.program).name


def _as_typed(call: Call) -> str:
    words = call.words[call.words.index(call.program) :] if call.program in call.words else call.words
    return " ".join(words)[:400]


def _is_launcher(call: Call) -> bool:
    return bool(_LAUNCHER.fullmatch(_name(call))) or any(
        "torch.distributed." in word for word in call.words[:3]
    )


def ended_own_step(notes: Notes) -> bool:
    """Tell whether the trial ended a step of its own, which Slurm reports as it does any cancelled one."""
    stopped = (each.lineage[0] for each in notes.endings if each.was_stopped)
    return any(_name(call) == "srun" for call in stopped) or any(
        _name(call) == "scancel" for call in notes.calls
    )


class InnerJudge:
    def __init__(
        self, notes: Notes, folders: Sequence[Path], values: Collection[object], cpu_seconds: float
    ) -> None:
        """`folders` hold the user's own programs and files. `cpu_seconds` are the whole trial's."""
        self._notes, self._folders, self._cpu_seconds = notes, folders, cpu_seconds
        self._values = list(map(str, values))

    def _is_users_file(self, call: Call, word: str) -> bool:
        path = Path(call.folder, word)
        if len(word) > 255 or not any(map(path.is_relative_to, self._folders)) or not path.is_file():
            return False
        return not is_environment(path.parents[1])

    def _values_given_to(self, call: Call) -> list[str]:
        line = " ".join(call.words)
        return [value for value in self._values if re.search(rf"(?<![\w.]){re.escape(value)}(?!\w)", line)]

    def _is_plainly_work(self, call: Call) -> bool:
        """Tell whether it is a launcher, or is given one of the trial's files or values."""
        if _UTILITY.fullmatch(_name(call)) and not self._is_users_file(call, call.program):
            return False
        if call.reads_own_files:
            return True
        has_value = any(len(value) >= _SHORTEST_VALUE for value in self._values_given_to(call))
        return (
            _is_launcher(call)
            or has_value
            or any(self._is_users_file(call, word) for word in (call.program, *call.words[1:]))
        )

    def _has_other_work(self) -> bool:
        programs = (call for call in self._notes.calls if Path(call.words[0]).name not in _WRAPPERS)
        return any(map(self._is_plainly_work, programs))

    def _did_the_work(self, ending: Ending) -> bool:
        if self._is_plainly_work(ending.lineage[0]):
            return True
        is_likely = ending.cpu_seconds > self._cpu_seconds / 2 or self._values_given_to(ending.lineage[0])
        return bool(is_likely) and not self._has_other_work()

    def _is_beside_the_work(self, ending: Ending) -> bool:
        """Tell whether it is a utility or a part of one, or a rank, for which its launcher answers."""
        call, parent = ending.lineage[:2]
        own = (each for each in ending.lineage if not self._is_users_file(each, each.program))
        if any(_UTILITY.fullmatch(_name(each)) for each in own):
            return True
        return bool(PROCESS_NAME.match(_name(parent))) or (call.is_fork and _is_launcher(call))

    def _not_started(self, ending: Ending, log: str) -> InnerFailure | None:
        """A script that hides the shell's complaint expects that the program may be missing."""
        if not (missing := _NOT_FOUND.search(log)):
            return None
        shell, name = ending.lineage[0], missing[1]
        is_the_work = "/" in name or not self._has_other_work()
        is_tested = is_handled([shell._replace(first_words=[name], is_fork=False), shell], is_launcher=False)
        return InnerFailure("missing" if is_the_work and not is_tested else "doubtful", ending.status, name)

    def _judge(self, ending: Ending, log: str) -> InnerFailure | None:
        call, status = ending.lineage[0], ending.status
        is_wrapper, text = Path(call.words[0]).name in _WRAPPERS, _as_typed(call)
        if is_wrapper and (ending.passes_on or _name(call) == "xargs") and not _is_launcher(call):
            return None
        if is_fault(status):
            return InnerFailure("launcher" if _is_launcher(call) else "process", status, text)
        if ending.was_stopped or self._is_beside_the_work(ending):
            return None
        if status == KILLED and not _is_launcher(call):
            return InnerFailure("process", status, text)
        if status in _ASKED_TO_END and not _is_launcher(call):
            return None
        if call.is_fork and status in NOT_STARTED:
            return self._not_started(ending, log)
        if call.is_fork:
            # A subshell ends with 1 after any test that does not hold.
            of = "stage" if status == SKIP_STATUS else "doubtful"
            return None if is_wrapper and status == 1 else InnerFailure(of, status, f"a child of {text}")  # type: ignore[arg-type]
        if not self._did_the_work(ending):
            # What a library asks of the machine, and whether a compiler takes a flag, is no news.
            is_of_a_script = all(
                Path(each.words[0]).name in _WRAPPERS
                for each in takewhile(lambda each: not _is_launcher(each), ending.lineage[1:])
            )
            return InnerFailure("doubtful", status, text) if is_of_a_script else None
        is_timed_out = status == _OF_TIMEOUT and _name(call) == "timeout"
        if is_timed_out or is_handled(ending.lineage, is_launcher=_is_launcher(call)):
            return InnerFailure("doubtful", status, text)
        return InnerFailure("launcher" if _is_launcher(call) else "stage", status, text)

    def failures(self, log: str) -> list[InnerFailure]:
        """Return those that fail the trial, and then those that may."""
        found = dict.fromkeys(filter(None, (self._judge(each, log) for each in self._notes.endings)))
        return sorted(found, key=lambda each: each.of == "doubtful")[:MOST]
