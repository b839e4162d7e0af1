"""Commits and releases, with real processes."""

import subprocess
import sys

import pytest

from breakline.errors import UserError
from breakline.study.versions import published
from harness import BIN
from workflow.counting import ran


def git(folder, *words):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    return subprocess.run(
        ["git", *identity, "-C", folder, *words], check=True, capture_output=True, text=True
    ).stdout.strip()


@pytest.fixture
def repository(tmp_path):
    """The limit comes on a side branch; two commits do not compile."""
    folder, hashes = tmp_path / "repo", {}
    folder.mkdir()
    git(folder, "init", "-q", "-b", "main")

    def commit(subject, name, text):
        (folder / name).write_text(text)
        git(folder, "add", ".")
        git(folder, "commit", "-qm", subject)
        hashes[subject] = git(folder, "rev-parse", "HEAD")

    (folder / "limit.h").write_text("#define LIMIT 2000000\n")
    source = (
        '#include <stdlib.h>\n#include "limit.h"\nint main(int c, char **v) { return atoi(v[1]) > LIMIT; }\n'
    )
    commit("Start", "app.c", source)
    git(folder, "tag", "v1")
    git(folder, "checkout", "-qb", "side")
    commit("Add notes", "notes", "1")
    commit("Use a <small> buffer", "limit.h", "#define LIMIT 4096\n")
    commit("More notes", "notes", "2")
    git(folder, "checkout", "-q", "main")
    for step in range(6):
        commit(f"Step {step}", "app.c", source + (f"// {step}\n" if step not in (2, 3) else f"oops {step}"))
    git(folder, "merge", "-q", "--no-edit", "side")
    commit("Finish", "notes", "3")
    (folder / "limit.h").write_text("an edit in progress")
    return folder, hashes


COMMITS = """
    build: echo {commit} >> $RAN; gcc -o {build}/app {checkout}/app.c
    command: "{build}/app {n}"
    search:
      commit: {git: repo, range: v1..main}
      n: 1..10**6
"""


@pytest.mark.slow
def test_the_first_bad_commit_is_found_behind_a_merge(workflow, repository):
    folder, hashes = repository
    state = git(folder, "status", "--porcelain"), git(folder, "worktree", "list"), git(folder, "reflog")
    result = workflow(COMMITS)
    assert (result.returncode, result.findings["first_bad"]) == (0, hashes["Use a <small> buffer"]), (
        result.output
    )
    assert "Use a <small> buffer" in result.findings["headline"]
    assert state == (
        git(folder, "status", "--porcelain"),
        git(folder, "worktree", "list"),
        git(folder, "reflog"),
    )
    assert workflow(COMMITS).column("trial_id") == result.column("trial_id")
    built = ran()
    assert len(built) == len(set(built))
    assert (result.folder / "figures" / "versions.pdf").exists()
    script = result.folder / "bug-reports" / "error.sh"
    assert subprocess.run(["bash", script], cwd=folder, capture_output=True).returncode == 1


def test_a_commit_that_does_not_build_is_skipped(quick, repository):
    result = quick(COMMITS.replace("search:", "matrix:").replace("1..10**6", "5000"))
    assert result.column("outcome").count("skipped") == 2
    assert (result.returncode, result.findings["first_bad"]) == (0, repository[1]["Use a <small> buffer"])


RELEASES = """
    command: python -c "import numpy, tinypack; assert {n} <= tinypack.LIMIT"
    pip: "tinypack=={v}"
    search: {v: {pypi: tinypack, min: 1.1.0}, n: 1..1024}
"""


@pytest.mark.slow
def test_releases_come_from_the_users_index_and_the_stack_is_the_trials_own(quick, index, tmp_path):
    result = quick(RELEASES, environments=str(tmp_path / "envs"))
    assert (result.findings["first_bad"], result.findings["fixed_in"]) == ("1.2.0", "1.6.0"), result.output
    assert {each["v"] for each in result.table("trials") if each["outcome"] == "skipped"} == {"1.4.0"}
    ran = {each["v"] for each in result.table("trials") if each["outcome"] != "skipped"}
    assert set(result.findings["stack"]["package tinypack"]) == ran


