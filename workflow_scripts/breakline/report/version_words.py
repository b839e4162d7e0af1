"""Puts the versions that brought and cured a failure into plain sentences."""

from collections.abc import Sequence

from breakline.engine.version_changes import latest_stretch
from breakline.model.findings import VersionChange
from breakline.report.case_words import case_words
from breakline.report.words.wording import VERBS, shown
from breakline.text import clipped

_MOST_SUSPECTS = 4
_LONGEST_SUBJECT, _LONGEST_MESSAGE = 72, 50
_OPENINGS = {  # by whether it is a fix, and whether the limit moved only a little
    (False, False): "first bad:",
    (True, False): "fixed in",
    (False, True): "the limit falls a little in",
    (True, True): "the limit rises a little in",
}


def _which(change: VersionChange) -> str:
    if change.is_exact:
        subject = clipped(change.subject, _LONGEST_SUBJECT)
        return f"{change.axis} {shown(change.version)}" + f' ("{subject}")' * bool(subject)
    names = list(map(shown, change.suspects))
    if len(names) <= _MOST_SUSPECTS:
        return f"{change.axis} {', '.join(names[:-1])} or {names[-1]}"
    return f"one of the {len(names)} from {change.axis} {names[0]} to {names[-1]}"


def _listed(changes: Sequence[VersionChange]) -> str:
    aside = " on the older end's branch, which the newer end does not have"
    return ", ".join(
        f"{_OPENINGS[each.is_fix, each.is_slight]} {_which(each)}{aside * each.is_aside}" for each in changes
    )


def versions_words(changes: Sequence[VersionChange]) -> str:
    """Of one row."""
    latest = latest_stretch(changes)
    first, earlier = latest[0], changes[: -len(latest)]
    where = f" at {case_words(first.at)}" if first.at else ""
    message = f': "{clipped(first.message, _LONGEST_MESSAGE)}"' * bool(first.message)
    larger = next((each.good_fails_at for each in latest if each.good_fails_at), None)
    later = f"; a good one at {case_words(larger)}" if larger else ""
    sentence = f"{_listed(latest)} (a bad one {VERBS[first.outcome]}{where}{message}{later})"
    return f"{sentence}; before that, {_listed(earlier)}" if earlier else sentence
