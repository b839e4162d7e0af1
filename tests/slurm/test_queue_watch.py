"""States of a queue that the test cluster is slow to reach, with a stand-in for squeue."""

import os

import pytest

from breakline.schedulers import slurm_allocation, slurm_executor, slurm_site
from breakline.schedulers.slurm_site import placement
from breakline.study.config import Config
from breakline.study.schema import Placement
from breakline.tools import NoAnswer
from workflow.counting import ran

AWAY = "echo 'slurm_load_jobs error: Socket timed out on send/recv operation' >&2; exit 1"


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    (tmp_path / "bin").mkdir()

    def write(name, body):
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\ncd {tmp_path}\n{body}\n")
        (tmp_path / "bin" / name).chmod(0o755)

    return write


@pytest.mark.parametrize(
    ("squeue", "second"), [("echo 'JOBID|REASON'", {"7": "UNKNOWN"}), (AWAY, {}), ("echo '7|None'", {})]
)
def test_a_job_that_left_the_queue_is_judged_by_its_output(stand_in, squeue, second):
    stand_in("squeue", squeue)
    watch = slurm_executor.QueueWatch(print)
    assert [watch.corrected({}, ["7"], requeues=False) for _ in range(2)] == [{}, second]


def test_an_ordinary_wait_is_told_once_and_never_cancelled(monkeypatch):
    asked, said = [], []
    monkeypatch.setattr(
        slurm_executor,
        "ask_slurm",
        lambda *words, patience: asked.append(words[0]) or "JOBID|REASON\n7|QOSMaxJobsPerUserLimit",
    )
    watch, states = slurm_executor.QueueWatch(said.append), {"7": "PENDING", "8": "CANCELLED by 0"}
    for _ in range(2):
        assert watch.corrected(states, ["7", "8"], requeues=False) == {"7": "PENDING", "8": "CANCELLED"}
    assert said == ["Slurm job 7 waits: QOSMaxJobsPerUserLimit"] and set(asked) == {"squeue"}


def test_rows_with_gpus_keep_the_sites_settings_after_the_config_was_stored():
    config = Config.model_validate(
        {"slurm_qos": "debug", "slurm_mem": False, "slurm_gpu": {"constraint": "gpu", "mem": True}}
    )
    place = placement(Config.model_validate_json(config.model_dump_json()), [("gpu_type", "a100")], gpus=True)
    assert (place.qos, place.constraint, place.mem, place.gpu_type) == ("debug", "gpu", True, "a100")


def test_our_own_steps_take_no_network_resources_on_slingshot(monkeypatch):
    monkeypatch.setattr(slurm_allocation, "setting", {"SwitchType": "switch/hpe_slingshot"}.get)
    assert "--network=no_vni" in slurm_allocation.helper_step("agent", Placement())


@pytest.mark.parametrize(("accounting", "state"), [("none", "PENDING"), ("slurmdbd", "FAILED")])
def test_an_invalid_account_ends_a_job_only_where_slurm_keeps_accounts(
    stand_in, monkeypatch, accounting, state
):
    stand_in("squeue", "echo '7|InvalidAccount'")
    stand_in("scancel", "true")
    monkeypatch.setattr(slurm_executor, "setting", lambda _: f"accounting_storage/{accounting}")
    watch = slurm_executor.QueueWatch(print)
    assert watch.corrected({"7": "PENDING"}, ["7"], requeues=False) == {"7": state}


def test_a_question_is_asked_again_until_the_controller_is_back(stand_in, monkeypatch):
    monkeypatch.setattr(slurm_site, "_PAUSE", 0)
    stand_in("squeue", f'echo >> asked; [ "$(wc -l < asked)" -gt 3 ] || {{ {AWAY}; }}; echo RUNNING')
    assert slurm_site.ask_slurm("squeue") == "RUNNING"


@pytest.mark.parametrize("body", [AWAY, "echo 'Protocol authentication error' >&2; exit 1", "kill -9 $$"])
def test_a_command_that_fails_has_not_said_no(stand_in, body):
    stand_in("squeue", body)
    with pytest.raises(NoAnswer, match="Slurm does not answer"):
        slurm_site.ask_slurm("squeue", patience=0)


def test_nothing_runs_on_the_login_node_when_slurm_cannot_tell_of_the_allocation(
    stand_in, workflow, monkeypatch
):
    for name in ("squeue", "scontrol", "sinfo", "srun"):
        stand_in(name, "echo 'Protocol authentication error' >&2; exit 1")
    monkeypatch.setenv("SLURM_JOB_ID", "4711")
    monkeypatch.setenv("SLURM_JOB_NODELIST", "n[1-2]")
    result = workflow("command: echo x >> $RAN")
    assert result.returncode != 0 and "Slurm does not answer" in result.output
    assert "Traceback" not in result.output and not ran()