@pytest.mark.parametrize(
    ("study", "message"),
    [
        (COMMITS.replace("git: repo", "git: nowhere"), "nowhere is no git repository"),
        (COMMITS.replace("v1..", "v9.."), "repo has no commit 'v9'"),
        (COMMITS.replace("v1..main", "main..v1"), "the older one goes first"),
        (RELEASES.replace("pypi: tinypack", "pypi: tinypakc"), "no package 'tinypakc'"),
        ('command: python -V\npip: "tinypakc=={v}"\nmatrix: {v: [1.0.0]}', "no package 'tinypakc'"),
        ("command: cat in.deck\ntemplates: in.deck", "there is no file 'in.deck'"),
        (
            "command: echo {n}\nsearch: {n: 1..9}\nfail_if: {slow: secnds > 1}",
            "unknown name 'secnds'; did you mean",
        ),
    ],
)
def test_bad_input_is_refused_before_any_trial(quick, repository, index, tmp_path, study, message):
    with pytest.raises(UserError, match=message):
        quick(study, environments=str(tmp_path / "envs"))
    assert not list(tmp_path.glob("results/*/*/journal/*.jsonl"))


def test_the_stack_is_that_of_the_python_that_ran(workflow, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "other"], check=True)
    (next(tmp_path.glob("other/lib/*/site-packages")) / "onlyhere-7.0.dist-info").mkdir()
    workflow.write("start.sh", "other/bin/python -c pass")
    stack = workflow.quick("command: bash start.sh").findings["stack"]
    assert (stack["package onlyhere"], "package numpy" in stack) == (["7.0"], False)


@pytest.mark.slow
def test_a_cliff_and_commits_from_the_command_line(tmp_path, repository):
    def find(*words):
        return subprocess.run(
            [BIN / "breakline", "find", *words], cwd=tmp_path, capture_output=True, text=True
        ).stdout

    assert "is slow when n is above 5000" in find(
        "n=1..10**5", "--cliff", "t", "--", "echo t=$(({n} * ({n} > 5000 ? 40 : 10)))"
    )
    assert "Use a <small> buffer" in find("c=git:repo:v1..main", "--", "grep -q 2000000 {checkout}/limit.h")


def history(folder, *contents):
    """A repository whose commits have these scripts, with the tag v1 on the first."""
    git(folder.parent, "init", "-q", "-b", "main", folder)
    for number, text in enumerate(contents):
        (folder / "run.sh").write_text(f"{text} # {number}")
        git(folder, "add", ".")
        git(folder, "commit", "-qm", f"Step {number}")
    git(folder, "tag", "v1", f"main~{len(contents) - 1}")
    git(folder, "config", "uploadpack.allowFilter", "true")
    return git(folder, "log", "--reverse", "--format=%H").split()


RUN_COMMITS = "command: sh {checkout}/run.sh\nsearch: {commit: {git: repo, range: RANGE}}"


def test_a_branch_that_left_before_an_old_cure_is_not_blamed(quick, tmp_path):
    repo = tmp_path / "repo"
    hashes = history(repo, "false", "true", "true")
    git(repo, "checkout", "-q", "-b", "side", hashes[0])
    for subject in ("Mend a typo", "Mend another"):
        git(repo, "commit", "-q", "--allow-empty", "-m", subject)
    git(repo, "checkout", "-q", "main")
    git(repo, "merge", "-q", "--no-edit", "side")
    (repo / "run.sh").write_text("false")
    git(repo, "commit", "-qam", "The culprit")
    findings = quick(RUN_COMMITS.replace("RANGE", f"{hashes[1]}..main")).findings
    assert findings["first_bad"] == git(repo, "rev-parse", "HEAD")


def test_a_partial_clone_gives_whole_trees_or_no_verdict(quick, tmp_path):
    hashes = history(tmp_path / "origin", "true", "true", "false", "false")
    git(tmp_path, "clone", "-q", "--filter=blob:none", f"file://{tmp_path}/origin", "repo")
    study = RUN_COMMITS.replace("RANGE", "v1..main")
    assert quick(study).findings["first_bad"] == hashes[2]
    (tmp_path / "origin").rename(tmp_path / "gone")
    offline = quick(study, campaign="offline")
    assert offline.returncode == 1 and not offline.findings["version_changes"]
    assert "cannot check out" in offline.output


def test_a_shallow_clone_gives_the_commits_that_it_fetched(quick, tmp_path):
    history(tmp_path / "origin", "true", "true")
    git(tmp_path, "clone", "-q", "--depth=1", f"file://{tmp_path}/origin", "repo")
    (tmp_path / "origin/run.sh").write_text("false")
    git(tmp_path / "origin", "commit", "-qam", "Break it")
    git(tmp_path / "repo", "fetch", "-q")
    found = quick(RUN_COMMITS.replace("RANGE", "main..origin/main")).findings
    assert found["first_bad"] == git(tmp_path / "origin", "rev-parse", "HEAD")


