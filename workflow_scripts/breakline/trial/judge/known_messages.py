"""Finds the messages of messages.toml in a log."""

import re
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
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


class _Known(NamedTuple):
    harmless: str
    own_rank: list[str]
    ranks: list[str]
    crashed_ranks: list[str]
    killed_for_memory: list[str]
    exited_ranks: list[str]
    hosts_of_ranks: list[str]
    failed_hosts: list[str]
    lost_host: str
    cancelled: str
    task_failed: str
    launch_failed: str
    task_ended: str
    last_words: str
    launcher: str
    echo: str
    heading: str
    failed_itself: str
    complaint: str
    trouble: str
    rejection: str
    clash: str
    incidental: str
    message: list[_Message]


@cache
def regex(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.MULTILINE)


@cache
def known_patterns() -> _Known:
    known = tomllib.loads(Path(__file__).with_name("messages.toml").read_text())
    known["message"] = [_Message(**each | {"outcome": Outcome(each["outcome"])}) for each in known["message"]]
    return _Known(**known)


def citing(outcome: Outcome, match: re.Match[str], cause: str = "", retry: bool = False) -> Diagnosis:
    quoted = " ".join(line_around(match).split())[:LONGEST_QUOTE]
    line = match.string.count("\n", 0, match.start()) + 1
    return Diagnosis(outcome, f"{cause}: {quoted}" if cause else quoted, retry, line, quoted=quoted)


def _matches(message: _Message, log: str) -> Iterator[re.Match[str]]:
    for match in regex(message.pattern).finditer(log):
        is_retried = _RETRIED.match(log, match.end())
        if message.fatal or not (is_retried or regex(known_patterns().harmless).search(line_around(match))):
            yield match


@cache
def _lasting_faults() -> re.Pattern[str]:
    lasting = (each for each in known_patterns().message if each.retry and not each.if_first)
    return re.compile("|".join(each.pattern for each in lasting))


def always_counts(line: str) -> bool:
    """Tell whether it names a fault of the site that a job may outlive for a while."""
    return bool(_lasting_faults().search(line))


def _follows_own_failure(log: str, match: re.Match[str]) -> bool:
    """A rank that dies breaks its peers' connections, and a link that dies makes them abort or hang."""
    before, known = log[: log.rfind("\n", 0, match.start()) + 1], known_patterns()
    failures = (each for each in known.message if each.outcome in (Outcome.CRASH, Outcome.OOM, Outcome.HANG))
    return bool(regex(known.failed_itself).search(before)) or any(
        any(_matches(each, before)) for each in failures
    )


def known_messages(log: str) -> Iterator[tuple[_Message, re.Match[str]]]:
    """In the order of messages.toml, which puts the most specific first."""
    log = _QUOTED_SOURCE.sub(r"\1", log)
    for message in known_patterns().message if log else ():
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
