"""The catalogue of workarounds is well formed, and its names are those that the libraries know."""

import mmap
import re
import subprocess
import tomllib
from pathlib import Path

import pytest
from packaging.specifiers import SpecifierSet

from breakline.paths import WORKFLOW
from breakline.trial.prepare.installing import conda_environment
from harness import BIN, ENVIRONMENTS, need, need_conda

CATALOGUE = tomllib.loads((WORKFLOW / "workflow_scripts/breakline/study/workarounds.toml").read_text())
LIBRARIES, SETTINGS = CATALOGUE["library"], CATALOGUE["setting"]
REQUIRED = {"set", "library", "cures", "does", "source"}
OPTIONAL = {"versions", "loaded", "signs", "excludes", "unsafe", "postpones", "provokes"}
OUTCOMES = {"hang", "timeout", "crash", "error", "oom", "wrong", "slow", "leak"}


def variable(setting):
    return setting["set"].partition("=")[0]


def settings_of(library, version=None):
    found = [
        setting
        for setting in SETTINGS
        if setting["library"] == library
        and (version is None or version in SpecifierSet(setting.get("versions", "")))
    ]
    assert found
    return found


def names_of(library, version=None):
    return {variable(setting) for setting in settings_of(library, version)}


def output_of(program, *arguments):
    need(program.exists(), program.name)
    result = subprocess.run([program, *arguments], capture_output=True, text=True, timeout=60)
    return result.stdout + result.stderr


def absent(names, prefix, pattern):
    """The names that are not whole strings in any file that matches."""
    files = {path.resolve() for path in prefix.glob(pattern)}
    need(files, pattern)
    names = set(names)
    for path in files:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
            names = {name for name in names if content.find(name.encode() + b"\0") < 0}
    return names


def environment(name):
    need_conda()
    return conda_environment(f"envs/{name}.yaml", WORKFLOW, ENVIRONMENTS)


def test_each_library_is_well_formed():
    assert {setting["library"] for setting in SETTINGS} == set(LIBRARIES)
    for name, library in LIBRARIES.items():
        assert set(library) <= {"loaded", "version", "gpu"}, name
        re.compile(library["loaded"])
        assert re.compile(library.get("version", "()")).groups == 1, name


def test_each_setting_is_well_formed():
    assert len({setting["set"] for setting in SETTINGS}) == len(SETTINGS)
    for setting in SETTINGS:
        text = setting["set"]
        assert REQUIRED <= set(setting) <= REQUIRED | OPTIONAL, text
        assert re.fullmatch(r"\w+=\S+|ulimit -[a-z] (unlimited|hard)", text)
        assert set(setting["cures"]) <= OUTCOMES, text
        assert setting["cures"] or setting.get("provokes"), text
        assert setting["does"].endswith(".") and setting.get("unsafe", ".").endswith("."), text
        assert setting["source"].startswith("https://"), text
        for key in {"loaded", "signs"} & set(setting):
            assert not re.search(setting[key], ""), text
        if "versions" in setting:
            assert SpecifierSet(setting["versions"]) and "version" in LIBRARIES[setting["library"]], text


def test_what_a_setting_excludes_is_another_setting():
    known = {name for setting in SETTINGS for name in (setting["set"], variable(setting))}
    for setting in SETTINGS:
        assert set(setting.get("excludes", ())) <= known - {setting["set"], variable(setting)}, setting["set"]


def test_the_benchmark_expects_only_settings_of_the_catalogue():
    folder = WORKFLOW / "benchmarks/cures"
    expected = tomllib.loads((folder / "expected.toml").read_text())
    assert set(expected) == {path.stem for path in folder.glob("*.yaml")}
    for name, case in expected.items():
        for group in (case.get("cures", ()), case.get("provokes", ()), *case.get("also", ())):
            assert set(group) <= {setting["set"] for setting in SETTINGS}, name


