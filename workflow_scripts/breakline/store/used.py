"""The files that each trial used. They stand beside the journals, since they name private paths."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path

from breakline.trial.files.uses import READ, UNKNOWN, Use

USED = "used"  # This folder has a file for each job.


class UseLog:
    """A line has a trial's id, the uses that are new, and the numbers of all its uses as ranges."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / USED / f"{os.urandom(4).hex()}.jsonl"
        self._path.parent.mkdir(exist_ok=True)
        self._numbers: dict[Use, int] = {}

    def add(self, trial_id: str, uses: Iterable[Use]) -> None:
        known = len(self._numbers)
        numbers = {use: self._numbers.setdefault(use, len(self._numbers)) for use in uses}
        new = [use for use, number in numbers.items() if number >= known]
        runs = (
            list(run)
            for _, run in groupby(enumerate(sorted(numbers.values())), lambda each: each[1] - each[0])
        )
        with self._path.open("a") as file:
            file.write(json.dumps([trial_id, new, [[run[0][1], run[-1][1] + 1] for run in runs]]) + "\n")


def read_uses(folder: Path) -> Iterator[tuple[list[str], list[Use]]]:
    """Yield the ids of trials that used the same files, and those uses. A file counts up to any damage."""
    for path in sorted((folder / USED).glob("*.jsonl")):
        table: list[Use] = []
        trials: dict[tuple[tuple[int, int], ...], list[str]] = {}
        with suppress(ValueError, TypeError), path.open() as file:
            for trial_id, new, ranges in map(json.loads, file):
                table += [Use(*each) for each in new]
                trials.setdefault(tuple((start, end) for start, end in ranges), []).append(trial_id)
        for ranges, ids in trials.items():
            yield ids, [use for start, end in ranges for use in table[start:end]]


def uses_of(folder: Path | None, trial_ids: set[str]) -> list[Use]:
    """Return the files that any of these trials found."""
    lists = read_uses(folder) if folder else ()
    return [use for ids, uses in lists if not trial_ids.isdisjoint(ids) for use in uses if use.state]


def has_content(use: Use) -> bool:
    """Tell whether a file was read, and its content is known."""
    return use.how == READ and use.state not in ("", "there", UNKNOWN)
