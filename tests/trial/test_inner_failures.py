"""A failure inside a command fails its trial, whatever comes after it; and looking for one changes nothing."""

import json

import pytest

from breakline.study.shell import calls

PYTHON_FLOOD = "python -c 'while True: print(1)'"
FAILING = {
    "./segv 2>&1 | tee log": "crash",
    "./segv | grep -q verified": "crash",
    "./three | tee log": "error",
    "./three | sort | head -n 1; echo finished": "error",
    "./segv; echo finished": "crash",
    "./three; echo finished": "error",
    "./three && echo verified; echo finished": "error",
    "./three; echo status $?": "error",
    "./three; status=$?; echo status $status": "error",
    "./three | tee log & wait; echo finished": "error",
    "echo $(./segv)": "crash",
    "cat <(./segv); sleep 0.1; true": "crash",
    "echo x | xargs ./three; echo finished": "error",
    "sh -c './three | cat'": "error",
    "trap : DEBUG; ./three | cat": "error",
    "env -i ./three; echo finished": "error",
    "timeout 9 ./three; echo finished": "error",
    "./not-built; echo finished": "infrastructure",
    "python -c 'import subprocess; subprocess.run(\"./three\")'": "error",
    "mpiexec -n 2 ./three || echo it failed": "error",
    "exec 2>/dev/null; ./segv; echo finished": "crash",
    "./segv & wait; echo finished": "crash",
    "exec 2>/dev/null; ./segv & sleep 0.3; wait; echo finished": "crash",
    "value=$(./three | tail -n 1); echo $value": "error",
    "value=$(./segv); echo $value": "crash",
    "(./three | cat); true": "error",
    "{ echo a; ./three; } | tee log": "error",
    "run() { ./three | tee log; }; run; echo finished": "error",
    "trap 'echo bye' EXIT; ./three | tee log": "error",
    "set -eu; IFS=:; ./three | tee log; exit 0": "error",
    "grep -q x /dev/null; mpiexec -n 2 false; echo finished": "error",
    "LAUNCH='mpiexec -n 2'; $LAUNCH ./three; echo finished": "error",
    "mpiexec -n 2 ./segv > log 2>&1; echo finished": "crash|error",
    "sh -c './segv; echo finished'": "crash",
    "sh -c './segv | cat'": "crash",
    "python -c 'import subprocess; subprocess.run(\"./segv\")'": "crash",
    "python -c 'import os; os.system(\"exec ./segv\")'": "crash",
    "python -c 'assert 0' 2>&1 | head -n 20": "error",
    "[[ -x ./three ]] || exit; ( time python -c 'assert 0' ) 2>&1 | tee log": "error",
    "grep x /dev/null | cat; python -c 'assert 0' | cat; echo finished": "error",
    "echo 5 | python -c 'assert 0' | grep -v x | cat": "error",
    "./three | while read line; do echo $line; done": "error",
    "for n in 1 2; do sum=$((n + 1)); done; ./three | cat; ((sum++))": "error",
    "set -x; ./three | cat; echo finished": "error",
    'run() { "$@"; }; run mpiexec -n 2 ./three; echo finished': "error",
    "LAUNCH='mpiexec -n 2'; A=1 $LAUNCH ./three; echo finished": "error",
    "mpiexec -n 2 ./three & wait; echo finished": "error",
    "no-such-program | tee log": "infrastructure",
    "(echo SKIPPED: no card; exit 77) | tee log": "skipped",
}
PASSING = [
    "yes | head -n 1",
    f"{PYTHON_FLOOD} | head -n 1",
    f"{PYTHON_FLOOD} 2>&1 | head -n 1",
    "if yes | grep -q y; then true; else false; fi",
    "set -e; seq 100000 | head -n 1; true",
    "env | grep NO_SUCH_THING | sort; for word in a b; do echo $word | cat; done",
    "count=$(ls no-such-* 2>/dev/null | wc -l); test $count = 0",
    "echo first\ngrep x /dev/null | while read line; do echo $line; done",
    "false; mpiexec -n 1 true | cat",
    "./three || echo it may fail",
    "if ./three | tee log; then echo fine; fi",
    "./three; status=$?; test $status = 3",
    "try() { ./three; }; try || true",
    "(cd . && ./three) || true",
    "until ./three || true; do :; done",
    "python -c 'import subprocess; print(subprocess.run(\"./three\").returncode)'",
    "diff segv three | wc -l; cmp segv three | tee log; cat none 2>/dev/null | wc -l",
    "ls segv three | xargs grep WARNING | wc -l",
    "timeout 0.1 sleep 9; echo finished",
    "python -c 'import time; time.sleep(9)' & sleep 0.1; kill $!; wait; echo finished",
    "echo Aborted; echo 'a.sh: line 3: 12 Segmentation fault'",
    "./three || true",
    "no-such-tool 2>/dev/null | head -n 5",
    "warns() { grep WARN /dev/null; }; warns | wc -l",
    "for name in a b; do [ -f $name.none ] && echo $name; done | sort",
    "grep x /dev/null | sort | while read line; do echo $line; done; grep x /dev/null | { read x; true; }",
    "( trap 'rm lock' 0 1 2; : > lock; true | cat ); test ! -e lock",
    "test $(bash -c 'true; set -x; x=1; true' 2>&1 | wc -l) = 2",
    "mpiexec -n 1 true & wait; true",
    "command -v srun.none; which mpirun.none; true",
    "sleep 30 & kill -9 $!; wait; echo finished",
    "make_it() { mkdir -p ours; }; make_it one; test $_ = one",
    "check() { return 3; }; check; test $? = 3",
    "mkdir -p made && cd $_ && test ${PWD##*/} = made",
    "true | true | false; test \"${PIPESTATUS[*]}\" = '0 0 1'",
    "inner() { :; }; outer() { trap 'count+=x' RETURN; inner; test -z \"$count\"; }; outer",
    "(trap 'echo mine' EXIT; true | true) | grep -q mine",
    "test $(bash -xc 'true; true' 2>&1 | wc -l) = 2",
    "echo error, out of memory, Segmentation fault; ldd /bin/sh",
]


