"""Watches another node for the supervisor. It takes orders on stdin and answers on stdout."""

import json
import os
import select
import time
from dataclasses import asdict
from typing import Any

from breakline.schedulers.launchers import NODE_VARIABLE
from breakline.trial.files.originals import restore_here
from breakline.trial.files.uses import INSTALLED
from breakline.trial.prepare import fingerprint
from breakline.trial.watch.gather import NodeReport
from breakline.trial.watch.monitor import Monitor, Watch
from breakline.trial.watch.processes import TrialProcesses, send
from breakline.trial.watch.stacks import DUMP_SIGNAL

# A launcher keeps lines from different tasks apart only while they are shorter than 1,024 bytes.
_PIECE = 800
PREFIX = "@breakline"


def encode(node: str, message: dict[str, Any]) -> bytes:
    text = json.dumps(message, separators=(",", ":"), default=asdict)
    return "".join(
        f"{PREFIX} {node} {int(start + _PIECE >= len(text))} {text[start : start + _PIECE]}\n"
        for start in range(0, len(text), _PIECE)
    ).encode()


def _without_installed_files(report: NodeReport) -> NodeReport:
    """Leave out the installed files, since the first node reports them too and there may be thousands."""
    own = (
        each for each in report["notes"]["paths"] if each[0] not in "rld" or not INSTALLED.search(each[1:])
    )
    report["notes"]["paths"] = dict.fromkeys(own)
    return report


def main() -> None:
    node = os.environ[NODE_VARIABLE]
    processes = TrialProcesses()
    monitor: Monitor | None = None
    pending = b""

    def say(**message: Any) -> None:
        for line in encode(node, message).splitlines(keepends=True):
            os.write(1, line)

    try:
        say(reply=fingerprint.node())
        while True:
            if select.select([0], [], [], max(monitor.due - time.monotonic(), 0) if monitor else None)[0]:
                if not (chunk := os.read(0, 2**16)):
                    return
                *lines, pending = (pending + chunk).split(b"\n")
                for order, *arguments in map(json.loads, lines):
                    if order == "begin":
                        monitor = Monitor(processes, Watch(*arguments))
                    elif order == "restore":
                        restore_here(*arguments)
                        say(reply=None)
                    elif monitor and order == "stacks":
                        say(reply=monitor.take_stacks())
                    elif order == "dump" and arguments[0] == node:
                        send(processes.scan().keys() & {arguments[1]}, DUMP_SIGNAL)
                    elif monitor and order == "finish":
                        say(reply=_without_installed_files(monitor.finish()))
                        monitor = None
            elif monitor:
                say(sample=monitor.sample())
    finally:
        if monitor:
            monitor.finish()
