"""Shrinks and frontiers of real commands."""

import subprocess

import pytest

from breakline.errors import UserError
from harness import BIN, Result

SHRINK = """
    command: test {n} -ge 4 || exit 2; test $PMI_SIZE -lt 3 -o {n} -le LIMIT -o {dtype} = int8
    shrink: {n: 1..1000, ranks: 1..6, dtype: [int8, float32, float64], padding: 0..9}
    env: {PADDING: "{padding}"}
"""
FRONTIER = "command: test $(({a} * {b})) -le LIMIT\nsearch: {a: 1..4096, b: 1..4096}\n"


def breakline(folder, *words):
    done = subprocess.run(
        [BIN / "breakline", *words], cwd=folder, capture_output=True, text=True, timeout=300
    )
    return done.returncode, done.stdout + done.stderr


@pytest.mark.slow
def test_a_shrink_resumes_and_its_bug_report_uses_the_smallest_case(workflow):
    study = SHRINK.replace("LIMIT", "77")
    cut_short = workflow.quick(study + "    budget: {trials: 8}\n")
    first = cut_short.column("trial_id")
    assert (len(first), cut_short.findings["smallest"]["is_minimal"]) == (8, False)
    result = workflow(study)
    assert (result.returncode, result.column("trial_id")[:8]) == (0, first), result.output
    case = result.findings["smallest"]
    assert case["values"] == {"n": 78, "ranks": 3, "dtype": "float32", "padding": 0}
    assert case["matters"] == ["n", "ranks", "dtype"]
    assert "mpiexec -n 3" in (report := (result.folder / "bug-reports" / "error.md").read_text())
    assert "n=77 passes" in report
    assert (
        subprocess.run(
            ["bash", result.folder / "bug-reports" / "error.sh"], env={"PATH": f"{BIN}:/usr/bin:/bin"}
        ).returncode
        == 1
    )
    assert (result.folder / "figures" / "shrink.pdf").exists()


@pytest.mark.slow
def test_shrink_from_the_command_line(tmp_path):
    status, output = breakline(
        tmp_path, "shrink", "free=80..1", "mode=a,b", "--parallel", "2", "--", "test {free} -gt 12 # {mode}"
    )
    assert status == 0, output
    assert "the smallest case that fails with an error is free=12, mode=a" in output


@pytest.mark.slow
def test_a_frontier_from_the_command_line_answers_questions(tmp_path):
    line = "test $(({a} * {b})) -le 5000"
    status, output = breakline(
        tmp_path, "find", "a=1..64", "b=1..4096", "--search", "a,b", "--save", "s.yaml", "--", line
    )
    assert status == 0, output
    result = Result(status, output, tmp_path / "results" / "default" / "s")
    assert result.findings["law"]["quantities"] == ["a*b"]
    assert (result.folder / "figures" / "frontier.pdf").exists()
    assert breakline(tmp_path, "predict", "s", "a=50", "b=77")[1].startswith("pass\n")
    status, output = breakline(tmp_path, "predict", "s", "a=2**10", "b=77")
    assert (status, output.partition("\n")[0]) == (
        1,
        "error (this is an extrapolation: the trials cover only a=1 to 64)",
    )
    assert breakline(tmp_path, "predict", "s", "a=3") == (2, "breakline: give a value for b too\n")


@pytest.mark.parametrize(
    "study",
    [
        "command: test {n} -le $(cat limit) -o {k} = 0\nshrink: {n: 1..9000, k: 0..3}",
        FRONTIER.replace("LIMIT", "$(cat limit)"),
    ],
)
@pytest.mark.parametrize(
    ("limit", "verdict"), [(5000, "unchanged"), (3000, "regressed"), (7000, "improved"), (10**9, "fixed")]
)
def test_against_a_baseline(workflow, study, limit, verdict):
    workflow.write("limit", "5000")
    workflow.quick(study, campaign="old")
    workflow.write("limit", str(limit))
    result = workflow.quick(study, campaign="new", baseline="old")
    assert (result.column("verdict", "verdicts"), result.returncode) == ([verdict], verdict == "regressed"), (
        result.output
    )


def test_a_memory_limit_cannot_follow_a_shrunk_setting(workflow):
    with pytest.raises(UserError, match="stays fixed"):
        workflow.quick("command: echo {n}\nshrink: {n: 1..9}\nwhen: {if: n < 5, limits: {memory: 1GiB}}")


@pytest.mark.parametrize(
    "failure",
    [
        "echo \"a.c:5: main: Assertion '$1' failed.\"; kill -ABRT $$",
        "echo write failed with error code ${#1}; exit 1",
    ],
)
def test_another_assertion_or_error_code_is_another_failure(workflow, failure):
    workflow.write(
        "app.sh",
        f"fail() {{ {failure}; }}\ntest $1 -lt 5000 || fail fits\ntest $1 -lt 100 || fail is_valid\n",
    )
    case = workflow.quick("command: bash app.sh {n}\nshrink: {n: 1..10000}").findings["smallest"]
    assert (case["values"], len(case["others"])) == ({"n": 5000}, 1)


@pytest.mark.slow
def test_a_raised_budget_goes_on_in_the_same_study(tmp_path):
    def trials_within(budget):
        _, output = breakline(tmp_path, "find", "n=1..5000", "--budget", budget, "--", "test {n} -le 777")
        return Result(0, output, tmp_path / "results" / "default" / "test-n").column("trial_id"), output

    (first, _), (later, output) = trials_within("8"), trials_within("60")
    assert len(first) == 8 and set(first) < set(later) and "when n is above 777" in output
    assert [each.name for each in tmp_path.glob("*.yaml")] == ["test-n.yaml"]


@pytest.mark.slow
def test_a_program_that_sleeps_is_no_hang_from_the_command_line(tmp_path):
    assert "no failure in 2 trials" in breakline(tmp_path, "find", "n=0,12", "--", "sleep {n}")[1]


@pytest.mark.slow
def test_a_rate_that_falls_is_slow_once_its_better_side_is_named(tmp_path):
    words = ["find", "n=10..100000", "--cliff", "rate"], ["--", "echo rate=$(({n} > 3000 ? 10 : 50))"]
    assert "if a lower rate is better" in breakline(tmp_path, *words[0], *words[1])[1]
    output = breakline(tmp_path, *words[0], "--better", "rate=higher", *words[1])[1]
    assert "is slow when n is above 3000" in output and "if a lower" not in output


@pytest.mark.slow
def test_find_takes_a_baseline(tmp_path):
    def find(limit, *options):
        (tmp_path / "limit").write_text(limit)
        return breakline(tmp_path, "find", "n=1..64", *options, "--", "test {n} -le $(cat limit)")

    assert find("40", "--campaign", "old")[0] == 0
    status, output = find("30", "--campaign", "new", "--baseline", "old")
    verdicts = Result(status, output, tmp_path / "results/new/test-n").column("verdict", "verdicts")
    assert (status, verdicts) == (1, ["regressed"]), output
