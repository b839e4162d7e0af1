"""Whether a trial can run in this job."""

import re
from functools import partial
from pathlib import Path

from breakline.model.outcomes import Outcome
from breakline.schedulers.local import NEEDS_SUBMITTING
from breakline.schedulers.protocol import Allocation
from breakline.study.schema import Limits
from breakline.study.shape import RANK_NAMES
from breakline.study.trials import Trial
from breakline.trial.prepare.preparation import Preparation
from breakline.trial.prepare.software import Unavailable
from breakline.trial.watch import gpu
from breakline.units import format_bytes, plural

_CHECK_SECONDS = 300


def check_allocation(trial: Trial, allocation: Allocation) -> None:
    shape, limit = trial.shape, trial.settings.limits.memory
    if trial.job and not allocation.job_id:
        raise Unavailable(NEEDS_SUBMITTING.cause, NEEDS_SUBMITTING.outcome)
    is_untold = trial.launcher_in_script and trial.placeholders.isdisjoint(RANK_NAMES)
    if is_untold and shape.ranks > 1 and not allocation.job_id:
        cause = f"a script calls {trial.launcher_in_script} itself; tell it the count with {{ranks}}"
        raise Unavailable(cause, Outcome.INFRASTRUCTURE)
    if shape.impossible:
        raise Unavailable(shape.impossible)
    if shape.nodes > len(allocation.nodes):
        raise Unavailable(f"needs {shape.nodes} nodes; run it with --profile slurm")
    if limit and (given := allocation.memory) and limit > given:
        raise Unavailable(f"needs {format_bytes(limit)}, but the run was given {format_bytes(given)}")
    if trial.uncomputable:
        raise Unavailable(trial.uncomputable)
    # Slurm has granted what a job script asks for, in whichever way it does so.
    if (
        shape.gpus_per_node
        and not trial.job
        and (found := allocation.gpus or gpu.count()) < shape.gpus_per_node
    ):
        raise Unavailable(f"needs {plural(shape.gpus_per_node, 'GPU')}; this machine has {found or 'none'}")


def check_requirements(trial: Trial, preparation: Preparation, folders: dict[str, Path]) -> None:
    def holds(line: str) -> bool:
        command = preparation.command(trial, line, folders, Limits(time=_CHECK_SECONDS))
        return preparation.supervisor.run(command).end.exit == 0

    for what, check in trial.settings.requires.items():
        line = trial.shell(check, folders)
        if not preparation.once(
            ("requires", line, trial.software, *trial.env().items()), partial(holds, line)
        ):
            raise Unavailable(f"needs {what}")


def check_placement(trial: Trial) -> None:
    """Rows that differ in the hardware that they ask for must not all be measured on what is here."""
    wanted = str(trial.placement.get("gpu_type", "")) if trial.shape.gpus_per_node else ""
    if wanted and not re.search(rf"(?i)\b{re.escape(wanted)}\b", gpu.describe().get("gpu", "")):
        raise Unavailable(f"needs a GPU of type {wanted}; run it with --profile slurm")
    for name in ("constraint", "partition"):
        if (chosen := trial.placement.get(name, "")) != getattr(trial.matrix.study.slurm, name):
            raise Unavailable(f"needs the {name} {chosen}; run it with --profile slurm")
