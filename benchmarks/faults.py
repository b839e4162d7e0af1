"""Strikes searches with known answers by faults at random moments, on the tests' Slurm. Needs root.

make .envs/slurm-trixie && PYTHONPATH=tests .venv/bin/python benchmarks/faults.py [--faults 110] [--seed 0]
"""

import argparse
import contextlib
import os
import random
import signal
import subprocess
import tempfile
import time
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from breakline.store.measured import Measured
from breakline.store.store import Store
from harness import wait_for
from slurm.clusters import Cluster, running

FAULTS_A_SEARCH = 7
PATIENCE = 300  # seconds without a trial, after which the wait counts as endless
OUTAGES = (20, 90, 300)  # seconds
STUDY = """
    command: >-
      echo {n} >> ../started-CUT; sleep 0.4;
      head -c 1M /dev/zero 2>/dev/null > {scratch}/$SLURM_PROCID && test {n} -lt CUT
    matrix: {nodes: 2}
    search: {n: 1..4096}
    limits: {time: 6s}
"""
SRUN = """\
#!/bin/sh
case "$*" in *breakline-trial*)
    rmdir FOLDER/refuse 2>/dev/null && { echo "a site rule says no"; exit 1; };; esac
exec /usr/bin/srun "$@"
"""


class Search:
    def __init__(self, cluster: Cluster, folder: Path, scratch: Path, cut: int) -> None:
        self.cluster, self.folder, self.scratch, self.cut = cluster, folder, scratch, cut
        self.workflow = cluster.workflow(folder)
        self.workflow.write("bin/srun", SRUN.replace("FOLDER", str(folder))).chmod(0o755)
        self.workflow.prefix += ["env", f"PATH={folder}/bin:{os.environ['PATH']}"]
        self.seen: set[str] = set()
        self.start()

    def start(self) -> None:
        self.process = self.workflow.start(
            STUDY.replace("CUT", str(self.cut)), scratch=self.scratch, retries=20
        )

    def evidence(self) -> list[Measured]:
        return [each for each in Store.open(self.process.results).trials() if each.outcome.is_evidence]

    def reaches_another_trial(self) -> bool:
        def started() -> int:
            path = self.folder.with_name(f"started-{self.cut}")
            return path.stat().st_size if path.exists() else 0

        before = started()
        wait_for(lambda: started() > before or self.process.poll() is not None, PATIENCE)
        return self.process.poll() is None


def node_loss(search: Search, job: str, chance: random.Random) -> None:
    cluster = search.cluster
    listed = cluster.run("squeue", "-h", "-t", "all", "-j", job, "-o", "%N").strip()
    cluster.control(
        "kill-node", node := chance.choice(cluster.run("scontrol", "show", "hostnames", listed).split())
    )
    wait_for(lambda: job not in cluster.jobs(), PATIENCE)
    cluster.control("start-node", node)


def job_cancelled(search: Search, job: str, _: random.Random) -> None:
    search.cluster.run("scancel", job)


def step_cancelled(search: Search, job: str, _: random.Random) -> None:
    steps = f"squeue -hs -j {job} -o '%j %i' | sed -n 's/^breakline-trial //p'"
    search.cluster.run(
        "sh", "-c", f"for _ in $(seq 100); do scancel $({steps}) && exit; sleep 0.05; done; exit 1"
    )


def suspension(search: Search, job: str, _: random.Random) -> None:
    search.cluster.run("scontrol", "suspend", job)
    time.sleep(8)
    search.cluster.run("scontrol", "resume", job)


def preemption(search: Search, job: str, _: random.Random) -> None:
    search.cluster.run("sbatch", "-p", "urgent", "-N4", "--exclusive", "-o", "/dev/null", "--wrap", "true")
    wait_for(lambda: job not in search.cluster.jobs(), PATIENCE)


def failed_launch(search: Search, job: str, _: random.Random) -> None:
    (search.folder / "refuse").mkdir(exist_ok=True)


