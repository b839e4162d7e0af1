"""What changed since earlier trials, and what became of those."""

from collections.abc import Iterator

from breakline.store.standing import Standing
from breakline.store.store import Store
from breakline.units import plural


def describe_changes(store: Store) -> Iterator[str]:
    """What a reader must know of the trials that were measured before something changed."""
    stamps = store.stamps
    aside, doubted = (
        sum(each.outcome.is_evidence for each in store.not_counting[standing])
        for standing in (Standing.SET_ASIDE, Standing.IN_DOUBT)
    )
    if aside and (stamp := stamps.last_break):
        why = (
            f", and {store.mask(stamps.disagreements[stamp.id])}" if stamp.id in stamps.disagreements else ""
        )
        yield f"Set aside {plural(aside, 'earlier trial')} (see set_aside.tsv): {stamp.changes} changed{why}"
    if doubted:
        changes = stamps.every[-1].changes
        yield f"Left out {plural(doubted, 'earlier trial')}, not rechecked since {changes} changed"
    kept = sum(each.start.stamp != stamps.current and each.outcome.is_evidence for each in store.trials())
    if kept:
        again = {
            each.start.key
            for each in store.not_counting[Standing.RECHECK]
            if each.start.stamp == stamps.current
        }
        yield (
            f"Kept {plural(kept, 'trial')} from before {stamps.every[-1].changes} changed: "
            f"{plural(len(again), 'deciding trial')} ran again and agreed (see rechecks.tsv)"
        )
