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

_NAMED_SO = re.compile(r"(?i)restart|checkpoint|ckpt|\.(cpt|rst|chk)\b")
_NUMBER = re.compile(r"(?<![\w.])[-+]?\d[\d.]*(?:[eE][-+]?\d+)?")
_FEWEST_STEPS = 3
Run = tuple[End, str, Notes]


def steps_in(log: str) -> dict[tuple[str, int], list[int]]:
    """Return each column of whole numbers that rises, by the words of its lines and its place in them."""
    columns = defaultdict[tuple[str, int], list[str]](list)
    for line in without_labels(log).split("\n"):
        words = " ".join(_NUMBER.sub("#", line).split())
        for place, number in enumerate(_NUMBER.findall(line)[:2]):
            columns[words, place].append(number)
    whole = {key: list(map(int, own)) for key, own in columns.items() if all(map(str.isdecimal, own))}
    return {key: own for key, own in whole.items() if all(one <= other for one, other in pairwise(own))}


def _written(notes: Notes) -> set[str]:
    paths = (os.path.normpath(path) for kind in (Note.REPLACED, Note.WRITTEN) for path in notes.of(kind))
    return {
        path for path in paths if Path(path).is_file() and not path.startswith("/dev/") and ".pyc" not in path
    }


def _used_before_written(notes: Notes, kinds: str) -> set[str]:
    used, replaced = set[str](), set[str]()
    for kind, path in ((entry[0], os.path.normpath(entry[1:])) for entry in notes.paths):
        if kind == Note.REPLACED:
            replaced.add(path)
        elif kind in kinds and path not in replaced:
            used.add(path)
    return used


def restarted(
    first: Run, run_again: Callable[[], Run], judge: Callable[[End, str], Diagnosis]
) -> Restart | None:
    """Return None if it passed, or left no file that it had looked for or that is named as a restart file."""
    failure, left = judge(*first[:2]), _written(first[2])
    sought = _used_before_written(first[2], Note.READ + Note.LOOKED_AT)
    if not failure.outcome.is_failure or not any(
        path in sought or _NAMED_SO.search(Path(path).name) for path in left
    ):
        return None
    end, log, notes = run_again()
    read, now = sorted(left & _used_before_written(notes, Note.READ)), judge(end, log)
    before, after = steps_in(first[1]), steps_in(log)
    shared = [key for key in before if key in after and len(set(before[key])) >= _FEWEST_STEPS]
    key = max(shared, key=lambda key: (len(before[key]), before[key][-1]), default=None)
    return Restart(
        file=Path(read[-1]).name if read else "",
        seconds=end.seconds or 0,
        passed=now.outcome is Outcome.PASS,
        fails_alike=failure_of(now, frozenset(), ()).is_same(failure_of(failure, frozenset(), ())),
        first_step=before[key][-1] if key else None,
        last_step=after[key][-1] if key else None,
        has_skipped_steps=bool(key and after[key][0] > before[key][0]),
    )
