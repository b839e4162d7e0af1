import shutil
import subprocess

import pytest

from breakline.paths import WORKFLOW


@pytest.mark.parametrize(
    ("present", "expected"),
    [
        (["micromamba"], "/micromamba env create"),
        (["mamba", "conda"], "/mamba env create"),
        (["conda"], "/conda env create"),
        ([], "python3 -m venv"),
    ],
)
def test_set_up_uses_whichever_tool_is_there(tmp_path, present, expected):
    for tool in present:
        (tmp_path / tool).touch(mode=0o755)
    command = [shutil.which("make"), "--dry-run", "--always-make", "setup"]
    run = subprocess.run(command, cwd=WORKFLOW, env={"PATH": str(tmp_path)}, capture_output=True, text=True)
    assert expected in run.stdout, run.stderr
