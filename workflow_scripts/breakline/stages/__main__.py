"""Runs one stage: `python .../breakline/stages NAME ARGUMENT...`."""

import gc
import importlib
import sys
from pathlib import Path


def main(name: str, *arguments: str) -> None:
    sys.path[0] = str(Path(__file__).resolve().parents[2])
    gc.set_threshold(100_000)  # or a short stage spends much of its time scanning what it imports
    from breakline.errors import UserError

    module = importlib.import_module(
        "breakline.trial.watch.agent" if name == "agent" else f"breakline.stages.{name}"
    )
    try:
        module.main(*arguments)
    except (UserError, OSError) as error:
        sys.exit(f"breakline: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    gc.freeze()  # likewise at exit


main(*sys.argv[1:])
