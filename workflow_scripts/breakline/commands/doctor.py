"""Checks a site by running a small study on it, and says what to change."""

import json
import re
import shlex
import shutil
import sys
import tempfile
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

from breakline.api.launch import Launch
from breakline.model.outcomes import Outcome
from breakline.schedulers.choice import for_profiles
from breakline.schedulers.slurm_site import mpi_flavours
from breakline.store.campaigns import STUDY_FILE
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.study.load import BASE_PRESET

_AXES = "check, nodes, ranks, gpus_per_node"
_MEET = (
    "touch {scratch}/$$-$RANDOM; for attempt in $(seq 150); do "
    '[ "$(ls {scratch} | wc -l)" = 2 ] && exit; sleep 0.1; done; exit 1'
)
_CHECKS = {  # Each has a title, and what to change if it fails.
    "mpi": (
        "ranks form one MPI job",
        "name the site's MPI with --module, and a program built with it with --mpi-program; "
        "or try `launcher: mpiexec`, or the options that your site's srun needs in `slurm_srun_extra`",
    ),
    "hdf5": ("parallel HDF5", "load a parallel h5py with --module, or use conda's; its rows are skipped"),
    "gpu": ("GPUs", "if the site has GPUs, set slurm_gpu_partition; rows that need one are skipped"),
    "folders": ("all nodes share the scratch folder", "put `results` and `scratch` where all nodes see them"),
    "stacks": ("stack capture", "stacks of compiled code need gdb, and kernel.yama.ptrace_scope = 0"),
}
_WITHOUT_A_JOB = "check slurm_account and slurm_partition, and that the nodes see this folder and this Python"
_ESSENTIAL = ("mpi", "folders")


def _study(given: Namespace, nodes: int) -> dict[str, Any]:
    program = given.mpi_program or "python -c 'from mpi4py import MPI; MPI.COMM_WORLD.Barrier()'"
    parallel = 'python -c "import h5py, sys; sys.exit(not h5py.get_config().mpi)"'
    write = "python {repros}/hdf5_empty_rank.py {scratch}/rows.h5 --length 2"
    sleep = f"{shlex.quote(sys.executable)} -c 'import time; time.sleep(60)'"
    commands: dict[str, dict[str, Any]] = {
        "mpi": {"command": str(Path.cwd() / program) if program.startswith(".") else program},
        "hdf5": {"command": write, "requires": {"an h5py built with MPI": parallel}},
        "folders": {"command": _MEET},
        "stacks": {"command": sleep, "limits": {"stall": 1}},
    }
    return {
        "command": "true",
        "matrix": {_AXES: [*([name, nodes, 2, 0] for name in commands), ["gpu", 1, 1, 1]]},
        "modules": given.module,
        **({} if given.mpi_program else {"bundled_tools": True}),
        "limits": {"time": 30, "memory": "400MiB"},
        "when": [{"if": f"check == '{name}'", **settings} for name, settings in commands.items()],
    }


def _judge(measured: Measured, store: Store) -> tuple[bool, str]:
    check, end, cause = measured.values["check"], measured.end, measured.diagnosis.cause
    if check == "stacks":
        native = bool(end.stacks) and not end.ptrace_refused and bool(shutil.which("gdb"))
        return native, "Python and compiled code" if native else "Python only" if end.stacks else cause
    if measured.outcome is not Outcome.PASS:
        return False, cause
    if check == "mpi":
        if not (end.world and end.world.size):
            return False, "no MPI library was seen in the program"
        return True, f"{end.world.size} ranks on {', '.join(end.world.hosts)}; {end.world.library}"
    if check == "gpu":
        node = store.fingerprints[measured.start.fingerprint].nodes[0]
        return bool(node.gpu), f"{node.gpu}, driver {node.driver}" if node.gpu else "NVML sees none"
    return True, ""


def _run(launch: Launch, name: str, study: dict[str, Any]) -> list[tuple[Measured, bool, str]]:
    """Return each trial, whether it is good, and what it showed."""
    folder, file = launch.campaign / name, launch.campaign.with_name(f"{name}.yaml")
    file.write_text(json.dumps(study), encoding="utf-8")
    with file.with_name("snakemake.log").open("a") as log:
        launch.setting(studies=file).run(str(folder / "trials.tsv"), output=log, errors=log)
    store = Store.open(folder) if (folder / STUDY_FILE).exists() else None
    return [(each, *_judge(each, store)) for each in store.trials()] if store else []


def _working_flavour(launch: Launch, study: dict[str, Any]) -> str:
    print("Trying each MPI flavour of srun", flush=True)
    matrix = {_AXES: study["matrix"][_AXES][:1], "flavour": mpi_flavours()}
    ran = _run(launch, "flavours", study | {"matrix": matrix, "slurm": {"mpi": "{flavour}"}})
    return next((f"slurm_mpi: {each.values['flavour']}" for each, is_good, _ in ran if is_good), "")


def doctor(given: Namespace) -> int:
    launch, scheduler = replace(Launch.of(given), verbose=True), for_profiles(given.profile, None)
    launch.campaign.parent.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=".doctor", dir=launch.campaign.parent))
    launch = launch.setting(results=folder, campaign="site", retries=0)
    study = _study(given, 2 if scheduler.preset != BASE_PRESET else 1)
    print("Running the checks" + (" as two small jobs" if scheduler.is_remote else ""), flush=True)
    ran = {found[0].values["check"]: found for found in _run(launch, "doctor", study)}
    log, failed = (folder / "snakemake.log").read_text(errors="replace"), False
    refusal = next(iter(re.findall(r"Slurm job \d+ (can never start.*)", log)), "its job did not run")
    for check, (title, advice) in _CHECKS.items():
        trial, is_good, detail = ran.get(check, (None, False, refusal))
        if not trial or (scheduler.is_remote and not trial.start.slurm_job and check != "gpu"):
            advice = _WITHOUT_A_JOB
        advice = (trial and trial.diagnosis.cure) or advice
        if check == "mpi" and not is_good and trial and trial.start.slurm_job:
            advice = _working_flavour(launch, study) or advice
        state = "ok" if is_good else "FAILED" if check in _ESSENTIAL or not trial else "missing"
        failed |= state == "FAILED"
        print(f"{state:7} {title}{detail and ': '}{detail}")
        if not is_good:
            print(f"        To change: {advice}")
    if failed:
        print(f"The logs are in {folder}")
    else:
        shutil.rmtree(folder)
    return int(failed)
