"""Makes a study from a command line, for find, shrink, suspects, workaround, compare and why."""

import io
import itertools
import re
import shlex
import shutil
import tempfile
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedSeq

from breakline.api.launch import Launch, node_hours
from breakline.errors import UserError
from breakline.store.printed_metrics import AFTER_ITS_NAME
from breakline.study.axes import range_in
from breakline.study.checks import unused_axis
from breakline.study.load import load_study
from breakline.study.matrix import Matrix
from breakline.study.schema import MEASURES
from breakline.study.shell import calls, program_name
from breakline.study.suspects import PLACES, SET_TYPES

_MANY_ROWS = 50
_STARTS_ANOTHER = re.compile(
    r"(mpirun|mpiexec|[asjl]*run|ibrun|sbatch|torchrun|python|(ba|da|z)?sh)([\d.]*|\.\w+mpi\w*|\.hydra)"
)
_BUDGET = re.compile(r"^budget:\n(?:  .*\n)+", re.MULTILINE)
_SECTIONS = ("suspects", "search", "shrink", "matrix")
# These commands need a key of the study to be filled, and ask for it in these words.
_WANTED = {
    "shrink": ("shrink", "a setting to shrink, from its simplest value to the reported one: n=1..1000"),
    "suspects": ("suspects", "suspects, such as env=good.txt,bad.txt, hosts=all or flags=-O3,-ffast-math"),
    "compare": ("reference", "two sides, the reference first: breakline compare ranks=1,4 -- ./app"),
}


def pairs(entries: Sequence[str], example: str) -> list[tuple[str, str]]:
    if wrong := next((entry for entry in entries if not re.match(r"(\w+|[^=]+:[^=]+)=.", entry)), None):
        raise UserError(f"cannot read '{wrong}'; write it like {example}")
    return [(name, text) for name, _, text in (entry.partition("=") for entry in entries)]


def shell_line(words: Sequence[str]) -> str:
    """One word is a whole shell line; several are a program and its arguments."""
    if len(words) == 1:
        return words[0]
    is_plain = re.compile(r"(?:[\w@%+=:,./-]|\{\w+\})+").fullmatch
    return " ".join(word if is_plain(word) else shlex.quote(word) for word in words)


def _metrics(given: Namespace) -> dict[str, object]:
    found: dict[str, Any] = {}
    sides = dict(pairs(given.better, "gflops=higher"))
    for entry in filter(None, (*given.metric, given.cliff, *sides)):
        name, _, pattern = entry.partition("=")
        if name not in MEASURES or pattern:
            found.setdefault(name, pattern or rf"\b{re.escape(name)}{AFTER_ITS_NAME}")
    for name, side in sides.items():
        if name not in found:
            raise UserError(f"--better is for what the program prints; {name} is always better lower")
        found[name] = {"pattern": found[name], "better": side}
    return found


def budget(typed: str) -> dict[str, str]:
    if named := re.fullmatch(r"(trials|time)=(.+)", typed):
        return {named[1]: named[2]}
    return {"trials": typed} if node_hours(typed) == typed.strip() else {"node_hours": node_hours(typed)}


def _listed(text: str) -> list[str]:
    values = CommentedSeq(text.split(","))
    values.fa.set_flow_style()
    return values


def _axis(name: str, text: str) -> str | list[str] | dict[str, str]:
    if found := re.fullmatch(r"git:(?:(.+):)?([^:]+)", text):
        return {"git": found[1] or ".", "range": found[2]}
    if found := re.fullmatch(r"pypi:(?:([^:]+):)?(.*?)\.\.(.*)", text):
        releases = {"pypi": found[1] or name, "min": found[2], "max": found[3]}
        return {key: value for key, value in releases.items() if value}
    return text if re.match(r"-?\d[^,]*\.\.-?\d", text) else _listed(text)


def _suspects(name: str, text: str, at_least: str | None) -> tuple[str, object]:
    """A single value is an ordinary axis, as in ranks_per_node=4."""
    values = _listed(text)
    if name in PLACES:
        return "suspects", {"values": text, "at_least": at_least} if at_least else {"values": text}
    if name not in SET_TYPES:
        return "suspects" if len(values) > 1 else "matrix", values
    if len(values) != 2:
        raise UserError(f"give two files, the good one first: {name}=good.txt,bad.txt")
    return "suspects", {"good": values[0], "bad": values[1]}


