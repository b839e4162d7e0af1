"""Starts and drives a cluster of cluster.sh."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from breakline.paths import WORKFLOW
from harness import Workflow, wait_for

SCRIPT = Path(__file__).with_name("cluster.sh")
QUICK_POLLS = ("--slurm-init-seconds-before-status-checks", "5", "--seconds-between-status-checks", "5")


TREE = os.environ.get("SLURM_TREE") or WORKFLOW / ".envs/slurm-trixie"


class Cluster:
    def __init__(self, folder, tree, also_shared=(), **settings):
        self.folder = Path(folder, "cluster")
        tools = (
            Path(sys.base_prefix),
            *(Path(path).parent for path in map(shutil.which, ["micromamba", "conda"]) if path),
        )
        shared = [
            "/tmp",
            WORKFLOW,
            *also_shared,
            *(path for path in tools if path.parts[1] != "usr" or path.parts[2] == "local"),
        ]
        settings |= {"CLUSTER_DIR": self.folder, "CLUSTER_NAME": f"breakline{Path(folder).name}"}
        settings |= {"SLURM_ROOT": tree, "SHARED_DIRS": " ".join(map(str, shared))}
        self.script = ["env", *(f"{name}={value}" for name, value in settings.items()), str(SCRIPT)]

    def control(self, *arguments):
        subprocess.run([*self.script, *arguments], check=True, timeout=120)

    def run(self, *command):
        return subprocess.run(
            [*self.script, "run", *command], capture_output=True, text=True, check=True
        ).stdout

    def jobs(self, form="%i", states="running"):
        return self.run("squeue", "-h", "-t", states, "-o", form).split("\n")[:-1]

    def workflow(self, folder):
        return Workflow(folder, [*self.script, "run"], ("--profile", WORKFLOW / "slurm", *QUICK_POLLS))

    def inside(self, folder, *allocation):
        """Runs studies within an salloc."""
        return Workflow(folder, [*self.script, "run", "salloc", "-Q", *allocation], ("--cores", "2"))

    @contextmanager
    def without_controller(self):
        self.control("stop-controller")
        try:
            yield
        finally:
            self.control("start-controller")

    @contextmanager
    def drained(self, nodes):
        self.run("scontrol", "update", f"NodeName={nodes}", "State=DRAIN", "Reason=repair")
        try:
            yield
        finally:
            self.run("scontrol", "update", f"NodeName={nodes}", "State=RESUME")

    def wait_until_idle(self):
        wait_for(
            lambda: self.run("sinfo", "-h", "-p", "main", "-t", "idle", "-o", "%D %t").strip() == "4 idle"
        )


@contextmanager
def running(tree=TREE, **settings):
    """Without a tree it is this machine's own Slurm."""
    assert os.geteuid() == 0, "the test cluster needs root"
    assert shutil.which("slurmctld"), f"install the packages named in {SCRIPT}"
    assert not tree or Path(tree).is_dir(), "run `make test-slurm`, which builds the tree"
    # munged refuses a folder that others cannot enter, as pytest's is.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder).chmod(0o755)
        started = Cluster(folder, tree, **settings)
        try:
            started.control("start")
            yield started
        finally:
            started.control("stop")
