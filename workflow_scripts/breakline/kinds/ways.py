"""Tells the ways in which trials fail apart, and finds the runs that failed in another way by accident."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from breakline.model.outcomes import Outcome
from breakline.store.measured import Measured
from breakline.trial.judge.failures import own_message

Way = tuple[Outcome, str]  # This is an outcome, and a message without its numbers.

_USUAL_FROM = 3  # So many runs must fail alike before another failure can be an accident.
_FAILURES_PER_ACCIDENT = 8  # Several accidents of one way must be at least so rare.
_MOST_IN_DOUBT = 2  # More ways that show only once mean that the way itself is a matter of chance.


def by_way(trials: Iterable[Measured]) -> dict[Way, list[Measured]]:
    """Group the failures, the commonest first. One whose message was lost joins others of its outcome."""
    found = defaultdict[Way, list[Measured]](list)
    for each in trials:
        if each.outcome.is_failure and not each.by_metric:
            has_words = each.outcome is not Outcome.HANG and own_message(each.diagnosis)
            found[each.outcome, each.failure.message if has_words else ""].append(each)
    for way in sorted(found, key=lambda way: -len(found[way])):
        if way[1] and (way[0], "") in found:
            found[way] += found.pop((way[0], ""))
    return dict(sorted(found.items(), key=lambda item: -len(item[1])))


def _rare_ways(trials: Sequence[Measured]) -> list[list[Measured]]:
    """Return the runs of each way that no value showed twice, beside a usual way of failing."""
    usual, *others = [*by_way(trials).values()] or [[]]
    if len(usual) < _USUAL_FROM:
        return []
    most = max(len(usual) // _FAILURES_PER_ACCIDENT, 1)
    return [runs for runs in others if len({each.key for each in runs}) == len(runs) <= most]


def in_doubt(trials: Sequence[Measured]) -> list[Measured]:
    """Return the failures of a rare way that have not been run again."""
    rare = [each for runs in _rare_ways(trials) for each in runs]
    if len(rare) > _MOST_IN_DOUBT:
        return []
    return [each for each in rare if sum(other.key == each.key for other in trials) == 1]


def accidents(trials: Sequence[Measured], *, with_passes: bool = False) -> dict[str, Measured]:
    """Return, by the id of each accident, a repeat that ended as its value usually does.

    A repeat that passed counts only `with_passes`, and then only if a second one did too.
    """
    if not (rare := _rare_ways(trials)):
        return {}
    of_rare_ways = {each.id for runs in rare for each in runs}
    repeats = defaultdict[str, list[Measured]](list)
    for each in trials:
        if each.outcome.is_evidence and each.id not in of_rare_ways:
            repeats[each.key].append(each)

    def is_refuted(run: Measured) -> bool:
        passes = [each.outcome is Outcome.PASS for each in repeats[run.key]]
        if any(passes):
            return with_passes and all(passes) and len(passes) > 1
        return bool(passes)

    return {each.id: repeats[each.key][0] for runs in rare if all(map(is_refuted, runs)) for each in runs}
