"""How Snakemake was started, and the few things that Breakline changes in it."""

import logging
import math
import os
import re
import signal
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

from snakemake.logging import DefaultFormatter, logger

from breakline.paths import WORKFLOW
from breakline.schedulers.choice import AnyScheduler, for_snakemake, profile_path
from breakline.study.fields import as_list
from breakline.workflow.terminal import say

_MOST_JOBS = 50
_STOPPING_SECONDS = 5
_OF_THE_GATE = re.compile(r"workflow'? gate ")
_SAID_BY_THE_SUMMARY = re.compile(r"Exiting because a job|At least one job did not")


class _Errors(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        text = self.format(record)
        if not (_SAID_BY_THE_SUMMARY.search(text) or _OF_THE_GATE.search(text)):
            say(text)


def _is_news(record: logging.LogRecord) -> bool:
    """The gate has said why it fails, so its command line and its stack add nothing."""
    return getattr(record, "rule_name", "") != "gate" and not _OF_THE_GATE.search(record.getMessage())


class Invocation:
    def __init__(self, workflow: Any) -> None:
        self._workflow = workflow
        self.is_main = Path(workflow.main_snakefile).resolve() == (WORKFLOW / "Snakefile").resolve()
        # With --use-conda, trials get the environment that the rules name.
        self.uses_conda = any(each.name == "CONDA" for each in workflow.deployment_settings.deployment_method)

    @cached_property
    def arguments(self) -> Any:
        """The workflow learns its executor only after the Snakefile is read, and never in a dry run."""
        from snakemake.cli import parse_args

        started_by_hand = "snakemake" in " ".join(Path(sys.argv[0]).parts[-2:])
        return parse_args(sys.argv[1:])[1] if started_by_hand else None

    def overrides(self, given: Mapping[str, Any]) -> dict[str, Any]:
        # Snakemake would turn campaign=1.10 into 1.1, so what it read as a number is taken as typed.
        typed = dict(each.partition("=")[::2] for each in self._workflow.config_settings.config_args or ())
        overrides = {"bundled_tools": False, **given} if self.uses_conda else dict(given)
        for key, value in given.items():
            if isinstance(value, int | float):
                overrides[key] = typed.get(key, value if isinstance(value, bool) else str(value))
            elif key in typed and typed[key].rstrip("'\"") == value:  # It also drops a closing quote.
                overrides[key] = typed[key]
        return overrides

    @property
    def profiles(self) -> list[str]:
        return as_list(getattr(self.arguments, "profile", None) or [])

    def scheduler(self) -> AnyScheduler:
        settings = self._workflow.resource_settings
        megabytes = getattr(settings.resources.get("mem_mb"), "value", settings.resources.get("mem_mb"))
        return for_snakemake(self.arguments, settings.cores or 1, megabytes and int(megabytes) * 2**20)

    def take_over(self, scheduler: AnyScheduler, results: str) -> None:
        workflow, prepare_dag = self._workflow, self._workflow._prepare_dag
        logger.addFilter(_is_news)
        # `--quiet all` would hide even a refused job.
        if any(level.name == "ALL" for level in workflow.output_settings.quiet or ()):
            handler = _Errors(logging.ERROR)
            handler.setFormatter(DefaultFormatter())
            logger.addHandler(handler)
        for name, amount in scheduler.take_over(say).items():
            workflow.register_resource(name, amount)
            if name == "_cores":  # The executor makes as many threads.
                workflow.resource_settings.cores = amount

        def with_whole_paths(*arguments: Any, **options: Any) -> None:
            """The rules name results by whole paths, and Snakemake learns its targets after it reads them."""
            paths = {each: Path(each).resolve() for each in workflow.dag_settings.targets}
            workflow.dag_settings.targets = {
                str(path) if path.is_relative_to(results) and not workflow.is_rule(each) else each
                for each, path in paths.items()
            }
            prepare_dag(*arguments, **options)

        workflow._prepare_dag = with_whole_paths

    def start_again_on_slurm(self) -> None:
        """Snakemake has chosen its executor before it reads a study. The user may insist on another."""
        words, profile = sys.argv[1:], profile_path("slurm")
        if self.arguments and self.arguments.executor in (None, "local") and profile not in words:
            # The local cores would also cap the jobs in the queue.
            end = words.index("--") if "--" in words else len(words)
            words[end:end] = ["--profile", profile, "--cores", str(_MOST_JOBS)]
            os.chdir(self._workflow.workdir_init)
            os.execv(sys.executable, [sys.executable, "-m", "snakemake", *words])

    def go_on_whatever_failed(self) -> None:
        """Call it under the campaign's lock. Snakemake's own, and its marks, outlive a killed run."""
        if self.is_main:
            self._workflow.persistence.lock = nullcontext
            self._workflow.dag_settings.force_incomplete = True
            self._workflow.execution_settings.keep_going = True  # One study must not stop the others.

    def stop_on_signals(self, stop_local_jobs: Callable[[], None]) -> None:
        """Snakemake's own handler of SIGTERM can deadlock, and a second signal would leave jobs queued."""
        stopped_at = -math.inf

        def stop(*_: object) -> None:
            nonlocal stopped_at
            if time.monotonic() - stopped_at > _STOPPING_SECONDS:
                stopped_at = time.monotonic()
                stop_local_jobs()
                raise KeyboardInterrupt

        if self.is_main and threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, stop)
