"""Checks a site by running a small study on it, and says what to change."""

import json
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from breakline.commands.workflow import command_line, run_snakemake
from breakline.model.outcomes import Outcome
from breakline.schedulers.choice import for_profiles
from breakline.schedulers.slurm_site import mpi_flavours
from breakline.store.campaigns import STUDY_FILE
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.study.load import BASE_PRESET, load_config

_WRITE_HDF5 = "python {repros}/hdf5_empty_rank.py {scratch}/rows.h5 --length 2"
_MEET = (
    "touch {scratch}/$$-$RANDOM; for attempt in $(seq 150); do "
    '[ "$(ls {scratch} | wc -l)" = 2 ] && exit; sleep 0.1; done; exit 1'
)
_ADVICE = {
    "jobs": "check slurm_account and slurm_partition, and that the nodes see this folder and this Python",
    "mpi": "name the site's MPI with --module, and a program built with it with --mpi-program; "
    "or try `launcher: mpiexec`, or the options that your site's srun needs in `slurm_srun_extra`",
    "hdf5": "load a parallel h5py with --module, or use conda's; rows that need it are skipped",
    "gpu": "if the site has GPUs, set slurm_gpu_partition; rows that need one are skipped",
    "folders": "put `results` and `scratch` on a file system that all nodes share",
    "stacks": "stacks of compiled code need gdb, and ptrace to be allowed (kernel.yama.ptrace_scope = 0)",
}
_TITLES = {
    "mpi": "ranks form one MPI job",
    "hdf5": "parallel HDF5",
    "gpu": "GPUs",
    "folders": "all nodes share the scratch folder",
    "stacks": "stack capture",
}
_ESSENTIAL = ("mpi", "folders")


def _study(nodes: int, modules: Sequence[str], mpi_program: str | None) -> dict[str, Any]:
    parallel = 'python -c "import h5py, sys; sys.exit(not h5py.get_config().mpi)"'
    commands: dict[str, dict[str, Any]] = {
        "mpi": {"command": mpi_program or "python -c 'from mpi4py import MPI; MPI.COMM_WORLD.Barrier()'"},
        "hdf5": {"command": _WRITE_HDF5, "requires": {"an h5py built with MPI": parallel}},
        "folders": {"command": _MEET},
        "stacks": {
            "command": f"{shlex.quote(sys.executable)} -c 'import time; time.sleep(60)'",
            "limits": {"stall": 1},
        },
    }
    return {
        "command": "true",
        "matrix": {
            "check, nodes, ranks, gpus_per_node": [
                *([name, nodes, 2, 0] for name in commands),
                ["gpu", 1, 1, 1],
            ]
        },
        "modules": list(modules),
        **({} if mpi_program else {"bundled_tools": True}),
        "limits": {"time": 30, "memory": "400MiB"},
        "when": [{"if": f"check == '{name}'", **settings} for name, settings in commands.items()],
    }


def _judge(check: str, measured: Measured, store: Store) -> tuple[bool, str]:
    end, cause = measured.end, measured.diagnosis.cause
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


def _run(
    study: Mapping[str, Any], name: str, config: Mapping[str, str], profiles: Sequence[str]
) -> Store | None:
    folder = Path(config["results"])
    (folder / f"{name}.yaml").write_text(json.dumps(study), encoding="utf-8")
    config = {**config, "studies": str(folder / f"{name}.yaml"), "campaign": "site", "retries": "0"}
    with (folder / "snakemake.log").open("a") as log:
        tables = str(folder / "site" / name / "trials.tsv")
        run_snakemake(command_line(config, profiles, None, tables, verbose=True), log, log)
    return Store.open(folder / "site" / name) if (folder / "site" / name / STUDY_FILE).exists() else None


def _working_flavour(study: Mapping[str, Any], config: Mapping[str, str], profiles: Sequence[str]) -> str:
    print("Trying each MPI flavour of srun", flush=True)
    (shape, rows), *_ = study["matrix"].items()
    each_flavour = {"matrix": {shape: rows[:1], "flavour": mpi_flavours()}, "slurm": {"mpi": "{flavour}"}}
    store = _run({**study, **each_flavour}, "flavours", config, profiles)
    working = (each for each in (store.trials() if store else ()) if store and _judge("mpi", each, store)[0])
    return next((str(each.values["flavour"]) for each in working), "")


def examine(
    overrides: Mapping[str, str], profiles: Sequence[str], modules: Sequence[str], mpi_program: str | None
) -> int:
    results = Path(load_config(overrides).results)
    results.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=".doctor", dir=results))
    program = mpi_program and (str(Path.cwd() / mpi_program) if mpi_program.startswith(".") else mpi_program)
    scheduler, config = for_profiles(profiles, None), {**overrides, "results": str(folder)}
    study = _study(2 if scheduler.preset != BASE_PRESET else 1, modules, program)
    print("Running the checks" + (" as two small jobs" if scheduler.is_remote else ""), flush=True)
    store = _run(study, "doctor", config, profiles)
    ran = {str(each.values["check"]): each for each in store.trials()} if store else {}
    told = re.findall(
        r"Slurm job \d+ (can never start.*)", (folder / "snakemake.log").read_text(errors="replace")
    )
    failed = False
    for check, title in _TITLES.items():
        good, detail, advice = False, next(iter(told), "its job did not run"), _ADVICE["jobs"]
        if store and check in ran:
            good, detail = _judge(check, ran[check], store)
            cure = ran[check].diagnosis.cure
            was_refused = scheduler.is_remote and not ran[check].start.slurm_job
            advice = cure or _ADVICE["jobs" if was_refused and check != "gpu" else check]
            if check == "mpi" and not good and ran[check].start.slurm_job:
                flavour = _working_flavour(study, config, profiles)
                advice = f"slurm_mpi: {flavour}" if flavour else advice
        essential = check in _ESSENTIAL or check not in ran
        failed |= essential and not good
        print(
            f"{'ok     ' if good else 'FAILED ' if essential else 'missing'} {title}{detail and ': '}{detail}"
        )
        if not good:
            print(f"        To change: {advice}")
    if failed:
        print(f"The logs are in {folder}")
    else:
        shutil.rmtree(folder)
    return int(failed)