@pytest.fixture
def programs(workflow):
    workflow.write("segv", "#!/bin/sh\nkill -SEGV $$").chmod(0o755)
    workflow.write("three", "#!/bin/sh\necho bad size >&2; exit 3").chmod(0o755)


def outcomes(workflow, lines, *, as_script, **keys):
    for number, line in enumerate(lines):
        workflow.write(f"job{number}", f"#!/bin/bash\n{line}\n").chmod(0o755)
    when = [
        {"if": f"n == {number}", "command": f"./job{number}" if as_script else line}
        for number, line in enumerate(lines)
    ]
    study = {
        "command": "true",
        "matrix": {"n": list(range(len(lines)))},
        "when": when,
        "effort": "quick",
        **keys,
    }
    trials = workflow.quick(json.dumps(study)).table("trials")
    return {lines[int(trial["n"])]: trial for trial in trials}


@pytest.mark.parametrize("as_script", [False, True])
def test_a_failure_inside_fails_the_trial(workflow, programs, as_script):
    found = outcomes(workflow, list(FAILING), as_script=as_script)
    assert {line: each["cause"] for line, each in found.items() if each["outcome"] not in FAILING[line]} == {}
    assert found["./three | tee log"]["cause"] == (
        "exit status 3: bad size [in `./three`; the rest went on, and exited with 0]"
    )


@pytest.mark.parametrize("as_script", [False, True])
def test_what_is_no_failure_passes(workflow, programs, as_script):
    found = outcomes(workflow, PASSING, as_script=as_script)
    assert {line: each["cause"] for line, each in found.items() if each["outcome"] != "pass"} == {}


def test_a_study_may_expect_failures_inside_and_that_runs_no_trial(workflow, programs):
    lines = ["./segv; true", "./three | cat", "./three"]
    runs = [
        outcomes(workflow, lines, as_script=False, expected_failures=expected).values()
        for expected in (False, "segv", ["segv", "three"], True)
    ]
    assert [" ".join(trial["outcome"] for trial in run) for run in runs] == [
        "crash error error",
        "pass error error",
        "pass pass error",
        "pass pass error",
    ]
    assert len({trial["trial_id"] for run in runs for trial in run}) == 3


def test_a_rank_whose_pipeline_fails_fails_the_trial(quick, programs):
    study = "command: (test $PMI_RANK = 0 || ./segv) | cat\nmatrix: {ranks: 2}"
    assert quick(study).trial["outcome"] == "crash"


def test_the_users_own_bash_env_is_read(quick, workflow, monkeypatch):
    monkeypatch.setenv("BASH_ENV", str(workflow.write("start.sh", "mine() { true; }")))
    assert quick("command: mine && bash -c mine").trial["outcome"] == "pass"


@pytest.mark.parametrize(
    ("text", "programs"),
    [
        ("A=1 time -p timeout 60 srun -n 2 ./app > log 2>&1 &", "srun"),
        ("echo 'use: srun app' # or sbatch\ncat <<EOF\nsbatch x\nEOF\nls", "echo cat ls"),
        ('id="$(sbatch --parsable "a b.sh")"; x=`date`', "sbatch date"),
        ('RUN="mpiexec -n 2"\nif $RUN \\\n  ./app; then exec ${OTHER:-qsub} x; fi', "mpiexec qsub"),
        ("case $1 in\n  srun|mpirun) a ;;\n  sbatch) b;;\nesac; list=(srun mpirun)", "a b"),
        ("bash -c 'cd x && srun y'; echo '$(sbatch)'", "bash cd srun echo"),
    ],
)
def test_the_programs_that_a_script_calls(text, programs):
    assert " ".join(call[0] for call in calls(text)) == programs


def test_a_failure_that_the_script_handles_is_named_where_nothing_else_failed(quick, programs):
    headline = quick("command: ./three || true").findings["headline"]
    assert headline.startswith("no failure") and "`./three` exited with 3" in headline


def test_a_command_with_a_long_path_is_still_named(quick, outside):
    (program := outside / ("project/" * 12) / "solver").parent.mkdir(parents=True)
    program.write_text("#!/bin/sh\nkill -SEGV $$")
    program.chmod(0o755)
    assert "/solver`" in quick(f"command: {program}; true").trial["cause"]


def test_a_probe_of_the_machine_fails_no_trial_that_did_other_work(quick, workflow, outside):
    (outside / "card-info").write_text("#!/bin/sh\nexit 9")
    (outside / "card-info").chmod(0o755)
    workflow.write("app.py", "")
    result = quick("command: $OUTSIDE/card-info; python app.py")
    assert result.trial["outcome"] == "pass" and "card-info` exited with 9" in result.findings["headline"]


@pytest.mark.parametrize(
    ("first_ending", "is_named"), [("true", True), ("echo SKIPPED: unfit; exit 77", False)]
)
def test_a_doubtful_failure_is_named_only_where_its_trial_passed(workflow, programs, first_ending, is_named):
    command = f"if [ {{n}} = 1 ]; then ./three || true; {first_ending}; fi"
    result = workflow.quick(json.dumps({"command": command, "matrix": {"n": [1, 2]}}))
    assert result.column("outcome") == ["pass" if is_named else "skipped", "pass"]
    assert ("a command failed in 1 trial" in result.output) == is_named, result.output
