"""Whether the builds of a study get in each other's way, as they do when all write to the study's folder."""

import os
from itertools import pairwise

from breakline.study.matrix import FOLDER_NAMES, Matrix
from breakline.study.shell import calls, program_name
from breakline.study.templates import placeholders
from breakline.study.trials import Trial, extreme_trials

_OWN_FOLDERS = {"build", "checkout"}  # each build has its own
# Without the assignments, a Makefile of Automake's would also write the user's `configure` again.
_MAKE_EVERYTHING = 'export MAKEFLAGS="-B $MAKEFLAGS ACLOCAL=: AUTOCONF=: AUTOHEADER=: AUTOMAKE=:"; '


def builds_differ(matrix: Matrix) -> bool:
    lines = [each.build for each in (matrix.study, *matrix.study.when) if each.build]
    if not lines:
        return False
    if any(set(placeholders(line)) - set(FOLDER_NAMES) for line in lines):
        return True
    keys = (trial.build_key for row in matrix.rows for trial in extreme_trials(matrix, row))
    first = next(keys)
    return any(key != first for key in keys)


def runs_from_a_common_place(trial: Trial) -> bool:
    """Whether another build would replace the program that this trial runs."""
    if not trial.settings.build:
        return False
    if trial.placeholders.isdisjoint(_OWN_FOLDERS):
        return True
    pairs = (pair for call in calls(trial.settings.build) for pair in pairwise(call))
    written = {os.path.normpath(word) for option, word in pairs if option == "-o" and not _is_own(word)}
    named = {os.path.normpath(word) for call in calls(trial.settings.command or "") for word in call}
    return bool(written & named)


def makes_in_a_common_place(trial: Trial) -> bool:
    """Whether `make` would find the objects of another build, and take them for up to date."""
    for call in calls(trial.settings.build):
        if call[0] in ("cd", "pushd") and _is_own(call[-1]):
            return False
        if program_name(call) in ("make", "gmake"):
            return not any(option == "-C" and _is_own(word) for option, word in pairwise(call))
    return False


def writes_in_a_common_place(trial: Trial) -> bool:
    if trial.tool and trial.tool.builds_again:
        return False  # it has a copy of the folder to itself
    return runs_from_a_common_place(trial) or makes_in_a_common_place(trial)


def build_line(trial: Trial) -> str:
    """Its template. Make sees changed files, but no changed flags; and any script may call make."""
    line = trial.settings.build
    # What lies there may have been made by hand, or by another study, with other settings.
    has_settings = "=" in line and makes_in_a_common_place(trial)
    if has_settings or (writes_in_a_common_place(trial) and builds_differ(trial.matrix)):
        return _MAKE_EVERYTHING + line
    return line


def flaw_of_several_builds(trial: Trial) -> str:
    """Why, of builds that differ, a trial would not run its own. Empty if it would."""
    line = trial.settings.build
    if _keeps_a_cache(line):
        return "CMake's cache would keep the first build's settings; use `cmake -B {build}`"
    if _writes_only_to_its_own(line) and trial.placeholders.isdisjoint(_OWN_FOLDERS):
        folder = min(placeholders(line) & _OWN_FOLDERS)
        return f"it builds in {{{folder}}}, which the command does not use; run such as {{{folder}}}/app"
    return ""


def _keeps_a_cache(line: str) -> bool:
    for call in calls(line):
        if call[0] == "rm" or (call[0] in ("cd", "pushd") and placeholders(call[-1])):
            return False
        if program_name(call) == "cmake" and not {"--build", "--install", "-E", "-P"} & set(call):
            places = [word for option, word in pairwise(call) if option == "-B" or word.startswith("-B")]
            return "--fresh" not in call and not any(map(placeholders, places))
    return False


def _writes_only_to_its_own(line: str) -> bool:
    """As far as it is sure: of make and CMake alone, with no target that installs."""
    every = list(calls(line))
    for call in every:
        places = [word for option, word in pairwise(call) if option in ("-C", "-B", "--build")]
        has_variables = program_name(call) == "make" and any("=" in word for word in call)
        if program_name(call) not in ("make", "cmake") or has_variables or not any(map(_is_own, places)):
            return False
    return bool(every) and "install" not in line


def _is_own(word: str) -> bool:
    return not _OWN_FOLDERS.isdisjoint(placeholders(word))
