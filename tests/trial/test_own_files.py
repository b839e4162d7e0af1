"""Each trial starts from the user's files, and leaves them as they were."""

import json
import os
import random
import shutil
import signal
import subprocess
import threading

import pytest

from breakline.errors import UserError
from breakline.store.store import Store
from breakline.trial.files import working_copy
from breakline.trial.files.working_copy import WorkingCopy
from harness import BIN, Workflow, contents, is_running, meanwhile, wait_for
from workflow.counting import ran

GRID = "\nmatrix: {n: [1, 2, 9, 3, 8]}"
NAMES = ["restart", "link", "output", "output/deep", "output/deep/field", "new", "output/new"]
TRUTH = ["pass", "pass", "error", "pass", "error"]
# From clean folders, each fails above 5.
KEEPS_STATE = [
    "test -e done && exit; test $1 -le 5 && touch done",
    "mkdir -p .cache; test -f .cache/mesh || echo $1 > .cache/mesh; test $(cat .cache/mesh) -le 5",
    "mkdir run.$$ run || exit; { test $1 -gt 5 || echo fine; } >> run/log; grep -q fine run/log",
    "echo 'made: ; @echo $(N) > made' > Makefile; make -s N=$1 && test $(cat made) -le 5",
    "grep -q REAL restart && test ! -e restart.old && mv restart restart.old && echo $1 > restart && test $1 -le 5",
    "grep -q REAL output/deep/field && rm -rf output && mkdir output && test $1 -le 5",
    "test ! -e old && mv output old && grep -q REAL old/deep/field && echo > old/deep/field && test $1 -le 5",
    "sed -i s/REAL/$1/ restart && chmod 600 restart && test $(cat restart) -le 5",
    "mkdir part && echo $1 > part/x && mv part checkpoint && test $(cat checkpoint/x) -le 5 -a ! -e checkpoint/part",
    "grep -q REAL link && echo $1 > link && rm link && ln -s nowhere link && test $1 -le 5",
    "python -c \"f = open('restart', 'r+'); assert f.read(4) == 'REAL'; f.write('$1')\" && test $1 -le 5",
    "ln restart other && grep -q REAL other && echo $1 > other && test $(cat restart) -le 5",
    "env -i /bin/sh -c 'test ! -e done && : > done' && test $1 -le 5",
    "export LD_PRELOAD=; sh -c 'test ! -e done && : > done' && test $1 -le 5",
    'test -z "$(ls tmp.* 2>/dev/null)" && mktemp tmp.XXXXXX && mktemp -d tmp.XXXXXX && test $1 -le 5',
]


@pytest.fixture
def workflow(tmp_path):
    """Its folder has a neighbour, and both hold a real run."""
    for folder in (tmp_path / "study", tmp_path / "run"):
        (folder / "output/deep").mkdir(parents=True)
        for name in ("restart", "output/deep/field"):
            (folder / name).write_text("REAL")
        (folder / "link").symlink_to("restart")
    return Workflow(tmp_path / "study")


@pytest.mark.parametrize("where", [".", "../run", "TOP/run", "TOP/study"])
def test_no_trial_sees_what_another_left_and_all_is_as_it_was(quick, workflow, tmp_path, where):
    for number, script in enumerate(KEEPS_STATE):
        workflow.write(f"../{number}.sh", f"cd {where.replace('TOP', str(tmp_path))}\n{script}\n")
    before = contents(tmp_path)
    result = quick(
        f"command: bash ../{{script}}.sh {{n}}\nmatrix: {{script: 0..{len(KEEPS_STATE) - 1}, n: [1, 2, 9, 3, 8]}}"
    )
    found = result.column("outcome")
    assert [script for at, script in enumerate(KEEPS_STATE) if found[5 * at : 5 * at + 5] != TRUTH] == []
    assert contents(tmp_path, "study.yaml") == before


@pytest.mark.slow
@pytest.mark.parametrize("file", ["tmp.dat", "../run/tmp.dat", "../run/restart"])
def test_trials_side_by_side_do_not_meet(quick, tmp_path, file):
    line = f"! grep -qs '[0-9]' {file} && echo {{n}} > {file} && sleep 0.4 && test $(cat {file}) = {{n}} -a {{n}} -le 5"
    before = contents(tmp_path / "run")
    assert quick(f"command: {json.dumps(line)}{GRID}", cores=2).column("outcome") == TRUTH
    assert contents(tmp_path / "run") == before


