"""The options of sbatch, in all their spellings, from its command line and from a script's #SBATCH lines."""

import math
import re
import shlex
from collections.abc import Mapping, Sequence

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
MEMORY_OPTIONS = ("mem", "mem-per-cpu", "mem-per-gpu")
HETEROGENEOUS = "hetjob"  # stands among the options for what divides a heterogeneous job
_TIME = re.compile(r"(?:(\d+)-)?(\d+)(?::(\d+))?(?::(\d+))?")


def _long_name(typed: str) -> str:
    """sbatch takes any beginning that only one name has. A site's plug-in may add names that we lack."""
    known = {*_SWITCHES, *_WITH_VALUE, *_ALIASES}
    fitting = {typed} & known or {name for name in known if name.startswith(typed)}
    if len(names := {_ALIASES.get(name, name) for name in fitting}) > 1:
        raise ValueError(f"sbatch's --{typed} could be --{' or --'.join(sorted(names))}")
    return next(iter(names), typed)


def read_options(words: Sequence[str], *, before_script: bool) -> tuple[Options, int]:
    """The options that the words begin with, and how many words those take."""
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
            rest[:0] = [f"-{word[2:]}"] * bool(word[2:])  # as in -WQ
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
    """As for sbatch, they end at the first line that is neither empty nor a comment."""
    options, waiting = Options(), list[str]()
    for number, line in enumerate(script.split("\n"), start=1):
        if line.strip() and not line.lstrip().startswith("#"):
            break
        if not line.startswith("#SBATCH"):
            continue
        try:
            words = [*waiting, *shlex.split(line.removeprefix("#SBATCH").rstrip(), comments=True)]
            waiting = [words.pop()] if words and _lacks_its_value(words[-1]) and not waiting else []
            found, count = read_options(words, before_script=False)
            if words[count:] in (["hetjob"], ["packjob"]):
                found[HETEROGENEOUS] = True
            elif words[count:] or re.search("[\xa0\u2013\u2014\u2018\u2019\u201c\u201d]", " ".join(words)):
                raise ValueError(f"sbatch cannot read {(words[count:] or words)[0]!a}")
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from None
        options |= found
    return options | read_options(waiting, before_script=False)[0]


def _lacks_its_value(word: str) -> bool:
    """The value may stand on the next #SBATCH line."""
    return (
        word[2:] if word.startswith("--") else _SHORT.get(word[1:]) if word[:1] == "-" else ""
    ) in _WITH_VALUE


def as_words(options: Mapping[str, object]) -> list[str]:
    return [f"--{name}" if value is True else f"--{name}={value}" for name, value in options.items()]


def seconds_in(time: str) -> int | None:
    """None for no limit."""
    if time.lower() in ("unlimited", "infinite", "-1"):
        return None
    if not (match := _TIME.fullmatch(time)):
        raise ValueError(f"sbatch cannot read the time '{time}'")
    days, first, second, third = (int(part or 0) for part in match.groups())
    hours, minutes, seconds = (first, second, third) if match[1] or match[4] else (0, first, second)
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds or None


def megabytes_in(memory: str) -> int:
    """0 for all of a node, and for what only sbatch can read."""
    match = re.fullmatch(r"(\d+)([KMGT]?)B?", memory.upper())
    return math.ceil(int(match[1]) * 1024.0 ** ("KMGT".index(match[2] or "M") - 1)) if match else 0
