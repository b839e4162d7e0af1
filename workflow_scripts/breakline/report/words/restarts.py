"""What a run from a failed trial's restart files has shown."""

from breakline.store.measured import Measured
from breakline.units import format_count, format_seconds

_SOON = 0.5  # A restart that fails within this share of the first run's time has failed at once.
_LONG = 5  # In a run of fewer seconds, starting up may take most of the time.
_BY_AGE = "so the failure follows the age of the process, as a leak does, or is a matter of chance"
_BY_STEP = "so the failure follows the simulation's step"


def restart_words(trial: Measured) -> str:
    """Return one sentence, or nothing if the trial was not resumed."""
    if not (again := trial.end.restart) or not again.file:
        return ""
    opening, first, then = f"Resumed from {again.file}, it", again.first_step, again.last_step
    after = format_seconds(round(again.seconds, 1))
    if again.passed:
        return f"{opening} runs to its end, {_BY_AGE}"
    if not again.fails_alike:
        return f"{opening} fails in another way, which tells nothing of this failure"
    if first and then and again.has_skipped_steps and then > first:
        return f"{opening} gets past step {format_count(first)} and fails at {format_count(then)}, {_BY_AGE}"
    if first and first == then and again.has_skipped_steps:
        return f"{opening} fails again at step {format_count(first)}, {_BY_STEP}"
    if trial.seconds > _LONG and again.seconds < _SOON * trial.seconds:
        return f"{opening} fails again after only {after}, {_BY_STEP}"
    return f"{opening} fails again after {after}; its log does not show whether at the same step"
