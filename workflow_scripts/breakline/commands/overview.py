"""What a run would do, and how far one has got."""

import time
from collections import Counter
from pathlib import Path

from rich import box
from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from breakline.driver.campaign import check_budget, needs_slurm, study_runs
from breakline.files import read_json
from breakline.kinds.inquiry import inquiry_of
from breakline.paths import WORK
from breakline.schedulers.choice import AnyScheduler
from breakline.schedulers.slurm import Slurm, queued
from breakline.store.campaigns import study_folders
from breakline.store.store import Store
from breakline.study.checks import likely_typos
from breakline.study.schema import Config
from breakline.text import one_line
from breakline.units import format_seconds, plural

_REFRESH_SECONDS = 5


def show_plan(config: Config, scheduler: AnyScheduler) -> None:
    runs = study_runs(config, scheduler)
    if needs_slurm(runs, scheduler):
        runs = study_runs(config, scheduler := Slurm())
    console = Console(highlight=False, markup=False)
    for name, run in runs.items():
        console.print(f"{name}: {plural(len(run.matrix.rows), 'row')}, {plural(len(run.first_jobs), 'job')}")
        table = Table(box=box.SIMPLE_HEAD)
        for job in run.first_jobs:
            cells = {
                "rows": len(job.rows),
                "trials": f"{'~' * bool(run.matrix.free_axes)}{job.trials}",
                **dict(zip(("nodes", "ranks/node", "threads", "GPUs"), job.needs, strict=False)),
                **scheduler.requests(job, config),
                "node-hours": f"{job.worst_node_hours:.3g}",
            }
            for heading in cells if not table.columns else ():
                table.add_column(heading)
            table.add_row(*map(str, cells.values()))
        if run.first_jobs:
            console.print(table)
        for job in run.first_jobs:
            if job.refusal:
                console.print(f"  {plural(len(job.rows), 'row')} will not run: {job.refusal.cause}")
        for typo in likely_typos(run.matrix):
            console.print(f"  Warning: {typo}", soft_wrap=True)
    hours = sum(run.worst_node_hours() for run in runs.values())
    console.print(f"Worst case: {hours:.3g} node-hours, if every trial and search runs to its limit.")
    check_budget(config, runs)


def _runs_on_slurm(folder: Path) -> list[str]:
    plans = (folder / WORK).glob("*/round0.json")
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
        lines += [
            f"  running for {format_seconds(round(time.time() - start.started))}: "
            + (store.matrix.prefix(start.values).removesuffix(": ") or "the command")
            for start in store.running
        ]
        lines += [f"  {job}" for job in queued(_runs_on_slurm(folder))]
    return Text("\n".join(map(one_line, lines)))


def show_status(campaign: Path, *, watch: bool) -> None:
    if not watch:
        print(_status(campaign).plain)
        return
    with Live(_status(campaign), auto_refresh=False) as live:
        while True:
            time.sleep(_REFRESH_SECONDS)
            live.update(_status(campaign), refresh=True)
