import gc
import itertools
import os
import zipfile

import pytest

from breakline.trial.watch import waits
from harness import BIN, Workflow

os.environ["PATH"] = f"{BIN}{os.pathsep}{os.environ['PATH']}"  # as the README has it


def pytest_collection_modifyitems(items):
    """The longest go first, so that no worker is left alone with one at the end."""
    items.sort(key=lambda item: (not item.get_closest_marker("slow"), "tutorial" not in item.name))
    gc.freeze()  # The collector would scan all tests and their imports, again and again.
    gc.set_threshold(20_000)


@pytest.fixture(scope="session")
def new_folder(tmp_path_factory):
    """Makes folders with few neighbours, since a trial's working copy links each neighbour of its study."""
    base, numbers = tmp_path_factory.mktemp("t"), itertools.count()

    def make(name):
        folder = base.joinpath(*map(str, divmod(next(numbers), 40)), name)
        folder.mkdir(parents=True)
        return folder

    return make


@pytest.fixture
def tmp_path(new_folder, request):
    return new_folder(request.node.originalname[:30])


@pytest.fixture(autouse=True)
def outside(new_folder, monkeypatch):
    """A folder that is not the study's. The lines that trials append to $RAN, which lies in it, stay there."""
    folder = new_folder("outside")
    monkeypatch.setenv("OUTSIDE", str(folder))
    monkeypatch.setenv("RAN", str(folder / "ran"))
    return folder


@pytest.fixture
def impatient(monkeypatch):
    """Trials of `quick` are taken for hangs after a fifth of the usual time."""
    monkeypatch.setattr(waits, "LEAST_IDLE", 2)
    monkeypatch.setattr(waits, "DEADLOCK_SECONDS", 4)


@pytest.fixture
def workflow(tmp_path):
    """Runs a study through Snakemake."""
    found = Workflow(tmp_path)
    found.add_observer()
    return found


@pytest.fixture
def quick(workflow):
    """Runs a study through the stages alone, without Snakemake or figures."""
    return workflow.quick


@pytest.fixture
def index(tmp_path, monkeypatch):
    """Wheels in a folder, which pip's own settings name. One release needs what does not exist."""
    (folder := tmp_path / "wheels").mkdir()
    for minor in range(8):
        info, version = f"tinypack-1.{minor}.0.dist-info", f"1.{minor}.0"
        with zipfile.ZipFile(folder / f"tinypack-{version}-py3-none-any.whl", "w") as wheel:
            wheel.writestr("tinypack.py", f"LIMIT = {512 if 2 <= minor < 6 else 10**9}")
            needs = "Requires-Dist: no-such-thing\n" * (minor == 4)
            wheel.writestr(
                f"{info}/METADATA", f"Metadata-Version: 2.1\nName: tinypack\nVersion: {version}\n{needs}"
            )
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(f"{info}/RECORD", "")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder))
