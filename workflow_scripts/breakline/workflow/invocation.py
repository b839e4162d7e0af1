"""Reads from Snakemake how the workflow was started."""

import math
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from breakline.paths import WORKFLOW
from breakline.schedulers.choice import AnyScheduler, for_snakemake, profile_path
from breakline.study.load import load_config
from breakline.study.schema import Config

_MOST_JOBS = 50
_STOPPING_SECONDS = 5


def uses_conda(workflow: Any) -> bool:
    """With --use-conda, trials get the environment that the rules name."""
    return any(method.name == "CONDA" for method in workflow.deployment_settings.deployment_method)


def read_config(workflow: Any, config: Mapping[str, Any]) -> Config:
    # Snakemake would turn campaign=1.10 into 1.1, so what it read as a number is taken as typed.
    typed = dict(each.partition("=")[::2] for each in workflow.config_settings.config_args or ())
    overrides = dict(config)
    for key, value in config.items():
        if isinstance(value, int | float):
            overrides[key] = typed.get(key, value if isinstance(value, bool) else str(value))
    if uses_conda(workflow):
        overrides.setdefault("bundled_tools", False)
    return load_config(overrides)


def _arguments() -> Any:
    """The workflow object learns its executor only after the Snakefile is read, and never in a dry run."""
    from snakemake.cli import parse_args

    started_by_hand = "snakemake" in " ".join(Path(sys.argv[0]).parts[-2:])
    return parse_args(sys.argv[1:])[1] if started_by_hand else None


def start_again_on_slurm(workdir: str) -> None:
    """Snakemake has chosen its executor before it reads a study. Returns if the user insists on another."""
    arguments = _arguments()
    if arguments and arguments.executor in (None, "local") and profile_path("slurm") not in sys.argv:
        # The local cores would also cap the jobs in the queue.
        words = sys.argv[1:]
        end = words.index("--") if "--" in words else len(words)
        words[end:end] = ["--profile", profile_path("slurm"), "--cores", str(_MOST_JOBS)]
        os.chdir(workdir)
        os.execv(sys.executable, [sys.executable, "-m", "snakemake", *words])


def is_module(workflow: Any) -> bool:
    return Path(workflow.main_snakefile).resolve() != (WORKFLOW / "Snakefile").resolve()


def stop_on_signals(workflow: Any, stop_local_jobs: Callable[[], None]) -> None:
    """Snakemake's own handler of SIGTERM can deadlock, and a second signal would leave jobs queued."""
    stopped_at = -math.inf

    def stop(*_: object) -> None:
        nonlocal stopped_at
        if time.monotonic() - stopped_at > _STOPPING_SECONDS:
            stopped_at = time.monotonic()
            stop_local_jobs()
            raise KeyboardInterrupt

    if not is_module(workflow) and threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, stop)


def go_on_whatever_failed(workflow: Any) -> None:
    """Call it under the campaign's lock. Snakemake's own, and its marks on files, outlive a killed run."""
    if not is_module(workflow):
        workflow.persistence.lock = nullcontext
        workflow.dag_settings.force_incomplete = True
        workflow.execution_settings.keep_going = True  # one study's failure must not stop the others


def other_executor() -> str:
    """Name the executor, if it is neither this machine nor Slurm."""
    executor = getattr(_arguments(), "executor", None)
    return "" if executor in (None, "local", "dryrun", "touch", "slurm") else str(executor)


def is_forced() -> bool:
    return bool(getattr(_arguments(), "forceall", False))


def take_relative_targets(workflow: Any, results: str) -> None:
    """The rules name results by their whole paths, and Snakemake learns its targets after it reads them."""
    prepare_dag = workflow._prepare_dag

    def with_whole_paths(*arguments: Any, **options: Any) -> None:
        paths = {each: Path(each).resolve() for each in workflow.dag_settings.targets}
        workflow.dag_settings.targets = {
            str(path) if path.is_relative_to(results) and not workflow.is_rule(each) else each
            for each, path in paths.items()
        }
        prepare_dag(*arguments, **options)

    workflow._prepare_dag = with_whole_paths


def read_scheduler(workflow: Any) -> AnyScheduler:
    given = workflow.resource_settings.resources.get("mem_mb")
    given = getattr(given, "value", given)
    return for_snakemake(_arguments(), workflow.resource_settings.cores or 1, given and int(given) * 2**20)


def runs_jobs(workflow: Any) -> bool:
    """Not in a dry run, and nor when Snakemake only draws, lists, reports or unlocks."""
    return workflow.execution_settings is not None and not workflow.dryrun
