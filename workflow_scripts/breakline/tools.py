"""Asks another program a question."""

import os
import shutil
import signal
import subprocess
from collections.abc import Mapping
from pathlib import Path
from subprocess import DEVNULL
from typing import NamedTuple

from breakline.errors import UserError

NOT_FOUND = 127


class NoAnswer(UserError):
    """A program did not answer, which is not to say no."""


class Reply(NamedTuple):
    status: int
    text: str
    complaint: str


def ask(
    *command: str | Path,
    variables: Mapping[str, str] | None = None,
    folder: Path | None = None,
    seconds: float = 60,
) -> Reply:
    """Raise NoAnswer if it takes longer than that, or is killed."""
    try:
        run = subprocess.run(
            command,
            env=variables,
            cwd=folder,
            stdin=DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=seconds,
        )
    except subprocess.TimeoutExpired:
        raise NoAnswer(f"{command[0]} gave no answer within {seconds} s") from None
    except OSError as error:
        return Reply(NOT_FOUND, "", str(error))
    if -run.returncode in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT):
        raise NoAnswer(f"{command[0]} was stopped before it answered")
    return Reply(run.returncode, run.stdout.strip(), run.stderr.strip())


def python_in(variables: Mapping[str, str]) -> str | None:
    """Return the first Python on the PATH, by either name."""
    folders = variables.get("PATH", os.defpath).split(os.pathsep)
    found = (shutil.which(name, path=folder) for folder in folders for name in ("python", "python3"))
    return next(filter(None, found), None)
