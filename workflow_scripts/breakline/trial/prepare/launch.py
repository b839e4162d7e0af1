"""The command line and variables that start a trial's ranks."""

import os
import shutil
from collections.abc import Mapping, Sequence

from breakline.schedulers.launchers import RANK_VARIABLES, Mpiexec
from breakline.schedulers.protocol import Allocation
from breakline.study.trials import Trial
from breakline.trial.prepare.software import Unavailable
from breakline.trial.watch.output import RANK_EXIT

BASH = shutil.which("bash") or "/bin/bash"
# A launcher's own exit status hides which rank failed first, and may even be 0 after a node died.
# The shell outlives a program's `kill 0`. Its pause lets a scheduler that is ending the step say so first.
_REPORT_EXIT = (
    "read -r host </proc/sys/kernel/hostname; "
    f"rank={''.join(f'${{{name}:-' for name in RANK_VARIABLES)}{'}' * len(RANK_VARIABLES)}; "
    f'report() {{ printf "{RANK_EXIT} %s %s %s\\n" "$rank" "$host" $1 >&2; }}; '
    'trap : TERM; report started; "$@"; status=$?; '
    "case $status in 137|143) sleep 0.3; esac; report $status; exit $status"
)


def reporting_exit(program: Sequence[str]) -> list[str]:
    return [BASH, "-c", _REPORT_EXIT, "rank", *program]


def launch_prefix(allocation: Allocation, trial: Trial, variables: Mapping[str, str]) -> list[str]:
    if prefix := allocation.launcher(trial, Mpiexec.find(variables)):
        return prefix
    raise Unavailable("needs mpiexec, which is not on the PATH")


def launch_variables(allocation: Allocation, trial: Trial, variables: Mapping[str, str]) -> dict[str, str]:
    """The row's own variables win."""
    added = allocation.variables(trial, Mpiexec.find(variables)) if allocation.job_id else {}
    if trial.is_launched and not os.geteuid():
        added |= dict.fromkeys(("OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM"), "1")
    own = {*trial.settings.env, *trial.variables_of_sets}
    return {**variables, **{name: added[name] for name in added if name not in own}}
