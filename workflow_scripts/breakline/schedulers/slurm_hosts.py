"""Which of a site's hosts there are, and which cannot be had."""

import re
from collections.abc import Collection, Mapping

from breakline.hostlists import expand_hosts, fold_hosts
from breakline.model.outcomes import Diagnosis, Outcome
from breakline.schedulers.slurm_commands import OUTAGE_SECONDS, ask_slurm
from breakline.units import read_duration

_OUT_OF_SERVICE = re.compile(r"down|drain|fail|maint|inval|future|unknown|\*$")


def hosts_of_partition(partition: str) -> list[str]:
    """Of the default one, if none is named."""
    lines = (line.split() for line in ask_slurm("sinfo", "-h", "-o", "%P %N").splitlines())
    wanted = partition.split(",")
    own = (hosts for name, *hosts in lines if name.rstrip("*") in wanted or (not partition and "*" in name))
    return list(dict.fromkeys(host for hosts in own for host in expand_hosts(",".join(hosts))))


def out_of_service(hosts: Collection[str], patience: float = OUTAGE_SECONDS) -> dict[str, str]:
    """Each with the reason. Nodes that are only switched off start for a job."""
    listing = ask_slurm("sinfo", "--all", "-h", "-N", "-o", "%N %T", patience=patience)
    states = dict(line.split() for line in listing.splitlines())
    found = {host: "unknown to Slurm" for host in hosts if host not in states}
    for host in (host for host in hosts if _OUT_OF_SERVICE.search(states.get(host, ""))):
        found[host] = (
            "not responding"
            if states[host].endswith("*") and "down" not in states[host]
            else states[host].strip("*~#!%$@^-")
        )
    return found


def busy_beyond(hosts: Collection[str], seconds: float, own_jobs: Collection[str]) -> dict[str, str]:
    """Those that another job may hold for longer than that."""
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
