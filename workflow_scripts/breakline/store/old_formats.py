"""Converts the trials of formats 1 to 3 when they are read. No journal is ever rewritten.

The keys of those formats hold the digests of the files that a command's words seemed to name. Their starts
hold those of its other files. `Matrix.old_inputs` has both kinds as they last were.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from breakline.model.outcomes import Diagnosis, Outcome
from breakline.model.records import Purpose, Record
from breakline.study.inputs import input_digest
from breakline.study.matrix import Matrix
from breakline.study.suspects import PLACES
from breakline.study.templates import render
from breakline.study.trials import Trial, trial_at

LAST_OLD_FORMAT = 3
_RENAMED_KINDS = {"cliff": "threshold", "cliff_grid": "grid"}
_WORD = re.compile(r"""(>\s*|(?<!\S)-o\s+|(?<!<)<\s*)?["']?([^\s;|&()<>"'=]+)""")
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)\})")
_NO_INPUT = re.compile(r"^-|\$|\{(scratch|build)\}")


def _names_in(line: str) -> Iterator[tuple[str, bool]]:
    for module in re.findall(r"(?<!\S)-m\s+([A-Za-z_]\w*)", line):
        yield from ((f"{module}.py", False), (f"{module}/**/*.py", False))
    words = _WORD.findall(line)
    written = {word.removeprefix("./") for before, word in words if before and "<" not in before}
    inside = previous = ""
    for before, word in words:
        if previous == "cd":
            inside = os.path.join(inside, word)
        elif word.removeprefix("./") not in written and not _NO_INPUT.search(word):
            name, is_certain = ("Makefile", True) if word == "make" else (word, "<" in before)
            yield name, is_certain
            if inside and not name.startswith(("{repros}", "~")):
                yield os.path.join(inside, name), is_certain
        previous = word


def _old_key(trial: Trial) -> str:
    settings, old = trial.settings, trial.matrix.old_inputs
    files = old.get("files", {}) | old.get("keyed_as", {})
    variables = {"PWD": ".", "HOME": "~", **settings.env}
    named = [(name, True) for name in (*trial.matrix.study.inputs, settings.conda, settings.container)]
    for typed in (settings.command or "", settings.build):
        line = _VARIABLE.sub(lambda match: variables.get(match[1] or match[2], match[0]), typed)
        named += _names_in(re.sub(r"""(?<=[\w.~])"(?=/)""", "", line))
    names = [render(name, trial.names) for name, _ in dict.fromkeys(named)]
    script = Path(trial.job.submission.script) if trial.job else None
    return trial.key_with([files[name] for name in names if name in files and Path(name) != script])


def _converted(record: Record, matrix: Matrix, most_read: dict[str, set[str]]) -> Record:
    start, end, data = record.start, record.end, matrix.old_inputs.get("data", {})
    try:
        trial = trial_at(matrix, {axis: start.values[axis] for axis in matrix.axes})
    except (ValueError, KeyError):
        return record
    read = matrix.old_inputs.get("assumed", {}) if start.inputs is None else start.inputs
    edited = [name for name, then in read.items() if then is not None and data.get(name, then) != then]
    edited += [] if start.inputs is None else sorted(most_read[start.key] - read.keys())
    during = [name for name in end.changed if name in data] or (edited if start.unplanned else [])
    if during and not end.fault:
        cause = f"{during[0]} changed during the run; run again"
        end = replace(end, fault=Diagnosis(Outcome.INFRASTRUCTURE, cause))
    is_current = start.key == _old_key(trial) and (not edited or bool(end.fault))
    return replace(record, start=replace(start, key=trial.key if is_current else ""), end=end)


def with_current_keys(records: Sequence[Record], matrix: Matrix) -> list[Record]:
    """Give each old trial the key that it has now, or none if it no longer belonged to its study."""
    old = [each for each in records if each.format <= LAST_OLD_FORMAT]
    present = {name for name, content in matrix.old_inputs.get("data", {}).items() if content}
    most_read: dict[str, set[str]] = {}
    for start in (each.start for each in old):
        most_read.setdefault(start.key, set()).update(present.intersection(start.inputs or ()))
    return [
        _converted(each, matrix, most_read) if each.format <= LAST_OLD_FORMAT else each for each in records
    ]


def changed_inputs(matrix: Matrix) -> list[str]:
    """Return the files of the old trials that have changed since those last counted."""
    named = matrix.old_inputs.get("files", {}) | matrix.old_inputs.get("data", {})
    return [
        name for name, then in named.items() if input_digest(matrix.folder, os.path.expandvars(name)) != then
    ]


def convert_study(matrix: Matrix, stored: Mapping[str, Any]) -> None:
    matrix.old_inputs = {key: stored.get(key, {}) for key in ("files", "keyed_as", "data", "assumed")}
    matrix.program = {name: each for name, each in (stored["files"] | stored.get("data", {})).items() if each}
    for axis, items in matrix.suspects.items():
        items.fewest = matrix.study.suspects[axis].at_least if axis in PLACES else 0
    search = matrix.study.search
    if not matrix.stored_kind and len(search) == 2:  # Fewer lists counted as versions before format 3.
        matrix.stored_kind = "frontier" if search.keys().isdisjoint(matrix.version_axes) else "versions"
    matrix.stored_kind = _RENAMED_KINDS.get(matrix.stored_kind, matrix.stored_kind)


def converted_start(line: dict[str, Any]) -> dict[str, Any]:
    """Convert the five flags with which old formats said why a trial ran again."""
    flags = {
        "explains": Purpose.EXPLANATION,
        "tool": Purpose.CRASH_STACK,
        "elsewhere": Purpose.OTHER_HOSTS,
        "recheck": Purpose.RECHECK,
        "control": Purpose.CONTROL,
    }
    for flag, purpose in flags.items():
        if line.get(flag) not in (None, False):
            probe = {"purpose": purpose, "tool": line.get("tool"), **line.get("elsewhere", {})}
            return line | {"probe": probe}
    return line
