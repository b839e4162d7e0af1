"""Finds the messages of messages.toml in a log."""

import re
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

from breakline.model.outcomes import Diagnosis, Outcome
from breakline.trial.watch.output import line_around

LONGEST_QUOTE = 400
_QUOTED_SOURCE = re.compile(r'^(\s*File ".*", line \d+.*\n) {4}.*', re.MULTILINE)
_RETRIED = re.compile(r".*\n.*\b[Rr]etrying\b")


class _Message(NamedTuple):
    outcome: Outcome
    cause: str
    pattern: str
    retry: bool = False
    fatal: bool = False
    by_the_job: bool = False
    ends_step: bool = False
    if_first: bool = False
    is_banner: bool = False


@cache
def regex(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.MULTILINE)


@cache
def known() -> SimpleNamespace:
    """Return the entries of messages.toml by their names, with the patterns compiled."""
    entries = tomllib.loads(Path(__file__).with_name("messages.toml").read_text())
    messages = [_Message(**each | {"outcome": Outcome(each["outcome"])}) for each in entries.pop("message")]
    for name, entry in entries.items():
        entries[name] = regex(entry) if isinstance(entry, str) else list(map(regex, entry))
    return SimpleNamespace(messages=messages, **entries)


def line_of(match: re.Match[str]) -> int:
    return match.string.count("\n", 0, match.start()) + 1


def citing(outcome: Outcome, match: re.Match[str], cause: str = "", retry: bool = False) -> Diagnosis:
    quoted = " ".join(line_around(match).split())[:LONGEST_QUOTE]
    return Diagnosis(outcome, f"{cause}: {quoted}" if cause else quoted, retry, line_of(match), quoted=quoted)


def _matches(message: _Message, log: str) -> Iterator[re.Match[str]]:
    for match in regex(message.pattern).finditer(log):
        is_retried = _RETRIED.match(log, match.end())
        if message.fatal or not (is_retried or known().harmless.search(line_around(match))):
            yield match


@cache
def _lasting_faults() -> re.Pattern[str]:
    lasting = (each for each in known().messages if each.retry and not each.if_first)
    return re.compile("|".join(each.pattern for each in lasting))


def always_counts(line: str) -> bool:
    """Tell whether it names a fault of the site that a job may outlive for a while."""
    return bool(_lasting_faults().search(line))


def _follows_own_failure(log: str, match: re.Match[str]) -> bool:
    """A rank that dies breaks its peers' connections, and a link that dies makes them abort or hang."""
    before = log[: log.rfind("\n", 0, match.start()) + 1]
    failures = (
        each for each in known().messages if each.outcome in (Outcome.CRASH, Outcome.OOM, Outcome.HANG)
    )
    return bool(known().failed_itself.search(before)) or any(any(_matches(each, before)) for each in failures)


def known_messages(log: str) -> Iterator[tuple[_Message, re.Match[str]]]:
    """Yield them in the order of messages.toml, which puts the most specific first."""
    log = _QUOTED_SOURCE.sub(r"\1", log)
    if not log:
        return
    for message in known().messages:
        for match in _matches(message, log):
            if message.if_first and _follows_own_failure(log, match):
                break
            yield message, match


def first_of(found: Iterable[tuple[_Message, re.Match[str]]]) -> Diagnosis | None:
    """A launcher's banner is not the program's own word, so nothing counts as quoted then."""
    for message, match in found:
        diagnosis = citing(message.outcome, match, message.cause, message.retry)
        return replace(diagnosis, quoted="") if message.is_banner else diagnosis
    return None


def passing_fault_in(log: str) -> Diagnosis | None:
    return first_of(found for found in known_messages(log) if found[0].retry)


def was_killed_by_its_job(log: str) -> bool:
    return any(message.by_the_job for message, _ in known_messages(log))
