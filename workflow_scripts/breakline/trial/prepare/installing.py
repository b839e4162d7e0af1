"""Makes a folder once, however many jobs and runs need it."""

import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

from breakline.locks import locked
from breakline.model.outcomes import Outcome
from breakline.text import last_line
from breakline.tools import NoAnswer, ask
from breakline.trial.prepare.software import Unavailable

_SECONDS = 4 * 3600


class StepFailed(Exception):
    """It holds what the step printed."""


def step(*command: str | Path, variables: Mapping[str, str], folder: Path | None = None) -> str:
    reply = ask(*command, variables=variables, folder=folder, seconds=_SECONDS)
    if reply.status:
        raise StepFailed(f"{reply.text}\n{reply.complaint}")
    return reply.text


def made_once(
    folder: Path,
    make: Callable[[Path], object],
    task: str,
    on_failure: Outcome = Outcome.INFRASTRUCTURE,
    ready: Path | None = None,
) -> Path:
    """Return the folder that `make` fills. The `task` is such as "install numpy"."""
    ready, log = ready or folder / ".ready", folder.with_name(f"{folder.name}.log")
    if ready.exists():
        return folder
    with locked(folder.parent, f".{folder.name}"):
        if not ready.exists():
            shutil.rmtree(folder, ignore_errors=True)
            try:
                make(folder)
            except (StepFailed, NoAnswer) as failure:
                log.write_text(str(failure))
                outcome = on_failure if isinstance(failure, StepFailed) else Outcome.INFRASTRUCTURE
                raise Unavailable(f"cannot {task}: {last_line(str(failure))} (see {log})", outcome) from None
            ready.touch()
    return folder
