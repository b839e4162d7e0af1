"""Trials in the order of time, to tell whether the program stopped working whatever its values."""

import math
from dataclasses import dataclass

from breakline.store.measured import Measured
from breakline.text import describe_row

_FALSE_ALARM = 1e-4  # for each run of failures that is looked into
_FEWEST_CONTROLS = 3
_SUSPICIOUS_RUN = 12  # failures in a row; fewer will do if one of them had passed


@dataclass(frozen=True)
class Outage:
    """From one trial on every run failed, controls included."""

    after: Measured  # the last trial that counts
    number: int  # of that trial, from 1
    first: Measured  # the first that does not

    def __str__(self) -> str:
        last = f"{describe_row(self.after.values)}; id {self.after.id}"
        return (
            f"it stopped working after trial {self.number} ({last}): "
            f"from then on every run failed, also at values that had passed ({self.first.diagnosis})"
        )


class Timeline:
    """A control is a trial that has passed, run again. Only controls that fail prove an outage."""

    def __init__(self, *, latest_first: bool) -> None:
        """The latest passes are likeliest to share what broke; the earliest are the safest from a race."""
        self._latest_first = latest_first
        self._passed: dict[str, Measured] = {}
        self._doubted = set[str]()
        self._runs = self._relapses = 0  # of trials that had passed
        self._before: tuple[Measured, int] | None = None  # the last pass, and its number
        self._count = 0
        self.failures: list[Measured] = []  # since then
        self.outage: Outage | None = None  # one that has not ended

    def add(self, trial: Measured) -> list[Measured]:
        """Return the trials that turn out to say nothing of their values."""
        if trial.end.ended_early and not self.outage:
            self.failures = []  # The program still starts.
        if not trial.outcome.is_evidence:
            return []
        self._count += 1
        if trial.ran_through:
            failed = [each.start.key for each in self.failures if not self.outage]
            relapses = sum(key in self._passed for key in failed)
            self._relapses, self._runs = self._relapses + relapses, self._runs + relapses + 1
            self._doubted.update(failed)
            self._passed[trial.start.key], self._before = trial, (trial, self._count)
            self.failures, self.outage = [], None
            return []
        self.failures.append(trial)
        if self.outage:
            return [trial]
        if not trial.start.is_control or not self._before or len(self._controls()) < self._controls_needed():
            return []
        # A crash that left a lock file behind is itself evidence.
        of_controls = [each.failure for each in self._controls()]
        start = next(index for index, each in enumerate(self.failures) if each.failure.is_among(of_controls))
        after = self.failures[start - 1] if start else self._before[0]
        self.outage = Outage(after, self._before[1] + start, self.failures[start])
        return self.failures[start:]

    def _controls(self) -> list[Measured]:
        return [each for each in self.failures if each.start.is_control]

    def _controls_needed(self) -> int:
        chance = (self._relapses + 1) / (self._runs + 2)
        return max(math.ceil(math.log(_FALSE_ALARM) / math.log(chance)), _FEWEST_CONTROLS)

    def is_suspicious(self, *, by_length: bool) -> bool:
        if len(self.failures) < _FEWEST_CONTROLS:
            return bool(self._controls())
        relapsed = any(each.start.key in self._passed for each in self.failures)
        return relapsed or (by_length and len(self.failures) >= _SUSPICIOUS_RUN)

    def control(self, run: str) -> Measured | None:
        """Return the trial to run again if failures came last. Each run asks once if an outage is over."""
        if not self.failures or not self._passed or (self.outage and self._controls()[-1].run == run):
            return None
        passes = list(self._passed.values())
        safe = [each for each in passes if each.key not in self._doubted] or passes
        choices = (safe[::-1] if self._latest_first else safe)[:_FEWEST_CONTROLS]
        return choices[len(self._controls()) % len(choices)]
