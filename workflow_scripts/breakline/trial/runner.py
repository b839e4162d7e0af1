"""Takes a trial from its settings to its evidence."""

import math
import re
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from breakline.hostlists import fold_hosts
from breakline.model.outcomes import Diagnosis, Outcome, passing_fault
from breakline.model.records import End, Fingerprint, Start
from breakline.paths import REPROS
from breakline.schedulers.local import NEEDS_SUBMITTING
from breakline.schedulers.protocol import ALLOCATION_MARGIN
from breakline.study.schema import Config
from breakline.study.shape import RANK_NAMES
from breakline.study.trials import Trial, digest
from breakline.tools import NoAnswer, python_in
from breakline.trial.examine.examination import Examination
from breakline.trial.examine.sources import Sources
from breakline.trial.files.guard import Guard, Watch
from breakline.trial.files.uses import Use, UseFinder, unobserved
from breakline.trial.files.workplace import FILES, Workplace
from breakline.trial.judge.diagnosis import diagnose, may_be_an_abort
from breakline.trial.judge.inner_failures import MOST, InnerJudge, announced, ended_own_step
from breakline.trial.judge.known_messages import regex
from breakline.trial.judge.launch_check import LaunchCheck
from breakline.trial.judge.masked import Secrets, masked_end, masked_fingerprint
from breakline.trial.judge.written import alarming_ends
from breakline.trial.observer.notes import Note, Notes
from breakline.trial.prepare import fingerprint
from breakline.trial.prepare.building import Builds, Built
from breakline.trial.prepare.job_body import handed_off, variables_of_job, write_copy
from breakline.trial.prepare.launch import BASH, launch_prefix, launch_variables, reporting_exit
from breakline.trial.prepare.loaded_versions import loaded_versions
from breakline.trial.prepare.own_count import is_given_its_count, needs_a_launcher
from breakline.trial.prepare.preparation import WORKING, Preparation, scratch_of
from breakline.trial.prepare.releases import imported_modules, other_release, other_tree
from breakline.trial.prepare.software import Unavailable
from breakline.trial.restarts import restarted
from breakline.trial.watch.output import Output
from breakline.trial.watch.supervisor import Command, Supervisor
from breakline.units import format_bytes

_RUNS_TO_SHOW_AN_ABORT = 3
_IN_A_PACKAGE = re.compile(r"-packages/([A-Za-z]\w*)(/|\.py$)")


@dataclass(frozen=True)
class Attempt:
    """A trial that is ready, so that its start can be recorded before it runs."""

    start: Start
    run: Callable[[], tuple[End, str]]  # with its log
    fingerprints: Sequence[Fingerprint] = ()  # running it may add one


def _packages_used(notes: Notes) -> tuple[str, ...]:
    found = (_IN_A_PACKAGE.search(path) for path in notes.of(Note.READ))
    return tuple(sorted({each[1].lower() for each in found if each}))


