"""Excerpts of trials' logs, and their stacks as text."""

import re
from collections.abc import Sequence

from breakline.model.records import StackGroup
from breakline.store.journal import LogLost
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.text import plain
from breakline.trial.watch.stacks import name_ranks

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_HEAD, _AROUND, _TAIL, _WIDEST = 4, 6, 20, 400
_MOST_GROUPS, _MOST_FRAMES = 8, 30


def visible(text: str) -> str:
    """Keep lines and tabs, and drop what a terminal would obey."""
    return _CONTROL.sub("\N{REPLACEMENT CHARACTER}", plain(text))


def log_of(store: Store, trial: Measured) -> str:
    try:
        return visible(store.log(trial.id, trial.end))
    except LogLost as lost:
        return f"[{lost}]"


def excerpt(log: str, trial: Measured, most_characters: int = 4000) -> tuple[str, int | None]:
    """Return the deciding line with its neighbours, the log's end and start, and that line's new place."""
    lines = log.removesuffix("\n").split("\n")
    last = len(lines) - 1
    wanted = [*range(last, last - _TAIL, -1), *range(_HEAD)]
    if line := trial.diagnosis.line:
        wanted[:0] = [line - 1 + step for step in sorted(range(-_AROUND, _AROUND + 1), key=abs)]
    kept: dict[int, str] = {}
    for at in (at for at in dict.fromkeys(wanted) if 0 <= at <= last):
        if most_characters <= 0:
            break
        kept[at] = lines[at] if len(lines[at]) <= _WIDEST else f"{lines[at][:_WIDEST]} [...]"
        most_characters -= len(kept[at]) + 1
    parts, before, marked = [], -1, None
    for at in [*sorted(kept), len(lines)]:
        parts += [f"[... {at - before - 1:,} lines left out]"] if at > before + 1 else []
        marked = len(parts) if at + 1 == trial.diagnosis.line and at in kept else marked
        parts += [kept[at]] if at in kept else []
        before = at
    return "\n".join(parts), marked


def stacks_text(groups: Sequence[StackGroup]) -> str:
    """Ranks that wait in the same place share a stack; the innermost frame comes first."""
    blocks = []
    for group in groups[:_MOST_GROUPS]:
        frames = group.frames
        if (surplus := len(frames) - _MOST_FRAMES) > 0:
            frames = [*frames[: _MOST_FRAMES - 10], f"[... {surplus} frames]", *frames[-10:]]
        blocks.append("\n    ".join([f"{name_ranks(group.ranks) or 'a process'} in {group.where}", *frames]))
    if len(groups) > _MOST_GROUPS:
        blocks.append(f"[... {len(groups) - _MOST_GROUPS} more groups in stacks.json]")
    return visible("\n\n".join(blocks))
