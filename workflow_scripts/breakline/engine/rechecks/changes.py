"""Takes note of changes, and of what the rechecks after them show."""

from collections.abc import Callable

from breakline.engine.rechecks.recheck import Recheck
from breakline.model.records import Ruling, Stamp
from breakline.store.standing import Standing
from breakline.store.store import Store


def open_recheck(
    store: Store, run: str, retries: int, note: Callable[[Stamp | Ruling], None]
) -> Recheck | None:
    """The recheck that must come before any other trial, if there is one. One that is over is ruled on."""
    if not store.not_counting[Standing.IN_DOUBT]:
        return None
    if not (recheck := Recheck(store, run, retries)).is_over():
        return recheck
    if ruling := recheck.ruling():
        note(ruling)
    return None
