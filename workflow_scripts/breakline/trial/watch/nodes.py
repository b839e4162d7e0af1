"""Watches a trial on all nodes of its job: on this one directly, and on each other through an agent."""

import contextlib
import json
import os
import re
import select
import subprocess
import time
from collections.abc import Iterator
from subprocess import PIPE, STDOUT
from typing import Any

from breakline.model.records import Node, StackGroup
from breakline.paths import stage_command
from breakline.schedulers.protocol import Allocation
from breakline.trial.watch import stacks
from breakline.trial.watch.agent import PREFIX
from breakline.trial.watch.gather import NodeReport, Sample
from breakline.trial.watch.monitor import Monitor, Watch
from breakline.trial.watch.processes import TrialProcesses, send

_SILENCE_SECONDS, _SLOW_SECONDS, _RESTORING_SECONDS = 30, 120, 600
_MOST_SELF_DUMPS = 64


class NodeLost(Exception):
    pass


class Inbox:
    """It puts the agents' lines together again. Only each node's newest sample is kept."""

    def __init__(self) -> None:
        self.samples: dict[str, Sample] = {}
        self.heard: dict[str, float] = {}
        self.last_other_line = ""
        self._pending = b""
        self._pieces: dict[str, list[str]] = {}

    def feed(self, chunk: bytes) -> Iterator[tuple[str, Any]]:
        """Yield the replies that this chunk completes."""
        *lines, self._pending = (self._pending + chunk).split(b"\n")
        for line in (line.decode(errors="replace") for line in lines):
            if not line.startswith(PREFIX):
                self.last_other_line = line
                continue
            _, node, last, piece = line.split(" ", 3)
            self.heard[node] = time.monotonic()
            self._pieces.setdefault(node, []).append(piece)
            if last == "1":
                message = json.loads("".join(self._pieces.pop(node)))
                if "sample" in message:
                    self.samples[node] = message["sample"]
                else:
                    yield node, message["reply"]


class Nodes:
    monitor: Monitor  # It watches the present trial on this node.

    def __init__(self, allocation: Allocation, processes: TrialProcesses) -> None:
        self.here, *self.others = allocation.nodes
        self._processes, self._inbox = processes, Inbox()
        self._agents, self.pipes = None, []
        if self.others:
            command = allocation.on_other_nodes(stage_command("agent"))
            self._agents = subprocess.Popen(
                command, stdin=PIPE, stdout=PIPE, stderr=STDOUT, start_new_session=True, bufsize=0
            )
            assert self._agents.stdout
            self.pipes.append(self._agents.stdout.fileno())
            processes.helpers.add(self._agents.pid)
        self.descriptions = [Node(**node) for _, node in self._replies(_SLOW_SECONDS)]

    def _order(self, *words: object) -> None:
        if self._agents and self._agents.stdin:
            with contextlib.suppress(BrokenPipeError):  # The next read says why.
                self._agents.stdin.write(json.dumps(words).encode() + b"\n")

    def read(self) -> list[tuple[str, Any]]:
        """Take in what the agents have said, and return their replies."""
        if not (chunk := os.read(self.pipes[0], 2**16)):
            raise NodeLost(f"lost contact with the other nodes: {self._inbox.last_other_line}")
        return list(self._inbox.feed(chunk))

    def _replies(self, seconds: float) -> Iterator[tuple[str, Any]]:
        """Yield one reply from every other node, as they arrive."""
        waiting, deadline = set(self.others), time.monotonic() + seconds
        while waiting:
            if not select.select(self.pipes, [], [], max(deadline - time.monotonic(), 0))[0]:
                raise NodeLost(f"node {min(waiting)} stopped answering")
            for node, reply in self.read():
                waiting.discard(node)
                yield node, reply

    def forget_silence(self) -> None:
        self._inbox.heard = dict.fromkeys(self.others, time.monotonic())

    def begin(self, watch: Watch) -> None:
        self.monitor = Monitor(self._processes, watch)
        self._inbox.samples.clear()
        self.forget_silence()
        self._order("begin", *watch)

    def samples(self) -> list[Sample]:
        own, oldest = self.monitor.sample(), time.monotonic() - _SILENCE_SECONDS
        if silent := [node for node, heard in self._inbox.heard.items() if heard < oldest]:
            raise NodeLost(f"node {silent[0]} stopped answering")
        return [own, *self._inbox.samples.values()]

    def stacks(self, pipe: int) -> tuple[list[StackGroup], bool]:
        """Return the groups, and whether ptrace was refused. Then Python dumps its own into the `pipe`."""
        self._order("stacks")
        groups, here = self.monitor.take_stacks()
        refused = [(self.here, pid, rank) for pid, rank in here]
        for node, (theirs, there) in self._replies(_SLOW_SECONDS):
            groups = stacks.merge([*groups, *(StackGroup(**group) for group in theirs)])
            refused = [*refused, *((node, pid, rank) for pid, rank in there)][:_MOST_SELF_DUMPS]
        # They go one at a time, since they all answer on the same stream.
        for node, pid, rank in refused[:_MOST_SELF_DUMPS]:
            if node == self.here:
                send([pid], stacks.DUMP_SIGNAL)
            self._order("dump", node, pid)
            if frames := list(map(str, stacks.python_frames(_read_dump(pipe)))):
                groups.append(stacks.group_of(rank, frames))
        return stacks.merge(groups), bool(refused)

    def finish(self, *, sweep: bool) -> Iterator[tuple[str, NodeReport]]:
        self._order("finish")
        yield self.here, self.monitor.finish(sweep=sweep)
        yield from self._replies(_SILENCE_SECONDS)

    def restore(self, *arguments: str) -> None:
        """Have each agent call `restore_here` with these arguments."""
        self._order("restore", *arguments)
        list(self._replies(_RESTORING_SECONDS))

    def close(self) -> None:
        if self._agents and self._agents.stdin:
            self._agents.stdin.close()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._agents.wait(5)
            self._agents.terminate()


def _read_dump(pipe: int) -> str:
    """Return what it printed of the main thread, which comes last."""
    text, deadline = b"", time.monotonic() + 0.5
    while (left := deadline - time.monotonic()) > 0:
        patience = 0.04 if re.search(rb"in <module>\n", text) else left
        if not select.select([pipe], [], [], patience)[0] or not (chunk := os.read(pipe, 2**16)):
            break
        text = (text + chunk)[-(2**18) :]
    return text.decode(errors="replace").rpartition("(most recent call first):")[2]
