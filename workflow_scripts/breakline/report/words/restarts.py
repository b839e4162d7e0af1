"""What a run from a failed trial's restart files has shown."""

from breakline.store.measured import Measured
from breakline.units import format_count, format_seconds

_SOON = 0.5  # A restart that fails within this share of the first run's time has failed at once.


def restart_words(trial: Measured) -> str:
    if not (again := trial.end.restart) or not again.file:
        return ""
    opening, first, then = f"Resumed from {again.file}, it", again.first_step, again.last_step
    of_the_age = "so the failure follows the age of the process, as a leak does, or is a matter of chance"
    if again.passed:
        return f"{opening} runs to its end, {of_the_age}"
    if not again.fails_alike:
        return f"{opening} fails in another way, which tells nothing of this failure"
    if first is not None and then is not None and then > first:
        return (
            f"{opening} gets past step {format_count(first)} and fails at {format_count(then)}, {of_the_age}"
        )
    after = format_seconds(round(again.seconds, 1))
    if again.seconds < _SOON * trial.seconds or (first == then is not None and again.has_skipped_steps):
        where = (
            f"at step {format_count(first)}" if first == then is not None and first else f"after only {after}"
        )
        return f"{opening} fails again {where}, so the failure follows the simulation's step"
    return f"{opening} fails again after {after}; its log does not show whether at the same step"
