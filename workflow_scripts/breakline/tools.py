"""Asks another program a question."""

import os
import shutil
import subprocess
from collections.abc import Mapping


def ask(*command: str, variables: Mapping[str, str] | None = None) -> str:
    """What the program prints; empty if it cannot run or takes over a minute."""
    try:
        run = subprocess.run(
            command, env=variables, capture_output=True, text=True, errors="replace", timeout=60
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return run.stdout.strip()


def python_in(variables: Mapping[str, str]) -> str | None:
    """The first on the PATH, by either name."""
    folders = variables.get("PATH", os.defpath).split(os.pathsep)
    found = (shutil.which(name, path=folder) for folder in folders for name in ("python", "python3"))
    return next(filter(None, found), None)
