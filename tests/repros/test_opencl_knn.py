import signal
import sys

import pytest

from harness import need
from repros.programs import REPROS, run

pytestmark = pytest.mark.apps

PROGRAM = REPROS / "opencl_knn.py"
GUARDED = "--device cpu --memory guarded --launch tail"
OVERFLOW = f"{GUARDED} --points 1024 --dimensions 17"


def knn(arguments, **env):
    return run(sys.executable, PROGRAM, *arguments.split(), **env)


@pytest.fixture(scope="module", autouse=True)
def _working_driver():
    reason = knn("--device cpu --points 1 --dimensions 1 --chunks 1").skip_reason
    need(not reason, f"a working OpenCL driver: {reason}")


def test_a_32_bit_index_breaks_when_the_last_row_starts_at_2_to_the_31():
    assert knn(f"{OVERFLOW} --card-gib 16 --index int32 --chunks {2**17 - 1}").verified
    assert knn(f"{OVERFLOW} --card-gib 16 --index int32 --chunks {2**17}").status == -signal.SIGSEGV


def test_a_64_bit_index_cures_it_even_where_the_device_is_small():
    assert knn(f"{OVERFLOW} --card-gib 16 --index int64 --chunks {2**17}", POCL_MEMORY_LIMIT="2").verified


@pytest.mark.parametrize(("card", "batches"), [(8, 2), (0, 5)])
def test_a_small_card_splits_the_work_before_it_overflows(card, batches):
    result = knn(f"{OVERFLOW} --card-gib {card} --index int32 --chunks {2**17 + 1}", POCL_MEMORY_LIMIT="2")
    assert result.verified
    assert result.metric("batches") >= batches


@pytest.mark.parametrize("shape", ["--points 1000 --chunks 3", "--points 47558 --chunks 200"])
def test_work_items_of_the_padding_read_past_the_end(shape):
    assert knn(f"{GUARDED} --dimensions 2 {shape} --bound padded").status == -signal.SIGSEGV
    assert knn(f"{GUARDED} --dimensions 2 {shape} --bound real").verified


@pytest.mark.parametrize("shape", ["--points 1024", "--points 512", "--points 1000 --padding 1"])
def test_no_read_past_the_end_when_whole_chunks_fill_the_buffer(shape):
    assert knn(f"{GUARDED} --dimensions 2 --chunks 3 {shape} --bound padded").verified


def test_the_gpu_path_is_right_on_a_cpu_device():
    result = knn("--device cpu --points 300 --dimensions 3 --chunks 7 --card-gib 0.00002")
    assert result.verified
    assert result.metric("batches") == 2
    assert result.says("device=")
    assert result.says("driver=")


def test_wrong_distances_are_reported(tmp_path):
    broken = tmp_path / "broken.py"
    broken.write_text(PROGRAM.read_text().replace("distance = fmax(distance,", "distance += fmax(0.0f,"))
    result = run(sys.executable, broken, "--device=cpu", "--points=100", "--dimensions=3", "--chunks=2")
    assert "distances checked in batch 0 are wrong" in result.mismatch


def test_no_gpu_means_skipped_not_the_cpu():
    result = knn("--device gpu --points 100 --dimensions 2 --chunks 1", CUDA_VISIBLE_DEVICES="")
    assert result.skip_reason == "no OpenCL gpu device"
