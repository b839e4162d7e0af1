"""Sets a row's cliffs against those of its baseline."""

from collections.abc import Sequence

from breakline.kinds.cliff.courses import Course, worsens_upwards
from breakline.model.boundaries import Value
from breakline.model.findings import Cliff
from breakline.model.outcomes import Outcome
from breakline.model.verdicts import Change, Verdict
from breakline.verdicts.changes import JITTER

_DEEPER = 1.5  # times


def _is_same_place(one: Cliff, other: Cliff) -> bool:
    low, high = sorted((float(other.passes_at), float(other.fails_at)))
    slack = 1 + JITTER[Outcome.SLOW]
    is_near = any(low / slack <= float(end) <= high * slack for end in (one.passes_at, one.fails_at))
    return is_near and worsens_upwards(one) == worsens_upwards(other)


def _without_a_match(cliffs: Sequence[Cliff], others: Sequence[Cliff]) -> list[Cliff]:
    return [each for each in cliffs if not any(_is_same_place(each, other) for other in others)]


def _only_receded(appeared: Sequence[Cliff], vanished: Sequence[Cliff]) -> bool:
    """Tell whether each new cliff is an old one that has moved towards its slow side."""
    if len(appeared) != len(vanished):
        return False
    for new, old in zip(appeared, vanished, strict=True):
        has_moved_up = float(new.fails_at) > float(old.fails_at)
        if worsens_upwards(new) != worsens_upwards(old) or has_moved_up != worsens_upwards(new):
            return False
    return True


def _has_deepened(was: Cliff, now: Cliff) -> bool:
    """Tell whether a cliff's slow side got worse. A better good side is no regression."""
    (good, old_bad), new_bad = was.levels, now.levels[1]
    is_worse = new_bad > _DEEPER * old_bad if old_bad > good else _DEEPER * new_bad < old_bad
    return is_worse and now.factor > _DEEPER * was.factor


def _depth_words(was: Cliff, now: Cliff) -> str:
    return f"the cliff at {now.axis}={now.fails_at} went from {was.factor:g} to {now.factor:g} times"


def _up_to(top: Value | None, cliffs: Sequence[Cliff]) -> list[Cliff]:
    return [each for each in cliffs if top is None or float(each.fails_at) < float(top)]


def compare_cliffs(old: Course, new: Course, old_top: Value | None, new_top: Value | None) -> Change:
    """A campaign that tried nothing above its top says nothing of the other's cliffs there."""
    if not old.is_finished or not new.is_finished:
        return Change(Verdict.INCONCLUSIVE, "a search for cliffs is incomplete")
    appeared = _without_a_match(_up_to(old_top, new.cliffs), old.cliffs)
    vanished = _without_a_match(_up_to(new_top, old.cliffs), new.cliffs)
    if appeared and not _only_receded(appeared, vanished):
        first = appeared[0]
        reason = f"{first.metric} has a cliff at {first.axis}={first.fails_at} that the baseline lacks"
        return Change(Verdict.REGRESSED, reason)
    stayed = [(was, now) for was in old.cliffs for now in new.cliffs if _is_same_place(was, now)]
    for was, now in stayed:
        if _has_deepened(was, now):
            return Change(Verdict.REGRESSED, _depth_words(was, now))
    if vanished:
        reason = f"the cliff at {vanished[0].axis}={vanished[0].fails_at} is gone from there"
        return Change(Verdict.IMPROVED if new.cliffs else Verdict.FIXED, reason)
    for was, now in stayed:
        if _has_deepened(now, was):
            return Change(Verdict.IMPROVED, _depth_words(was, now))
    return Change(Verdict.UNCHANGED, "the same cliffs" if new.cliffs else "no cliff in either campaign")
