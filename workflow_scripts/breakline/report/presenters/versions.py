"""The versions that brought and cured a failure, in words and figures."""

from collections.abc import Collection, Iterator, Sequence

from breakline.engine.answers.answer import Answer
from breakline.kinds.versions.changes import changes_by_row, latest_stretch
from breakline.kinds.versions.inquiry import Versions
from breakline.model.findings import VersionChange
from breakline.model.outcomes import Outcome
from breakline.report.presenter import Claim, NamedFailure, Presenter
from breakline.report.words.boundaries import boundaries_claim, boundary_lines
from breakline.report.words.wording import VERBS, capped, case_words, shown
from breakline.text import clipped

_MOST_SUSPECTS = 4
_LONGEST_SUBJECT, _LONGEST_MESSAGE = 72, 50
_OPENINGS = {  # The keys tell whether it is a fix, and whether the limit moved only a little.
    (False, False): "first bad:",
    (True, False): "fixed in",
    (False, True): "the limit falls in",
    (True, True): "the limit rises in",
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
    """Word the changes of one row."""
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
        how += f"; a good one fails too, by {case_words(larger)}"
    sentence = f"{_listed(latest)} ({how})"
    return f"{sentence}; before that, {_listed(earlier)}" if earlier else sentence


def version_claims(answer: Answer) -> Iterator[Claim]:
    for changes in changes_by_row(answer.inquiry.version_changes):
        yield Claim(versions_words(changes), [changes[0].row])


def version_details(answer: Answer) -> Iterator[str]:
    changes = answer.inquiry.version_changes
    if changes and changes[0].subject and not changes[0].is_exact:
        history = answer.matrix.histories[changes[0].axis]
        subjects = dict(zip(history.names, history.subjects, strict=True))
        yield from capped([f"It may be {shown(name)}: {subjects[name]}" for name in changes[0].suspects])
    if change := next((each for each in changes if each.cause), None):
        yield f"{answer.prefix(change.row)}Cause: {change.cause}"


class VersionsPresenter(Presenter[Versions]):
    figures = ("trials:versions",)

    def claims(self) -> Iterator[Claim]:
        yield from version_claims(self.answer)
        for row in self.inquiry.rows:
            line = row.thresholds()[0]
            if line.outcome and line.outcome.is_failure and not row.changes():
                yield boundaries_claim([line])._replace(rows=[line.row])

    def details(self) -> Iterator[str]:
        return version_details(self.answer)

    def row_lines(self, told: Collection[str]) -> Iterator[str]:
        return boundary_lines(self.answer, told)

    def named_failures(self) -> list[NamedFailure] | None:
        found = []
        for changes in changes_by_row(self.inquiry.version_changes):
            change = latest_stretch(changes)[0]
            good = change.version if change.is_fix else change.before[-1]
            versions = {str(each): each for each in self.matrix.ranges(change.row)[change.axis].ends()}
            found.append(
                NamedFailure(change.trial_id, change.row | change.at | {change.axis: versions[good]})
            )
        return found or None
