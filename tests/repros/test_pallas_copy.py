import sys
from importlib.metadata import distributions

import pytest

from breakline.errors import Unavailable
from breakline.trial.prepare.installing import conda_environment
from repros.programs import REPROS, ROOT, run

pytestmark = pytest.mark.apps

PROGRAM = REPROS / "pallas_copy.py"
OLD, NEW = "0.4.31", "0.12.1"


def python_with(version):
    """The interpreter of the study's own environment, which the first call creates."""
    try:
        return conda_environment(f"envs/jax-{version}.yaml", ROOT, ROOT / ".envs") / "bin/python"
    except Unavailable as reason:
        pytest.skip(str(reason))


def copy(python, backend, batch, length, dtype="float32", kernel="rows", **env):
    shape = f"--batch={batch}", f"--length={length}", f"--dtype={dtype}"
    return run(python, PROGRAM, f"--backend={backend}", f"--kernel={kernel}", *shape, **env)


def lower(version, *case):
    return copy(python_with(version), "lower", *case)


@pytest.mark.parametrize(("length", "dtype"), [(65536, "float32"), (65536, "bfloat16"), (32768, "float32")])
def test_the_old_release_breaks_above_2_to_the_31_elements(length, dtype):
    assert lower(OLD, 2**31 // length, length, dtype).verified
    assert "addressed at -" in lower(OLD, 2**31 // length + 1, length, dtype).mismatch


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_the_new_release_gets_the_reported_case_right(dtype):
    assert lower(NEW, 32769, 65536, dtype).verified


def test_the_new_release_is_wrong_for_one_byte_types_between_2_to_the_31_and_32():
    assert lower(NEW, 32768, 65536, "int8").verified
    assert "addressed at -2147418113 " in lower(NEW, 32769, 65536, "int8").mismatch
    assert "addressed at -1 " in lower(NEW, 65536, 65536, "int8").mismatch
    assert lower(NEW, 65537, 65536, "int8").verified


def test_the_new_release_wraps_a_blocked_axis_above_2_to_the_32():
    assert lower(NEW, 2**22, 1024, "float32", "blocks").verified
    assert "addressed at 1023 " in lower(NEW, 2**22 + 1, 1024, "float32", "blocks").mismatch


@pytest.mark.parametrize(("version", "kernel"), [(OLD, "rows"), (NEW, "blocks")])
def test_the_interpreter_copies_a_small_array(version, kernel):
    assert copy(python_with(version), "interpret", 3, 64, "bfloat16", kernel).verified


def test_a_wrong_copy_is_reported(tmp_path):
    broken = tmp_path / "broken.py"
    broken.write_text(PROGRAM.read_text().replace("copy[index] = row[index]", "copy[index] = row[0]"))
    result = run(python_with(OLD), broken, "--backend=interpret", "--batch=3", "--length=64")
    assert result.mismatch.startswith("3 rows differ")


def test_ir_that_the_evaluator_does_not_model_gets_no_verdict(tmp_path):
    changed = tmp_path / "changed.py"
    changed.write_text(
        PROGRAM.read_text().replace("copy[index] = row[index]", "copy[index] = row[index ^ 1]")
    )
    result = run(python_with(OLD), changed, "--backend=lower", "--batch=3", "--length=64")
    assert "arith.xori" in result.skip_reason


def test_no_gpu_means_skipped_not_the_cpu():
    assert "no CUDA GPU" in copy(python_with(OLD), "gpu", 3, 64, CUDA_VISIBLE_DEVICES="").skip_reason


def test_a_release_without_triton_is_skipped():
    files = [str(file) for jax in distributions(name="jax") for file in jax.files]
    if not files or "jax/_src/pallas/triton/lowering.py" in files:
        pytest.skip("needs JAX 0.12.2 or later beside pytest")
    assert "no Triton back end" in copy(sys.executable, "lower", 3, 64).skip_reason
