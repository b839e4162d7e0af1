"""Runs studies as a user would, from a folder outside the checkout."""

import atexit
import csv
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import pytest

from breakline.files import read_json
from breakline.paths import DRAWN, WORKFLOW, stage_command
from breakline.report.bug_reports.bug_report import write_bug_reports
from breakline.report.study_results import StudyResults
from breakline.results.findings_file import open_answer
from breakline.results.ownership import fresh_folder
from breakline.schedulers.local import Local
from breakline.study.load import load_config
from breakline.trial.observer import library
from breakline.workflow import gate, outputs, plan
from forked import run_job

BIN = Path(sys.executable).parent
ENVIRONMENTS = WORKFLOW / ".envs"  # shared between tests, since creating one takes a while


def read_table(path: Path) -> list[dict[str, str]]:
    """Every cell as text, less the apostrophe that guards a formula."""
    csv.field_size_limit(2**30)
    with path.open(encoding="utf-8", newline="") as file:
        lines = csv.DictReader(file, delimiter="\t")
        return [{name: cell.removeprefix("'") for name, cell in line.items()} for line in lines]


def need(found, what):
    """Skips without a tool, except in CI, which installs them all."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def need_conda():
    need(any(map(shutil.which, ("micromamba", "mamba", "conda"))), "micromamba, mamba or conda")


def need_parallel_h5py():
    check = [sys.executable, "-c", "import h5py; assert h5py.get_config().mpi"]
    need(subprocess.run(check, capture_output=True).returncode == 0, "parallel h5py")


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return result


@contextmanager
def meanwhile(act):
    """A trial that calls $MEANWHILE waits there while a person does this, which happens once."""
    ask, done, script = (Path(os.environ["OUTSIDE"], name) for name in ("ask", "done", "meanwhile"))
    script.write_text(f"#!/bin/sh\necho >> {ask}\nuntil read -r _ < {done}.fifo; do :; done\n")
    script.chmod(0o755)
    os.mkfifo(f"{done}.fifo")
    os.environ["MEANWHILE"], is_over = str(script), threading.Event()

    def person():
        answered = 0
        while not is_over.wait(0.01):
            if ask.exists() and ask.stat().st_size > answered:
                if not answered:
                    act()
                answered += 1
                Path(f"{done}.fifo").write_text("\n")

    thread = threading.Thread(target=person, daemon=True)
    thread.start()
    try:
        yield
    finally:
        is_over.set()
        del os.environ["MEANWHILE"]


def contents(folder, *left_out):
    """Every entry's bytes, mode and time, by its path; without Breakline's own folders."""
    found = {}
    for at, subfolders, names in os.walk(folder):
        subfolders[:] = [name for name in subfolders if name not in ("results", ".snakemake", *left_out)]
        for path in (Path(at, name) for name in (*subfolders, *names) if name not in left_out):
            status = path.lstat()
            is_file = path.is_file() and not path.is_symlink()
            content = (
                (path.read_bytes(), status.st_mtime_ns) if is_file else path.is_symlink() and path.readlink()
            )
            found[str(path.relative_to(folder))] = content, status.st_mode
    return found


def follow_page(page, shell):
    """Runs its bash blocks. Each text block must be in the output of the one before it."""
    blocks = re.findall(r"^```(bash|text)\n(.*?)^```", (WORKFLOW / page).read_text(), re.M | re.S)
    assert [kind for kind, _ in blocks[:1]] == ["bash"] and "text" in dict(blocks)
    for kind, block in blocks:
        if kind == "bash":
            output = shell(block)
        else:
            assert all(line in " ".join(output.split()) for line in block.splitlines()), output


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@dataclass
class Result:
    returncode: int
    output: str
    folder: Path

    def table(self, name):
        assert (self.folder / f"{name}.tsv").exists(), self.output
        return read_table(self.folder / f"{name}.tsv")

    def column(self, name, table="trials"):
        return [line[name] for line in self.table(table)]

    @property
    def findings(self):
        return read_json(self.folder / "findings.json")

    @property
    def trial(self):
        (only,) = self.table("trials")
        return only

    def bug_reports(self):
        """Write them without the figures, and return their folder."""
        drawn = fresh_folder(self.folder / DRAWN, "bug-reports")
        write_bug_reports(StudyResults(open_answer(self.folder)), drawn)
        return drawn / "bug-reports"

    def log(self, trial):
        lines = (self.folder / trial["log"]).read_text().split("\n")[int(trial["log_line"]) - 1 :]
        return "\n".join(lines).split("=== trial ")[0]


def _errors_of_job(prefix, plan_file, job):
    arguments = [plan_file, job, plan_file.with_suffix(".log"), plan_file.with_suffix(".done")]
    errors = plan_file.with_suffix(f".{job}.errors")
    if prefix:
        with errors.open("w") as file:
            status = subprocess.call([*prefix, *stage_command("trials"), *arguments], stderr=file)
    else:
        status = run_job(arguments, errors)
    assert status == 0, errors.read_text()
    return errors.read_text()


@cache
def _observer():
    """The folder of the compiled library. Compiling it for each test would take longer than most tests."""
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    return library.compiled("observer", folder).parent


class Workflow:
    def __init__(self, folder, prefix=(), options=("--cores", "2", "--scheduler", "greedy")):
        self.folder, self.prefix, self.options = folder, prefix, options
        self._runs = 0

    def add_observer(self):
        if shutil.which("cc") and not (target := self.folder / "results" / _observer().name).exists():
            shutil.copytree(_observer(), target)

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def command(self, *arguments, campaign="c", **config):
        config = {"campaign": campaign, "environments": ENVIRONMENTS, **config}
        snakemake = [*self.prefix, BIN / "snakemake", "-s", WORKFLOW / "Snakefile", *arguments, *self.options]
        return [*map(str, snakemake), "--config", *(f"{key}={value}" for key, value in config.items())]

    def start(self, text, name="study", arguments=(), **config):
        if text is not None:
            config.setdefault("studies", self.write(f"{name}.yaml", text).name)
        self._runs += 1
        log = self.folder / f"snakemake{self._runs}.out"
        with log.open("w") as output:
            command = self.command(*arguments, **config)
            process = subprocess.Popen(
                command,
                cwd=self.folder,
                stdout=output,
                stderr=output,
                start_new_session=True,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        process.log, process.results = log, self.folder / "results" / config.get("campaign", "c") / name
        return process

    def finish(self, process):
        return Result(process.wait(400), process.log.read_text(), process.results)

    def __call__(self, text, name="study", arguments=(), **config):
        return self.finish(self.start(text, name, arguments, **config))

    def quick(self, text, name="study", campaign="c", prefix=(), cores=1, **overrides):
        paths = {"results": str(self.folder / "results"), "environments": str(ENVIRONMENTS)}
        config = load_config({"campaign": campaign, **paths, **overrides})
        study_file = self.write(f"{name}.yaml", text) if isinstance(text, str) else text
        self.add_observer()
        request = plan.Request(study_file=study_file, config=config, scheduler=Local(cores))
        folder, output = self.folder / "results" / campaign / study_file.stem, ""
        self._runs += 1
        for number in range(20):
            path = plan.plan_path(folder, f"run{self._runs}", number)
            path.parent.mkdir(parents=True, exist_ok=True)
            plan.main(str(path), request.model_dump_json())
            if not (jobs := plan.Plan.read(path).jobs):
                break
            with ThreadPoolExecutor(cores) as pool:
                output += "".join(pool.map(partial(_errors_of_job, prefix, path), jobs))
            output += path.with_suffix(".log").read_text()
        outputs.tabulate(str(folder), config.baseline or "", config.inconclusive)
        objections = gate.objections([folder])
        output += "\n".join(read_json(folder / "findings.json")["changes"])
        return Result(
            int(bool(objections)),
            "\n".join([output, (folder / "summary.txt").read_text(), *objections]),
            folder,
        )
