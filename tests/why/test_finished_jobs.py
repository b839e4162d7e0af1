"""`breakline why LOG...`, where there is no Slurm."""

import gzip
import json
from pathlib import Path

import pytest

from breakline.commands.why import finished_jobs
from breakline.commands.why.accounting import Job
from breakline.errors import UserError

STEPS = "".join(f"step {step} residual 0.{step}\n" for step in range(1, 12))
RAISED = 'Traceback (most recent call last):\n  File "a.py", line 3, in f\nValueError: negative density\n'
SEGFAULT = "[n2:18670] *** Process received signal ***\n[n2:18670] Signal: Segmentation fault (11)\n"
ABORTED = "slurmstepd-n1: error: *** STEP 9.0 ON n1 CANCELLED AT 2027-01-02T14:46:09 ***\n"
AT_LIMIT = "slurmstepd: error: *** JOB 9 ON n1 CANCELLED AT 2027-01-02T14:46:09 DUE TO TIME LIMIT ***\n"
CANCELLED = AT_LIMIT.replace(" DUE TO TIME LIMIT", "")
PEER = "[n3:00000] *** An error occurred in Socket closed\n[n3:00000] *** reported by process [32,2]\n"
MEMORY = "0: slurmstepd-n2: error: StepId=57.0 exceeded memory limit (662 > 629), being killed\n"
NO_MODULE = RAISED.replace("ValueError: negative density", "ModuleNotFoundError: No module named 'apex'")
CHAINED = "\nDuring handling of the above exception, another exception occurred:\n\n"
BANNERS = (
    "ERROR: ld.so: object 'x.so' cannot be preloaded\nERROR: could not open the display\n"
    "gpu02:8114:8160 [0] NCCL INFO Failed to open libibverbs.so\n"
)


def ended(*tasks):
    return "".join(f"srun: error: {each}\n" for each in tasks)


def labelled(label, text):
    return "".join(f"{label}: {line}\n" for line in text.splitlines())


def root_cause(task, host, rank, code):
    text = (
        "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: \n====\n"
        f"Root Cause (first observed failure):\n[0]:\n  time      : 2027-01-02_14:45:28\n  host      : {host}\n"
        f"  rank      : {rank} (local_rank: 0)\n  exitcode  : {code} (pid: 16310)\n"
    )
    text += "  traceback : Signal 11 (SIGSEGV) received by PID 16310\n" * (code == -11) + "====\n"
    return labelled(task, text) + ended(f"{host}: task {task}: Exited with exit code 1")


