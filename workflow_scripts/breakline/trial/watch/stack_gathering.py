"""Gathers a trial's stacks from all its nodes. Where ptrace is refused, Python processes dump their own."""

import os
import re
import select
import time

from breakline.model.records import StackGroup
from breakline.trial.watch import stacks
from breakline.trial.watch.monitor import Monitor
from breakline.trial.watch.processes import send
from breakline.trial.watch.remote import Agents

_MOST_SELF_DUMPS = 64


def gather_stacks(
    monitor: Monitor, agents: Agents | None, host: str, pipe: int
) -> tuple[list[StackGroup], bool]:
    """The groups, and whether ptrace was refused. `pipe` carries the trial's output."""
    if agents:
        agents.order(stacks=True)
    groups, here = monitor.take_stacks()
    refused = [(host, pid, rank) for pid, rank in here]
    for node, (theirs, there) in agents.replies(120) if agents else ():
        groups = stacks.merge([*groups, *(StackGroup(**group) for group in theirs)])
        refused += [(node, pid, rank) for pid, rank in there[: max(_MOST_SELF_DUMPS - len(refused), 0)]]
    # One at a time, since they all answer on the same stream.
    for node, pid, rank in refused[:_MOST_SELF_DUMPS]:
        if node == host:
            send([pid], stacks.DUMP_SIGNAL)
        elif agents:
            agents.order(dump=node, pid=pid)
        if frames := stacks.parse_dump(_read_dump(pipe)):
            groups.append(stacks.group_of(rank, frames))
    return stacks.merge(groups), bool(refused)


def _read_dump(pipe: int) -> str:
    text, deadline = b"", time.monotonic() + 0.5
    while (left := deadline - time.monotonic()) > 0:
        patience = 0.04 if re.search(rb"in <module>\n", text) else left
        if not select.select([pipe], [], [], patience)[0] or not (chunk := os.read(pipe, 2**16)):
            break
        text = (text + chunk)[-(2**18) :]
    return text.decode(errors="replace")