def _sections(given: Namespace, axes: Sequence[str]) -> dict[str, Any]:
    """Put each axis in its section. Without --search, the first range and the first history are searched."""
    study: dict[str, Any] = {section: {} for section in _SECTIONS}
    searched = list(filter(None, (given.search or "").split(",")))
    for name, text in pairs(axes, "n=1..2**32 or dtype=float32,float64"):
        if any(name in section for section in study.values()):
            raise UserError(f"the axis '{name}' is given twice")
        values: Any = _axis(name, text)
        if given.name == "suspects":
            section, values = _suspects(name, text, given.at_least)
        elif given.name == "compare":
            section, values = "matrix", _listed(text)
        elif given.name == "shrink":
            section = "shrink" if len(values) > 1 else "matrix"
        elif searched:
            section = "search" if name in searched else "matrix"
        else:
            taken = (list, *map(type, study["search"].values()))
            section = "matrix" if isinstance(values, taken) else "search"
        study[section][name] = values
    if missing := [name for name in searched if name not in study["search"]]:
        raise UserError(f"--search {missing[0]}: there is no such axis")
    if given.at_least and study["suspects"].keys().isdisjoint(PLACES):
        raise UserError("--at-least belongs to hosts and gpus")
    return study


def _complete_axes(study: dict[str, Any], precision: str | None) -> None:
    """Have the releases of an axis installed, and give each range that is searched its precision."""
    for name, axis in (study["search"] | study["shrink"] | study["matrix"]).items():
        if isinstance(axis, dict) and "pypi" in axis and f"{{{name}}}" not in " ".join(study["pip"]):
            study["pip"].append(f"{axis['pypi']}=={{{name}}}")
    if precision:
        free = study["search"] or study["shrink"]
        ranges = {
            name: ends for name, text in free.items() if isinstance(text, str) and (ends := range_in(text))
        }
        if not ranges:
            raise UserError("--precision needs a range to search, such as x=0.0..1.0")
        free |= {name: ends | {"precision": precision} for name, ends in ranges.items()}


def study_of(given: Namespace, axes: Sequence[str] = ()) -> dict[str, Any]:
    """Return the study that the options describe, in a fixed order, since it is known again by its text."""
    if not given.command or (given.name == "find" and not axes):
        raise UserError(
            f"give axes and a command, and put -- between: breakline {given.name} n=1..9 -- ./app {{n}}"
        )
    command, sections = shell_line(given.command), _sections(given, axes)
    reference, seeks_cures = dict(pairs(given.reference, "dtype=float64")), given.name == "workaround"
    if given.name == "compare" and not reference:
        reference = {name: values[0] for name, values in sections["matrix"].items() if len(values) > 1}
    if given.compare and not reference:
        raise UserError("--compare needs a run to compare with, such as --reference ranks=1")
    submits = any(program_name(call) == "sbatch" for call in calls(command))
    limits = {
        "time": given.time or (None if submits else "10min"),
        "stall": given.stall,
        "memory": given.memory,
    }
    study = {
        "command": command,
        **sections,
        "quantities": dict(pairs(given.quantity, "bytes=8*n")),
        "limits": {
            name: value for name, value in limits.items() if value and (name, value) != ("stall", "off")
        },
        "metrics": _metrics(given),
        "fail_if": dict(pairs(given.fail_if, "'slow=seconds > 30'")),
        "reference": reference,
        "compare": (given.compare or given.name == "compare") and "true",
        "tolerances": given.tolerance,
        "cliff": given.cliff,
        "leaks": given.leaks and "true",
        "progress": given.progress,
        "templates": given.template,
        "reduce": given.file,
        "workdir": given.workdir,
        "runs": given.runs,
        "pip": list(given.pip),
        "build": given.build,
        "workarounds": seeks_cures and (given.setting or "true"),
        "repeats": given.repeats or (seeks_cures and not sections["search"] and "3"),
        "figures": given.scaling and {"scaling": given.scaling},
        "exclude": given.exclude,
        "effort": given.effort,
        "parallel": given.parallel,
        "budget": budget(given.budget) if given.budget else {},
        "cost": given.cost,
        "patterns": {},
    }
    for outcome, regex in pairs(given.pattern, "wrong=^MISMATCH"):
        study["patterns"].setdefault(outcome, []).append(regex)
    if given.name in _WANTED and not study[_WANTED[given.name][0]] and not given.file:
        raise UserError(f"give {_WANTED[given.name][1]}")
    _complete_axes(study, given.precision)
    return study


