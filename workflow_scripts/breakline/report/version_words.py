"""Puts the versions that brought and cured a failure into plain sentences."""

from collections.abc import Sequence

from breakline.model.findings import VersionChange
from breakline.report.case_words import case_words
from breakline.report.wording import VERBS, shown
from breakline.text import clipped

_MOST_SUSPECTS = 4
_LONGEST_SUBJECT = 72


def _which(change: VersionChange) -> str:
    if change.is_exact:
        subject = clipped(change.subject, _LONGEST_SUBJECT)
        return f"{change.axis} {shown(change.version)}" + f' ("{subject}")' * bool(subject)
    names = list(map(shown, change.suspects))
    if len(names) <= _MOST_SUSPECTS:
        return f"{change.axis} {', '.join(names[:-1])} or {names[-1]}"
    return f"one of the {len(names)} from {change.axis} {names[0]} to {names[-1]}"


def versions_words(changes: Sequence[VersionChange]) -> str:
    """Of one row."""
    where = f" at {case_words(at)}" if (at := changes[0].at) else ""
    parts = (f"{'fixed in' if each.is_fix else 'first bad:'} {_which(each)}" for each in changes)
    return f"{', '.join(parts)} (a bad one {VERBS[changes[0].outcome]}{where})"
