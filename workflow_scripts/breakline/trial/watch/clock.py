"""A trial's own time, without a slow launch or a suspension."""

import math
import time

_LONGEST_PASS = 1.5  # seconds for one pass of the supervisor's loop, beyond its own work
_USUAL_LAUNCH = 1


class Clock:
    def __init__(self) -> None:
        self.launched = self.ticked = time.monotonic()
        self._worked = time.process_time()
        self.suspended = 0.0
        self._launch_delay = 0.0

    def seconds(self, at_most_until: float = math.inf) -> float:
        """Up to the last tick, since we may have been stopped after it."""
        return max(min(self.ticked, at_most_until) - self.launched - self.suspended - self._launch_delay, 0)

    def tick(self, *, stopped: bool) -> bool:
        """Whether the time since the last tick was lost: the trial was `stopped`, or we ourselves were."""
        now, worked = time.monotonic(), time.process_time()
        gap = now - self.ticked - (worked - self._worked)
        self.ticked, self._worked = now, worked
        if lost := stopped or gap > _LONGEST_PASS:
            self.suspended += max(gap, 0)
        return lost

    def note_ranks_started(self) -> None:
        self._launch_delay = max(self.seconds() - _USUAL_LAUNCH, 0)
