"""Runs a job in a fork of a process that has done its imports, which saves most tests half their time."""

import gc
import multiprocessing
import os
import sys
from importlib import import_module
from typing import get_args

from breakline.model.records import Entry
from breakline.paths import PACKAGE
from breakline.store import journal
from breakline.study.config import Config
from breakline.study.schema import Study
from breakline.trial.judge.known_messages import known, regex
from breakline.trial.watch import waits
from breakline.workflow import trials

for kind in (PACKAGE / "kinds").glob("*/inquiry.py"):
    import_module(f"breakline.kinds.{kind.parent.name}.inquiry")
for entry in get_args(Entry):
    journal._adapter(entry)
for message in known().messages:
    regex(message.pattern)
Study.model_rebuild(), Config.model_rebuild()
gc.freeze()
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload([__name__])


def _job(arguments, variables, errors, patience):
    waits.LEAST_IDLE, waits.DEADLOCK_SECONDS = patience
    os.environ.clear()
    os.environ.update(variables)
    sys.stderr = errors.open("w", buffering=1)
    trials.main(*arguments)


def run_job(arguments, errors):
    """The exit status."""
    patience = waits.LEAST_IDLE, waits.DEADLOCK_SECONDS
    job = CONTEXT.Process(target=_job, args=(list(map(str, arguments)), dict(os.environ), errors, patience))
    job.start()
    job.join(600)
    return job.exitcode