def as_yaml(study: Mapping[str, Any]) -> str:
    """Numbers are left unquoted, so that they are read as in a file typed by hand."""
    yaml, text = YAML(), io.StringIO()
    yaml.width = 2**20
    yaml.Resolver = type("Untyped", (yaml.Resolver,), {"versioned_resolver": {}})
    yaml.dump({key: value for key, value in study.items() if value}, text)
    return text.getvalue()


def checked(study: Mapping[str, Any]) -> Matrix:
    with tempfile.NamedTemporaryFile("w", suffix=".yaml", encoding="utf-8") as draft:
        draft.write(as_yaml(study))
        draft.flush()
        try:
            matrix = load_study(Path(draft.name), folder=str(Path.cwd()))
        except UserError as error:
            raise UserError(re.sub(rf"{re.escape(draft.name)}[:\d]* ", "", str(error))) from None
    if matrix.unused_axes:
        raise UserError(unused_axis(matrix, matrix.unused_axes[0]))
    return matrix


def _program(words: Sequence[str]) -> str:
    """Return the first word of the main call that names a program, past launchers and interpreters."""
    every = list(calls(shell_line(words))) or [list(words)]
    call = next((call for call in every if any("{" in word for word in call)), every[-1])
    for before, word in itertools.pairwise(["", *call]):
        is_a_path = re.fullmatch(r"[\w{}./-]*[./][A-Za-z][\w-]*", word)
        if (before == "-m" or is_a_path or shutil.which(word)) and not _STARTS_ANOTHER.fullmatch(
            Path(word).name
        ):
            return word
    return call[0]


def study_file(given: Namespace, ending: str, may_replace: Callable[[str], bool]) -> Path:
    """Return the file of --save, or one named after the program. It is free, or its text may be replaced."""
    if given.save and Path(given.save).resolve().parent != Path.cwd():
        raise UserError("--save takes a name in this folder, since the command runs in the study's folder")
    program = re.sub(r"[^A-Za-z0-9_]+", "-", Path(_program(given.command)).stem).strip("-") or "find"
    numbered = (f"{program}-{ending}-{number}.yaml" for number in itertools.count(2))
    for path in map(
        Path, [given.save] if given.save else itertools.chain([f"{program}-{ending}.yaml"], numbered)
    ):
        if not path.exists() or may_replace(path.read_text(encoding="utf-8", errors="replace")):
            return path
    raise UserError(f"{given.save} exists, and holds another study")


def find(given: Namespace) -> int:
    launch, study, ending = Launch.of(given), study_of(given, given.axis), given.name
    matrix, text = checked(study), as_yaml(study)
    if given.name in ("find", "suspects"):
        names = (axis.rpartition(":")[2] for axis in matrix.free_axes or matrix.axes[-1:])
        ending = "-".join(re.sub(r"\W+", "-", name).strip("-") for name in names)
    # With another budget it is the same study, and goes on from its trials.
    path = study_file(given, ending, lambda stored: _BUDGET.sub("", stored) == _BUDGET.sub("", text))
    path.write_text(text, encoding="utf-8")
    print(f"Saved the study as {path}", flush=True)
    ranges = [name for name, search in matrix.study.search.items() if not search.values]
    further = [name for name, axis in study["matrix"].items() if isinstance(axis, str)]
    if ranges and further and len(matrix.rows) > _MANY_ROWS:
        advice = f"--search {','.join([*ranges, *further][:3])} maps a frontier in fewer trials"
        print(f"Each of its {len(matrix.rows):,} rows is searched on its own; {advice}", flush=True)
    return launch.setting(studies=path).run()
