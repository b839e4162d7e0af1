"""Campaigns that releases stored keep their answers. Nothing under tests/stored is ever rewritten.

`searches` and `grid` are of format 1, from 4b0fc76; `inquiries` is of format 2, from 4d6907c;
`causes` is of format 3, from 4a0f97f.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from breakline.store.journal import journal_files
from breakline.store.store import Store
from breakline.workflow import outputs
from harness import BIN, Result

STORED = Path(__file__).parents[1] / "stored"
ANSWERS = STORED / "searches" / "answers"


@pytest.fixture
def released(tmp_path):
    """The studies, with their campaigns in results/."""
    return shutil.copytree(STORED / "searches", tmp_path, dirs_exist_ok=True)


def less_notes(line):
    """A note may say more than it did."""
    return {name: cell for name, cell in line.items() if name != "note"}


def holds(now, then):
    """Whether `now` has all that `then` has. Keys and columns may be added."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == (pytest.approx(then) if isinstance(then, float) else then)


@pytest.mark.parametrize(
    "answer", sorted(STORED.glob("*/answers/*/*")), ids=lambda path: str(path.relative_to(STORED))
)
def test_a_stored_study_gives_the_same_answers(tmp_path, answer):
    results, campaign = (
        shutil.copytree(answer.parents[2] / "results", tmp_path / "results"),
        answer.parent.name,
    )
    now, then = Result(0, "", results / campaign / answer.name), Result(0, "", answer)
    outputs.tabulate(str(now.folder), "before" if campaign == "after" else "")
    for table in then.folder.glob("*.tsv"):
        assert holds(now.table(table.stem), [less_notes(line) for line in then.table(table.stem)]), table.name
    findings = json.loads((then.folder / "findings.json").read_text())
    if answer.name == "found":  # nothing in its wrong results speaks for the buffer that was guessed at 2^19
        findings["law"]["hypothesis"] = None
        findings["law_note"] = findings["law_note"].partition(" Hypothesis:")[0]
    assert holds(now.findings, findings)


def test_every_outcome_of_a_stored_grid(tmp_path):
    folder = shutil.copytree(STORED / "grid", tmp_path / "campaign" / "study")
    outputs.tabulate(str(folder))
    result = Result(0, "", folder)
    assert result.column("outcome") == ["pass", "wrong", "crash", "hang", "skipped"]
    assert result.column("size")[:2] == ["1", "2"]
    assert result.findings["stack"]["kernel"]


@pytest.mark.parametrize(
    "name", ["found", "band", "irregular", "all-pass", "hang", "leak", "grid", "template"]
)
def test_an_unchanged_study_keeps_its_trials_and_runs_none(released, quick, name):
    result = quick(released / f"{name}.yaml", campaign="before", bundled_tools=False)
    assert result.column("trial_id") == Result(0, "", ANSWERS / "before" / name).column("trial_id")


@pytest.mark.parametrize(("limit", "verdicts"), [(2**20, {"unchanged"}), (2**19, {"regressed"})])
def test_a_stored_campaign_serves_as_a_baseline(released, quick, monkeypatch, limit, verdicts):
    monkeypatch.setenv("LIMIT", str(limit))
    assert set(quick(released / "found.yaml", baseline="before").column("verdict", "verdicts")) == verdicts


def test_a_data_file_edited_after_the_upgrade_is_seen(released, quick):
    quick(released / "template.yaml", campaign="before")
    (released / "in.tmpl").write_text("test @N@ -le 50")
    assert quick(released / "template.yaml", campaign="before").column("fails_at", "thresholds") == ["51"]


def test_a_data_file_edited_before_the_upgrade_is_seen_by_its_time(released, quick):
    folder = released / "results/before/template"
    measured = Store.open(folder).history({})[-1].start.started
    for path in journal_files(folder):
        os.utime(path, (measured + 1,) * 2)
    (released / "in.tmpl").write_text("test @N@ -le 50")
    os.utime(released / "in.tmpl", (measured + 86400,) * 2)
    assert quick(released / "template.yaml", campaign="before").column("fails_at", "thresholds") == ["51"]


@pytest.mark.slow
def test_the_command_reports_a_stored_pair(released):
    command = [BIN / "breakline", "report", "--campaign", "after", "--baseline", "before"]
    run = subprocess.run(command, cwd=released, capture_output=True, text=True)
    assert run.returncode == 1, run.stderr
    for then in ANSWERS.glob("after/*/summary.txt"):
        assert then.read_text().splitlines()[0] in run.stdout
    assert (released / "results/after/found/figures/before_after.pdf").exists()


def test_a_stored_search_goes_on_only_when_asked_for_an_effort(released, quick):
    study = released / "found.yaml"
    study.write_text(study.read_text() + "effort: normal\n")
    now, then = quick(study, campaign="before", bundled_tools=False), Result(0, "", ANSWERS / "before/found")
    assert set(now.column("trial_id")) > set(then.column("trial_id"))
    assert now.column("fails_at", "thresholds") == then.column("fails_at", "thresholds")
