"""How long a trial without a stall limit may stand idle, going by how long passes take."""

from breakline.engine.running.durations import seconds_of_a_pass
from breakline.search.policy import CARE
from breakline.store.store import Store
from breakline.study.trials import Trial
from breakline.trial.watch import waits

_TIMES_A_PASS = 10
_LONGER = 6  # times, to confirm a hang


def patience_with(store: Store, trial: Trial) -> float | None:
    """A search repeats the failure at its boundary, and then waits longer. Others have only one run."""
    if trial.settings.limits.stall or (seconds := seconds_of_a_pass(store, trial)) is None:
        return None
    short = max(_TIMES_A_PASS * seconds, waits.LEAST_IDLE)
    if not store.matrix.free_axes or not CARE[store.matrix.study.effort].makes_checks:
        return _LONGER * short
    earlier = [each.end.idle_for for each in store.evidence(trial.values) if each.start.key == trial.key]
    return _LONGER * short if len(list(filter(None, earlier))) == 1 else short
