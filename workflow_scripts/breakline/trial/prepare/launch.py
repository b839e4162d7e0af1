"""The command that starts a trial: a line that runs once, one for each rank, or the body of a job script."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from breakline.schedulers.launchers import PROCESS_NAME, RANK_VARIABLES, Mpiexec
from breakline.schedulers.protocol import ALLOCATION_MARGIN, Allocation
from breakline.study.job_script import JobScript
from breakline.study.sbatch_options import megabytes_in
from breakline.study.trials import Trial
from breakline.trial.files.uses import INSTALLED, READ, Use, path_of
from breakline.trial.prepare.preparation import BASH, Preparation
from breakline.trial.prepare.software import Unavailable
from breakline.trial.watch.output import RANK_EXIT
from breakline.trial.watch.supervisor import Command, Ran

_READS_ITS_RANK = re.compile(rb"PMI[Xx]?_(RANK|SIZE|Init)|OMPI_COMM_WORLD|SLURM_(PROCID|LOCALID|NODEID)")
_MOST_READ = 2**27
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


def _reads_its_rank(path: str) -> bool:
    with suppress(OSError), Path(path).open("rb") as file:
        return bool(_READS_ITS_RANK.search(file.read(_MOST_READ)))
    return False


def _is_given_its_count(trial: Trial) -> bool:
    """Tell whether we would launch a command on one node that is told the count of ranks itself."""
    is_ours_to_launch = trial.shape.has_ranks and not (trial.own_launcher or trial.job)
    names = ("{ranks}", "{ranks_per_node}")
    return (
        is_ours_to_launch
        and trial.shape.nodes == 1
        and any(each in (trial.settings.command or "") for each in names)
    )


def _needs_a_launcher(trial: Trial, ran: Ran, uses: Iterable[Use]) -> bool:
    """Tell whether it loaded an MPI library or asks for its rank. Where that is unknown, it may have."""
    line = trial.shell(trial.settings.command).encode(errors="replace")
    if ran.end.unobserved or ran.notes.mpi_library() or _READS_ITS_RANK.search(line):
        return True
    read = (use.name for use in uses if use.how == READ and use.state not in ("", "there"))
    own = (name for name in read if not PROCESS_NAME.match(Path(name).name) and not INSTALLED.search(name))
    return any(_reads_its_rank(path_of(trial.matrix.folder, name)) for name in own)


def _write_copy(job: JobScript, folder: Path) -> Path:
    """Its name ends as a shell's does, by which the shell's own complaints are known."""
    (folder := folder / ".job").mkdir(exist_ok=True)
    copy = folder / f"{Path(job.submission.script).name.removesuffix('.sh') or 'wrap'}.sh"
    copy.write_text(job.text, encoding="utf-8", errors="surrogateescape")
    copy.chmod(0o700)
    return copy


class Launcher:
    """It learns which commands start their own ranks, as `gmx mdrun -ntmpi {ranks}` does."""

    def __init__(self, preparation: Preparation) -> None:
        self._preparation, self._allocation = preparation, preparation.supervisor.allocation
        self._needs_a_launcher: dict[str, bool] = {}  # The key is the wording of the command.
        self._is_first = True

    def starts_once(self, trial: Trial) -> bool:
        return _is_given_its_count(trial) and self._needs_a_launcher.get(trial.wording) is False

    def was_wrong(self, trial: Trial, ran: Ran, uses: Iterable[Use]) -> bool:
        """Learn from this run how to start the command. Once it has needed a launcher, it keeps one."""
        if ran.end.fault or not _is_given_its_count(trial) or self._needs_a_launcher.get(trial.wording):
            return False
        self._needs_a_launcher[trial.wording] = _needs_a_launcher(trial, ran, uses)
        was_once = ran.end.started_once
        return was_once != self.starts_once(trial) and (was_once or trial.shape.ranks > 1)

    def command(self, trial: Trial, folders: Mapping[str, Path], tool: Sequence[str] = ()) -> Command:
        """The `tool` goes before the shell of each rank."""
        line = trial.preamble + trial.shell(trial.settings.command, folders)
        command = self._preparation.command(trial, line, folders, trial.limits)
        if job := trial.job and trial.job_script(folders):
            command = self._as_a_job(trial, job, folders["scratch"], command)
        command = replace(
            command,
            argv=[*tool, *command.argv],
            launched=trial.is_launched and not self.starts_once(trial),
            dense=trial.matrix.study.leaks is not None,
            stacks=self._preparation.config.stacks,
            scratch=folders.get("scratch"),
            patience=trial.patience,
            early_end=trial.early_end,
        )
        return command if job or self.starts_once(trial) else self._on_its_ranks(trial, command)

    def _on_its_ranks(self, trial: Trial, command: Command) -> Command:
        allocation, argv = self._allocation, command.argv
        added = allocation.variables(trial, Mpiexec.find(command.variables)) if allocation.job_id else {}
        if trial.is_launched and not os.geteuid():
            added |= dict.fromkeys(("OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM"), "1")
        own = {*trial.settings.env, *trial.variables_of_sets}  # The row's own variables win.
        variables = {**command.variables, **{name: added[name] for name in added if name not in own}}
        ranks = trial.shape.ranks if trial.shape.has_ranks and not trial.own_launcher else 0
        if ranks:
            if trial.variables_of_sets:  # srun would set its own.
                argv = ["env", *map("=".join, trial.variables_of_sets.items()), *argv]
            argv = [*launch_prefix(allocation, trial, variables), *reporting_exit(argv)]
        return replace(command, argv=argv, variables=variables, ranks=ranks)

    def _as_a_job(self, trial: Trial, job: JobScript, scratch: Path, command: Command) -> Command:
        """Run the script's body as if our job were its own, which has asked for some things in its place."""
        allocation, limits = self._allocation, trial.limits
        of_job = {
            name: value for name, value in allocation.job_variables.items() if name != "SLURM_EXPORT_ENV"
        }
        own = {
            "SLURM_JOB_NAME": job.name,
            "SLURM_SUBMIT_DIR": os.path.normpath(command.folder / job.submission.folder),
            "SLURM_EXPORT_ENV": job.typed.get("export"),
            "SLURM_MEM_PER_NODE": megabytes_in(str(job.request.get("mem"))),
            "SLURM_MPI_TYPE": trial.placement.get("mpi") or self._preparation.config.slurm_mpi,
        }
        of_job |= {name: str(value) for name, value in own.items() if value}
        # Where the site grants no more than the script's own time, the first trial gets all that is left.
        left = allocation.seconds_left() - ALLOCATION_MARGIN - 5
        if self._is_first and max(limits.time - 60, 0.8 * limits.time) < left < limits.time:
            limits = limits.model_copy(update={"time": int(left)})
        self._is_first = False
        argv = [BASH, "-c", trial.preamble + job.line(_write_copy(job, scratch), allocation.job_id)]
        return replace(command, argv=argv, variables={**of_job, **command.variables}, limits=limits)
