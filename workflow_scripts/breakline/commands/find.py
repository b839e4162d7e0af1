"""Makes a study from a command line."""

import io
import itertools
import re
import shlex
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedSeq

from breakline.errors import UserError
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


def pairs(entries: Sequence[str], example: str) -> list[tuple[str, str]]:
    if wrong := next((entry for entry in entries if not re.match(r"(\w+|[^=]+:[^=]+)=.", entry)), None):
        raise UserError(f"cannot read '{wrong}'; write it like {example}")
    return [(name, text) for name, _, text in (entry.partition("=") for entry in entries)]


def shell_line(words: Sequence[str]) -> str:
    """One word is a whole shell line; several are a program and its arguments."""
    if len(words) == 1:
        return words[0]
    return " ".join(
        word if re.fullmatch(r"(?:[\w@%+=:,./-]|\{\w+\})+", word) else shlex.quote(word) for word in words
    )


def submits(words: Sequence[str]) -> bool:
    return any(program_name(call) == "sbatch" for call in calls(shell_line(words)))


def metrics(entries: Sequence[str], better: Sequence[str]) -> dict[str, object]:
    found: dict[str, Any] = {}
    sides = dict(pairs(better, "gflops=higher"))
    for name, _, pattern in (entry.partition("=") for entry in (*entries, *sides)):
        if name not in MEASURES or pattern:
            found.setdefault(name, pattern or rf"\b{re.escape(name)} *[=:] *((?:[^\s,;]|,(?=\d))+)")
    for name, side in sides.items():
        if name not in found:
            raise UserError(f"--better is for what the program prints; {name} is always better lower")
        found[name] = {"pattern": found[name], "better": side}
    return found


def node_hours(typed: str | None) -> str | None:
    """The number in 2000nh, 2000 node-hours or node_hours=2000."""
    return typed and re.sub(
        r"(?i)^node[-_ ]?hours?\s*[=:]\s*|\s*(n?h|node[-_ ]?h(ours?)?)$", "", typed.strip()
    )


def budget(typed: str) -> dict[str, str | None]:
    if named := re.fullmatch(r"(trials|time)=(.+)", typed):
        return {named[1]: named[2]}
    return {"trials": typed} if node_hours(typed) == typed.strip() else {"node_hours": node_hours(typed)}


def _axis(name: str, text: str) -> str | list[str] | dict[str, str]:
    if found := re.fullmatch(r"git:(?:(.+):)?([^:]+)", text):
        return {"git": found[1] or ".", "range": found[2]}
    if found := re.fullmatch(r"pypi:(?:([^:]+):)?(.*?)\.\.(.*)", text):
        return {"pypi": found[1] or name} | {
            key: end for key, end in (("min", found[2]), ("max", found[3])) if end
        }
    if re.match(r"-?\d[^,]*\.\.-?\d", text):
        return text
    return _in_one_line(text.split(","))


def _in_one_line(values: Sequence[str]) -> list[str]:
    (listed := CommentedSeq(values)).fa.set_flow_style()
    return listed


def suspects_sections(axes: Sequence[str], at_least: str | None) -> dict[str, Any]:
    """A single value is an ordinary axis, as in ranks_per_node=4."""
    study: dict[str, Any] = {"suspects": {}, "search": {}, "shrink": {}, "matrix": {}}
    for name, text in pairs(axes, "env=good.txt,bad.txt or flags=-O3,-ffast-math"):
        values = text.split(",")
        if name in study["suspects"] | study["matrix"]:
            raise UserError(f"'{name}' is given twice")
        if name in PLACES:
            study["suspects"][name] = {"values": text} | ({"at_least": at_least} if at_least else {})
        elif name in SET_TYPES:
            if len(values) != 2:
                raise UserError(f"give two files, the good one first: {name}=good.txt,bad.txt")
            study["suspects"][name] = dict(zip(("good", "bad"), values, strict=True))
        else:
            study["suspects" if len(values) > 1 else "matrix"][name] = _in_one_line(values)
    if not study["suspects"]:
        raise UserError("give suspects, such as env=good.txt,bad.txt, hosts=all or flags=-O3,-ffast-math")
    if at_least and study["suspects"].keys().isdisjoint(PLACES):
        raise UserError("--at-least belongs to hosts and gpus")
    return study


def axis_sections(
    axes: Sequence[str], searched: Sequence[str] | None, *, may_have_none: bool = False
) -> dict[str, Any]:
    """`searched` is None for a shrink; empty, the first range."""
    if not axes and not may_have_none:
        raise UserError("give an axis and a command: breakline find n=1..1000 -- ./app {n}")
    study: dict[str, Any] = {"search": {}, "shrink": {}, "matrix": {}}
    for name, text in pairs(axes, "n=1..2**32 or dtype=float32,float64"):
        if name in study["search"] | study["shrink"] | study["matrix"]:
            raise UserError(f"the axis '{name}' is given twice")
        values = _axis(name, text)
        if searched is None:
            section = "shrink" if len(values) > 1 else "matrix"
        elif searched:
            section = "search" if name in searched else "matrix"
        else:
            is_first = not any(type(each) is type(values) for each in study["search"].values())
            section = "search" if is_first and not isinstance(values, list) else "matrix"
        study[section][name] = values
    if missing := [name for name in searched or () if name not in study["search"]]:
        raise UserError(f"--search {missing[0]}: there is no such axis")
    if searched is None and not study["shrink"] and not may_have_none:
        raise UserError("give a setting to shrink, from its simplest value to the reported one: n=1..1000")
    return study


