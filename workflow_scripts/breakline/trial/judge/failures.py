"""Takes from a diagnosis what stays the same between two runs of one bug."""

import re
from functools import lru_cache
from pathlib import Path

from breakline.model.outcomes import Diagnosis, Outcome
from breakline.search.sameness import Failure
from breakline.trial.judge.known_messages import known

_BARE_EXCEPTION = re.compile(r"(?:Error|Exception):?$")
_EXCEPTION_TYPE = re.compile(r"\b\w+(?:Error|Exception)\b")
_CODE = re.compile(r"(?i)\b(?:(?:status|code|errno)[ :=(]{1,3}|error[ =(]{1,3})(-?\d{1,5})\b(?![.,]\d)")
_WITH_A_MESSAGE = (Outcome.ERROR, Outcome.CRASH)


def _without_incidentals(cause: str) -> str:
    return " ".join(known().incidental.sub("", cause).split())


def reads_like_rejection(diagnosis: Diagnosis) -> bool:
    if diagnosis.outcome is not Outcome.ERROR:
        return False
    return bool(known().rejection.search(diagnosis.cause))


def own_message(diagnosis: Diagnosis) -> str:
    """Return the program's words in an error, a crash or a hang, if they read like a complaint."""
    words = diagnosis.quoted
    is_complaint = " " in words and known().trouble.search(words)
    return words if is_complaint and diagnosis.outcome in (*_WITH_A_MESSAGE, Outcome.HANG) else ""


@lru_cache(maxsize=1024)
def failure_of(diagnosis: Diagnosis, places: frozenset[str], settings: tuple[str, ...]) -> Failure:
    """A message may quote the words of the `settings`, and is the same failure at others."""
    outcome, said = diagnosis.outcome, diagnosis.quoted
    if not (said or diagnosis.status or diagnosis.line):
        said = diagnosis.cause  # A Python function raised this, or the study's own demand was not met.
    words = re.sub(rf"\b(?:{'|'.join(map(re.escape, settings))})\b", "", said) if settings else said
    message = _without_incidentals(words)
    if outcome is Outcome.HANG:
        return Failure(outcome, places=places, is_named=diagnosis.by_pattern)
    if outcome is Outcome.WRONG and diagnosis.by_pattern:
        return Failure(outcome, message, is_named=True)
    if outcome is Outcome.INFRASTRUCTURE:
        return Failure(outcome, message)
    if outcome not in _WITH_A_MESSAGE:
        return Failure(outcome, is_named=diagnosis.by_pattern)
    exception = _EXCEPTION_TYPE.search(message)
    return Failure(
        outcome,
        message,
        exception=exception[0] if exception else "",
        codes=tuple(_CODE.findall(said)),
        status=diagnosis.status,
        # A bare `assert` has no words to tell it from others.
        raised_at=Path(diagnosis.place).name if _BARE_EXCEPTION.search(message) else "",
        is_rejection=reads_like_rejection(diagnosis),
        is_clash=bool(known().clash.search(words)),
        is_named=diagnosis.by_pattern,
    )
