"""What a running job really holds, which is what a site bills."""

import re
from collections import Counter
from collections.abc import Sequence

from breakline.schedulers.slurm_commands import AT_START_SECONDS, ask_slurm
from breakline.study.sbatch_options import megabytes_in
from breakline.tools import NoAnswer


def _resources(shown: str, field: str) -> Counter[str]:
    """Add up the cores, megabytes and GPUs in each such field of scontrol's."""
    found = Counter[str]()
    for listed in re.findall(rf"(?m)(?:^|\s){field}=(\S+)", shown):
        for name, amount in re.findall(r"(?:^|,)(cpu|mem|gres/gpu)=([\w.]+)", listed):
            number, unit = re.findall(r"([\d.]+)(\w?)", amount)[0]
            found[name] += round(float(number) * (megabytes_in(f"1{unit}") if name == "mem" else 1))
    return found


def held_by(job_id: str, nodes: Sequence[str]) -> tuple[float, int]:
    """Return the nodes and the GPUs. Of shared nodes it holds its largest share of any resource."""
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
