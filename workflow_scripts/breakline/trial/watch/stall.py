"""How long a node's processes have been without progress."""

import time
from collections.abc import Collection, Mapping

from breakline.trial.watch.spin import SpinWatch

CHECK_INTERVAL = 0.45
_LONGEST_GLANCE = 1.3
_MEMORY_STEP = 64 * 1024
_IDLE_SHARE = 0.01  # of one core; timers and heartbeats use less
_CPU_RESOLUTION = 0.025


class StallWatch:
    """Progress is I/O, a change of memory or processes, GPU work, or CPU time outside a wait loop."""

    def __init__(self, limit: float) -> None:
        # While one process is known to work, it alone is watched, and this seldom.
        self._glance = min(limit / 5, _LONGEST_GLANCE)
        self.spinning = False
        self._since = self._checked = self._idle_since = time.monotonic()
        self._next_check = 0.0
        self._state: tuple[object, ...] = ()
        self._memory = 0
        self._cpu: Mapping[int, float] = {}
        self._watches: dict[int, SpinWatch] = {}
        self._watching_all = False
        self._limit, self._flush_due, self._flush_pause = limit, 0.0, CHECK_INTERVAL

    def update(
        self, cpu: Mapping[int, float], io: int, memory: int, gpu_busy: bool, may_spin: Collection[int]
    ) -> float:
        """Seconds for which there is proof of no progress."""
        now = time.monotonic()
        state = (frozenset(cpu), io)
        if state != self._state or abs(memory - self._memory) >= _MEMORY_STEP or gpu_busy:
            self._state, self._memory = state, memory
            self._progress(now, cpu)
            self._watches = {}
        elif now >= self._next_check:
            start = time.thread_time()
            self._check_cpu(now, cpu, may_spin)
            # Looking into a huge process is slow, so it is done rarely while that process works.
            pause = max(self._glance, 60 * (time.thread_time() - start - 0.01))
            pause = 0 if self._watching_all or not self._watches else pause
            self._next_check = now + max(CHECK_INTERVAL, pause)
        return self._checked - self._since

    def _progress(self, now: float, cpu: Mapping[int, float]) -> None:
        self._since = self._checked = self._idle_since = now
        self._cpu, self._watching_all, self.spinning = cpu, False, False

    def _check_cpu(self, now: float, cpu: Mapping[int, float], may_spin: Collection[int]) -> None:
        floor = max(_CPU_RESOLUTION, _IDLE_SHARE * (now - self._idle_since))
        busy = [pid for pid, used in cpu.items() if used - self._cpu.get(pid, 0) > floor]
        if not busy:
            self._checked = now
            if now - self._idle_since > 10:  # a long idle spell must not hide the work that follows it
                self._cpu, self._idle_since = cpu, now
            return
        if any(pid not in may_spin for pid in busy):
            self._progress(now, cpu)
            self._watches = {}
            return
        worker = next(
            (pid for pid in busy if pid in self._watches and not self._watches[pid].only_spun()), None
        )
        if worker:  # one working process is proof enough, so watch only that one
            self._progress(now, cpu)
            self._watches = {worker: SpinWatch(worker, flush=False)}
            return
        if not self._watches or (not self._watching_all and now < self._flush_due):
            # A flush slows the program, so a glance without one goes first.
            self._progress(now, cpu)
            self._watches = {pid: SpinWatch(pid, flush=False) for pid in may_spin}
            return
        if self._watching_all and all(pid in self._watches for pid in busy):
            self._checked, self._cpu, self._idle_since, self.spinning = now, cpu, now, True
        else:
            # The one that worked has spun since the last glance; the rest were not seen meanwhile.
            unseen = min(self._glance, now - self._since) if self._watches and not self._watching_all else 0
            self._progress(now, cpu)
            self._since -= unseen
            self._flush_pause = min(2 * self._flush_pause, self._limit)
            self._flush_due = now + self._flush_pause
        self._watches = {pid: SpinWatch(pid, flush=True) for pid in may_spin}
        self._watching_all = True
