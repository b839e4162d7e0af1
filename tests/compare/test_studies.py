"""A comparison of outputs as the outcome of a study's trials."""

import shutil

import pytest

PROGRAM = """
import math, os, sys, time
parts, n, mode = int(sys.argv[1]), int(sys.argv[2]), os.environ.get("MODE", "")
if mode == "fails" and parts == 1:
    sys.exit("no input")
open("padding", "wb").write(bytes(int(os.environ.get("PADDING", 0))))
with open("out.csv", "w") as out:
    print("step,total,lap_time", file=out)
    for step in range(1, 9):
        total = 2 + math.sin(step) + (parts > 1) * 4e-16 + (mode == "rounds") * 8e-16
        total += (step >= 5 and (mode == "changed" or (parts > 1 and n >= 6))) / 10
        total += (mode == "seeded") * (time.time() % 1)
        print(step, total, time.perf_counter(), sep=",", file=out)
"""
STUDY = "command: python -S model.py {{parts}} {{n}}\ncompare: true\n{}"
PAIR = STUDY.format("matrix: {parts: [1, 2], n: [9]}\nreference: {parts: 1}")
ALONE = STUDY.format("matrix: {parts: [1], n: [2]}")


@pytest.fixture(autouse=True)
def program(workflow):
    workflow.write("model.py", PROGRAM)


def test_a_difference_is_wrong_and_takes_three_runs(quick):
    result = quick(PAIR)
    found = result.findings["divergence"]
    assert [found[key] for key in ("verdict", "file", "field", "step")] == ["differs", "out.csv", "total", 5]
    assert "parts=2 against parts=1: total in out.csv differs from step 5" in result.output
    assert len(list(result.folder.glob("files/*"))) == 3


def test_files_beyond_keep_files_are_compared_before_they_go(quick, monkeypatch):
    monkeypatch.setenv("PADDING", "2000000")
    assert quick(PAIR, keep_files="1MiB").findings["divergence"]["step"] == 5


def test_a_search_finds_the_size_from_which_it_shows(quick):
    result = quick(STUDY.format("matrix: {parts: [2]}\nsearch: {n: 1..12}\nreference: {parts: 1}"))
    (line,) = result.table("thresholds")
    assert (line["passes_at"], line["fails_at"], line["outcome"]) == ("5", "6", "wrong")


def test_a_seed_from_the_clock_is_no_fault(quick, monkeypatch):
    monkeypatch.setenv("MODE", "seeded")
    result = quick(PAIR)
    assert result.findings["divergence"]["verdict"] == "cannot_tell"
    assert "fix its seed" in result.output


def test_a_reference_that_fails_gives_no_verdict(quick, monkeypatch):
    monkeypatch.setenv("MODE", "fails")
    result = quick(PAIR)
    assert not result.findings["divergence"] and "pass" not in result.column("outcome")


@pytest.mark.parametrize(
    ("mode", "status", "words"),
    [
        ("changed", 1, "differs from step 5"),
        ("rounds", 0, "only by round-off"),
        ("gone", 1, "no longer kept"),
    ],
)
def test_against_a_baseline(quick, monkeypatch, mode, status, words):
    before = quick(ALONE, campaign="old")
    if mode == "gone":
        shutil.rmtree(before.folder / "files")
    monkeypatch.setenv("MODE", mode)
    result = quick(ALONE, campaign="new", baseline="old")
    assert (result.returncode, words in result.output) == (status, True), result.output