class ProcessRunner:
    def __init__(
        self,
        results: Path,
        config: Config,
        supervisor: Supervisor,
        environments: Mapping[str, str | Diagnosis],
        folder: Path,
        placed: bool = True,
        stamp: str = "",
        echo: BinaryIO | None = None,
    ) -> None:
        """`folder` is the study's own. `placed` says that the allocation has these trials' placement."""
        self._config, self._supervisor, self._allocation = config, supervisor, supervisor.allocation
        self._results, self._placed, self._echo = results, placed, echo
        self._preparation = Preparation(results, config, environments, stamp, supervisor.marker)
        self._guard = Guard(results.parents[1], folder, supervisor.restore_on_other_nodes)
        scratch = scratch_of(config, results)
        finder = UseFinder(folder, [results, scratch, results.parents[1] / ".observer"])
        self._builds = Builds(self._preparation, self._guard, finder, results, stamp)
        self._workplace = Workplace(self._guard, finder, scratch, self._preparation.left_out)
        self._launches = LaunchCheck(supervisor, self._preparation)
        self._secrets = Secrets()
        self._is_first = True
        self._needs_a_launcher: dict[object, bool] = {}  # by the wording of the command
        self._handed_off: Diagnosis | None = None  # by a trial; no other may then fill the queue
        self.uses: list[Use] = []  # These are of the last trial.

    def close(self) -> None:
        self._workplace.close()
        self._guard.close()

    def prepare(self, trial: Trial, start: Start) -> Attempt:
        job, nodes = self._allocation.job_id, self._allocation.nodes
        on = fold_hosts(nodes if trial.job else nodes[: trial.shape.nodes]) if job else ""
        start, built, self.uses = replace(start, slurm_job=job, on=on), Built(), []
        try:
            self._check(trial)
            folders = self._preparation.sources(trial)
            if trial.settings.build:
                built = self._builds.build(trial)
                folders["build"] = Path(built.folder)
            found = self._fingerprint(trial, folders)
        except (Unavailable, NoAnswer) as refusal:
            return Attempt(start, partial(self._refused, refusal))
        used = [found]
        run = partial(self._run, trial, built, folders, used, self._results / FILES / start.id)
        return Attempt(replace(start, fingerprint=found.id), partial(self._run_until_clear, trial, run), used)

    def _run_until_clear(self, trial: Trial, run: Callable[[], tuple[End, str]]) -> tuple[End, str]:
        """Under srun, an abort whose message is redirected looks like a cancelled step, but it repeats."""
        end, log = run()
        runs = (run() for _ in range(_RUNS_TO_SHOW_AN_ABORT - 1))
        if not trial.tool and may_be_an_abort(end, log) and all(may_be_an_abort(*again) for again in runs):
            end = replace(end, cancelled_each_time=True)
        return end, log

    def _refused(self, refusal: Unavailable | NoAnswer) -> tuple[End, str]:
        if isinstance(refusal, NoAnswer):
            return End(passing_fault(str(refusal))), ""
        # A check or a build that was stopped along with the job says nothing.
        fault = self._supervisor.fault()
        is_lasting = refusal.is_lasting and not fault
        end = End(returned=refusal.diagnosis) if is_lasting else End(fault=fault or refusal.diagnosis)
        return masked_end(end, self._secrets.mask), ""

    def _check(self, trial: Trial) -> None:
        shape, limit = trial.shape, trial.settings.limits.memory
        if self._handed_off:
            raise Unavailable(self._handed_off.cause, self._handed_off.outcome)
        if trial.job and not self._allocation.job_id:
            raise Unavailable(NEEDS_SUBMITTING.cause, NEEDS_SUBMITTING.outcome)
        is_untold = trial.launcher_in_script and trial.placeholders.isdisjoint(RANK_NAMES)
        if is_untold and shape.ranks > 1 and not self._allocation.job_id:
            cause = f"a script calls {trial.launcher_in_script} itself; tell it the count with {{ranks}}"
            raise Unavailable(cause, Outcome.INFRASTRUCTURE)
        if shape.impossible:
            raise Unavailable(shape.impossible)
        if shape.nodes > len(self._allocation.nodes):
            raise Unavailable(f"needs {shape.nodes} nodes; run it with --profile slurm")
        if limit and (given := self._allocation.memory) and limit > given:
            raise Unavailable(f"needs {format_bytes(limit)}, but the run was given {format_bytes(given)}")
        if trial.uncomputable:
            raise Unavailable(trial.uncomputable)
        self._preparation.check_requirements(trial, gpus=self._allocation.gpus)
        if not self._placed:
            self._preparation.check_placement(trial)

    def _run(
        self, trial: Trial, built: Built, folders: Mapping[str, Path], used: list[Fingerprint], keep_in: Path
    ) -> tuple[End, str]:
        work = (
            partial(self._examine, trial, built)
            if trial.tool
            else partial(self._run_as_often_as_asked, trial)
        )
        try:
            end, log, notes, self.uses = self._workplace.run(trial, built, folders, keep_in, work)
            if self._was_started_wrongly(trial, end, notes):
                end, log, notes, self.uses = self._workplace.run(trial, built, folders, keep_in, work)
            if not trial.tool:
                if (found := self._fingerprint_as_run(trial, folders, notes.pythons())) != used[0]:
                    used.append(found)
                    end = replace(end, fingerprint=found.id)
                self._handed_off = handed_off(log)
                fault = end.fault or self._handed_off or self._other_version(trial, found, notes, folders)
                end = replace(end, fault=fault)
        except (Unavailable, NoAnswer) as refusal:
            return self._refused(refusal)
        self._secrets.learn_files(trial.matrix.folder, self.uses)
        return self._secrets.for_storing(trial, end, log)

    def _starts_once(self, trial: Trial) -> bool:
        return self._needs_a_launcher.get(trial.wording) is False and is_given_its_count(trial)

    def _was_started_wrongly(self, trial: Trial, end: End, notes: Notes) -> bool:
        """Learn from this run how to start the command. Once it has needed a launcher, it keeps one."""
        if end.fault or self._needs_a_launcher.get(trial.wording) or not is_given_its_count(trial):
            return False
        self._needs_a_launcher[trial.wording] = needs_a_launcher(trial, end, notes, self.uses)
        return end.started_once != self._starts_once(trial) and (end.started_once or trial.shape.ranks > 1)

    def _run_as_often_as_asked(
        self, trial: Trial, folders: dict[str, Path], watch: Watch, command: Command | None = None
    ) -> tuple[tuple[End, str], Notes]:
        """The first run that fails decides, or else the last."""
        command, every, study = command or self._command(trial, folders), Notes(), trial.matrix.study
        run = partial(self._supervise, trial, command, folders, watch)
        judge = partial(diagnose, patterns=study.patterns, expected=study.expected_failures)

        def run_and_note() -> tuple[End, str, Notes]:
            end, log, notes = run()
            every.add(notes)
            return end, log, notes

        for number in range(1, study.runs + 1):
            end, log, notes = run_and_note()
            if number < study.runs and judge(end, log).outcome is not Outcome.PASS:
                break
        if study.restart and not trial.probe:
            end = replace(end, restart=restarted((end, log, notes), run_and_note, judge))
        return (replace(end, run_number=number), log), every

    def _examine(
        self, trial: Trial, built: Built, folders: dict[str, Path], watch: Watch
    ) -> tuple[tuple[End, str], Notes]:
        with tempfile.TemporaryDirectory(
            dir=scratch_of(self._config, self._results), ignore_cleanup_errors=True
        ) as name:
            examination = Examination(trial, Path(name), self._results.parents[1])
            plain = self._preparation.variables(trial, folders)
            command = self._command(trial, folders, examination.prefix(plain))
            command = replace(command, variables=examination.variables(command.variables), stacks=True)
            (end, log), notes = self._run_as_often_as_asked(trial, folders, watch, command)
            roots = [
                command.folder,
                trial.matrix.folder,
                Path(f"{built.mirror}{trial.matrix.folder}"),
                REPROS,
                *folders.values(),
            ]
            sources = Sources(roots, notes.of(Note.READ))
            return (examination.read(end, log, sources, plain, self._supervisor.ending_at), log), notes

    def _other_version(
        self, trial: Trial, found: Fingerprint, notes: Notes, folders: Mapping[str, Path]
    ) -> Diagnosis | None:
        cause = ""
        if trial.software.pip:
            layer = self._preparation.pip_folder(trial.software)
            cause = other_release(trial.software.pip, layer, found.software.packages, imported_modules(notes))
        if "checkout" in folders and not cause:
            cause = other_tree(folders["checkout"], notes.of(Note.LISTED), imported_modules(notes))
        return Diagnosis(Outcome.INFRASTRUCTURE, cause) if cause else None

    def _command(self, trial: Trial, folders: Mapping[str, Path], tool: Sequence[str] = ()) -> Command:
        if trial.job:
            command = self._job_command(trial, folders)
            return replace(command, argv=[*tool, *command.argv])
        line = trial.preamble + trial.shell(trial.settings.command, folders)
        argv = [*tool, *self._preparation.bash(trial, line, folders)]
        if self._starts_once(trial):
            once = self._watched(trial, argv, self._preparation.variables(trial, folders), folders)
            return replace(once, launched=False)
        variables = launch_variables(self._allocation, trial, self._preparation.variables(trial, folders))
        ranks = trial.shape.ranks if trial.shape.has_ranks and not trial.own_launcher else 0
        if ranks:
            if trial.variables_of_sets:  # srun would set its own
                argv = ["env", *map("=".join, trial.variables_of_sets.items()), *argv]
            argv = [*launch_prefix(self._allocation, trial, variables), *reporting_exit(argv)]
        return replace(self._watched(trial, argv, variables, folders), ranks=ranks)

    def _job_command(self, trial: Trial, folders: Mapping[str, Path]) -> Command:
        job, allocation, limits = trial.job_script(folders), self._allocation, trial.limits
        assert job
        flavour = str(trial.placement.get("mpi") or self._config.slurm_mpi)
        of_job = variables_of_job(
            job, allocation.job_variables, folders.get(WORKING, trial.matrix.folder), flavour
        )
        variables = of_job | self._preparation.variables(trial, folders)
        argv = [BASH, "-c", trial.preamble + job.line(write_copy(job, folders["scratch"]), allocation.job_id)]
        # Where the site grants no more than the script's own time, the first trial gets all that is left.
        left = int(allocation.seconds_left() - ALLOCATION_MARGIN - 5)
        if self._is_first and max(limits.time - 60, 0.8 * limits.time) < left < limits.time:
            limits = limits.model_copy(update={"time": left})
        self._is_first = False
        return replace(self._watched(trial, argv, variables, folders), limits=limits)

    def _watched(
        self, trial: Trial, argv: Sequence[str], variables: Mapping[str, str], folders: Mapping[str, Path]
    ) -> Command:
        return Command(
            argv,
            folders.get(WORKING, trial.matrix.folder),
            variables,
            trial.limits,
            launched=trial.is_launched,
            dense=trial.matrix.study.leaks is not None,
            stacks=self._config.stacks,
            scratch=folders.get("scratch"),
            patience=trial.patience,
            early_end=trial.early_end or math.inf,
        )

    def _supervise(
        self, trial: Trial, command: Command, folders: Mapping[str, Path], watch: Watch
    ) -> tuple[End, str, Notes]:
        study = trial.matrix.study
        metrics = {name: regex(metric.pattern) for name, metric in study.metrics.items()}
        output = Output(
            keep=[*map(regex, study.patterns.every), *metrics.values()],
            progress=regex(study.progress) if study.progress else None,
            gauges={name: metrics[name] for name in study.leaks.metrics} if study.leaks else {},
            echo=self._echo,
        )
        self._secrets.learn(trial, command.variables)
        observed = replace(command, variables=watch.variables(command.variables), notes=watch.notes)
        end, log, notes = self._supervisor.run(observed, output), output.text(), self._supervisor.notes
        own = [trial.matrix.folder, *folders.values()]
        inner = InnerJudge(notes, own, trial.values.values(), end.cpu or 0).failures(log)
        if not notes.calls or notes.of(Note.UNOBSERVED):
            inner += islice(announced(log), MOST)
        has_failed = bool(end.exit or end.ended or end.first_failure or inner)
        end = replace(
            end,
            inner_failures=tuple(inner),
            packages=_packages_used(notes),
            written=alarming_ends(notes, command.folder, trial.matrix.folder, has_failed=has_failed),
            ended_own_step=ended_own_step(notes),
            versions=loaded_versions(notes, command.variables)
            if notes.calls and not unobserved(notes)
            else None,
            started_once=self._starts_once(trial),
        )
        if output.dropped:
            end = replace(end, patterns_watched=study.patterns.every)
        if command.launched and not (end.fault or trial.job or trial.tool):
            end = self._launches.checked(trial, command, folders, end, output, notes)
        return end, log, notes

    def _fingerprint_as_run(
        self, trial: Trial, folders: Mapping[str, Path], pythons: list[str]
    ) -> Fingerprint:
        """A command may name another Python than the first on its PATH, or start one from a script."""
        usual = self._fingerprint(trial, folders)
        others = (self._fingerprint(trial, folders, python) for python in pythons if Path(python).exists())
        return usual if trial.software.container else next((each for each in others if each != usual), usual)

    def _fingerprint(
        self, trial: Trial, folders: Mapping[str, Path], python: str | None = None
    ) -> Fingerprint:
        lasting = {name: path for name, path in folders.items() if name != "scratch"}
        paths = {
            name: value
            for name, value in trial.env(lasting).items()
            if name in ("PATH", "PYTHONPATH") and value
        }
        if trial.software.pip:
            paths["PYTHONPATH"] = self._preparation.variables(trial, lasting)["PYTHONPATH"]
        variables = self._preparation.software_variables(trial.software) | paths
        python = python or python_in(variables)

        def make() -> Fingerprint:
            nodes = [fingerprint.node(), *self._supervisor.other_nodes]
            software = fingerprint.software(variables, trial.software, python, trial.settings.build)
            found = masked_fingerprint(Fingerprint("", nodes, software), self._secrets.mask)
            return replace(found, id=digest([*map(asdict, nodes), asdict(found.software)])[:12])

        return self._preparation.once(
            ("fingerprint", trial.software, python, trial.settings.build, *paths.items()), make
        )