@pytest.mark.parametrize(
    ("path", "libraries"),
    [
        ("/usr/lib/libmpi.so.40.40.8", set()),
        ("/usr/lib/libopen-pal.so.80.0.6", {"Open MPI"}),
        ("/usr/lib/libmpi.so.12.6.0", {"MPICH", "ROMIO"}),
        ("/usr/lib/x86_64-linux-gnu/libmpich.so.12.2.2", {"MPICH", "ROMIO"}),
        ("/opt/cray/pe/lib64/libmpi_gnu_123.so.12", {"Cray MPICH", "ROMIO"}),
        ("/opt/cray/pe/mpich/8.1.28/ofi/gnu/12.3/lib-abi-mpich/libmpi.so.12", {"Cray MPICH", "ROMIO"}),
        ("/opt/intel/oneapi/mpi/2021.11/lib/libmpi.so.12.0.0", {"Intel MPI", "ROMIO"}),
        ("/site-packages/scipy.libs/libscipy_openblas-5f890258.so", {"OpenBLAS"}),
        ("/site-packages/scikit_learn.libs/libgomp-a34b3233.so.1.0.0", {"OpenMP"}),
        ("/site-packages/h5py.libs/libhdf5-9e18f0c6.so.310.5.1", {"HDF5"}),
        ("/site-packages/jaxlib/libjax_common.so", {"XLA"}),
        ("/site-packages/torch/lib/libtorch_cpu.so", {"PyTorch"}),
        ("/opt/rocm/lib/librccl.so.1.0", {"NCCL and RCCL"}),
        ("/usr/lib/libompitrace.so.40", set()),
    ],
)
def test_a_path_tells_its_library(path, libraries):
    patterns = {name: library["loaded"] for name, library in LIBRARIES.items() if library["loaded"]}
    assert {name for name, pattern in patterns.items() if re.search(pattern, path)} == libraries


def test_bash_knows_each_limit():
    for setting in settings_of("limits"):
        subprocess.run(["bash", "-c", setting["set"].rpartition(" ")[0]], check=True, capture_output=True)


def test_glibc_knows_its_names():
    loader = next(Path("/").glob("lib*/ld-linux-*.so.*"), None)
    need(loader, "glibc")
    assert not absent(names_of("glibc"), loader.parent, loader.name)


def test_mpich_knows_its_names():
    assert names_of("MPICH") <= set(re.findall(r"MPIR_CVAR_\w+", output_of(BIN / "mpivars")))


def test_ucx_knows_its_names():
    assert names_of("UCX") <= set(re.findall(r"^\w+", output_of(BIN / "ucx_info", "-c", "-a"), re.M))


def test_openmp_knows_its_names(monkeypatch):
    library = BIN.parent / "lib/libgomp.so.1"
    need(library.exists(), library.name)
    monkeypatch.setenv("OMP_DISPLAY_ENV", "true")
    listing = output_of(BIN / "python", "-c", f"import ctypes; ctypes.CDLL({str(library)!r})")
    assert names_of("OpenMP") <= set(re.findall(r"OMP_\w+", listing))


def test_libfabric_knows_its_names():
    # It adds the prefix and the provider when it runs. The provider for Slingshot is not in this build.
    names = {name for name in names_of("libfabric") if not name.startswith("FI_CXI_")}
    stems = {re.sub(r"^FI_(SHM_)?", "", name).lower() for name in names}
    assert not absent(stems, BIN.parent, "lib/libfabric.so*")


@pytest.mark.parametrize(
    ("library", "pattern"),
    [
        ("ROMIO", "lib/libmpi.so*"),
        ("HDF5", "lib/libhdf5.so*"),
        ("OpenBLAS", "lib/libopenblas.so*"),
    ],
)
def test_a_bundled_library_holds_its_names(library, pattern):
    assert not absent(names_of(library), BIN.parent, pattern)


@pytest.mark.apps
def test_open_mpi_knows_its_names():
    listing = output_of(environment("openmpi") / "bin/ompi_info", "--all", "--parsable")
    version = re.search(r"^ompi:version:full:(\S+)", listing, re.M)[1]
    known = {f"OMPI_MCA_{name}" for name in re.findall(r":param:(\w+):value:", listing)}
    assert names_of("Open MPI", version) <= known


@pytest.mark.apps
@pytest.mark.parametrize("version", ["0.4.31", "0.12.1"])
def test_xla_knows_its_flags(version):
    settings = [*settings_of("XLA", version), *settings_of("XLA on GPUs", version)]
    flags = {setting["set"].split("=")[1][2:] for setting in settings if variable(setting) == "XLA_FLAGS"}
    assert not absent(flags, environment(f"jax-{version}"), "lib/python3*/site-packages/jaxlib/*.so")


@pytest.mark.apps
def test_pytorch_and_mkl_hold_their_names():
    prefix = environment("apps")
    # oneDNN adds its prefix when it runs.
    names = {name.removeprefix("ONEDNN_") for name in names_of("PyTorch")}
    assert not absent(names, prefix, "lib/libtorch_cpu.so")
    assert not absent(names_of("MKL"), prefix, "lib/libmkl_*.so*")
