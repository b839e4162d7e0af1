"""What changed since earlier trials, and what became of those."""

from collections.abc import Iterator

from breakline.model.records import Stamp
from breakline.store.standing import Standing
from breakline.store.store import Store
from breakline.units import plural


def _side_by_side(stamp: Stamp) -> str:
    return f"ran side by side and wrote {stamp.changes}"


def _of_leftovers(store: Store) -> Iterator[str]:
    if left := store.leftovers:
        yield (
            f"Its runs left {store.mask(left.files)} in the study's folder. "
            "If one reads what an earlier one left, such as a checkpoint, this answer may be wrong: "
            "write that to {scratch}"
        )


def describe_changes(store: Store) -> Iterator[str]:
    """What a reader must know of the trials that were measured before something changed."""
    yield from _of_leftovers(store)
    stamps = store.stamps
    aside, doubted = (
        sum(each.outcome.is_evidence for each in store.not_counting[standing])
        for standing in (Standing.SET_ASIDE, Standing.IN_DOUBT)
    )
    if aside and (stamp := stamps.last_break):
        why = (
            f", and {store.mask(stamps.disagreements[stamp.id])}" if stamp.id in stamps.disagreements else ""
        )
        cause = f"{stamp.changes} changed{why}"
        if stamp.of_side_by_side:
            cause = f"they {_side_by_side(stamp)}{why}; trials now take turns"
        yield f"Set aside {plural(aside, 'earlier trial')} (see set_aside.tsv): {cause}"
    if doubted:
        last = stamps.every[-1]
        since = f"they {_side_by_side(last)}" if last.of_side_by_side else f"{last.changes} changed"
        yield f"Left out {plural(doubted, 'earlier trial')}, not rechecked since {since}"
    kept = sum(each.start.stamp != stamps.current and each.outcome.is_evidence for each in store.trials())
    if kept:
        again = {
            each.start.key
            for each in store.not_counting[Standing.RECHECK]
            if each.start.stamp == stamps.current
        }
        last = stamps.every[-1]
        which = f"from before {last.changes} changed"
        if last.of_side_by_side:
            which = f"that {_side_by_side(last)}"
        yield (
            f"Kept {plural(kept, 'trial')} {which}: "
            f"{plural(len(again), 'deciding trial')} ran again and agreed (see rechecks.tsv)"
        )
