"""Hangs without a stall limit."""

import subprocess
import sys

import pytest

from breakline.trial.watch import procfs
from breakline.trial.watch.waits import may_go_on
from harness import wait_for

THREAD = "threading.Thread(target=lambda: {}, daemon=True).start(); threading.Event().wait()"
WAITS = {
    "threading.Event().wait()": False,
    "signal.pause()": False,
    "os.read(os.pipe()[0], 1)": False,
    "os.write(os.pipe()[1], bytes(2**20))": False,
    "select.select([], [], [])": False,
    THREAD.format("select.epoll().poll(100)"): False,
    "time.sleep(100)": True,
    "threading.Event().wait(100)": True,
    "select.select([], [], [], 100)": True,
    "select.poll().poll(100_000)": True,
    "a, b = socket.socketpair(); a.recv(1)": True,
    "[fcntl.flock(each, fcntl.LOCK_EX) for each in [open('lock', 'w'), open('lock', 'w')]]": True,
    "os.mkfifo('fifo'); open('fifo')": True,
    THREAD.format("time.sleep(100)"): True,
    THREAD.format("threading.Event().wait(100)"): True,
}


@pytest.mark.parametrize("wait", WAITS)
def test_a_wait_without_end_is_told_from_a_sleep(wait, tmp_path):
    code = f"import fcntl, os, select, signal, socket, threading, time; print(flush=True); {wait}"
    with subprocess.Popen(
        [sys.executable, "-S", "-c", code], stdout=subprocess.PIPE, cwd=tmp_path
    ) as process:
        try:
            process.stdout.readline()
            wait_for(lambda: not procfs.busy_threads(process.pid, procfs.stat(process.pid)))
            assert may_go_on(process.pid) == WAITS[wait]
        finally:
            process.kill()


def study(at_two, limit):
    program = f"import signal, time; {{n}} < 2 or ({at_two})"
    return f'command: python -S -c "{program}"\nsearch: {{n: [1, 2]}}\nlimits: {{time: {limit}}}'


@pytest.mark.slow
def test_a_hang_is_called_early_and_confirmed_by_a_longer_wait(quick, impatient):
    hangs = [each for each in quick(study("signal.pause()", 8)).table("trials") if each["n"] == "2"]
    assert {each["outcome"] for each in hangs} == {"hang"} and "no progress" in hangs[0]["cause"]
    assert float(hangs[0]["seconds"]) < 7 and float(hangs[1]["seconds"]) >= 8


@pytest.mark.slow
def test_a_program_that_sleeps_is_no_hang(quick, impatient):
    result = quick(study("time.sleep(5)", 600) + "\nbudget: {trials: 2}")
    assert result.column("outcome") == ["pass", "pass"]


@pytest.mark.slow
def test_a_hang_that_passes_after_a_longer_wait_was_none(quick, impatient):
    waits = "signal.signal(14, print), signal.alarm(7), signal.pause()"
    result = quick(study(waits, 600) + "\nbudget: {trials: 4}")
    at_two = [each["outcome"] for each in result.table("trials") if each["n"] == "2"]
    assert at_two[:2] == ["infrastructure", "pass"] and "hang" not in result.findings["headline"]