def slow_controller(search: Search, job: str, _: random.Random) -> None:
    controller = int((search.cluster.folder / "run/slurmctld.pid").read_text())
    os.kill(controller, signal.SIGSTOP)
    time.sleep(8)
    os.kill(controller, signal.SIGCONT)


def outage(search: Search, job: str, chance: random.Random) -> None:
    with search.cluster.without_controller():
        time.sleep(chance.choice(OUTAGES))


def drained_nodes(search: Search, job: str, _: random.Random) -> None:
    """The job is lost too, so that the next one is asked for while too few nodes are left."""
    with search.cluster.drained("n[2-4]"):
        search.cluster.run("scancel", job)
        time.sleep(45)


def full_disk(search: Search, job: str, _: random.Random) -> None:
    with contextlib.suppress(OSError):
        (search.scratch / "ballast").write_bytes(bytes(2**25))
    time.sleep(3)
    (search.scratch / "ballast").unlink(missing_ok=True)


def snakemake_killed(search: Search, job: str, _: random.Random) -> None:
    os.killpg(search.process.pid, signal.SIGKILL)
    search.process.wait()
    search.start()
    wait_for(lambda: "Select jobs" in search.process.log.read_text() or search.process.poll() is not None)


KINDS = [
    node_loss,
    job_cancelled,
    step_cancelled,
    suspension,
    preemption,
    failed_launch,
    slow_controller,
    outage,
    drained_nodes,
    full_disk,
    snakemake_killed,
]


def strike(search: Search, faults: list, chance: random.Random) -> Counter[str]:
    """Takes faults off the list until the search ends."""
    counts = Counter({"searches": 1})
    for _ in range(FAULTS_A_SEARCH):
        if not faults or not search.reaches_another_trial():
            break
        time.sleep(chance.uniform(0, 1.5))
        search.seen |= {each.id for each in search.evidence()}
        with contextlib.suppress(subprocess.CalledProcessError, ProcessLookupError):  # it ended first
            for job in search.cluster.jobs()[-1:]:
                faults[-1](search, job, chance)
                counts[faults.pop().__name__] += 1
    result, evidence = search.workflow.finish(search.process), search.evidence()
    found = [(line["status"], line["fails_at"]) for line in result.table("thresholds")]
    problems = {
        "wrong answers": int(found != [("found", str(search.cut))] or result.returncode != 0),
        "wrong trials": sum(
            each.outcome.is_failure != (int(each.values["n"]) >= search.cut) for each in evidence
        ),
        "lost trials": len(search.seen - {each.id for each in evidence}),
    }
    print(f"{search.folder}: {dict(counts)} {problems}", flush=True)
    counts.update(
        problems | {"trials": len(evidence), "trials set aside": len(result.table("trials")) - len(evidence)}
    )
    return counts


def on_one_cluster(faults: list, seed: int) -> Counter[str]:
    chance, counts, folder = random.Random(seed), Counter[str](), Path(tempfile.mkdtemp(dir="/tmp"))
    (scratch := folder / "scratch").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16M", "small", scratch], check=True)
    try:
        with running(also_shared=[scratch]) as cluster:
            while faults:
                (own := folder / str(counts["searches"])).mkdir()
                counts.update(
                    strike(Search(cluster, own, scratch, chance.randrange(3, 4000)), faults, chance)
                )
    except Exception:
        traceback.print_exc()
        counts["clusters given up, as after an endless wait"] += 1
    finally:
        subprocess.run(["umount", "--lazy", scratch])
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=110)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--clusters", type=int, default=6)
    options = parser.parse_args()
    faults = [KINDS[index % len(KINDS)] for index in range(options.faults)]
    random.Random(options.seed).shuffle(faults)
    shares = [faults[index :: options.clusters] for index in range(options.clusters)]
    total = Counter[str]()
    with ThreadPoolExecutor(options.clusters) as pool:
        for counts in pool.map(
            on_one_cluster, shares, range(100 * options.seed, 100 * options.seed + len(shares))
        ):
            total.update(counts)
    print(*(f"{name.replace('_', ' ')}: {count}" for name, count in sorted(total.items())), sep="\n")


if __name__ == "__main__":
    main()
