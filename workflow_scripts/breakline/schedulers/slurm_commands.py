"""Asks Slurm, whose controller may be away for minutes. Its silence is never taken for an answer."""

import re
import time

from breakline.text import last_line
from breakline.tools import NoAnswer, Reply, ask

OUTAGE_SECONDS = 900  # for which work in hand waits for the controller
AT_START_SECONDS = 20  # where nothing is lost by giving up
_PAUSE = 3
_AWAY = re.compile(
    r"Unable to contact|timed out|temporarily|try again|Connection (refused|reset)|Zero Bytes were"
    r"|standby mode|connect failure|Communication (connection|shutdown) failure|Transport endpoint",
    re.IGNORECASE,
)


def is_away(reply: Reply) -> bool:
    return bool(reply.status and _AWAY.search(reply.complaint))


def ask_slurm(*command: str, patience: float = OUTAGE_SECONDS) -> str:
    """What the command prints; empty for a job that Slurm has forgotten. Raises NoAnswer."""
    deadline = time.monotonic() + patience
    while True:
        try:
            reply = ask(*command)
        except NoAnswer as silence:
            reply = Reply(1, "", f"timed out: {silence}")
        if not reply.status or "Invalid job id" in reply.complaint:
            return reply.text
        if not is_away(reply) or time.monotonic() + _PAUSE > deadline:
            raise NoAnswer(
                f"Slurm does not answer ({command[0]}: {last_line(reply.complaint or reply.text)})"
            )
        time.sleep(_PAUSE)
