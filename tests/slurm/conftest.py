import pytest

from breakline.paths import WORKFLOW
from breakline.trial.prepare.installing import conda_environment
from harness import ENVIRONMENTS
from slurm.clusters import running


@pytest.fixture(scope="session")
def cluster():
    conda_environment("envs/openmpi.yaml", WORKFLOW, ENVIRONMENTS)  # the cluster has no network
    with running() as started:
        yield started


@pytest.fixture
def slurm(cluster, tmp_path):
    cluster.wait_until_idle()
    yield cluster.workflow(tmp_path)
    if left := cluster.jobs(states="running,pending,suspended"):
        cluster.run("scancel", *left)
