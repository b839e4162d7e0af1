"""Trials that ran at one time and wrote to one folder may have failed only for each other's sake."""

import os
import time
from collections import defaultdict
from collections.abc import Sequence

from breakline.model.records import Stamp
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.text import clipped

_LONGEST_NAMES = 80


def doubt_about(store: Store, written: Sequence[str]) -> Stamp | None:
    """`written` are the files that trials have just left in the study's folder. A study is asked once."""
    if not written or any(each.of_side_by_side for each in store.stamps.every):
        return None
    trials = [each for each in store.trials() if each.outcome.is_evidence]
    if not _has_failed_beside_another(trials):
        return None
    verdicts = defaultdict[str, set[bool]](set)
    for each in trials:
        verdicts[each.start.key].add(each.ran_through)
    # A few runs cannot tell a clash from a race of the program's own.
    is_by_chance = any(len(each) > 1 for each in verdicts.values())
    names = clipped(", ".join(written), _LONGEST_NAMES)
    return Stamp(os.urandom(3).hex(), time.time(), names, is_by_chance, of_side_by_side=True)


def _has_failed_beside_another(trials: Sequence[Measured]) -> bool:
    last_end = last_end_of_a_failure = 0.0
    for each in sorted(trials, key=lambda each: each.start.started):
        began, has_failed = each.start.started, each.outcome.is_failure
        if began < (last_end if has_failed else last_end_of_a_failure):
            return True
        ended = began + (each.end.seconds or 0)
        last_end = max(last_end, ended)
        if has_failed:
            last_end_of_a_failure = max(last_end_of_a_failure, ended)
    return False
