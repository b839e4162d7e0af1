import sys
from pathlib import Path

import pytest

from repros.programs import REPROS, build_with_fake_cuda, build_with_nvcc, run

pytestmark = pytest.mark.apps

ANALOGUE = sys.executable, REPROS / "mapping_leak.py"
MAPPING_LIMIT = int(Path("/proc/sys/vm/max_map_count").read_text())
FIXED_VARIANTS = [("destroy", 0), ("reuse", 1), ("plain", 0)]

reaches_the_limit = pytest.mark.skipif(MAPPING_LIMIT > 2**20, reason="vm.max_map_count is out of reach")


@pytest.fixture(scope="module")
def on_fake_cuda(tmp_path_factory):
    return build_with_fake_cuda("cuda_texture_leak.cu", tmp_path_factory.mktemp("leak"))


@reaches_the_limit
def test_leaked_mappings_run_out_at_the_systems_limit():
    result = run(*ANALOGUE, "--variant", "leak", "--past-limit")
    assert result.status == 1
    assert "Cannot allocate memory" in result.output
    assert result.metric("mapping_limit") == MAPPING_LIMIT
    # The interpreter holds the other mappings.
    assert MAPPING_LIMIT - 500 < result.metric("failed_step") <= MAPPING_LIMIT


def test_a_short_run_passes_and_counts_its_leak():
    result = run(*ANALOGUE, "--variant", "leak", "--steps", 2000)
    assert result.verified
    assert result.metric("objects") == 2000


@reaches_the_limit
@pytest.mark.parametrize(("variant", "objects"), FIXED_VARIANTS)
def test_fixed_analogues_run_past_the_limit(variant, objects):
    result = run(*ANALOGUE, "--variant", variant, "--past-limit")
    assert result.verified
    assert result.metric("step") > MAPPING_LIMIT
    assert result.metric("objects") == objects


def test_both_leaks_are_capped(on_fake_cuda):
    assert "cap" in run(*ANALOGUE, "--variant", "leak", "--steps", 2**30).skip_reason
    assert run(on_fake_cuda, "leak", 2**30).status == 2


def test_the_cuda_program_compiles_and_skips_without_a_gpu(tmp_path):
    result = run(build_with_nvcc("cuda_texture_leak.cu", tmp_path), "leak", 100, CUDA_VISIBLE_DEVICES="")
    assert "needs a CUDA GPU and driver" in result.skip_reason


def test_the_cuda_program_names_the_step_at_which_textures_run_out(on_fake_cuda):
    assert run(on_fake_cuda, "leak", 500).verified
    result = run(on_fake_cuda, "leak", 1000)
    assert result.metric("failed_step") == 501
    assert "cudaCreateTextureObject failed: out of memory" in result.output


@pytest.mark.parametrize(("variant", "objects"), FIXED_VARIANTS)
def test_fixed_cuda_variants_leak_nothing(on_fake_cuda, variant, objects):
    early, late = run(on_fake_cuda, variant, 100), run(on_fake_cuda, variant, 1000)
    assert late.verified
    assert late.metric("objects") == objects
    assert late.metric("device_bytes") == early.metric("device_bytes")


def test_the_cuda_program_checks_its_result(on_fake_cuda):
    assert "step 1" in run(on_fake_cuda, "reuse", 10, FAKE_CUDA_CORRUPTS="1").mismatch
