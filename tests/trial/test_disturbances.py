"""What happens around a program is not taken for its failure."""

import os
import signal
import subprocess
import threading
import time

import pytest

from breakline.trial.watch.supervisor import Clock
from harness import need, wait_for

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("whom", ["the trial", "the supervisor too"])
def test_time_spent_stopped_does_not_count(quick, outside, whom):
    def suspend():
        pids = wait_for(lambda: (path := outside / "ran").exists() and path.read_text().split())
        pids = [int(pid) for pid in (pids[:1] if whom == "the trial" else pids)]
        for number, seconds in ((signal.SIGSTOP, 5), (signal.SIGCONT, 0)):
            for pid in pids:
                os.kill(pid, number)
            time.sleep(seconds)

    began = time.monotonic()
    threading.Thread(target=suspend).start()
    trial = quick("command: echo $$ $PPID >> $RAN; sleep 1; true\nlimits: {time: 4s, stall: 3s}").trial
    assert trial["outcome"] == "pass" and float(trial["seconds"]) < 4 < time.monotonic() - began


@pytest.mark.parametrize("launcher", ["echo a site rule says no; exit 1", 'shift 2; PMI_RANK=0 "$@"; exit 9'])
def test_ranks_that_never_started_are_no_failure_whatever_the_launcher_says(quick, workflow, launcher):
    workflow.write("bin/mpiexec", f'#!/bin/bash\n[ "$1" = -n ] || exit 0\n{launcher}').chmod(0o755)
    result = quick(
        f"command: 'true'\nmatrix: {{ranks: 2}}\nenv: {{PATH: '{workflow.folder}/bin:/usr/bin:/bin'}}",
        retries=0,
    )
    assert result.trial["outcome"] == "infrastructure" and "of 2 ranks started" in result.trial["cause"]


def test_a_launcher_that_cannot_run_is_named_and_is_no_failure(quick, workflow):
    workflow.write("bin/mpiexec", "#!/no/such/interpreter\n").chmod(0o755)
    result = quick(
        f"command: 'true'\nmatrix: {{ranks: 2}}\nenv: {{PATH: '{workflow.folder}/bin:/usr/bin:/bin'}}",
        retries=0,
    )
    assert result.trial["outcome"] == "infrastructure" and "bin/mpiexec" in result.trial["cause"]


def test_a_full_scratch_is_seen_whatever_the_program_says(quick, workflow):
    need(subprocess.run(["unshare", "--mount", "true"]).returncode == 0, "root, to mount a small file system")
    (small := workflow.folder / "small").mkdir()
    prefix = ["unshare", "--mount", "sh", "-c", f'mount -t tmpfs -o size=4M small {small} && exec "$@"', "-"]
    study = (
        "command: head -c {n}M /dev/zero 2>/dev/null > {scratch}/out && test {n} != 2\nmatrix: {n: [1, 2, 9]}"
    )
    result = quick(study, prefix=prefix, scratch=str(small), retries=0)
    assert result.column("outcome") == ["pass", "error", "infrastructure"]
    assert "was full when it failed" in result.column("cause")[2]


def test_a_helper_that_the_program_stopped_does_not_stop_the_clock(quick):
    study = "command: sleep 99 & kill -STOP $!; for i in $(seq 100); do echo $i; sleep 0.2; done\nlimits: {time: 1s}"
    assert quick(study).trial["outcome"] == "timeout"


def test_a_program_that_signals_its_own_group_has_failed(quick):
    assert quick("command: trap 'kill 0' EXIT; sleep 0.5; exit 3\nmatrix: {ranks: 2}").trial["outcome"] in (
        "error",
        "crash",
    )


def test_a_stop_just_after_a_tick_does_not_count(monkeypatch):
    clock = Clock()
    clock.tick(stopped=False)
    before, later = clock.seconds(), time.monotonic() + 60
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert clock.seconds() == before
    assert clock.tick(stopped=False) and clock.seconds() < before + 1
