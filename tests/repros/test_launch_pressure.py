import platform
import signal

import pytest

from repros.programs import REPROS, build, build_with_fake_cuda, build_with_nvcc, run

pytestmark = pytest.mark.apps

divides_with_a_trap = pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 traps on n / 0")


@pytest.fixture(scope="module")
def analogue(tmp_path_factory):
    folder, source = tmp_path_factory.mktemp("dlopen"), REPROS / "dlopen_pressure.c"
    module = build("cc", folder / "module.so", "-DMODULE", "-shared", "-fPIC", source)
    return build("cc", folder / "pressure", source), module


@pytest.fixture(scope="module")
def on_fake_cuda(tmp_path_factory):
    return build_with_fake_cuda("cuda_launch_pressure.cu", tmp_path_factory.mktemp("pressure"))


@divides_with_a_trap
@pytest.mark.parametrize(("pool", "enough"), [(0, 69), (32, 97)])
def test_the_analogue_divides_by_zero_once_its_module_does_not_fit(analogue, pool, enough):
    def with_free(mib):
        return run(*analogue, mib, pool, "unchecked", "LAZY", 0, MEMPOOL_MIB=str(pool))

    assert with_free(enough).verified
    assert with_free(enough).metric("pool_seen") == pool
    assert with_free(enough - 1).status == -signal.SIGFPE


def test_the_analogue_stops_cleanly_when_it_checks(analogue):
    result = run(*analogue, 48, 0, "checked", "LAZY", 0)
    assert result.status == 1
    assert "failed to map segment" in result.output


def test_the_analogue_passes_when_it_loads_early(analogue):
    assert run(*analogue, 48, 0, "unchecked", "EAGER", 0).verified


def test_a_missing_module_is_no_reproduction(analogue, tmp_path):
    assert "absent.so" in run(analogue[0], tmp_path / "absent.so", 48, 0, "unchecked", "LAZY", 0).skip_reason


def test_a_dropped_pool_variable_is_noticed(analogue, on_fake_cuda):
    assert "MEMPOOL_MIB" in run(*analogue, 256, 32, "checked", "LAZY", 0).skip_reason
    assert "MEMPOOL_MIB" in run(on_fake_cuda, 256, 32, "checked", "cold", 0, 0).skip_reason


def test_the_cuda_program_compiles_and_no_gpu_is_no_reproduction(tmp_path):
    program = build_with_nvcc("cuda_launch_pressure.cu", tmp_path)
    result = run(program, 48, 0, "unchecked", "cold", 2, 0, CUDA_VISIBLE_DEVICES="")
    assert "needs a CUDA GPU and driver" in result.skip_reason


@divides_with_a_trap
@pytest.mark.parametrize(("pool", "enough"), [(0, 68), (32, 96)])
def test_the_cuda_program_leaves_the_memory_that_it_is_asked_to(on_fake_cuda, pool, enough):
    def with_free(mib):
        return run(on_fake_cuda, mib, pool, "unchecked", "cold", 0, 0.02, MEMPOOL_MIB=str(pool))

    passing, failing = with_free(enough), with_free(enough - 2)
    assert passing.verified
    assert passing.metric("left_mib") == enough
    assert passing.metric("rate") > 0
    assert failing.status == -signal.SIGFPE
    assert failing.metric("query_status") == 2


def test_the_cuda_program_stops_cleanly_when_it_checks(on_fake_cuda):
    result = run(on_fake_cuda, 48, 0, "checked", "cold", 0, 0)
    assert result.status == 1
    assert "cudaFuncGetAttributes failed: out of memory" in result.output


def test_a_warm_kernel_needs_no_room(on_fake_cuda):
    assert run(on_fake_cuda, 48, 0, "unchecked", "warm", 0, 0).verified


def test_competitors_end_with_their_parent(on_fake_cuda):
    # They inherit the output pipe, so run() returns only when all have ended.
    assert run(on_fake_cuda, 256, 0, "unchecked", "cold", 3, 0.05).verified


def test_a_build_for_another_gpu_is_no_reproduction(on_fake_cuda):
    result = run(on_fake_cuda, 256, 0, "unchecked", "cold", 0, 0, FAKE_CUDA_WRONG_ARCHITECTURE="1")
    assert "a build that runs on this GPU" in result.skip_reason


def test_the_cuda_program_checks_its_result(on_fake_cuda):
    assert "element 0" in run(on_fake_cuda, 256, 0, "checked", "cold", 0, 0, FAKE_CUDA_CORRUPTS="1").mismatch
