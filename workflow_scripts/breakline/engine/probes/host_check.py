"""Before a boundary on a cluster stands, its failure runs on other hosts."""

from collections.abc import Iterator
from dataclasses import replace

from breakline.engine.probes.probing import Probing
from breakline.kinds.inquiry import Inquiry, inquiry_of
from breakline.model.boundaries import Row, Status, Value
from breakline.model.records import Purpose
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.study.schema import Config
from breakline.study.trials import Trial

_MOST_BOUNDARIES = 3  # of one row; a frontier may have hundreds
_MOST_CHECKS = 30
_MOST_FAILURES = 6  # on other hosts, while some host has still taken part in all
_CHECKED = (Status.FOUND, Status.BAND)


def failures_to_check(inquiry: Inquiry) -> Iterator[Measured]:
    """Those on a cluster that its answer rests on."""
    store, matrix = inquiry.store, inquiry.matrix
    if matrix.fewest_places or not any(each.start.on for each in store.latest):
        return
    by_row: dict[tuple[Value, ...], dict[str, Measured]] = {}
    for line in inquiry.thresholds:
        is_search_that_fails = line.status is Status.ALL_FAIL and matrix.free_axes
        if line.fails_at is None or not line.axis or not (line.status in _CHECKED or is_search_that_fails):
            continue
        values = line.row | {line.axis: line.fails_at}
        failures = (
            each for each in store.evidence(values) if each.values == values and each.outcome.is_failure
        )
        if failure := next((each for each in failures if each.start.on), None):
            by_row.setdefault(store.row_key(values), {})[failure.start.key] = failure
    for own in by_row.values():
        yield from list(own.values())[:_MOST_BOUNDARIES]


class HostCheck(Probing):
    purpose = Purpose.OTHER_HOSTS

    def __init__(self, store: Store, run: str, config: Config) -> None:
        super().__init__(store, run, config)
        self._failures: dict[tuple[Value, ...], list[Measured]] = {}
        for failure in failures_to_check(inquiry_of(store, run)):
            self._failures.setdefault(store.row_key(failure.values), []).append(failure)

    def _next(self, failure: Measured) -> Trial | None:
        checks, doubt = self._store.on_other_hosts(failure.start.key), self._store.host_doubt(failure)
        ran = [each for each in checks if each.outcome.is_evidence]
        if len(ran) >= (_MOST_CHECKS if doubt.passed_elsewhere else _MOST_FAILURES):
            return None
        # What Slurm would not grant in an earlier run it may grant now.
        misses = [each for each in checks if each.run == self._run and not each.outcome.is_evidence]
        if sum(each.diagnosis.retry for each in misses) > self._retries:
            return None
        refused = [each.start.probe for each in misses if each.start.probe and not each.diagnosis.retry]
        most_avoided = min((len(each.avoided) // 2 for each in refused), default=len(doubt.common))
        if not (place := doubt.next_place(most_avoided)):
            return None
        return replace(failure.trial, probe=place)

    def wanted(self, row: Row) -> list[Trial]:
        """One at a time, so that a bad host is known before further boundaries are checked."""
        failures = self._failures.get(self._store.row_key(row), [])
        if any(self._store.host_doubt(each).culprit for each in failures):
            return []
        return list(filter(None, map(self._next, failures)))[:1]
