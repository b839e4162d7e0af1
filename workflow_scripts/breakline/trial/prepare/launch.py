"""Starts a trial as one line, once for each rank or as a job script, and checks that its launch was sound."""

import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from breakline.errors import Unavailable
from breakline.model.outcomes import Diagnosis, Outcome, passing_fault
from breakline.model.records import End, World
from breakline.schedulers.launchers import (
    AFFECTS_LAUNCH,
    FLAVOUR_ADVICE,
    MPI_LIBRARY,
    PROCESS_NAME,
    RANK_VARIABLES,
    Mpiexec,
    own_launch,
)
from breakline.schedulers.protocol import ALLOCATION_MARGIN, Allocation
from breakline.schedulers.slurm_site import of_job
from breakline.study.job_script import JobScript, megabytes_in
from breakline.study.schema import Limits
from breakline.study.trials import Trial
from breakline.tools import NoAnswer, ask
from breakline.trial.files.uses import INSTALLED, READ, Use, path_of
from breakline.trial.observer.notes import Notes
from breakline.trial.prepare.preparation import BASH, Preparation, Setup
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
_PROBE = Path(__file__).with_name("mpi_probe.py")
_ASK_MPI4PY = (
    "import mpi4py; mpi4py.rc.initialize = False; import mpi4py.MPI; print(open('/proc/self/maps').read())"
)
_SUBMITTED = re.compile(
    r"^(?:Submitted batch job (\d+)|Job <\d+> is submitted|Your job \d+ .* submitted)", re.MULTILINE
)
_AWAITED = re.compile(r"^<<Job is finished>>|^Job \d+ exited with|^<<Starting on", re.MULTILINE)
_OVER = ("COMPLETED", "FAILED", "TIMEOUT", "OUT_OF_MEMORY")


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
    is_told = re.search(r"\{ranks(_per_node)?\}", trial.settings.command or "")
    is_ours_to_launch = trial.shape.has_ranks and not (trial.own_launcher or trial.job)
    return bool(is_told) and is_ours_to_launch and trial.shape.nodes == 1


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

    def command(self, setup: Setup, tool: Sequence[str] = ()) -> Command:
        """The `tool` goes before the shell of each rank."""
        trial, folders = setup.trial, setup.folders
        command = setup.command(trial.preamble + setup.shell(trial.settings.command), trial.limits)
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
        inherited = dict(allocation.job_variables)
        inherited.pop("SLURM_EXPORT_ENV", None)
        own = {
            "SLURM_JOB_NAME": job.name,
            "SLURM_SUBMIT_DIR": os.path.normpath(command.folder / job.submission.folder),
            "SLURM_EXPORT_ENV": job.typed.get("export"),
            "SLURM_MEM_PER_NODE": megabytes_in(str(job.request.get("mem"))),
            "SLURM_MPI_TYPE": trial.placement.get("mpi") or self._preparation.config.slurm_mpi,
        }
        inherited |= {name: str(value) for name, value in own.items() if value}
        # Where the site grants no more than the script's own time, the first trial gets all that is left.
        left = allocation.seconds_left() - ALLOCATION_MARGIN - 5
        if self._is_first and max(limits.time - 60, 0.8 * limits.time) < left < limits.time:
            limits = limits.model_copy(update={"time": int(left)})
        self._is_first = False
        argv = [BASH, "-c", trial.preamble + job.line(_write_copy(job, scratch), allocation.job_id)]
        return replace(command, argv=argv, variables={**inherited, **command.variables}, limits=limits)


def handed_off(log: str) -> Diagnosis | None:
    """Return the fault of a command that submitted a job, which its text did not show, and did not wait."""
    if not (submitted := _SUBMITTED.search(log)) or _AWAITED.search(log):
        return None
    with suppress(NoAnswer):  # Then nothing shows that the command waited for it.
        if submitted[1] and of_job(submitted[1], "%T", patience=0) in _OVER:
            return None
    cause = f'it only handed its work off ("{submitted[0]}"); make the command `sbatch SCRIPT ARGUMENTS`'
    return Diagnosis(Outcome.INFRASTRUCTURE, cause)


