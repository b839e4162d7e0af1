"""Decides what runs next: a recheck before all else, then the rows' own trials, and then the other probes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import cast

from breakline.engine.probes.curing import Curing
from breakline.engine.probes.host_check import HostCheck
from breakline.engine.probes.probing import Probing
from breakline.engine.probes.recheck import Recheck
from breakline.engine.probes.under_tools import CrashStacks, Explaining
from breakline.engine.running.pending import Pending
from breakline.kinds.inquiry import Expectation
from breakline.model.records import Purpose, Ruling
from breakline.schedulers.protocol import Job
from breakline.store.standing import Standing
from breakline.store.store import Store
from breakline.study.schema import Config

PROBINGS: dict[Purpose, type[Probing]] = {
    each.purpose: each for each in (Recheck, HostCheck, Explaining, CrashStacks, Curing)
}


@dataclass(frozen=True)
class Planner:
    store: Store
    run: str
    config: Config
    expected: Mapping[int, Expectation]

    def pending(self, purpose: Purpose | None) -> Pending:
        probing = PROBINGS[purpose](self.store, self.run, self.config) if purpose else None
        return Pending(self.store, self.run, self.config.retries, self.expected, probing)

    def next_jobs(
        self, jobs_for: Callable[[Pending], list[Job]], note: Callable[[Ruling], None]
    ) -> tuple[Pending, list[Job]]:
        """A recheck that is over gets its ruling, which goes to `note`."""
        if self.store.not_counting[Standing.IN_DOUBT]:
            pending = self.pending(Purpose.RECHECK)
            recheck = cast(Recheck, pending.probing)
            if not recheck.is_over() and (jobs := jobs_for(pending)):
                return pending, jobs
            if ruling := recheck.ruling():
                note(ruling)
        purposes = [None, Purpose.OTHER_HOSTS]
        purposes += [Purpose.EXPLANATION] if self.config.explain else []
        purposes += (
            [Purpose.CRASH_STACK] if self.config.stacks and not self.store.matrix.study.restart else []
        )
        purposes.append(Purpose.WORKAROUND)
        for pending in map(self.pending, purposes):
            if jobs := jobs_for(pending):
                break
        return pending, jobs
