"""The one error that users are meant to see."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """Something that the user can mend. It is shown as a message, never as a traceback."""


def suggestion(word: str, known: Iterable[str]) -> str:
    choices = sorted(known)
    close = get_close_matches(word.lower(), choices, n=1) or get_close_matches(word, choices, n=1)
    if close:
        return f"did you mean '{close[0]}'?"
    return f"choose from: {', '.join(choices)}" if choices else "none is defined"
