import subprocess
import sys

import pytest

from breakline.paths import WORKFLOW
from harness import Result

pytestmark = pytest.mark.install


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    return folder / "bin"


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_installed_package_runs_a_study_from_an_empty_folder(tools, tmp_path_factory, tmp_path, way):
    pip, source = [tools / "pip", "--quiet"], f"git+file://{WORKFLOW}"
    if way == "wheel":
        wheels = tmp_path_factory.mktemp("wheels")
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", wheels, WORKFLOW], check=True)
        (source,) = wheels.glob("breakline-*.whl")
    subprocess.run([*pip, "uninstall", "--yes", "breakline"], check=True)
    subprocess.run([*pip, "install", source], check=True)

    def breakline(*arguments):
        run = subprocess.run([tools / "breakline", *arguments], cwd=tmp_path, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout + run.stderr
        return run.stdout

    breakline("init")
    breakline("run", "study.yaml", "hdf5-empty-rank")
    result = Result(0, "", tmp_path / "results/default/study")
    assert result.column("fails_at", "thresholds")[0] == str(2**24)  # float32 has no 2**24 + 1
    assert (result.folder / "figures/outcomes.pdf").exists()
    assert "needs parallel h5py" in (result.folder.parent / "report.html").read_text()
    assert "pallas-index-overflow: " in breakline("plan", "--profile", "slurm")
    (bundled,) = tools.parent.glob("lib/*/site-packages/breakline/bundled")
    assert all(
        (bundled / name).exists()
        for name in ("slurm/config.yaml", "envs/jax-0.4.31.yaml", "rules/trials.smk")
    )
