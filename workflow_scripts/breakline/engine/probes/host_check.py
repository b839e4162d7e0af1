"""Before a boundary on a cluster stands, its failure runs on other hosts."""

from dataclasses import replace

from breakline.engine.probes.probing import Probing, Sides, failures_at
from breakline.kinds.inquiry import Inquiry
from breakline.model.boundaries import Status
from breakline.model.records import Purpose
from breakline.store.measured import Measured
from breakline.study.trials import Trial

_MOST_CHECKS = 30
_MOST_FAILURES = 6  # So many runs may fail on other hosts, while some host has still taken part in all.


def failures_to_check(inquiry: Inquiry) -> list[Measured]:
    """Return those on a cluster that the answer rests on."""
    store, matrix = inquiry.store, inquiry.matrix
    if matrix.fewest_places or not any(each.start.on for each in store.latest):
        return []
    checked = [Status.FOUND, Status.BAND, *([Status.ALL_FAIL] if matrix.free_axes else [])]
    lines = (line for line in inquiry.thresholds if line.status in checked)
    return [failing for _, failing in failures_at(store, lines) if failing.start.on]


class HostCheck(Probing):
    purpose = Purpose.OTHER_HOSTS

    def _failures(self, inquiry: Inquiry) -> list[Sides]:
        return [Sides(each) for each in failures_to_check(inquiry)]

    def _next(self, sides: Sides) -> Trial | None:
        store, failing = self._store, sides.failing
        # A bad host is taken out before further boundaries are checked.
        of_its_row = self._by_row[store.row_key(failing.values)]
        if any(store.host_doubt(each.failing).culprit for each in of_its_row):
            return None
        checks, doubt = store.on_other_hosts(failing.key), store.host_doubt(failing)
        most = _MOST_CHECKS if doubt.passed_elsewhere else _MOST_FAILURES
        # What Slurm would not grant in an earlier run it may grant now.
        misses = [each for each in checks if each.run == self._run and not each.outcome.is_evidence]
        retried = sum(each.diagnosis.retry for each in misses)
        if sum(each.outcome.is_evidence for each in checks) >= most or retried > self._config.retries:
            return None
        refused = [each.start.probe for each in misses if each.start.probe and not each.diagnosis.retry]
        place = doubt.next_place(min((len(each.avoided) // 2 for each in refused), default=len(doubt.common)))
        return replace(failing.trial, probe=place) if place else None
