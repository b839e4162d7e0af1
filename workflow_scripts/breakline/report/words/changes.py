"""What changed since earlier trials, and what became of those."""

from collections.abc import Iterator

from breakline.model.records import Stamp
from breakline.store.standing import Standing
from breakline.store.store import Store
from breakline.text import first_few
from breakline.units import plural


def _side_by_side(stamp: Stamp) -> str:
    return f"ran side by side and wrote {stamp.changes}"


def _of_files(store: Store) -> Iterator[str]:
    """Yield what may have carried over from one trial to the next."""
    trials = list(store.trials())
    if store.leftovers and any(each.id in store.old_trials for each in trials):
        yield (
            f"Its runs left {store.mask(store.leftovers.files)} in the study's folder. "
            "If one reads what an earlier one left, such as a checkpoint, this answer may be wrong: "
            "write that to {scratch}"
        )
    if names := sorted({name for each in trials for name in each.end.read_back}):
        yield (
            f"Its trials append to {store.mask(first_few(names))} outside the study's folder, "
            "and read that too. The lines of earlier trials stay there, so this answer may be wrong"
        )
    is_private = store.matrix.study.workdir == "private"
    if is_private and (names := sorted({each.end.unobserved for each in trials} - {""})):
        yield (
            f"The files of {store.mask(first_few(names))} could not be observed, "
            "so what it may have written outside the study's folder was not undone"
        )
    if restless := store.stamps.outdated.restless:
        yield f"{store.mask(restless)} kept changing, so trials may have read different contents"


def describe_changes(store: Store) -> Iterator[str]:
    """Yield what a reader must know of the trials that were measured before something changed."""
    yield from _of_files(store)
    stamps = store.stamps
    aside, doubted = (
        sum(each.outcome.is_evidence for each in store.not_counting[standing])
        for standing in (Standing.SET_ASIDE, Standing.IN_DOUBT)
    )
    edited = set(stamps.outdated.trials)
    if count := sum(
        each.id in edited and each.outcome.is_evidence for each in store.not_counting[Standing.SET_ASIDE]
    ):
        files = store.mask(stamps.outdated.changes)
        yield f"Set aside {plural(count, 'earlier trial')} (see set_aside.tsv): {files} changed"
        aside -= count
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


def kept_words(store: Store) -> Iterator[str]:
    stamps = store.stamps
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
