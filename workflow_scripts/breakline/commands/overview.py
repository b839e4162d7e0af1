"""What a run would do, and how far one has got."""

import math
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

from rich import box
from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from breakline.api.launch import Launch
from breakline.engine.running.budget import node_seconds_left
from breakline.files import read_json
from breakline.kinds.inquiry import inquiry_of
from breakline.report.words.provenance import spent_words
from breakline.schedulers.choice import AnyScheduler, for_profiles
from breakline.schedulers.slurm import Slurm, queued
from breakline.store.campaigns import study_folders
from breakline.store.launches import Given, first_plans
from breakline.store.store import Store
from breakline.study.checks import likely_typos
from breakline.study.config import Config
from breakline.text import one_line
from breakline.units import format_hours, format_seconds, plural
from breakline.workflow.study_run import StudyRun, needs_slurm, study_runs

_REFRESH_SECONDS = 5
_NEVER_CUT = 10_000  # columns


def _hours(node_seconds: float) -> str:
    return format_hours(node_seconds / 3600)


def _jobs_table(run: StudyRun, config: Config, scheduler: AnyScheduler) -> Table:
    table = Table(box=box.SIMPLE_HEAD, padding=(0, 1, 0, 0), pad_edge=False)
    for job in run.wanted_jobs:
        cells = {
            "rows": len(job.rows),
            "trials": f"~{job.trials}" if run.matrix.free_axes else job.trials,
            **dict(zip(("nodes", "ranks/node", "threads", "GPUs"), job.needs, strict=False)),
            **scheduler.requests(job, config),
            "node-hours": _hours(job.cost.expected),
            "worst": _hours(job.cost.worst),
        }
        if not table.columns:
            for heading in cells:
                table.add_column(heading)
        table.add_row(*map(str, cells.values()))
    return table


def _cost_lines(runs: Collection[StudyRun], config: Config) -> Iterator[str]:
    costs = [job.cost for run in runs for job in run.wanted_jobs]
    expected = f"Expected: {_hours(sum(each.expected for each in costs))} node-hours"
    if all(each.is_known for each in costs):
        yield f"{expected}, going by `cost` or by the trials so far."
    else:
        yield f"{expected}, if the usual trials all run to their time limit. `cost` gives a better figure."
    unbounded = [sum(job.cost.worst for job in run.wanted_jobs) for run in runs]
    bounded = (
        min(worst, max(node_seconds_left(run.store), 0)) for worst, run in zip(unbounded, runs, strict=True)
    )
    worst = min(sum(bounded), (config.max_node_hours or math.inf) * 3600)
    why = "where the budget ends" if worst < sum(unbounded) else "if every trial and search runs to its limit"
    yield f"Worst case: {_hours(worst)} node-hours, {why}."


def plan(given: Namespace) -> None:
    launch = Launch.of(given, given.study)
    config, scheduler = launch.config, for_profiles(launch.profiles, launch.cores)
    runs = study_runs(config, scheduler, Given())
    if needs_slurm(runs, scheduler):
        scheduler = Slurm()
        runs = study_runs(config, scheduler, Given())
    console = Console(highlight=False, markup=False, width=_NEVER_CUT)
    for name, run in runs.items():
        jobs = run.wanted_jobs
        console.print(f"{name}: {plural(len(run.matrix.rows), 'row')}, {plural(len(jobs), 'job')}")
        if jobs:
            console.print(_jobs_table(run, config, scheduler))
        for job in jobs:
            if job.refusal:
                console.print(f"  {plural(len(job.rows), 'row')} will not run: {job.refusal.cause}")
        if sum(job.cost.expected for job in jobs if job.cost.is_known) > run.node_seconds_left:
            console.print(
                f"  The {_hours(max(run.node_seconds_left, 0))} node-hours that are left may not do"
            )
        for typo in likely_typos(run.matrix):
            console.print(f"  Warning: {typo}")
    console.print(*_cost_lines(runs.values(), config), sep="\n")


def _runs_on_slurm(folder: Path) -> list[str]:
    plans = first_plans(folder)
    return [path.parent.name for path in plans if read_json(path)["request"]["scheduler"]["kind"] == "slurm"]


def _status(campaign: Path) -> Text:
    lines = []
    for folder in study_folders(campaign):
        store = Store.open(folder)
        rows = store.matrix.rows
        inquiry = inquiry_of(store)
        done = sum(inquiry.row(row).is_over() for row in rows)
        outcomes = Counter(each.outcome for each in store.trials())
        counted = ", ".join(f"{count:,} {name}" for name, count in outcomes.most_common()) or "no trial yet"
        lines.append(f"{folder.name}: {done:,} of {plural(len(rows), 'row')} done; {counted}")
        lines.append(f"  {spent_words(store)}")
        lines += [
            f"  running for {format_seconds(round(time.time() - start.started))}: "
            + (store.matrix.prefix(start.values).removesuffix(": ") or "the command")
            for start in store.running
        ]
        lines += [f"  {job}" for job in queued(_runs_on_slurm(folder))]
    return Text("\n".join(map(one_line, lines)))


def status(given: Namespace) -> None:
    campaign = Launch.of(given).stored_campaign()
    if not given.watch:
        print(_status(campaign).plain)
        return
    with Live(_status(campaign), auto_refresh=False) as live:
        while True:
            time.sleep(_REFRESH_SECONDS)
            live.update(_status(campaign), refresh=True)