def test_what_a_trial_wrote_is_kept_wherever_it_wrote_it(quick, tmp_path):
    result = quick(
        "command: echo mine > out; echo new > ../run/restart; mkdir ../run/made; echo x > ../run/made/x"
    )
    kept = result.folder / "files" / result.trial["trial_id"]
    elsewhere = kept / "_elsewhere" / tmp_path.relative_to("/") / "run"
    assert [path.read_text() for path in (kept / "out", elsewhere / "restart", elsewhere / "made/x")] == [
        "mine\n",
        "new\n",
        "x\n",
    ]


def test_the_deciding_trials_files_are_the_last_to_go(quick, tmp_path):
    command = "head -c 1000000 /dev/zero > big; echo > ../run/far; test {n} -le 700"
    result = quick(f"command: {command}\nsearch: {{n: 1..1000}}", keep_files="4MiB")
    values = {each["trial_id"]: each["n"] for each in result.table("trials")}
    kept = [values[path.parent.name] for path in result.folder.glob("files/*/big")]
    assert {"700", "701"} <= set(kept) and len(kept) <= 4
    assert len(list(result.folder.glob("files/*/_elsewhere"))) == len(values)


def test_a_shared_folder_keeps_what_trials_write(quick, workflow):
    result = quick(
        "command: test ! -e done && touch done\nworkdir: shared\nmatrix: {n: [1, 2]}\neffort: quick"
    )
    assert result.column("outcome") == ["pass", "error"] and (workflow.folder / "done").exists()


def test_a_bug_that_needs_an_earlier_run_can_be_asked_for(quick):
    study = "command: test {n} -le 5 -o ! -e cache && touch cache" + GRID
    assert set(quick(study).column("outcome")) == {"pass"}
    result = quick(study + "\nruns: 2")
    assert result.column("outcome") == TRUTH and "on run 2" in result.column("cause")[2]


@pytest.mark.parametrize(
    ("deck", "command"),
    [
        ("in.deck", "sh in.deck"),
        ("in.deck", "sh {scratch}/in.deck"),
        ("output/deep/in.deck", "cd output/deep; sh in.deck"),
        ("in.deck", "cd TOP/study; sh in.deck"),
        ("../run/in.deck", "cd ../run; sh in.deck"),
    ],
)
@pytest.mark.parametrize("workdir", ["private", "shared"])
def test_a_deck_is_filled_in_under_its_own_name(quick, workflow, tmp_path, deck, command, workdir):
    workflow.write(deck, "test {n} -le 5")
    before = contents(tmp_path)
    result = quick(
        f"command: {command.replace('TOP', str(tmp_path))}\ntemplates: [{deck}]\nworkdir: {workdir}{GRID}"
    )
    assert result.column("outcome") == TRUTH and contents(tmp_path, "study.yaml") == before


def test_a_deck_that_is_never_read_gives_no_verdict(quick, workflow):
    workflow.write("in.deck", "{n}")
    assert (
        "never read in.deck" in quick("command: 'true'\ntemplates: [in.deck]\nmatrix: {n: 1}").trial["cause"]
    )


def test_what_a_person_writes_meanwhile_stays(quick, workflow, tmp_path):
    def person():
        subprocess.run(
            "sleep 0.5; echo edited | tee restart output/deep/field made/theirs ../study/restart",
            shell=True,
            cwd=tmp_path / "run",
        )

    with meanwhile(person):
        result = quick("command: cd ../run; mkdir made; echo x | tee restart made/ours; $MEANWHILE")
    for name in ("run/restart", "run/output/deep/field", "run/made/theirs", "study/restart"):
        assert (tmp_path / name).read_text() == "edited\n"
    assert not (tmp_path / "run/made/ours").exists()
    assert [path.read_text() for path in result.folder.glob("files/*/_elsewhere.before/**/restart")] == [
        "REAL"
    ]


def test_a_call_that_is_held_up_is_still_the_trials_own(quick, workflow, tmp_path):
    source = """
        #include <fcntl.h>
        #include <string.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        int open(const char *path, int flags, ...) {
            if (strstr(path, "restart")) sleep(1);
            return syscall(SYS_openat, AT_FDCWD, path, flags, 0644);
        }
        int open64(const char *, int, ...) __attribute__((alias("open")));
    """
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", tmp_path / "slow.so", workflow.write("slow.c", source)])
    before = contents(tmp_path / "run")
    line = f"LD_PRELOAD=$LD_PRELOAD:{tmp_path}/slow.so sh -c 'echo x > ../run/restart'"
    trial = quick(f"command: {line}").trial
    assert trial["outcome"] == "pass" and float(trial["seconds"]) > 1
    assert contents(tmp_path / "run") == before


