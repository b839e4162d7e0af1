"""Jobs that run one search side by side. They share nothing but the journals, and may come and go."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from breakline.locks import locked
from breakline.model.boundaries import Row
from breakline.store.journal import Journal
from breakline.store.measured import Measured
from breakline.store.store import Store

_GRACE = 0.5  # of a trial's own duration
_LEAST_PAUSE, _MOST_PAUSE = 0.02, 10


class SharedSearch:
    def __init__(self, store: Store, journal: Journal, folder: Path, may_go_on: Callable[[], bool]) -> None:
        """`folder` holds the lock."""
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
        beside = self._running(own.values)
        self._await(lambda: beside.isdisjoint(self._running(own.values)), _GRACE * own.seconds)

    def await_news(self, row: Row) -> bool:
        """Until another job's trial of this row ends. False if there is none."""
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
