"""Sets a row's culprits against those of its baseline."""

from collections.abc import Collection

from breakline.model.accusations import Accusation
from breakline.model.verdicts import Change, Verdict


def _groups(found: Accusation) -> list[list[str]]:
    return [sorted(each.names) for each in found.culprits]


def _words(groups: list[list[str]]) -> str:
    return ", ".join(" with ".join(each) for each in groups)


def compare_accusations(old: Accusation, new: Accusation, tested: Collection[str]) -> Change:
    """Compare the culprits of two campaigns. `tested` are the items that this one could try."""
    was, now = _groups(old), _groups(new)
    came = [each for each in now if each not in was]
    gone = [each for each in was if each not in now]
    if new.failing_anyway and not old.failing_anyway:
        return Change(Verdict.REGRESSED, "it now fails whichever suspects are chosen")
    if came and old.is_finished and not old.failing_anyway:
        return Change(Verdict.REGRESSED, f"new culprit: {_words(came)}")
    if (
        new.smallest_so_far
        and new.smallest_so_far.failures > 1
        and old.is_finished
        and not was
        and old.cleared
    ):
        return Change(Verdict.REGRESSED, "it passed, and now fails; the culprit is not known yet")
    if not old.is_finished or not new.is_finished:
        return Change(Verdict.INCONCLUSIVE, f"{'it' if old.is_finished else 'the baseline'} is incomplete")
    if untried := [
        each for each in gone if not all(name in tested and name not in new.untested for name in each)
    ]:
        return Change(Verdict.INCONCLUSIVE, f"the baseline's culprit was not tried: {_words(untried)}")
    verdict = Verdict.IMPROVED if now or new.failing_anyway else Verdict.FIXED
    if old.failing_anyway and not new.failing_anyway:
        return Change(verdict, "it no longer fails whichever suspects are chosen")
    if gone:
        return Change(verdict, f"no longer a culprit: {_words(gone)}")
    return Change(Verdict.UNCHANGED, f"the same culprits: {_words(now)}" if now else "no culprit in either")