@pytest.fixture
def why(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", "")

    def ask(*names, good=(), **logs):
        for name, content in logs.items():
            Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        finished_jobs.say_why(names or list(logs), good, as_json=True)
        return json.loads(capsys.readouterr().out)

    return ask


LOGS = {
    "a peer is listed before the crash": (
        SEGFAULT + ABORTED + ended("n2: task 2: Exited with exit code 14", "n2: task 3: Segmentation fault"),
        ("crash", 3, "n2", "program"),
    ),
    "only a peer names its rank": (SEGFAULT + PEER, ("crash", None, "n2", "program")),
    "several crash": (ended("n1: tasks 0-1: Segmentation fault"), ("crash", None, None, "program")),
    "several exit": (
        RAISED + ended("n1: task 0: Exited with exit code 1", "n2: task 3: Exited with exit code 1"),
        ("error", None, None, "program"),
    ),
    "another rank has the last word": (
        "0: step 12\n" + ended("n2: task 3: Exited with exit code 2"),
        ("error", 3, "n2", None),
    ),
    "a task is a torchrun": (
        root_cause(1, "n2", 2, -11) + root_cause(0, "n1", 0, 1),
        ("crash", 2, "n2", "program"),
    ),
    "an exception leaves a thread": (
        labelled("[rank3]", RAISED)
        + "terminate called without an active exception\n"
        + root_cause(1, "n2", 3, -6),
        ("error", 3, "n2", "program"),
    ),
    "the others wait after an exception": (labelled(2, RAISED) + AT_LIMIT, ("error", 2, None, "program")),
    "slurmstepd has a label": (
        MEMORY + ABORTED + ended("n2: task 0: Killed"),
        ("oom", None, "n2", "program"),
    ),
    "a cgroup kills a task": (ended("n2: task 3: Out Of Memory"), ("oom", 3, "n2", "program")),
    "the time limit": (AT_LIMIT, ("timeout", None, None, None)),
    "a watchdog": ("[Rank 3] Watchdog caught collective operation timeout\n", ("hang", None, None, None)),
    "cancelled": (ABORTED + CANCELLED, ("infrastructure", None, None, None)),
    "killed": ("job.sh: line 4: 123 Killed   ./app\n", ("crash", None, None, None)),
    "a lost node": (ended("Node failure on n4"), ("infrastructure", None, "n4", "site")),
    "a silent node": (
        ABORTED
        + ended("n1: tasks 0-1: Exited with exit code 14", "Timed out waiting for job step to complete"),
        ("infrastructure", None, None, "site"),
    ),
    "no program": ("job.sh: line 4: lmp: command not found\n", ("infrastructure", None, None, "set-up")),
    "a failed import that was handled": (NO_MODULE * 2 + RAISED, ("error", None, None, "program")),
    "a handled import, and a module without an attribute": (
        NO_MODULE + RAISED.replace("negative density", "module 'numpy' has no attribute 'float'"),
        ("error", None, None, "program"),
    ),
    "a failed import, raised anew": (NO_MODULE + CHAINED + RAISED, ("infrastructure", None, None, "set-up")),
    "a failed import leaves the next stage no input": (
        NO_MODULE
        + RAISED.replace("ValueError: negative density", "FileNotFoundError: No such file: 'u.npy'"),
        ("infrastructure", None, None, "set-up"),
    ),
    "healthy": (BANNERS + STEPS + "========= ERROR SUMMARY: 0 errors\n", (None, None, None, None)),
}


@pytest.mark.parametrize(("log", "expected"), LOGS.values(), ids=LOGS)
def test_it_says_only_what_the_log_shows(why, log, expected):
    found = why(log=STEPS + log)
    assert (found["outcome"], found["rank"], found["host"], found["fault"]) == expected


@pytest.mark.parametrize(
    "log",
    [
        gzip.compress(RAISED.encode()),
        RAISED.replace("\n", "\r\n"),
        f"\x1b[31m{RAISED}\x1b[0m",
        "\0" * 99 + RAISED,
    ],
    ids=["gzip", "CRLF", "colour", "zeros"],
)
def test_a_log_is_read_in_any_dress(why, log):
    assert why(log=log)["cause"] == "ValueError: negative density"


def test_faults_of_the_site_and_of_the_set_up_are_grouped_by_their_messages(why):
    preempted = AT_LIMIT.replace("TIME LIMIT", "PREEMPTION")
    again = preempted.replace("9 ON n1", "12 ON n7")
    groups = why(a=preempted, b=again, c=LOGS["no program"][0], d=LOGS["a lost node"][0])["groups"]
    assert [(each["jobs"], each["fault"]) for each in groups] == [
        (["a", "b"], "site"),
        (["c"], "set-up"),
        (["d"], "site"),
    ]
    assert groups[0]["cause"].startswith("Slurm lost a node or took the job away")


@pytest.mark.parametrize(
    ("later", "is_sure"),
    [
        ("", True),
        (NO_MODULE, True),
        ("\nreal\t0m0.2s\n", True),
        ("-----\nthe job has been aborted.\n", True),
        ("mesh too large\n", False),
    ],
)
def test_the_set_up_is_blamed_outright_only_if_the_log_ends_there(tmp_path, capsys, later, is_sure):
    (log := tmp_path / "job.out").write_text(NO_MODULE + later + ended("n1: task 0: Exited with exit code 1"))
    finished_jobs.say_why([str(log)], (), as_json=False)
    said = capsys.readouterr().out
    assert ("mend that" in said) is is_sure and ("Its last line: mesh too large" in said) is not is_sure


def test_what_is_no_log_gets_a_message(why):
    assert why(empty="")["outcome"] is None
    with pytest.raises(UserError, match="not text"):
        why(binary=bytes(range(256)) * 9)
    with pytest.raises(UserError, match="cannot read"):
        why(cut=gzip.compress(STEPS.encode())[:30])
    with pytest.raises(UserError, match="is a folder"):
        why(".")
    with pytest.raises(UserError, match="does not know the job 61907741"):
        why("61907741")


def test_a_forgotten_job_is_read_from_both_its_streams(why):
    found = why("77", **{"run-77.out": STEPS, "run-77.err": RAISED, "run-177.err": SEGFAULT})
    assert (found["outcome"], found["logs"]) == ("error", ["run-77.out", "run-77.err"])


def test_what_a_good_job_prints_too_is_no_cause(why):
    bad = BANNERS + "the mesh is too coarse\n" + ended("n1: task 0: Exited with exit code 1")
    assert "display" in why(bad=bad)["cause"]
    assert why(bad=bad, fine=BANNERS + STEPS)["cause"].endswith("the mesh is too coarse")
    assert why("bad", good=["fine"])["cause"].endswith("the mesh is too coarse")


def test_a_failure_is_found_among_megabytes_of_lines_that_sound_alike(why):
    routine = "".join(f"{rank}: step 5 error = 1.{rank}e-9\n" for rank in range(4096)) * 30
    found = why(
        log=routine + labelled(2718, RAISED) + routine + ended("n9: tasks 0-4095: Exited with exit code 1")
    )
    assert (found["rank"], found["host"]) == (2718, "n9") and "negative density" in found["cause"]


def test_the_next_line_names_a_script_only_if_there_is_one(why):
    assert why(log=RAISED)["next"] == "breakline why --help"
    Path("my job.sh").write_text("#!/bin/sh\n#SBATCH -N2\n")
    assert why("log")["next"] == "breakline why -- sbatch 'my job.sh'"


@pytest.mark.parametrize(
    ("failed", "good", "accused"),
    [
        (["n1 n7", "n2 n7", "n3 n7", "n4 n7", "n5 n7"], ["n1 n2", "n3 n4", "n5 n6", "n1 n3", "n2 n4"], "n7"),
        (["n1 n2", "n1 n3", "n1 n4", "n1 n5", "n1 n6"], [], None),
        (["n1 n2 n3"] * 6, ["n1 n2"] * 6, None),
        (["n1 n7", "n2 n7"], ["n1 n2"], None),
    ],
    ids=["a bad host", "the first node of all", "only large jobs fail", "too few"],
)
def test_a_host_is_accused_only_beyond_chance(why, monkeypatch, failed, good, accused):
    ends = [("FAILED", 139, hosts) for hosts in failed] + [("COMPLETED", 0, hosts) for hosts in good]
    jobs = {
        str(at): Job(
            str(at), state, status, 5, 60, hosts.split(), str(Path.cwd()), "sbatch -w n7 --wrap ./a 1", []
        )
        for at, (state, status, hosts) in enumerate(ends)
    }
    monkeypatch.setattr(finished_jobs, "job_of", jobs.get)
    found = why(*jobs)
    assert (found["shared_host"], len(found["groups"]), len(found["jobs"])) == (accused, 1, len(failed))
    start = "sbatch --exclude=n7" if accused else "breakline why -- sbatch -w n7"
    assert found["next"] == f"{start} --wrap './a 1'"
