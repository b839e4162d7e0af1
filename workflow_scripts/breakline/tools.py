"""Asks another program a question."""

import os
import shutil
import signal
import subprocess
from collections.abc import Mapping
from typing import NamedTuple

from breakline.errors import UserError

_SECONDS = 60
NOT_FOUND = 127


class NoAnswer(UserError):
    """A program did not answer, which is not to say no."""


class Reply(NamedTuple):
    status: int
    text: str
    complaint: str


def ask(*command: str, variables: Mapping[str, str] | None = None) -> Reply:
    """Raises NoAnswer if it takes over a minute, or is killed."""
    try:
        run = subprocess.run(
            command,
            env=variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise NoAnswer(f"{command[0]} gave no answer within {_SECONDS} s") from None
    except OSError as error:
        return Reply(NOT_FOUND, "", str(error))
    if -run.returncode in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT):
        raise NoAnswer(f"{command[0]} was stopped before it answered")
    return Reply(run.returncode, run.stdout.strip(), run.stderr.strip())


def python_in(variables: Mapping[str, str]) -> str | None:
    """The first on the PATH, by either name."""
    folders = variables.get("PATH", os.defpath).split(os.pathsep)
    found = (shutil.which(name, path=folder) for folder in folders for name in ("python", "python3"))
    return next(filter(None, found), None)
