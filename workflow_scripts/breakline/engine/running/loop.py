"""The loop: ask what a row lacks, run it, and record it."""

import itertools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Protocol

from breakline.engine.running.budget import Meter
from breakline.engine.running.pending import Pending
from breakline.locks import locked
from breakline.model.boundaries import Row
from breakline.model.records import End, Prior, Record, Start
from breakline.store.journal import Journal
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.study.trials import Trial
from breakline.trial.runner import Attempt

_GRACE = 0.5  # of a trial's own duration
_LEAST_PAUSE, _MOST_PAUSE = 0.02, 10


class SharedSearch:
    """Jobs that run one search side by side share nothing but the journals, and may come and go."""

    def __init__(self, store: Store, journal: Journal, folder: Path, may_go_on: Callable[[], bool]) -> None:
        """Take turns by a lock in `folder`."""
        self._store, self._journal, self._folder, self._may_go_on = store, journal, folder, may_go_on

    @contextmanager
    def turn(self) -> Iterator[None]:
        """One job at a time reads what the others run, and records the start of its own trial."""
        with locked(self._folder, "turn"):
            self._store.refresh()
            yield

    def await_stragglers(self, own: Measured) -> None:
        """A value that is chosen before the results beside it are in tells far less."""
        self._journal.sync()
        self._store.refresh()
        grace = _GRACE * own.seconds
        # A trial that started much later than this one cannot be expected to end in that time.
        running = self._store.running_in(own.values)
        beside = {start.id for start in running if start.started < own.start.started + grace}
        self._await(lambda: beside.isdisjoint(self._running(own.values)), grace)

    def await_news(self, row: Row) -> bool:
        """Wait until another job's trial of this row ends. Return False if there is none."""
        beside = self._running(row)
        return bool(beside) and self._await(lambda: not beside <= self._running(row), math.inf)

    def _running(self, row: Row) -> set[str]:
        return {start.id for start in self._store.running_in(row)}

    def _await(self, holds: Callable[[], bool], seconds: float) -> bool:
        began = time.monotonic()
        while not holds():
            if (waited := time.monotonic() - began) >= seconds or not self._may_go_on():
                return False
            time.sleep(min(max(waited / 10, _LEAST_PAUSE), _MOST_PAUSE))
            self._store.refresh()
        return True


class Runner(Protocol):
    def admits(self, trial: Trial) -> bool:
        """Tell whether it can run here and now. If not, its row waits for a later round."""

    def prepare(self, trial: Trial, start: Start) -> Attempt: ...


class Loop:
    """With a journal, trials run one at a time, and a search may be `shared` with other jobs."""

    def __init__(
        self,
        pending: Pending,
        runner: Runner,
        journal: Journal | None,
        shared: SharedSearch | None = None,
        meter: Meter | None = None,
    ) -> None:
        self._meter = meter or Meter(pending.store)
        self._pending, self._store, self._runner = pending, pending.store, runner
        self._journal, self._shared = journal, shared
        self._numbers = itertools.count(1)
        self._written, self._finished = set[str](), 0
        self._stopped = set[int]()  # positions of the rows that met a fault

    def run(self, positions: Sequence[int]) -> Iterator[Measured]:
        """Go once over these rows, and yield each trial once it is recorded."""
        yield from self._run_all(partial(self._controls, is_last=False))
        while True:
            before = self._finished
            for position in (position for position in positions if position not in self._stopped):
                yield from self._run_row(position)
            yield from self._run_all(partial(self._controls, is_last=True))
            # A rule that a late row showed, or a control that failed, gives earlier searches more to do.
            if not self._store.matrix.free_axes or self._finished == before:
                return

    def _controls(self, *, is_last: bool) -> list[Trial]:
        return list(filter(None, [self._pending.control(is_last=is_last)]))

    def _run_row(self, position: int) -> Iterator[Measured]:
        pending, row = self._pending, self._pending.row(position)
        yield from self._run_all(partial(pending.next_trials, position, row), row.row, row.prior)
        if not pending.probing and any(map(pending.stops_row, self._store.history(row.row)[-1:])):
            self._stopped.add(position)

    def _run_all(
        self, ask: Callable[[], list[Trial]], row: Row | None = None, prior: Prior | None = None
    ) -> Iterator[Measured]:
        while True:
            with self._shared.turn() if self._shared else nullcontext():
                wanted = ask()
                trials = list(filter(self._runner.admits, wanted))[: 1 if self._journal else None]
                trials = self._meter.affordable(trials)
                attempts = [self._begin(trial, prior) for trial in trials]
            if not attempts:
                if self._shared and not wanted and row is not None and self._shared.await_news(row):
                    continue
                return
            finished = list(map(self._finish, trials, attempts, _results(attempts)))
            yield from finished
            if any(map(self._pending.stops_row, finished)):
                return  # a fault is tried again in the next round, which may get other nodes
            if self._shared:
                self._shared.await_stragglers(finished[0])

    def _begin(self, trial: Trial, prior: Prior | None) -> Attempt:
        journal, now = self._journal, round(time.time(), 4)
        name = f"{journal.tag if journal else self._pending.run}-{next(self._numbers)}"
        stamp, nodes, gpus = self._store.stamps.current, trial.shape.nodes, trial.shape.gpus
        start = Start(name, trial.key, trial.values, now, prior=prior, inputs={}, probe=trial.probe)
        start = replace(start, stamp=stamp, nodes=nodes, gpus=gpus)
        attempt = self._runner.prepare(trial, start)
        self._meter.note_preparation(time.time() - now)
        self._note_fingerprints(attempt)
        if journal:
            journal.write(attempt.start)
            if self._shared or trial.shape.nodes > 1 or trial.settings.limits.time > 600:
                journal.sync()  # so that others see it, also if it takes its node down
        return attempt

    def _note_fingerprints(self, attempt: Attempt) -> None:
        for each in (each for each in attempt.fingerprints if each.id not in self._written):
            self._written.add(each.id)
            self._store.fingerprints[each.id] = each
            if self._journal:
                self._journal.write(each)

    def _finish(self, trial: Trial, attempt: Attempt, result: tuple[End, str]) -> Measured:
        end, log = result
        self._finished += 1
        self._note_fingerprints(attempt)
        if self._journal:
            end = self._journal.finish(attempt.start, end, log)
        record = Record(self._pending.run, attempt.start, end)
        self._meter.note_recorded(self._store.spending.add_trial(record, trial))
        self.record_overhead()
        return self._store.add(record, trial, log)

    def record_overhead(self, *, is_last: bool = False) -> None:
        if self._journal and (overhead := self._meter.take_overhead(is_last=is_last)):
            self._journal.write(overhead)
            self._store.spending.add(self._pending.run, overhead)


def _results(attempts: list[Attempt]) -> list[tuple[End, str]]:
    if len(attempts) == 1:
        return [attempts[0].run()]
    with ThreadPoolExecutor(len(attempts)) as pool:
        return list(pool.map(lambda attempt: attempt.run(), attempts))