def test_an_appended_line_stays_outside_and_is_named_if_trials_read_it(quick, tmp_path):
    assert "may be wrong" not in quick("command: echo x >> ../run/log").output
    assert "append to log" in quick("command: echo y >> ../run/log; cat ../run/log").output
    assert (tmp_path / "run/log").read_text() == "x\ny\n"


def descendants(pid):
    children = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, text=True).stdout.split()
    return [each for child in map(int, children) for each in (child, *descendants(child))]


@pytest.mark.slow
@pytest.mark.parametrize("whom", ["command", "command with -9", "job", "everything"])
@pytest.mark.apps
def test_a_kill_stops_the_search_and_loses_no_file(workflow, tmp_path, outside, whom):
    workflow.write(
        "app.sh",
        "cd ../run; rm -r output; echo x > restart; echo $$ >> $RAN; test -e $OUTSIDE/go || sleep 60",
    )
    before, line = (
        contents(tmp_path / "run"),
        [BIN / "breakline", "find", "n=1..4", "--set", "retries=0", "--", "sh app.sh {n}"],
    )
    with subprocess.Popen(line, cwd=workflow.folder) as run:
        trial = int(wait_for(ran)[0])
        job = int(subprocess.check_output(["ps", "-o", "ppid=", "-p", str(trial)]))
        family = descendants(run.pid)
        while "workflow trials" not in subprocess.check_output(
            ["ps", "-ww", "-o", "args=", "-p", str(job)], text=True
        ):
            job = int(subprocess.check_output(["ps", "-o", "ppid=", "-p", str(job)]))
        # The job's sentinel is no descendant, and has the same command line.
        twins = map(
            int, subprocess.check_output(["pgrep", "-f", f"workflow trials {workflow.folder}"]).split()
        )
        victims = {"job": [job], "everything": [*(set(twins) - {job}), run.pid, *family]}.get(whom, [run.pid])
        for pid in victims:
            subprocess.run(["kill", f"-{signal.SIGTERM if whom == 'command' else signal.SIGKILL}", str(pid)])
    wait_for(lambda: not any(map(is_running, family)), 30)
    if whom != "everything":
        wait_for(lambda: contents(tmp_path / "run") == before, 10)
    assert len(ran()) == 1
    (outside / "go").touch()
    assert subprocess.run(line, cwd=workflow.folder).returncode == 0
    assert contents(tmp_path / "run") == before and not list(workflow.folder.glob("results/*/*/.scratch/*"))


def test_what_is_large_is_linked_and_still_safe(quick, workflow):
    for number in range(1500):
        workflow.write(f"shards/{number}", "REAL")
    workflow.write(".venv/pyvenv.cfg", "")
    with (huge := workflow.folder / "mesh.h5").open("wb") as file:
        file.truncate(100 * 10**9)
    before, inode = contents(workflow.folder, "mesh.h5"), huge.stat().st_ino
    line = "test -L shards -a -L .venv -a $(stat -Lc %s mesh.h5) -gt 9 && grep -q REAL shards/7 && echo > mesh.h5 && rm shards/*"
    assert quick(f"command: {line}\nrepeats: 2").column("outcome") == ["pass"] * 2
    assert contents(workflow.folder, "mesh.h5", "study.yaml") == before
    assert (huge.stat().st_size, huge.stat().st_ino) == (100 * 10**9, inode)
    assert (
        "no copy of that could be saved" in quick("command: echo | dd of=mesh.h5 conv=notrunc").trial["cause"]
    )
    workflow.write("read.f90", "open(9, file='mesh.h5', access='stream'); read(9) i; end")
    assert quick("command: ./a.out\nbuild: gfortran read.f90").trial["outcome"] == "pass"
    huge.unlink()


def test_a_folder_past_the_limit_is_refused_with_the_cure(workflow, monkeypatch):
    monkeypatch.setattr(working_copy, "MOST_ENTRIES", 2)
    with pytest.raises(UserError, match="workdir: shared"):
        working_copy.require_few_entries(workflow.folder)


def test_a_copy_is_as_new_after_any_changes(workflow, tmp_path):
    chance = random.Random(1)
    steps = [
        "rm -rf {0}",
        "echo x > {0}",
        "echo x >> {0}",
        "mkdir {0}",
        "mv {0} {1}",
        "ln -sf x {0}",
        "chmod 500 {0}",
        "cp -rp {0} {1}",
    ]
    copy = WorkingCopy(workflow.folder, tmp_path / "mirror", (), {}, 100)
    for number in range(150):
        line = "; ".join(chance.choice(steps).format(*chance.sample(NAMES, 2)) for _ in range(4))
        subprocess.run(["sh", "-c", line], cwd=copy.path, capture_output=True)
        copy.reset(copy.changes(), tmp_path / f"kept{number}")
        assert contents(copy.path) == contents(workflow.folder) and copy.changes() == [], line


