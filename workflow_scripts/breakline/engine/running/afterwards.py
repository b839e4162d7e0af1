"""What runs once the rows have their answers, in this order."""

from collections.abc import Callable

from breakline.engine.examinations.wanted import CrashStacks, Explaining
from breakline.engine.rechecks.host_check import HostCheck
from breakline.engine.rechecks.recheck import Recheck
from breakline.engine.running.pending import Checks
from breakline.store.store import Store
from breakline.study.schema import Config

MakeChecks = Callable[[Store, str, int], Checks]  # from the store, the run and its retries
# A plan tells its jobs of them by name.
CHECKS: dict[str, MakeChecks] = {
    each.__name__: each for each in (Recheck, HostCheck, Explaining, CrashStacks)
}


def checks_afterwards(config: Config) -> list[MakeChecks]:
    wanted: list[MakeChecks] = [HostCheck]
    if config.explain:
        wanted.append(Explaining)
    if config.stacks:
        wanted.append(CrashStacks)
    return wanted
