"""Which value to try next."""

from collections.abc import Sequence

from breakline.search.evidence import Evidence
from breakline.search.model import Hints, Observation, Space
from breakline.search.planner import plan


def most_trials(hints: Hints) -> int:
    """No search asks for more trials than this, whatever the program does."""
    return 600 + 8 * hints.repeats


def next_value(space: Space, seen: Sequence[Observation], hints: Hints) -> int | None:
    """The value to try after the trials `seen`, or None when the search is over.

    It depends on nothing but its arguments, so a search resumes from its journal.
    """
    evidence = Evidence(space, seen)
    step = plan(evidence, hints)
    return evidence.value(step) if isinstance(step, int) and evidence.trials < most_trials(hints) else None
