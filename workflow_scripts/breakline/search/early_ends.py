"""Ends a trial that has run well beyond the time by which failures strike. Such a trial only steers."""

from collections.abc import Sequence
from dataclasses import replace

from breakline import tuning
from breakline.model.boundaries import Observation
from breakline.model.outcomes import Outcome

_STRIKE = (Outcome.CRASH, Outcome.ERROR, Outcome.OOM, Outcome.HANG)
_LONG_PASS, _SHARE_FOR_A_LOOK = 30, 0.1  # After a pass of so many seconds, the top gets a short look.


def _failures(seen: Sequence[Observation]) -> list[Observation]:
    return [each for each in seen if each.outcome.is_failure]


def may_steer(seen: Sequence[Observation]) -> bool:
    """Tell whether all failures strike while it runs, and lie above all passes."""
    failures = _failures(seen)
    if not failures or any(each.outcome not in _STRIKE for each in failures):
        return False
    passes = [each for each in seen if each.outcome is Outcome.PASS]
    refused = {each.value for each in seen if each.outcome is Outcome.SKIPPED}
    if any(each.ended_early and each.value in refused for each in passes):
        return False  # The program refuses values only late.
    return bool(passes) and max(each.value for each in passes) < min(each.value for each in failures)


def steering(seen: Sequence[Observation]) -> Sequence[Observation]:
    """Return the trials to go by. Those that were ended early count only while the failures bear them out."""
    if not any(each.ended_early for each in seen):
        return seen
    first = next((at for at, each in enumerate(seen) if each.outcome.is_failure), len(seen))
    later = [each for at, each in enumerate(seen) if at > first or not each.ended_early]
    if may_steer(later):
        return later
    # Once they have misled, no further trial is ended early.
    has_misled = any(each.ended_early for each in later)
    return [replace(each, forbids_early_ends=has_misled) for each in later if not each.ended_early]


def seconds_by_which_it_fails(seen: Sequence[Observation]) -> float | None:
    """A failure may come later at a larger value, so the slowest near the threshold counts."""
    if not may_steer(seen) or any(each.forbids_early_ends for each in seen):
        return None
    failures = sorted(_failures(seen), key=lambda each: each.value)
    nearest = [each for each in failures if each.value <= failures[0].value + abs(failures[0].value)]
    return tuning.TIMES_A_FAILURE * max(each.seconds for each in nearest) + tuning.SECONDS_TO_START


def seconds_for_a_look(seen: Sequence[Observation]) -> float | None:
    """Where even the smallest value takes long, the largest may show the failure for far less."""
    if len(seen) == 1 and seen[0].outcome is Outcome.PASS and seen[0].seconds >= _LONG_PASS:
        return max(_SHARE_FOR_A_LOOK * seen[0].seconds, 2 * tuning.SECONDS_TO_START)
    return None
