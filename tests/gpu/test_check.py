"""What can be known of `make test-gpu` without a GPU."""

import shutil
import subprocess
from pathlib import Path

import pytest

from breakline.api.spelling import spelt
from breakline.paths import WORKFLOW
from breakline.study.load import checked_study
from breakline.study.trials import trial_at
from gpu import check
from repros.programs import build, run

pytestmark = pytest.mark.skipif(Path("/dev/nvidiactl").exists(), reason="`make test-gpu` does the real thing")


def test_it_fails_at_once_and_says_why():
    made = subprocess.run(["make", "test-gpu"], cwd=WORKFLOW, capture_output=True, text=True)
    assert made.returncode and "this machine has none" in made.stderr


def test_its_studies_are_valid_and_every_check_has_a_time_limit():
    for checks in (check.CHECKS, check.LEAKS):
        matrix = checked_study(spelt(check.study_of(checks)), "checks", check.HERE)
        trials = [trial_at(matrix, row) for row in matrix.rows]
        assert len({trial.shell(trial.settings.command) for trial in trials}) == len(checks)
        assert max(trial.settings.limits.time for trial in trials) <= 90


def test_a_check_that_did_not_run_or_saw_no_memory_is_not_ok():
    held, trial = check.CHECKS["1 GiB held"], {"outcome": "pass", "peak_gpu_memory": 2**30}
    cases = ({}, {"peak_gpu_memory": None}, {"outcome": "skipped"})
    assert [check.verdict(held, trial | case) for case in cases] == ["ok", "FAILED", "NOT RUN"]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_its_program_compiles_and_skips(tmp_path):
    assert (
        "needs a CUDA GPU"
        in run(build("nvcc", tmp_path / "sampled", check.HERE / "sampled.cu"), "oom").skip_reason
    )
