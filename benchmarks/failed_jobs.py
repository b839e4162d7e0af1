"""Strikes one rank of real programs on the test cluster, and counts what `breakline why` gets right.

.venv/bin/python benchmarks/failed_jobs.py [--part tuned|aside|all] [--keep FOLDER] [--huge]

It needs root, as tests/slurm/cluster.sh does. A third of the jobs was kept aside from the rules.
With --keep the logs stay in that folder, and the cluster stays up until its file `up` is removed.
"""

import argparse
import io
import itertools
import json
import os
import random
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import redirect_stdout
from pathlib import Path
from unittest.mock import patch

from breakline.paths import WORKFLOW
from breakline.trial.prepare.installing import conda_environment

SOURCES = Path(__file__).resolve().with_suffix("")
PROGRAMS = {
    "c": "../sum_c",
    "fortran": "../sum_fortran",
    "mpi4py": "python ../summed.py",
    "lammps": "lmp -in ../in.melt -log none",
}
LAUNCHERS = {"srun": "srun --mpi=pmix", "labelled": "srun -l --mpi=pmix", "mpiexec": "mpiexec -n 4"}
OUTCOMES = {
    "crash": "crash",
    "exception": "error",
    "memory": "oom",
    "deadlock": "hang",
    "time": "timeout",
    "node": "infrastructure",
}
TORCHRUN = (
    "torchrun --nnodes=2 --nproc-per-node=2 --node-rank=$SLURM_NODEID --master-addr={} --master-port={}"
)
ENVIRONMENT = """export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_mpi_yield_when_idle=1
export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,tcp PRTE_MCA_hwloc_default_binding_policy=none
export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 GLOO_SOCKET_IFNAME=eth0 GFORTRAN_UNBUFFERED_ALL=1"""
LOST_HOST = "n4"
# A log holds the rank if it names it in any of these ways, other than for being ended with the rest.
# The label before a line of slurmstepd is that of the node's first task, whichever was struck.
NAMES_RANK = (
    r"task {0}: (?!Terminated|Killed)|(?i:rank)\W*{0}\b|,{0}\]|proc {0}\b"
    r"|^ *{0}: (?!slurmstepd).*(?i:error|signal)"
)


