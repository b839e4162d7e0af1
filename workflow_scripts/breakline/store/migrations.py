"""Brings what an earlier format lacks up to date. No journal is ever rewritten."""

from collections.abc import Iterable
from contextlib import suppress
from operator import attrgetter
from pathlib import Path

from breakline.errors import UserError
from breakline.model.records import Record
from breakline.store.campaigns import thaw
from breakline.store.journal import Journals, journal_files
from breakline.study.inputs import data_files
from breakline.study.matrix import Matrix

_CLOCK_SLACK = 0.1  # seconds; a file's time is coarser than ours
_TIMES = (attrgetter("st_mtime"), attrgetter("st_ctime"))
_COPIED_AFTER = 60  # a journal that is this much younger than its last trial has lost its own time


def assumed_data(folder: Path, matrix: Matrix, records: Iterable[Record]) -> dict[str, str | None]:
    """The digests of the data files that trials of format 1 read; None for a file that they wrote.

    That format kept none. So a file's time decides, once, and the study's record keeps the decision.
    """
    old = [record for record in records if record.start.is_format_1]
    if not old:
        return {}
    assumed: dict[str, str | None] = {}
    with suppress(UserError, FileNotFoundError):
        assumed = thaw(folder).assumed
    last_end = old[-1].start.started + (old[-1].end.seconds or old[-1].end.limits.get("time", 0))
    # `mv` changes only the second time of a file. A copy of the campaign may have lost either.
    journals = [path.stat() for path in journal_files(folder)]
    kept = [time for time in _TIMES if min(map(time, journals)) <= last_end + _COPIED_AFTER]
    for name in sorted(matrix.data.keys() - assumed.keys()):
        files = [path.stat() for path in data_files(matrix.folder, name)]
        modified = max((file.st_mtime for file in files), default=0)
        if modified >= old[0].start.started and _was_any_trial_running(folder, modified):
            assumed[name] = None
        else:
            is_older = all(time(file) < old[0].start.started for file in files for time in kept)
            assumed[name] = matrix.data[name] if is_older else ""
    return assumed


def _was_any_trial_running(folder: Path, moment: float) -> bool:
    """Of this study, in any campaign."""
    studies = (campaign / folder.name for campaign in folder.parents[1].iterdir())
    return any(
        -_CLOCK_SLACK <= moment - record.start.started <= (record.end.seconds or 0) + _CLOCK_SLACK
        for study in studies
        for record in Journals(study).records
    )
