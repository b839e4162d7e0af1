"""The interface of each reason to run trials again."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from breakline.model.boundaries import Row
from breakline.model.records import Purpose
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.study.schema import Config
from breakline.study.trials import Trial


class Probing(ABC):
    purpose: Purpose

    def __init__(self, store: Store, run: str, config: Config) -> None:
        self._store, self._run, self._retries = store, run, config.retries

    @abstractmethod
    def wanted(self, row: Row) -> list[Trial]:
        """Return the probes that this row still needs."""

    def _is_given_up(self, runs: Sequence[Measured]) -> bool:
        """What could not be had in an earlier run of the workflow may be there now."""
        misses = [each for each in runs if each.run == self._run and not each.outcome.is_evidence]
        return bool(misses) and (not misses[-1].diagnosis.retry or len(misses) > self._retries)
