"""Asks Slurm about the site, its hosts and its jobs. Its controller may be away, and silence is no answer."""

import re
import time
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from typing import Any

from breakline.errors import UserError
from breakline.hostlists import expand_hosts, fold_hosts
from breakline.model.outcomes import Diagnosis, Outcome
from breakline.study.config import Config
from breakline.study.job_script import megabytes_in
from breakline.study.schema import Placement
from breakline.text import last_line
from breakline.tools import NoAnswer, Reply, ask
from breakline.units import read_duration

OUTAGE_SECONDS = 900  # for which work in hand waits for the controller
AT_START_SECONDS = 20  # where nothing is lost by giving up
_PAUSE = 3
_AWAY = re.compile(
    r"Unable to contact|timed out|temporarily|try again|Connection (refused|reset)|Zero Bytes were"
    r"|standby mode|connect failure|Communication (connection|shutdown) failure|Transport endpoint",
    re.IGNORECASE,
)
_OUT_OF_SERVICE = re.compile(r"down|drain|fail|maint|inval|future|unknown|\*$")


def is_away(reply: Reply) -> bool:
    return bool(reply.status and _AWAY.search(reply.complaint))


def ask_slurm(*command: str, patience: float = OUTAGE_SECONDS) -> str:
    """Return what the command prints, which is nothing for a job that Slurm has forgotten."""
    deadline = time.monotonic() + patience
    while True:
        try:
            reply = ask(*command)
        except NoAnswer as silence:
            reply = Reply(1, "", f"timed out: {silence}")
        if not reply.status or "Invalid job id" in reply.complaint:
            return reply.text
        if not is_away(reply) or time.monotonic() + _PAUSE > deadline:
            raise NoAnswer(
                f"Slurm does not answer ({command[0]}: {last_line(reply.complaint or reply.text)})"
            )
        time.sleep(_PAUSE)


def of_job(job: str, fields: str, patience: float = OUTAGE_SECONDS) -> str:
    """Return these fields of squeue's, also for a job that has just ended."""
    return ask_slurm("squeue", "-h", "-t", "all", "-j", job, "-o", fields, patience=patience)


_ask_once, _ask_slurm_once = cache(ask), cache(ask_slurm)


def setting(name: str) -> str:
    found = re.search(rf"(?m)^{name} *= *(\S+)", _ask_slurm_once("scontrol", "show", "config"))
    return found[1] if found and found[1] not in ("(null)", "none") else ""


def require_slurm() -> None:
    try:
        ask_slurm("scontrol", "show", "config", patience=AT_START_SECONDS)
    except NoAnswer as silence:
        raise UserError(
            f"a job script needs Slurm. {silence}; run this on a login node, or give the program's command"
        ) from None


def sbatch_takes(option: str) -> bool:
    return option in _ask_once("sbatch", "--help").text


def mpi_flavours() -> list[str]:
    reply = _ask_once("srun", "--mpi=list")
    return [name for name in ("pmix", "pmi2", "cray_shasta") if name in reply.text + reply.complaint]


def placement(config: Config, of_row: Iterable[tuple[str, Any]], *, gpus: bool) -> Placement:
    """Merge the site's settings, then those for its GPUs, then the row's."""
    merged: dict[str, Any] = {name: getattr(config, f"slurm_{name}") for name in Placement.model_fields}
    if gpus:
        merged["partition"] = config.slurm_gpu_partition or merged["partition"]
        merged |= config.slurm_gpu.model_dump()
    return Placement.model_construct(**merged | {name: value for name, value in of_row if name in merged})


def hosts_of_partition(partition: str) -> list[str]:
    """Return those of the default one, if none is named."""
    lines = (line.split() for line in ask_slurm("sinfo", "-h", "-o", "%P %N").splitlines())
    wanted = partition.split(",")
    own = (hosts for name, *hosts in lines if name.rstrip("*") in wanted or (not partition and "*" in name))
    return list(dict.fromkeys(host for hosts in own for host in expand_hosts(",".join(hosts))))


def out_of_service(hosts: Collection[str], patience: float = OUTAGE_SECONDS) -> dict[str, str]:
    """Return each with the reason. Nodes that are only switched off start for a job."""
    listing = ask_slurm("sinfo", "--all", "-h", "-N", "-o", "%N %T", patience=patience)
    states, found = dict(line.split() for line in listing.splitlines()), {}
    for host in hosts:
        state = states.get(host, "unknown to Slurm")
        if _OUT_OF_SERVICE.search(state):
            is_silent = state.endswith("*") and "down" not in state
            found[host] = "not responding" if is_silent else state.strip("*~#!%$@^-")
    return found


def busy_beyond(hosts: Collection[str], seconds: float, own_jobs: Collection[str]) -> dict[str, str]:
    """Return those that another job may hold for longer than that."""
    found: dict[str, str] = {}
    listing = ask_slurm("squeue", "--all", "-h", "-t", "running", "-o", "%A %L %N", patience=0)
    for job, left, held in (line.split() for line in listing.splitlines() if len(line.split()) == 3):
        is_lasting = (seconds_left := read_duration(left)) is None or seconds_left > seconds
        if is_lasting and job not in own_jobs:
            found |= {host: "busy for too long" for host in expand_hosts(held) if host in hosts}
    return found


def for_want_of(lacking: Mapping[str, str]) -> Diagnosis:
    reasons = dict.fromkeys(lacking.values())
    parts = (f"{fold_hosts(host for host in lacking if lacking[host] == each)}: {each}" for each in reasons)
    return Diagnosis(
        Outcome.SKIPPED, "; ".join(parts) or "no other hosts came free", lacking=tuple(lacking.items())
    )


def _resources(shown: str, field: str) -> Counter[str]:
    """Add up the cores, megabytes and GPUs in each such field of scontrol's."""
    found = Counter[str]()
    for listed in re.findall(rf"(?m)(?:^|\s){field}=(\S+)", shown):
        for name, amount in re.findall(r"(?:^|,)(cpu|mem|gres/gpu)=([\w.]+)", listed):
            number, unit = re.findall(r"([\d.]+)(\w?)", amount)[0]
            found[name] += round(float(number) * (megabytes_in(f"1{unit}") if name == "mem" else 1))
    return found


def held_by(job_id: str, nodes: Sequence[str]) -> tuple[float, int]:
    """Return the nodes and GPUs that a site bills. Of shared nodes, that is the largest share of anything."""
    try:
        job = ask_slurm("scontrol", "show", "job", job_id, patience=AT_START_SECONDS)
        node = ask_slurm("scontrol", "show", "node", nodes[0], patience=AT_START_SECONDS)
    except NoAnswer:
        return len(nodes), 0
    own, of_a_node = _resources(job, "(?:Alloc)?TRES"), _resources(node, "CfgTRES")
    shares = [own[name] / (amount * len(nodes)) for name, amount in of_a_node.items() if amount and own[name]]
    if gpus := re.search(r"Gres=(?:\S*,)?gpu:(?:[^:,(\s]+:)?(\d+)", node):
        asked = re.search(r"TresPerNode=\S*gpu[:=](?:[^:,=\s]+[:=])?(\d+)", job)
        shares += [int(asked[1]) / max(int(gpus[1]), 1)] if asked else []
    return len(nodes) * min(max(shares, default=1), 1), own["gres/gpu"]