def plan():
    chance, cases = random.Random(1), []
    for program, fault in itertools.product([*PROGRAMS, "torchrun"], OUTCOMES):
        launchers = ["srun", "labelled"] if program == "torchrun" else list(LAUNCHERS)
        count = len(launchers) if fault in ("crash", "exception") else 1 + (program != "torchrun")
        for launcher in chance.sample(launchers, count):
            hosts, rank = sorted(chance.sample(["n1", "n2", "n3"], 2)), chance.randrange(4)
            if fault == "node":
                hosts[1], rank = LOST_HOST, 2 + rank % 2
            name = f"{program}-{fault}-{launcher}"
            cases.append(
                {
                    "name": name,
                    "program": program,
                    "fault": fault,
                    "launcher": launcher,
                    "hosts": hosts,
                    "rank": rank,
                }
            )
    aside = chance.sample(cases, len(cases) // 3)
    return [each | {"part": "aside" if each in aside else "tuned"} for each in cases]


def script(case, prefix, port):
    if case["program"] == "torchrun":
        tasks, memory = 1, 1500
        torchrun = TORCHRUN.format(case["hosts"][0], port)
        line = f"srun {'-l' * (case['launcher'] == 'labelled')} bash -c 'exec {torchrun} ../train.py'"
    else:
        tasks, memory = 2, 600
        line = f"{LAUNCHERS[case['launcher']]} env LD_PRELOAD=../strike.so {PROGRAMS[case['program']]}"
    minutes = 1 if case["fault"] in ("deadlock", "time") else 10
    if case["program"] == "torchrun" or case["fault"] in ("crash", "exception"):
        minutes = min(minutes + 1, 2)
    return f"""#!/bin/bash
#SBATCH -N2 -w {",".join(case["hosts"])} --ntasks-per-node={tasks} --mem={memory} -t {minutes} --no-requeue
export PATH={prefix}/bin:$PATH FAULT={case["fault"]} VICTIM={case["rank"]}
{ENVIRONMENT}
{line}
"""


def build(folder, prefix):
    shutil.copytree(SOURCES, folder, dirs_exist_ok=True)
    lines = (
        "mpicc -shared -fPIC strike.c -o strike.so && mpicc sum.c -o sum_c"
        " && mpifort -g sum.f90 $PWD/strike.so -o sum_fortran"
    )
    path = f"{prefix}/bin:{os.environ['PATH']}"
    subprocess.run(lines, shell=True, check=True, cwd=folder, env=os.environ | {"PATH": path})


def wait_while(condition, seconds):
    deadline = time.monotonic() + seconds
    while condition() and time.monotonic() < deadline:
        time.sleep(0.5)


def make_jobs(cluster, folder, prefix):
    cases, marks = sorted(plan(), key=lambda each: each["program"] != "torchrun"), []
    for port, case in enumerate(cases, 29500):
        (own := folder / case["name"]).mkdir()
        (own / "job.sh").write_text(script(case, prefix, port))
        case["job"] = cluster.run("env", "-C", str(own), "sbatch", "--parsable", "job.sh").strip()
        marks.append(own / "struck")
        # Only a few start at once, so that none meets its time limit before it is struck.
        earlier = marks[-2:-1] if case["program"] == "torchrun" else marks[-4:-3]
        wait_while(lambda earlier=earlier: not all(map(Path.exists, earlier)), 25)
    (folder / "cases.json").write_text(json.dumps(cases))
    wait_while(lambda: not all(mark.exists() for mark in marks if "-node-" in mark.parent.name), 60)
    cluster.control("kill-node", LOST_HOST)
    wait_while(lambda: cluster.jobs(states="running,pending"), 240)
    time.sleep(5)  # The accounts lag behind the queue.


def answer(name):
    from breakline.commands.why.finished_jobs import say_why

    with redirect_stdout(io.StringIO()) as said:
        say_why([name], [], as_json=True)
    return json.loads(said.getvalue())


def marks_of(case, found, log):
    """Return whether it is right by each measure that applies to this job."""
    fault, rank = case["fault"], case["rank"]
    is_right = found["outcome"] == OUTCOMES[fault]
    marks = {
        "outcome": is_right,
        "outcome, if a deadlock may be a timeout": is_right
        or (fault, found["outcome"]) == ("deadlock", "timeout"),
        "no wrong host": found["host"] in (None, case["hosts"][rank // 2]),
        "no wrong blame": found["fault"] in (None, "site" if fault == "node" else "program"),
    }
    if fault in ("crash", "exception", "memory") and re.search(NAMES_RANK.format(rank), log, re.MULTILINE):
        return marks | {"rank, where the log holds it": found["rank"] == rank}
    # The accounts may know the task that took the memory.
    known = rank if fault == "memory" and found["job"] else None
    return marks | {"no guessed rank, where it does not": found["rank"] in (None, known)}


def score(folder, part):
    """This runs on the cluster's login node."""
    cases = [
        each for each in json.loads((folder / "cases.json").read_text()) if part in (each["part"], "all")
    ]
    right, asked = Counter(), Counter()
    for way, case in itertools.product(("by job id", "by the log alone"), cases):
        log = folder / case["name"] / f"slurm-{case['job']}.out"
        with patch.dict(os.environ, {} if way == "by job id" else {"PATH": ""}):
            found = answer(case["job"] if way == "by job id" else str(log))
        marks = marks_of(case, found, log.read_text(errors="replace"))
        asked.update((way, measure) for measure in marks)
        right.update((way, measure) for measure in marks if marks[measure])
        if not all(marks.values()):
            said = [found[name] for name in ("outcome", "rank", "host", "cause")]
            print(f"{case['name']}, {case['part']}, rank {case['rank']}, {way}: {said}")
    for (way, measure), count in sorted(asked.items()):
        print(f"{way}: {measure}: {right[way, measure]} of {count}")


def write_huge_log(path, has_cascade):
    """Rank 2718 of 4,096 raises, in the middle of 1 GB or before a cascade from all the others."""
    routine = "".join(f"{rank:4}: step 17 error = 1.5e-{rank % 9} took 0.{rank} s\n" for rank in range(4096))
    traceback = (
        "{0:4}: Traceback (most recent call last):\n" + '{0:4}:   File "solve.py", line 9, in f\n' * 40
    )
    half = 2**29 // len(routine)
    with path.open("w") as file:
        file.writelines(itertools.repeat(routine, half * (1 + has_cascade)))
        file.write(f"{traceback}2718: ValueError: negative density\n".format(2718))
        file.writelines(itertools.repeat(routine, half * (not has_cascade)))
        for rank in (each for each in range(4096) if has_cascade and each != 2718):
            file.write(f"{traceback}{rank:4}: RuntimeError: Connection closed by peer\n".format(rank))
        for rank in range(4096):
            ending = "Exited with exit code 1" if has_cascade or rank == 2718 else "Killed"
            file.write(f"srun: error: n{rank // 64}: task {rank}: {ending}\n")


def time_huge_logs():
    for has_cascade in (False, True):
        with tempfile.TemporaryDirectory() as folder:
            write_huge_log(log := Path(folder, "huge.log"), has_cascade)
            command, start = [Path(sys.executable).with_name("breakline"), "why", log], time.monotonic()
            subprocess.run(command, check=True)
            peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
            print(f"{log.stat().st_size / 1e9:.2f} GB: {time.monotonic() - start:.1f} s, {peak:.0f} MiB")


def make_and_score(options):
    sys.path.append(str(WORKFLOW / "tests"))
    from slurm.clusters import running

    prefix = conda_environment("envs/apps.yaml", WORKFLOW, WORKFLOW / ".envs")
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as scratch,
        running(NODE_CPUS=128, NODE_MEM=99000) as cluster,
    ):
        folder = options.keep or Path(scratch)
        build(folder, prefix)
        if options.keep:
            (folder / "up").write_text(" ".join(f"'{word}'" for word in cluster.script) + ' "$@"\n')
        make_jobs(cluster, folder, prefix)
        scoring = ["run", sys.executable, __file__, "--score", folder, "--part", options.part]
        subprocess.run([*cluster.script, *scoring], check=False)
        wait_while((folder / "up").exists, 3600)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=("tuned", "aside", "all"), default="all")
    parser.add_argument("--keep", type=Path, help="a new folder in /tmp")
    parser.add_argument("--score", type=Path, help="only judge the jobs of a kept folder, on the login node")
    parser.add_argument("--huge", action="store_true", help="only time two generated logs of 1 GB")
    options = parser.parse_args()
    if options.huge:
        time_huge_logs()
    elif options.score:
        score(options.score, options.part)
    else:
        make_and_score(options)


if __name__ == "__main__":
    main()
