"""Puts the versions that brought and cured a failure into plain sentences."""

from collections.abc import Iterator, Sequence

from breakline.engine.answers.answer import Answer
from breakline.kinds.versions.changes import changes_by_row, latest_stretch
from breakline.model.boundaries import Row
from breakline.model.findings import VersionChange
from breakline.model.outcomes import Outcome
from breakline.report.words.statements import Statement, scoped
from breakline.report.words.wording import VERBS, capped, case_words, shown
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
    names = list(map(shown, change.suspects))
    if change.is_exact and change.subject:
        return f'{change.axis} {names[0]} ("{clipped(change.subject, _LONGEST_SUBJECT)}")'
    if change.is_exact:
        return f"{change.axis} {names[0]}"
    if len(names) <= _MOST_SUSPECTS:
        return f"{change.axis} {', '.join(names[:-1])} or {names[-1]}"
    return f"one of the {len(names)} from {change.axis} {names[0]} to {names[-1]}"


def _change_words(change: VersionChange) -> str:
    words = f"{_OPENINGS[change.is_fix, change.is_slight]} {_which(change)}"
    if change.is_aside:
        words += " on the older end's branch, which the newer end does not have"
    if change.bad_from:
        words = f"bad from {change.axis} {shown(change.bad_from)}, the oldest with a verdict; {words}"
    return words


def _listed(changes: Sequence[VersionChange]) -> str:
    return ", ".join(map(_change_words, changes))


def versions_words(changes: Sequence[VersionChange]) -> str:
    """Of one row."""
    latest = latest_stretch(changes)
    first, earlier = latest[0], changes[: -len(latest)]
    how = f"a bad one {VERBS[first.outcome]}"
    if first.at:
        how += f" at {case_words(first.at)}"
    if cliff := first.cliff:
        good, bad = (f"{level:g}" for level in cliff.levels)
        worse = "slower" if not cliff.metric.endswith("memory") else "larger"
        how = f"{shown(cliff.fails_at)} is {cliff.factor:g} times {worse} than {shown(cliff.passes_at)}: "
        how += f"{cliff.metric} is {bad}, against {good}"
    elif first.outcome is Outcome.LEAK and first.message:
        how += f" {first.message}"
    elif first.message:
        how += f': "{clipped(first.message, _LONGEST_MESSAGE)}"'
    if larger := next((each.good_fails_at for each in latest if each.good_fails_at), None):
        how += f"; a good one at {case_words(larger)}"
    sentence = f"{_listed(latest)} ({how})"
    return f"{sentence}; before that, {_listed(earlier)}" if earlier else sentence


def version_statements(answer: Answer) -> Iterator[Statement]:
    alike: dict[str, list[Row]] = {}
    for changes in changes_by_row(answer.inquiry.version_changes):
        alike.setdefault(versions_words(changes), []).append(changes[0].row)
    for words, rows in alike.items():
        yield from scoped(answer, Statement(words), rows)


def version_details(answer: Answer) -> Iterator[str]:
    changes = answer.inquiry.version_changes
    if changes and changes[0].subject and not changes[0].is_exact:
        history = answer.matrix.histories[changes[0].axis]
        subjects = dict(zip(history.names, history.subjects, strict=True))
        yield from capped([f"It may be {shown(name)}: {subjects[name]}" for name in changes[0].suspects])
    if change := next((each for each in changes if each.cause), None):
        yield f"{answer.prefix(change.row)}Cause: {change.cause}"
