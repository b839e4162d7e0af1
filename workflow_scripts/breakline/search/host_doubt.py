"""Whether a failure follows a host, going by the runs of one trial on various hosts."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from breakline.hostlists import host_order
from breakline.model.records import Probe, Purpose

_MOST_RISK = 0.01
_FAILURES_TO_SHOW = 6


class Sighting(NamedTuple):
    hosts: frozenset[str]
    failed: bool


class HostDoubt:
    def __init__(self, runs: Sequence[Sighting]) -> None:
        self._runs, failing = runs, [each.hosts for each in runs if each.failed]
        # Those that took part in every failure. Without any, no single host can be its cause.
        self.common = frozenset.intersection(*failing) if failing else frozenset[str]()
        self._most_hosts = max(map(len, failing), default=0)

    @property
    def passed_elsewhere(self) -> bool:
        return any(not each.failed and not self.common <= each.hosts for each in self._runs)

    @cached_property
    def _suspected(self) -> list[str]:
        """Return the hosts of the fewest passes. The last come first, as a search adds them last."""
        passes = {
            host: sum(host in each.hosts and not each.failed for each in self._runs) for host in self.common
        }
        fewest = (host for host in passes if passes[host] == min(passes.values()))
        return sorted(fewest, key=host_order, reverse=True)

    def counts(self, host: str, *, with_it: bool) -> tuple[int, int]:
        """Count the failures and the runs with a host, or without it."""
        own = [each.failed for each in self._runs if (host in each.hosts) == with_it]
        return sum(own), len(own)

    @cached_property
    def culprit(self) -> str | None:
        """Name the suspected host if all failures would hardly fall on its runs by chance."""
        if len(self._suspected) != 1:
            return None
        (host,) = self._suspected
        failures, runs = self.counts(host, with_it=True)
        chance = math.comb(runs, failures) / math.comb(len(self._runs), failures)
        return host if chance * self._most_hosts <= _MOST_RISK else None

    def _filled(self, hosts: Sequence[str]) -> tuple[str, ...]:
        """Fill the list with hosts that it has run on, since not every Slurm adds to a short one."""
        others = {host for each in self._runs for host in each.hosts} - set(self._suspected)
        return (*hosts, *sorted(others, key=host_order))[: self._most_hosts]

    def next_place(self, most_avoided: int) -> Probe | None:
        """Say where to run next, unless it is settled or the site has no other hosts."""
        if not self.common or self.culprit or not most_avoided:
            return None
        suspected = tuple(self._suspected)
        if not self.passed_elsewhere:
            return Probe(Purpose.OTHER_HOSTS, avoided=suspected[:most_avoided])
        if len(suspected) > 1:
            half = min(len(suspected) // 2, most_avoided)
            return Probe(
                Purpose.OTHER_HOSTS, avoided=suspected[:half], required=self._filled(suspected[half:])
            )
        # In long stretches, since each change of hosts takes a new job.
        passes, (failures, _) = (
            self.counts(suspected[0], with_it=False)[1],
            self.counts(suspected[0], with_it=True),
        )
        if passes >= _FAILURES_TO_SHOW - 1 and failures < max(passes, _FAILURES_TO_SHOW):
            return Probe(Purpose.OTHER_HOSTS, required=self._filled(suspected))
        return Probe(Purpose.OTHER_HOSTS, avoided=suspected)
