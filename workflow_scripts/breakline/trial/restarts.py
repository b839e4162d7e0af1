"""Runs a failed trial again from its restart files, to tell a failure at a step from one at an age."""

import os
import re
from collections import defaultdict
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

from breakline.model.outcomes import Diagnosis, Outcome
from breakline.model.records import End, Restart
from breakline.trial.judge.failures import failure_of
from breakline.trial.judge.printed import without_labels
from breakline.trial.observer.notes import Note, Notes
from breakline.trial.watch.supervisor import Ran

_NAMED_SO = re.compile(r"(?i)(restart|checkpoint|ckpt|\.(cpt|rst|chk)\b)[^/]*$")
_NUMBER = re.compile(r"(?<![\w.])[-+]?\d[\d.]*(?:[eE][-+]?\d+)?")
_FEWEST_STEPS = 3


def steps_in(log: str) -> dict[tuple[str, int], list[int]]:
    """Return each column of whole numbers that rises, by the words of its lines and its place in them."""
    columns = defaultdict[tuple[str, int], list[str]](list)
    for line in without_labels(log).split("\n"):
        words = " ".join(_NUMBER.sub("#", line).split())
        for place, number in enumerate(_NUMBER.findall(line)[:2]):
            columns[words, place].append(number)
    whole = {key: list(map(int, own)) for key, own in columns.items() if all(map(str.isdecimal, own))}
    return {key: own for key, own in whole.items() if all(one <= other for one, other in pairwise(own))}


def _steps_of_both(one_log: str, other_log: str) -> tuple[list[int], list[int]]:
    """Return the column that most likely counts the steps, as each log has it."""
    one, other = steps_in(one_log), steps_in(other_log)
    shared = [(one[key], other[key]) for key in one if key in other and len(set(one[key])) >= _FEWEST_STEPS]
    return max(shared, key=lambda both: (len(both[0]), both[0][-1]), default=([], []))


def _written(notes: Notes) -> set[str]:
    paths = map(os.path.normpath, notes.of(Note.REPLACED, Note.WRITTEN))
    return {path for path in paths if Path(path).is_file() and not re.search(r"^/dev/|\.pyc", path)}


def _used_before_written(notes: Notes, kinds: str) -> set[str]:
    used, replaced = set[str](), set[str]()
    for kind, path in ((entry[0], os.path.normpath(entry[1:])) for entry in notes.paths):
        if kind == Note.REPLACED:
            replaced.add(path)
        elif kind in kinds and path not in replaced:
            used.add(path)
    return used


def restarted(
    first: Ran, run_again: Callable[[], Ran], judge: Callable[[End, str], Diagnosis]
) -> Restart | None:
    """Return None if it passed, or left no file that it had looked for or that is named as a restart file."""
    failure, left = judge(first.end, first.log), _written(first.notes)
    sought = _used_before_written(first.notes, Note.READ + Note.LOOKED_AT)
    if not failure.outcome.is_failure or not (left & sought or any(map(_NAMED_SO.search, left))):
        return None
    end, log, notes = run_again()
    now, (before, after) = judge(end, log), _steps_of_both(first.log, log)
    has_skipped_steps = bool(before and after[0] > before[0])
    # A program also opens its old output and its caches, without resuming from them.
    read = sorted(left & _used_before_written(notes, Note.READ))
    sources = list(filter(_NAMED_SO.search, read)) or (read if has_skipped_steps else [])
    return Restart(
        file=Path(sources[-1]).name if sources else "",
        seconds=end.seconds or 0,
        passed=now.outcome is Outcome.PASS,
        fails_alike=failure_of(now, frozenset(), ()).is_same(failure_of(failure, frozenset(), ())),
        first_step=before[-1] if before else None,
        last_step=after[-1] if after else None,
        has_skipped_steps=has_skipped_steps,
    )