def test_a_submodule_with_a_relative_address_is_checked_out(quick, tmp_path, monkeypatch):
    for name, value in (("COUNT", "1"), ("KEY_0", "protocol.file.allow"), ("VALUE_0", "always")):
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)
    (tmp_path / "server").mkdir()
    history(tmp_path / "server/lib", "exit 3")
    history(origin := tmp_path / "server/origin", "true")
    git(origin, "submodule", "add", "-q", "../lib", "extern/lib")
    (origin / "run.sh").write_text("git -C ${0%/*} describe --tags && sh ${0%/*}/extern/lib/run.sh")
    git(origin, "commit", "-qam", "Use the library")
    git(tmp_path, "clone", "-q", origin, "repo")
    result = quick(RUN_COMMITS.replace("RANGE", "v1..main"))
    assert result.findings["first_bad"] == git(origin, "rev-parse", "HEAD")
    assert set(result.column("exit_status")) == {"0", "3"}


def test_an_older_end_on_a_release_branch_is_tried(quick, tmp_path):
    history(folder := tmp_path / "repo", *["false"] * 20)
    git(folder, "checkout", "-qb", "release", "v1")
    for text in ("false", "true", "true # again"):
        (folder / "run.sh").write_text(text)
        git(folder, "commit", "-qam", text)
    result = quick(RUN_COMMITS.replace("RANGE", "release..main") + "\neffort: quick")
    assert git(folder, "rev-parse", "release") in result.column("commit")
    assert result.findings["fixed_in"] == git(folder, "rev-parse", "release~")
    assert "the newer end does not have" in result.findings["headline"]


@pytest.mark.parametrize(
    "message",
    ["No space left on device", "cc: fatal error: Killed signal terminated program cc1", "Could not resolve host: x", "ifx: error: could not checkout FLEXlm license"],
)  # fmt: skip
def test_a_build_that_failed_for_a_passing_cause_is_tried_again(quick, tmp_path, message):
    hashes = history(tmp_path / "repo", "true", "false", "false")
    (trouble := tmp_path / ".hidden/trouble").parent.mkdir()
    trouble.write_text(message)
    study = RUN_COMMITS.replace("RANGE", "v1..main")
    study += f"\nbuild: test {{commit}} != {hashes[1]} || ! (cd .hidden && cat $(ls) </dev/null | grep .)"
    assert quick(study).findings["first_bad"] is None
    trouble.unlink()
    assert quick(study).findings["first_bad"] == hashes[1]


def test_releases_with_wheels_for_another_python_are_listed(index, tmp_path):
    for name in ("0.5-cp36-none-any", "0.6-cp36-cp36m-win32", "0.7rc1-cp36-none-any"):
        (tmp_path / f"wheels/tinypack-{name}.whl").touch()
    assert published.__wrapped__("tinypack")[:2] == ["0.5", "1.0.0"]


def test_a_module_of_the_working_tree_that_hides_the_commits_gives_no_verdict(quick, tmp_path):
    git(tmp_path, "init", "-q", "-b", "main")
    (tmp_path / "t.py").write_text("import lib\nassert lib.LIMIT > 5")
    for limit in (9, 8, 1):
        (tmp_path / "lib.py").write_text(f"LIMIT = {limit}")
        git(tmp_path, "add", "lib.py")
        git(tmp_path, "commit", "-qm", str(limit))
    result = quick(
        "command: PYTHONPATH={checkout} python t.py\nsearch: {commit: {git: ., range: main~2..main}}"
    )
    assert set(result.column("outcome")) == {"infrastructure"}
    assert "lib.py, which hides the one in {checkout}" in result.output


@pytest.mark.slow
def test_a_leak_steers_a_search_of_releases(quick, workflow, index):
    workflow.write(
        "poll.py",
        """
        import os, time, tinypack
        for step in range(40):
            held = os.open("/dev/null", os.O_RDONLY)
            tinypack.LIMIT == 512 or os.close(held)
            print("visit", step, flush=True)
            time.sleep(0.03)
        """,
    )
    search = "search: {v: {pypi: tinypack, min: 1.5.0, max: 1.6.0}}\npip: 'tinypack=={v}'\neffort: quick"
    result = quick(f"command: python poll.py\n{search}\nleaks: true\nprogress: 'visit (\\d+)'")
    assert result.findings["fixed_in"] == "1.6.0" and "leaks descriptors: +1 per step" in result.output