def compare_sections(axes: Sequence[str]) -> dict[str, Any]:
    matrix = {name: _in_one_line(text.split(",")) for name, text in pairs(axes, "ranks=1,4")}
    if not (reference := {name: values[0] for name, values in matrix.items() if len(values) > 1}):
        raise UserError("give two sides, the reference first: breakline compare ranks=1,4 -- ./app")
    return {"search": {}, "shrink": {}, "matrix": matrix, "reference": reference}


def as_yaml(study: Mapping[str, Any]) -> str:
    """Numbers are left unquoted, so that they are read as in a file typed by hand."""
    yaml, text = YAML(), io.StringIO()
    yaml.width = 2**20
    yaml.Resolver = type("Untyped", (yaml.Resolver,), {"versioned_resolver": {}})
    yaml.dump({key: value for key, value in study.items() if value}, text)
    return text.getvalue()


def study_of(
    sections: Mapping[str, Any],
    words: Sequence[str],
    keys: Mapping[str, object],
    patterns: Sequence[str],
    quantities: Sequence[str],
    precision: str | None,
) -> dict[str, Any]:
    """`sections` and `keys` go into the study as they are."""
    if not words:
        raise UserError("give an axis and a command: breakline find n=1..1000 -- ./app {n}")
    study = {"command": shell_line(words), **sections}
    study["quantities"] = dict(pairs(quantities, "bytes=8*n"))
    study |= keys
    for name, axis in (study["search"] | study["shrink"] | study["matrix"]).items():
        if isinstance(axis, dict) and "pypi" in axis and f"{{{name}}}" not in " ".join(study["pip"] or ()):
            study["pip"] = [*(study["pip"] or ()), f"{axis['pypi']}=={{{name}}}"]
    free = study["search"] or study["shrink"]
    ranges = {name: ends for name, text in free.items() if isinstance(text, str) and (ends := range_in(text))}
    if precision and not ranges:
        raise UserError("--precision needs a range to search, such as x=0.0..1.0")
    for name, ends in ranges.items() if precision else ():
        free[name] = ends | {"precision": precision}
    for outcome, regex in pairs(patterns, "wrong=^MISMATCH"):
        study.setdefault("patterns", {}).setdefault(outcome, []).append(regex)
    return study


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


def in_this_folder(path: Path) -> Path:
    if path.resolve().parent != Path.cwd():
        raise UserError("--save takes a name in this folder, since the command runs in the study's folder")
    return path


def save_study(study: Mapping[str, Any], words: Sequence[str], path: Path | None, command: str) -> Path:
    """A study is named after its program, and after its axes or the `command` that made it."""
    matrix, text = checked(study), as_yaml(study)
    if path and in_this_folder(path).exists() and not _holds(path, text):
        raise UserError(f"{path} exists, and holds another study")
    path = path or _free_name(
        stem_for(words, _short_names(matrix) if command in ("find", "suspects") else command), text
    )
    path.write_text(text, encoding="utf-8")
    print(f"Saved the study as {path}", flush=True)
    ranges = [name for name, search in matrix.study.search.items() if not search.values]
    further = [name for name, axis in study["matrix"].items() if isinstance(axis, str)]
    if ranges and further and len(matrix.rows) > _MANY_ROWS:
        axes = [*ranges, *further][:3]
        print(
            f"Each of its {len(matrix.rows):,} rows is searched on its own; "
            f"--search {','.join(axes)} maps a frontier in fewer trials",
            flush=True,
        )
    return path


def _short_names(matrix: Matrix) -> str:
    axes = matrix.free_axes or matrix.axes[-1:]
    return "-".join(re.sub(r"\W+", "-", axis.rpartition(":")[2]).strip("-") for axis in axes)


def _program(words: Sequence[str]) -> str:
    """Return the first word of the main call that names a program, past launchers and interpreters."""
    every = list(calls(shell_line(words))) or [list(words)]
    call = next((call for call in every if any("{" in word for word in call)), every[-1])
    for before, word in pairwise(["", *call]):
        is_program = (
            before == "-m" or shutil.which(word) or re.fullmatch(r"[\w{}./-]*[./][A-Za-z][\w-]*", word)
        )
        if is_program and not _STARTS_ANOTHER.fullmatch(Path(word).name):
            return word
    return call[0]


def stem_for(words: Sequence[str], ending: str) -> str:
    return f"{re.sub(r'[^A-Za-z0-9_]+', '-', Path(_program(words)).stem).strip('-') or 'find'}-{ending}"


def _free_name(stem: str, text: str) -> Path:
    paths = (Path(f"{stem}{f'-{number}' * (number > 1)}.yaml") for number in itertools.count(1))
    return next(path for path in paths if not path.exists() or _holds(path, text))


def _holds(path: Path, text: str) -> bool:
    """With another budget it is the same study, and goes on from its trials."""
    stored = path.read_text(encoding="utf-8", errors="replace")
    return _BUDGET.sub("", stored) == _BUDGET.sub("", text)
