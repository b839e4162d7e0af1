"""A command such as `sbatch job.sh {n}`: its options are the row's request, and its script is the trial."""

import math
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from breakline.model.boundaries import Row
from breakline.study.shape import Shape
from breakline.study.shell import commands
from breakline.text import without_comments

Options = dict[str, str | bool]  # by their long names; True for one without a value

_SHORT = {
    **{"A": "account", "a": "array", "b": "begin", "B": "extra-node-info", "C": "constraint"},
    **{"c": "cpus-per-task", "D": "chdir", "d": "dependency", "e": "error", "F": "nodefile", "G": "gpus"},
    **{"H": "hold", "h": "help", "i": "input", "J": "job-name", "k": "no-kill", "L": "licenses"},
    **{"M": "clusters", "m": "distribution", "N": "nodes", "n": "ntasks", "O": "overcommit", "o": "output"},
    **{"p": "partition", "Q": "quiet", "q": "qos", "S": "core-spec", "s": "oversubscribe", "t": "time"},
    **{"V": "version", "v": "verbose", "W": "wait", "w": "nodelist", "x": "exclude"},
}
_ALIASES = {"tasks-per-node": "ntasks-per-node", "workdir": "chdir", "cluster": "clusters"}
# These take a value only after `=`, if at all.
_SWITCHES = set(
    """contiguous exclusive get-user-env help hold ignore-pbs nice no-kill no-requeue oom-kill-step overcommit
    oversubscribe parsable propagate quiet reboot requeue resv-ports spread-job stepmgr test-only usage
    use-min-nodes verbose version wait""".split()  # noqa: SIM905
)
_WITH_VALUE = set(_SHORT.values()) - _SWITCHES | set(
    """acctg-freq autocomplete batch bb bbf cluster-constraint comment container container-id context
    cores-per-socket cpu-freq ntasks-per-tres
    cpus-per-gpu deadline delay-boot export export-file extra gid gpu-bind gpu-freq gpus-per-node
    gpus-per-socket gpus-per-task gres gres-flags hint kill-on-invalid-dep mail-type mail-user mcs-label mem
    mem-bind mem-per-cpu mem-per-gpu mincpus network ntasks-per-core ntasks-per-gpu ntasks-per-node
    ntasks-per-socket open-mode power prefer priority profile reservation segment signal sockets-per-node
    switches thread-spec threads-per-core time-min tmp tres-bind tres-per-task uid wait-all-nodes wckey
    wrap""".split()  # noqa: SIM905
)
_AWAITS_A_VALUE = {f"-{letter}" for letter, name in _SHORT.items() if name in _WITH_VALUE}
_AWAITS_A_VALUE |= {f"--{name}" for name in _WITH_VALUE}
MEMORY_OPTIONS = ("mem", "mem-per-cpu", "mem-per-gpu")
HETEROGENEOUS = "hetjob"  # stands among the options for what divides a heterogeneous job
_TIME = re.compile(r"(?:(\d+)-)?(\d+)(?::(\d+))?(?::(\d+))?")
WRAPPED = ""  # the name of the script that --wrap stands for
AXIS_OPTIONS = {
    "nodes": "nodes",
    "ranks": "ntasks",
    "ranks_per_node": "ntasks-per-node",
    "threads": "cpus-per-task",
}
_WITHOUT_SBATCH = "write `sbatch OPTIONS SCRIPT ARGUMENTS`, with no more than a `cd` or variables before it"
_IN_A_CONTAINER = "the container would hold Breakline too; give that option to the script's srun"
_RUNS_NOTHING = ("hold", "test-only", "help", "usage", "version")
_REFUSED = {
    "array": "an array is several runs; give the study an axis, and pass its value to the script",
    "dependency": "a trial cannot wait for another job; run that first, or as the study's `build`",
    HETEROGENEOUS: "heterogeneous jobs are not supported",
    "container": _IN_A_CONTAINER,
    "container-image": _IN_A_CONTAINER,
    "export-file": "--export-file is not supported; use --export, or the study's `env`",
    **{name: f"with --{name} the script does not run" for name in _RUNS_NOTHING},
}
# Breakline's job holds many trials, so these are carried out for each, or left out.
_OF_A_TRIAL = {"time", "chdir", "export", "input", "job-name", "wrap", "output", "error", "open-mode"}
SBATCH_VARIABLES = {"SBATCH_EXPORT": "export", "SBATCH_TIMELIMIT": "time"}  # The request has the others.
_LEFT_OUT = {
    *("mail-type", "mail-user", "wait", "parsable", "quiet", "verbose", "comment", "signal", "time-min"),
    *("requeue", "no-requeue", "ignore-pbs", "get-user-env"),
}


