"""Asks another program a question."""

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
