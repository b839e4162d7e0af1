"""What a run would do, and how far one has got."""

import shutil
import subprocess
import time
from collections import Counter
from pathlib import Path

from rich import box
from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from breakline.driver.campaign import check_budget, study_runs
from breakline.results.files import one_line
from breakline.results.findings import is_finished
from breakline.results.store import Store, study_folders
from breakline.stages.jobs import Site
from breakline.stages.plan import WORK
from breakline.study.checks import likely_typos
from breakline.study.schema import Config
from breakline.units import format_bytes, format_seconds, plural

_REFRESH_SECONDS = 5


def show_plan(config: Config, site: Site) -> None:
    runs = study_runs(config, site)
    asked = ["memory", "time"] if site.on_slurm else []
    console = Console(highlight=False, markup=False)
    for name, run in runs.items():
        console.print(f"{name}: {plural(len(run.matrix.rows), 'row')}, {plural(len(run.first_jobs), 'job')}")
        table = Table(
            "rows",
            "trials",
            "nodes",
            "ranks/node",
            "threads",
            "GPUs",
            *asked,
            "node-hours",
            box=box.SIMPLE_HEAD,
        )
        for job in run.first_jobs:
            room, resources = job.room, job.slurm_resources(config)
            request = (
                [format_bytes(resources["mem_mb"] << 20), f"{resources['runtime']} min"] if asked else []
            )
            trials = f"{'~' * bool(run.matrix.searched)}{job.trials}"
            shape = (room.nodes, room.ranks_per_node, room.threads, room.gpus_per_node)
            table.add_row(*map(str, (len(job.rows), trials, *shape, *request, f"{job.worst_node_hours:.3g}")))
        if run.first_jobs:
            console.print(table)
        for job in (job for job in run.first_jobs if job.refusal):
            console.print(f"  {plural(len(job.rows), 'row')} will not run: {job.refusal['cause']}")
        for typo in likely_typos(run.matrix):
            console.print(f"  Warning: {typo}", soft_wrap=True)
    hours = sum(run.worst_node_hours() for run in runs.values())
    console.print(f"Worst case: {hours:.3g} node-hours, if every trial and search runs to its limit.")
    check_budget(config, runs)


def _queue() -> list[list[str]]:
    if not shutil.which("squeue"):
        return []
    listing = subprocess.run(["squeue", "--me", "-h", "-o", "%i|%T|%R|%k"], capture_output=True, text=True)
    return [line.split("|", 3) for line in listing.stdout.splitlines()]


def _status(campaign: Path) -> Text:
    lines, queue = [], _queue()
    for folder in study_folders(campaign):
        store = Store(folder)
        rows = store.matrix.rows
        done = sum(is_finished(store, row) for row in rows)
        outcomes = Counter(each.outcome.name for each in store.trials())
        counted = ", ".join(f"{count:,} {name}" for name, count in outcomes.most_common()) or "no trial yet"
        lines.append(f"{folder.name}: {done:,} of {plural(len(rows), 'row')} done; {counted}")
        lines += [
            f"  running for {format_seconds(round(time.time() - record['started']))}: "
            + (store.matrix.prefix(record["values"]).removesuffix(": ") or "the command")
            for record in store.running
        ]
        # The executor puts a job's wildcards, and so the run's name, into its comment.
        runs = [path.name for path in (folder / WORK).glob("*") if path.is_dir()]
        lines += [
            f"  Slurm job {job}: {state.lower()} {where}"
            for job, state, where, comment in queue
            if any(run in comment for run in runs)
        ]
    return Text("\n".join(map(one_line, lines)))


def show_status(campaign: Path, *, watch: bool) -> None:
    if not watch:
        print(_status(campaign).plain)
        return
    with Live(_status(campaign), auto_refresh=False) as live:
        while True:
            time.sleep(_REFRESH_SECONDS)
            live.update(_status(campaign), refresh=True)
