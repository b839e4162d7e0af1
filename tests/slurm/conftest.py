import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from breakline.paths import WORKFLOW
from harness import Workflow, wait_for

SCRIPT = Path(__file__).with_name("cluster.sh")
QUICK_POLLS = ("--slurm-init-seconds-before-status-checks", "5", "--seconds-between-status-checks", "5")


class Cluster:
    def __init__(self, folder):
        settings = [f"CLUSTER_DIR={folder}/cluster", f"CLUSTER_NAME=breakline{os.getpid()}"]
        self.script = ["env", *settings, str(SCRIPT)]

    def control(self, *arguments):
        subprocess.run([*self.script, *arguments], check=True, timeout=120)

    def run(self, *command):
        return subprocess.run(
            [*self.script, "run", *command], capture_output=True, text=True, check=True
        ).stdout

    def jobs(self, form="%i", states="running"):
        return self.run("squeue", "-h", "-t", states, "-o", form).split("\n")[:-1]

    def wait_until_idle(self):
        wait_for(
            lambda: self.run("sinfo", "-h", "-p", "main", "-t", "idle", "-o", "%D %t").strip() == "4 idle"
        )


@pytest.fixture(scope="session")
def cluster():
    assert os.geteuid() == 0, "the test cluster needs root"
    assert shutil.which("slurmctld"), f"install the packages named in {SCRIPT}"
    # munged refuses a folder that others cannot enter, as pytest's is.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder).chmod(0o755)
        started = Cluster(folder)
        try:
            started.control("start")
            yield started
        finally:
            started.control("stop")


@pytest.fixture
def slurm(cluster, tmp_path):
    cluster.wait_until_idle()
    yield Workflow(tmp_path, [*cluster.script, "run"], ("--profile", WORKFLOW / "slurm", *QUICK_POLLS))
    if left := cluster.jobs(states="running,pending"):
        cluster.run("scancel", *left)
