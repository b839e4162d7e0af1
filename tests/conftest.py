import pytest

from harness import Workflow


@pytest.fixture
def workflow(tmp_path):
    """Runs a study through Snakemake."""
    return Workflow(tmp_path)


@pytest.fixture
def quick(workflow):
    """Runs a study through the stages alone, without Snakemake or figures."""
    return workflow.quick