def _long_name(typed: str) -> str:
    """sbatch takes any beginning that only one name has. A site's plug-in may add names that we lack."""
    known = {*_SWITCHES, *_WITH_VALUE, *_ALIASES}
    fitting = {typed} & known or {name for name in known if name.startswith(typed)}
    names = {_ALIASES.get(name, name) for name in fitting}
    if len(names) > 1:
        raise ValueError(f"sbatch's --{typed} could be --{' or --'.join(sorted(names))}")
    return next(iter(names), typed)


def read_options(words: Sequence[str], *, before_script: bool) -> tuple[Options, int]:
    """Return the options that the words begin with, and how many words those take."""
    options, rest = Options(), list(words)
    while rest and rest[0].startswith("-") and rest[0] != "-":
        word = rest.pop(0)
        if word == "--":
            break
        if word.startswith("--"):
            typed, has_value, value = word[2:].partition("=")
            name = _long_name(typed)
        elif (name := _SHORT.get(word[1], "")) in _WITH_VALUE:
            has_value = value = word[2:]
        elif name:
            has_value = value = ""
            rest[:0] = [f"-{word[2:]}"] if word[2:] else []  # as in -WQ
        else:
            raise ValueError(f"sbatch has no option {word[:2]}")
        is_unknown = name not in _WITH_VALUE and name not in _SWITCHES
        takes_next = name in _WITH_VALUE or (is_unknown and not before_script and rest and rest[0][:1] != "-")
        if not has_value and takes_next:
            if not rest:
                raise ValueError(f"sbatch's {word} needs a value")
            has_value, value = "=", rest.pop(0)
        options[name] = value if has_value else True
    return options, len(words) - len(rest)


def directives(script: str) -> Options:
    """Read the #SBATCH lines. As for sbatch, they end at the first line that is no comment or blank."""
    options, waiting = Options(), list[str]()
    for number, line in enumerate(script.split("\n"), start=1):
        if line.strip() and not line.lstrip().startswith("#"):
            break
        if not line.startswith("#SBATCH"):
            continue
        try:
            words = [*waiting, *shlex.split(line.removeprefix("#SBATCH").rstrip(), comments=True)]
            # An option's value may stand on the next #SBATCH line.
            waiting = [words.pop()] if words and words[-1] in _AWAITS_A_VALUE and not waiting else []
            found, count = read_options(words, before_script=False)
            if words[count:] in (["hetjob"], ["packjob"]):
                found[HETEROGENEOUS] = True
            elif words[count:] or re.search("[\xa0\u2013\u2014\u2018\u2019\u201c\u201d]", " ".join(words)):
                raise ValueError(f"sbatch cannot read {(words[count:] or words)[0]!a}")
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from None
        options |= found
    return options | read_options(waiting, before_script=False)[0]


def as_words(options: Mapping[str, object]) -> list[str]:
    return [f"--{name}" if value is True else f"--{name}={value}" for name, value in options.items()]


def seconds_in(time: str) -> int | None:
    """Return None for no limit."""
    if time.lower() in ("unlimited", "infinite", "-1"):
        return None
    if not (match := _TIME.fullmatch(time)):
        raise ValueError(f"sbatch cannot read the time '{time}'")
    days, first, second, third = (int(part or 0) for part in match.groups())
    hours, minutes, seconds = (first, second, third) if match[1] or match[4] else (0, first, second)
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds or None


