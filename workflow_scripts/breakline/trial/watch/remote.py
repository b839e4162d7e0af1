"""The supervisor's side of the agents that run on the allocation's other nodes."""

import contextlib
import json
import os
import select
import subprocess
import time
from collections.abc import Iterator
from typing import Any

from breakline.paths import stage_command
from breakline.schedulers.protocol import Allocation
from breakline.trial.watch.agent import PREFIX
from breakline.trial.watch.gather import Sample

START_SECONDS = 120
SILENCE_SECONDS = 30


class NodeLost(Exception):
    pass


class Inbox:
    """Puts the agents' lines together again. Only each node's newest sample is kept."""

    def __init__(self) -> None:
        self.samples: dict[str, Sample] = {}
        self.heard: dict[str, float] = {}
        self.last_other_line = ""
        self._pending = b""
        self._pieces: dict[str, list[str]] = {}

    def feed(self, chunk: bytes) -> Iterator[tuple[str, Any]]:
        """Yields the replies that this chunk completes."""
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


class Agents:
    def __init__(self, allocation: Allocation) -> None:
        self.nodes = allocation.nodes[1:]
        self.inbox = Inbox()
        self.process = subprocess.Popen(
            allocation.on_other_nodes(stage_command("agent")),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            bufsize=0,
        )
        assert self.process.stdin and self.process.stdout
        self._orders, self.descriptor = self.process.stdin, self.process.stdout.fileno()

    def order(self, **message: Any) -> None:
        if "begin" in message:
            self.inbox.samples.clear()
            self.forget_silence()
        with contextlib.suppress(BrokenPipeError):  # the next read says why
            self._orders.write(json.dumps(message).encode() + b"\n")

    def forget_silence(self) -> None:
        self.inbox.heard = dict.fromkeys(self.nodes, time.monotonic())

    def read(self) -> list[tuple[str, Any]]:
        if not (chunk := os.read(self.descriptor, 2**16)):
            raise NodeLost(f"lost contact with the other nodes: {self.inbox.last_other_line}")
        return list(self.inbox.feed(chunk))

    def check(self) -> None:
        oldest = time.monotonic() - SILENCE_SECONDS
        if silent := [node for node, heard in self.inbox.heard.items() if heard < oldest]:
            raise NodeLost(f"node {silent[0]} stopped answering")

    def replies(self, seconds: float = SILENCE_SECONDS) -> Iterator[tuple[str, Any]]:
        """One reply from every node, as they arrive."""
        waiting, deadline = set(self.nodes), time.monotonic() + seconds
        while waiting:
            if not select.select([self.descriptor], [], [], max(deadline - time.monotonic(), 0))[0]:
                raise NodeLost(f"node {min(waiting)} stopped answering")
            for node, reply in self.read():
                waiting.discard(node)
                yield node, reply

    def close(self) -> None:
        self._orders.close()
        try:
            self.process.wait(5)
        except subprocess.TimeoutExpired:
            self.process.terminate()
