"""A study whose trials note that they ran."""

import os
from pathlib import Path

COUNTED = """
    command: echo {n} >> $RAN; sh check.sh {n}
    matrix: {n: [1, 2, 4]}
"""


def ran():
    path = Path(os.environ["RAN"])
    return path.read_text().split() if path.exists() else []


def let_go():
    """Ends the wait of a trial for $OUTSIDE/go."""
    Path(os.environ["OUTSIDE"], "go").touch()