def megabytes_in(memory: str) -> int:
    """Return 0 for all of a node, and for what only sbatch can read."""
    match = re.fullmatch(r"(\d+)([KMGT]?)B?", memory.upper())
    return math.ceil(int(match[1]) * 1024.0 ** ("KMGT".index(match[2] or "M") - 1)) if match else 0


@dataclass(frozen=True)
class Submission:
    """It holds the parts of a shell line that calls sbatch. The shell's own stay as they are typed."""

    entering: str  # such as `cd run &&`
    variables: str
    folder: str  # that it enters
    options: Options
    script: str  # its name, from the study's folder
    arguments: str


def submission_in(line: str) -> Submission | None:
    """Return None unless the line is one call of sbatch. Raise ValueError if that cannot be a trial."""
    if "sbatch" not in line:
        return None
    *before, words = commands(line) or [[]]
    start = next((at for at, word in enumerate(words) if not re.match(r"[A-Za-z_]\w*=", word.text)), None)
    if start is None or words[start].text.rpartition("/")[2] != "sbatch":
        return None
    if len(before) > 1 or (before and (len(before[0]) != 2 or before[0][0].text != "cd")):
        raise ValueError(_WITHOUT_SBATCH)
    folder, rest = before[0][1].text if before else "", words[start + 1 :]
    options, count = read_options([word.text for word in rest], before_script=True)
    if any(word.text == ":" for word in rest[count : count + 1]):
        raise ValueError(_REFUSED[HETEROGENEOUS])
    if ("wrap" in options) == (count < len(rest)):
        raise ValueError(_WITHOUT_SBATCH)
    script = WRAPPED if "wrap" in options else str(Path(folder, rest[count].text))
    arguments = " ".join(line[word.start : word.end] for word in rest[count + 1 :])
    entering, variables = line[: words[0].start], line[words[0].start : words[start].start]
    return Submission(entering, variables, folder, options, script, arguments)


def _count(options: Options, name: str) -> int:
    """Return 0 if it is not given, and of a range its lower end."""
    if not (match := re.fullmatch(r"(\d+)(?:[-,][\d,:-]+)?", str(options.get(name, 0)))):
        raise ValueError(f"--{name} needs a number or a placeholder, not '{options[name]}'")
    return int(match[1])


def _gpus(request: object) -> int:
    """Count those in such as 2, a100:2 and gpu:a100:2,nvme:100."""
    last = str(request).rpartition(":")[2]
    return int(last) if last.isdecimal() else int(request is not None)


def shape_in(options: Options) -> Shape:
    """Where only Slurm knows the nodes, as for `-n 256`, they count as one."""
    nodes, ranks, per_node, threads = (_count(options, name) for name in AXIS_OPTIONS.values())
    nodes = nodes or (math.ceil(ranks / per_node) if ranks and per_node else 1)
    ranks = max(ranks or nodes * per_node, nodes)
    per_node = math.ceil(ranks / nodes)
    gres = (each for each in str(options.get("gres")).split(",") if re.match(r"(gres[:/])?gpu\b", each))
    gpus = max(
        sum(map(_gpus, gres)),
        _gpus(options.get("gpus-per-node")),
        _gpus(options.get("gpus-per-task")) * per_node,
        math.ceil(_gpus(options.get("gpus")) / nodes),
    )
    return Shape(nodes, ranks, per_node, threads or 1, gpus)