def _read_probe(log: str, ranks: int) -> World | None:
    if not (answers := re.findall(r"probe-world (\d+) (\S+) (.*)", log)):
        broken = World(broken="MPI does not start with this launcher, even in a trivial program")
        return broken if "probe-loaded" in log else None
    sizes, hosts, libraries = zip(*answers, strict=True)
    size = min(map(int, sizes))
    split = (
        f"the {ranks} ranks did not form one job: each saw a world of {size}. The launcher does not "
        f"fit {libraries[0]}; {FLAVOUR_ADVICE}"
    )
    return World(size, tuple(sorted(set(hosts))), libraries[0], split if size != ranks else "")


def _library_of_mpi4py(setup: Setup, command: Command, notes: Notes) -> str:
    """A rank that crashes before any sample has seen it never lists its libraries."""
    pythons = notes.pythons()
    if not pythons or not any("/mpi4py/MPI." in entry for entry in notes.paths):
        return ""
    key = ("mpi4py", pythons[0], setup.trial.software, *setup.trial.env().items())
    maps = setup.preparation.once(
        key, lambda: ask(pythons[0], "-c", _ASK_MPI4PY, variables=command.variables)
    )
    return next(filter(MPI_LIBRARY.search, re.findall(r" (/.*)", maps.text)), "")


def _world(setup: Setup, command: Command, notes: Notes) -> World | None:
    """Start the library that the program loaded again, alone, in the same way, and ask what it sees.

    A launcher that does not fit the MPI library starts N jobs of one rank each, and all exit 0.
    """
    trial, supervisor = setup.trial, setup.preparation.supervisor
    is_its_own, container = trial.own_launcher, trial.software.container
    # A script may load modules and set variables that a probe would lack.
    if trial.launcher_in_script or (container if is_its_own else trial.shape.ranks < 2):
        return None
    if not (library := notes.mpi_library() or _library_of_mpi4py(setup, command, notes)):
        return None
    if is_its_own:
        launch = own_launch(setup.shell(trial.settings.command), trial.own_launcher, trial.shape.nodes)
    else:
        launch = launch_prefix(supervisor.allocation, trial, command.variables)

    def probe() -> World | None:
        program = setup.inside(["python3" if container else sys.executable, "-I", "-S", str(_PROBE), library])
        argv, limits = [*launch, *program], Limits(time=60)
        probing = Command(argv, command.folder, command.variables, limits, launched=True, stacks=False)
        return _read_probe(supervisor.run(probing).log, int(launch[launch.index("-n") + 1]))

    tuning = [item for item in trial.env().items() if AFFECTS_LAUNCH.search(item[0])]
    key = ("world", library, *launch, trial.software, trial.placement.get("mpi"), *tuning)
    found = setup.preparation.once(key, probe)
    # The probe stood in for a launch of unknown size, so only its refusals count.
    return World(library=found.library, split=found.split) if found and is_its_own else found


def with_launch_checked(setup: Setup, command: Command, end: End, notes: Notes) -> End:
    """Check that the trial ran as one MPI job, and on the nodes that it should."""
    shape, supervisor = setup.trial.shape, setup.preparation.supervisor
    world = _world(setup, command, notes)
    fault = supervisor.fault() if not world and supervisor.signalled else None
    if world and world.split:
        fault = Diagnosis(Outcome.INFRASTRUCTURE, world.split)
    elif max(end.ranks_started, end.ranks_seen) >= shape.ranks and 0 < len(end.hosts) < shape.nodes:
        fault = passing_fault(f"the ranks ran on {len(end.hosts)} host(s), not on {shape.nodes}")
    flavour = command.variables.get("SLURM_MPI_TYPE", "") if supervisor.allocation.job_id else ""
    return replace(end, world=world, fault=fault, mpi_flavour=flavour)
