"""The errors that users are meant to see."""

from collections.abc import Iterable
from difflib import get_close_matches

from breakline.model.outcomes import Diagnosis, Outcome


class UserError(Exception):
    """The user can mend this. It is shown as a message, never as a traceback."""


class Unavailable(Exception):
    """A row cannot run here. It is `skipped`, unless something failed that should have worked."""

    def __init__(self, cause: str, outcome: Outcome = Outcome.SKIPPED, *, is_lasting: bool = False) -> None:
        """It `is_lasting` if it is the program's own doing, so that a later run need not ask again."""
        super().__init__(cause)
        self.diagnosis, self.is_lasting = Diagnosis(outcome, cause), is_lasting


def suggestion(word: str, known: Iterable[str]) -> str:
    choices = sorted(known)
    close = get_close_matches(word.lower(), choices, n=1) or get_close_matches(word, choices, n=1)
    if close:
        return f"did you mean '{close[0]}'?"
    return f"choose from: {', '.join(choices)}" if choices else "none is defined"