@dataclass(frozen=True)
class JobScript:
    submission: Submission
    text: str  # with its placeholders filled
    typed: Options  # by the script, and above that by the command
    of_axes: Options  # The row names these, which hold where nothing is typed.

    @classmethod
    def of(cls, submission: Submission, text: str, axes: Row, of_shell: Mapping[str, str]) -> Self:
        """`axes` are the values and quantities that the study names itself."""
        text = f"#!/bin/sh\n{submission.options['wrap']}\n" if submission.script == WRAPPED else text
        try:
            written = directives(text)
        except ValueError as error:
            raise ValueError(f"{submission.script}, {error}") from None
        if not submission.options.keys().isdisjoint(MEMORY_OPTIONS):
            written = {name: value for name, value in written.items() if name not in MEMORY_OPTIONS}
        typed = written | dict(of_shell) | submission.options
        if typed.get("dependency") == "singleton":  # It names no other job.
            del typed["dependency"]
        for name in sorted(typed.keys() & _REFUSED.keys()):
            raise ValueError(_REFUSED[name])
        of_axes: Options = {option: str(axes[axis]) for axis, option in AXIS_OPTIONS.items() if axis in axes}
        return cls(submission, text, typed, of_axes)

    @cached_property
    def request(self) -> Options:
        """Return what the job that holds its trials must ask for."""
        options = self.of_axes | self.typed
        return {name: options[name] for name in sorted(options.keys() - _OF_A_TRIAL - _LEFT_OUT)}

    @property
    def of_script_alone(self) -> list[str]:
        return sorted((self.request.keys() & self.typed.keys()) - self.submission.options.keys())

    @property
    def seconds(self) -> int | None:
        """Return the time limit, which sbatch rounds up to whole minutes."""
        seconds = seconds_in(str(self.typed["time"])) if "time" in self.typed else None
        return seconds and 60 * math.ceil(seconds / 60)

    @property
    def name(self) -> str:
        return str(self.typed.get("job-name") or Path(self.submission.script).name or "wrap")

    @property
    def exports(self) -> list[str]:
        return re.findall(r"""(?:"[^"]*"|'[^']*'|[^,])+""", str(self.typed.get("export", "ALL")))

    @property
    def inherited(self) -> tuple[str, ...] | None:
        """Return the variables of the user's shell that it gets, or None for all."""
        named = tuple(each for each in self.exports if "=" not in each)
        return None if "ALL" in map(str.upper, named) else named

    def _logs_that_it_reads(self, job_id: str) -> list[str]:
        """Return its --output and --error, if its own lines name one of them."""
        output = str(self.typed.get("output", "slurm-%j.out"))
        names = [output, str(self.typed.get("error", output))]
        body = without_comments(re.sub(r"(?m)^#SBATCH.*", "", self.text))
        longest = (max(re.split(r"%\d*\w", Path(name).name), key=len) for name in names)
        if not any(len(part) > 2 and part in body for part in longest) and "StdOut" not in body:
            return []
        fields = {"j": job_id, "A": job_id, "x": self.name, "u": os.environ.get("USER", ""), "%": "%"}
        return [re.sub(r"%(.)", lambda match: fields.get(match[1], match[0]), name) for name in names]

    def line(self, copy: Path, job_id: str) -> str:
        """Return the shell line that runs this copy of the script, as Slurm would run its own."""
        first, typed = self.text.partition("\n")[0], self.typed
        interpreter = first[2:].strip().split(maxsplit=1) if first.startswith("#!") else ["bash"]
        assigned = [
            _expanding(re.sub(r"""=(["'])(.*)\1$""", r"=\2", each)) for each in self.exports if "=" in each
        ]
        entering = self.submission.entering
        entering += f"cd {_expanding(str(typed['chdir']))} && " if "chdir" in typed else ""
        words = [
            self.submission.variables,
            *(["env", *assigned] if assigned else []),
            shlex.join([*interpreter, str(copy)]),
            self.submission.arguments,
            f"< {_expanding(str(typed['input']))}" if "input" in typed else "",
        ]
        run = " ".join(filter(None, words))
        if logs := list(map(shlex.quote, self._logs_that_it_reads(job_id))):
            # The files are written as by hand, and followed into the trial's log.
            following = f"tail -qn +1 -s 0.05 -f --pid=$! -- {' '.join(dict.fromkeys(logs))}"
            run = f"{{ : >{logs[0]} 2>{logs[1]}; {run} >>{logs[0]} 2>>{logs[1]} & {following}; wait $!; }}"
        return entering + run


def _expanding(word: str) -> str:
    """Return one word for the shell, in which only $NAME and ${NAME} are expanded."""
    pieces = re.split(r"(\$\w+|\$\{\w+\})", word)
    return "".join(f'"{piece}"' if at % 2 else shlex.quote(piece) for at, piece in enumerate(pieces) if piece)
