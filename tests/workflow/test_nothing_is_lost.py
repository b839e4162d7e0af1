"""What people wrote stays, and after a kill at any moment the same command goes on."""

import os
import random
import shutil
import signal
import subprocess
import time
from contextlib import suppress

import pytest

from breakline.results.ownership import OwnFiles
from breakline.store.store import Store
from harness import BIN, Result, need

STUDY = "command: test {n} -le $(cat limit)\nsearch: {n: 1..64}\neffort: quick"
COMMAND = [BIN / "breakline", "run", "s.yaml", "--cores", "1"]


@pytest.fixture
def folder(workflow):
    workflow.write("s.yaml", STUDY)
    workflow.write("limit", "20")
    return workflow.folder


def run(folder, *command):
    done = subprocess.run(command or COMMAND, cwd=folder, capture_output=True, text=True)
    return Result(done.returncode, done.stdout + done.stderr, folder / "results/default/s")


@pytest.mark.slow
def test_edits_and_files_of_the_user_outlive_a_rebuild_and_a_new_answer(folder):
    results = run(folder).folder
    mine = [
        "bug-reports/error.md",
        "bug-reports/draft.md",
        "figures/mine.svg",
        "thresholds.tex",
        "../figures/notes.txt",
    ]
    for name in (*mine, "summary.txt"):
        (results / name).parent.mkdir(exist_ok=True)
        (results / name).write_text("mine")
    assert run(folder, BIN / "breakline", "report").returncode == 0
    assert not list(results.rglob("*.new.*"))
    (results / "trials.tsv").write_text("mine too")
    (folder / "limit").write_text("30")
    result = run(folder)
    assert (result.returncode, result.column("passes_at", "thresholds")) == (0, ["30"]), result.output
    assert {(results / name).read_text() for name in (*mine, "summary.edited.txt")} == {"mine"}
    assert (results / "trials.edited.tsv").read_text() == "mine too"
    assert "n=31" in (results / "bug-reports/error.new.md").read_text() and "error.new.md" in result.output
    assert "n=31" in (results.parent / "report.html").read_text()


def test_only_unedited_files_of_ours_are_replaced_or_removed(tmp_path):
    chance, source, folder = random.Random(1), tmp_path / "source", tmp_path / "folder"
    (folder / "figures").mkdir(parents=True)
    edits = {}
    for step in range(200):
        shutil.rmtree(source, ignore_errors=True)
        (source / "figures").mkdir(parents=True)
        made = {f"figures/{name}.txt": f"ours {step}" for name in chance.sample("abcd", 2)}
        for name, text in made.items():
            (source / name).write_text(text)
        OwnFiles(folder).copy_drafts(source)
        now = {str(path.relative_to(folder)): path.read_text() for path in folder.glob("figures/*")}
        assert edits.items() <= now.items()
        assert sorted(text for name, text in now.items() if name not in edits) == sorted(made.values())
        if chance.random() < 0.05:
            edits[name := chance.choice(list(now))] = f"mine {step}"
            (folder / name).write_text(edits[name])


def test_files_of_format_2_are_known_by_their_times(tmp_path):
    for name in (
        "source/figures/a.txt",
        "source/figures/b.txt",
        "figures/a.txt",
        "figures/b.txt",
        ".work/derived.json",
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text('["figures/a.txt", "figures/b.txt"]' if "json" in name else name)
    os.utime(tmp_path / "figures/b.txt", (time.time() + 9,) * 2)
    OwnFiles(tmp_path).copy_drafts(tmp_path / "source")
    assert {path.name: path.read_text()[:6] for path in tmp_path.glob("figures/*")} == {
        "a.txt": "source",
        "b.txt": "figure",
        "b.new.txt": "source",
    }


def newest_change(folder):
    times = [0]
    for path in folder.glob("results/**/*"):
        with suppress(FileNotFoundError):
            times.append(path.stat().st_mtime_ns)
    return max(times)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
@pytest.mark.apps
def test_the_same_command_goes_on_after_ten_kills(folder, seed):
    """Each comes after the run has changed its results a seeded number of times, so they fall in all its stages."""
    chance, stored = random.Random(seed), set()
    for kill in range(10):
        with (folder / "killed.log").open("w") as log:
            process = subprocess.Popen(COMMAND, cwd=folder, stdout=log, stderr=log, start_new_session=True)
        seen, changes = {newest_change(folder)}, chance.randint(1, 14)
        while len(seen) <= changes and process.poll() is None:
            time.sleep(0.01)
            seen.add(newest_change(folder))
        if process.poll() is None:
            os.killpg(process.pid, chance.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM]))
        else:
            assert process.returncode == 0, (folder / "killed.log").read_text()
            (folder / "s.yaml").write_text(f"{STUDY}\ntitle: Run {kill}")  # so that the next has work to do
        process.wait(120)
        with suppress(FileNotFoundError):
            trials = Store.open(folder / "results/default/s").trials()
            stored |= {each.id for each in trials if each.outcome.is_evidence}
    result = run(folder)
    assert (result.returncode, result.column("passes_at", "thresholds")) == (0, ["20"]), result.output
    assert stored <= set(result.column("trial_id"))
    assert (result.folder / "bug-reports/error.md").exists() and (
        result.folder.parent / "report.html"
    ).exists()
    assert not [*result.folder.parent.rglob("*.new.*"), *result.folder.parent.rglob("*.edited*")]


@pytest.mark.slow
@pytest.mark.parametrize("unwritable", [".", "results"])
def test_a_folder_that_cannot_be_written_is_named(folder, unwritable):
    need(os.geteuid() == 0, "root, to mount a folder read-only")
    (folder / "results").mkdir(exist_ok=True)
    script = f'mount --bind -o ro {unwritable} {unwritable} && cd "$PWD" && exec "$@"'
    result = run(folder, "unshare", "--mount", "sh", "-c", script, "sh", *COMMAND)
    assert result.returncode == 2 and "Traceback" not in result.output and str(folder) in result.output