def test_files_outside_are_as_they_were_after_any_changes(quick, tmp_path):
    chance = random.Random(2)
    steps = [
        "rm -rf {0}",
        "echo x > {0}",
        "mkdir {0}",
        "mv {0} {1}",
        "ln -sf x {0}",
        "chmod 500 {0}",
        "cp -rp {0} {1}",
        "ln {0} {1}",
        "sed -i s/R/r/ {0}",
    ]
    lines = [
        "; ".join(chance.choice(steps).format(*chance.sample(NAMES, 2)) for _ in range(5)) for _ in range(150)
    ]
    before, state = (
        contents(tmp_path / "run"),
        "find . -printf '%p %m %l ' -type f -exec cat {} ';' -o -true -printf '\\n' | sort | cksum",
    )
    for number, line in enumerate(lines):
        (tmp_path / f"{number}.sh").write_text(f"cd ../run; echo state=$({state}); {line}; true")
    result = quick("command: sh ../{n}.sh\nmatrix: {n: 0..149}\nmetrics: {state: 'state=(\\d+)'}")
    states = result.column("state")
    assert [lines[at - 1] for at in range(1, 150) if states[at] != states[at - 1]] == []
    assert contents(tmp_path / "run") == before


STATIC = """
    #include <stdio.h>
    #include <stdlib.h>
    int main(int count, char **words) {
        int limit;
        if (fopen("done", "r") || fscanf(fopen("limit", "r"), "%d", &limit) != 1) return 0;
        fputs("x", fopen("done", "w")), fputs("x", fopen("restart", "w"));
        return atoi(words[1]) > limit;
    }
"""


@pytest.mark.parametrize("why", ["a static program", "no compiler"])
def test_without_the_observer_the_copy_holds_and_the_whole_folder_counts(
    quick, workflow, outside, monkeypatch, why
):
    workflow.write("app.c", STATIC)
    subprocess.run(
        ["cc", *["-static"] * (why != "no compiler"), "app.c", "-o", "app"], cwd=workflow.folder, check=True
    )
    if why == "no compiler":
        (outside / "bash").symlink_to(shutil.which("bash"))
        monkeypatch.setenv("PATH", str(outside))
    for limit, outcomes in ((5, TRUTH), (1, ["pass", *["error"] * 4])):
        workflow.write("limit", str(limit))
        result = quick("command: ./app {n}" + GRID)
        assert result.column("outcome") == outcomes and "could not be observed" in result.output
    assert (workflow.folder / "restart").read_text() == "REAL" and not (workflow.folder / "done").exists()
    assert (result.folder / "files" / result.column("trial_id")[0] / "done").exists()


@pytest.mark.slow
def test_a_run_on_one_machine_calls_no_slurm_command(workflow, outside, monkeypatch):
    for name in ("sacct", "sacctmgr", "sbatch", "scancel", "scontrol", "sinfo", "squeue", "srun", "sshare"):
        (outside / name).write_text(f"#!/bin/sh\necho {name} >> {os.environ['RAN']}")
        (outside / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{outside}:{os.environ['PATH']}")
    subprocess.run(
        [BIN / "breakline", "find", "n=1..4", "--", "test {n} -le 2"], cwd=workflow.folder, check=True
    )
    assert ran() == []


def test_a_file_that_a_daemon_lends_to_a_trial_stays_gone(quick, tmp_path):
    lent = tmp_path / "run/lent"

    def daemon():
        lent.write_text("for this trial")
        threading.Thread(target=lambda: (wait_for((tmp_path / "run/used").exists), lent.unlink())).start()

    wait = "while test -e ../run/lent; do sleep 0.05; done\nlimits: {time: 20s}"
    with meanwhile(daemon):
        result = quick(f"command: sleep 0.1; $MEANWHILE; echo x 1<> ../run/lent; touch ../run/used; {wait}")
    assert result.column("outcome") == ["pass"] and not lent.exists()
    assert Store.open(result.folder).record_count == 1


def test_a_slow_write_through_a_hard_link_is_not_taken_for_anothers(quick, tmp_path):
    before = contents(tmp_path / "run")
    line = "cd ../run; ln restart other; sleep 0.3; (echo a; sleep 0.3; echo b) > other; sleep 0.3"
    assert quick(f"command: {json.dumps(line)}").column("outcome") == ["pass"]
    assert contents(tmp_path / "run") == before
