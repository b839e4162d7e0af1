"""Takes a trial from its settings to its evidence."""

import contextlib
import re
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

from breakline.hostlists import fold_hosts
from breakline.masking import Mask
from breakline.model.outcomes import Diagnosis, Outcome, passing_fault
from breakline.model.records import End, Fingerprint, Start
from breakline.paths import PACKAGE, WORK
from breakline.schedulers.caller import caller_variables
from breakline.schedulers.local import NEEDS_SUBMITTING
from breakline.schedulers.protocol import ALLOCATION_MARGIN
from breakline.study.schema import Config
from breakline.study.scripts import scripts_of
from breakline.study.shape import RANK_NAMES
from breakline.study.trials import Trial, digest
from breakline.tools import NoAnswer, python_in
from breakline.trial.examine.examination import Examination
from breakline.trial.judge.diagnosis import may_be_an_abort
from breakline.trial.judge.inner_failures import MOST, FailureReports
from breakline.trial.judge.known_messages import regex
from breakline.trial.judge.launch_check import LaunchCheck
from breakline.trial.judge.masked import masked_end, masked_fingerprint
from breakline.trial.prepare import fingerprint
from breakline.trial.prepare.building import Builds
from breakline.trial.prepare.input_watch import InputWatch
from breakline.trial.prepare.job_body import handed_off, variables_of_job, write_copy
from breakline.trial.prepare.launch import BASH, launch_prefix, launch_variables, reporting_exit
from breakline.trial.prepare.preparation import WORKING, Preparation
from breakline.trial.prepare.releases import other_release, other_tree
from breakline.trial.prepare.software import Unavailable
from breakline.trial.prepare.used_files import UsedFiles
from breakline.trial.watch.notes import Notebook, Notes
from breakline.trial.watch.output import Output
from breakline.trial.watch.supervisor import Command, Supervisor
from breakline.units import format_bytes

_RUNS_TO_SHOW_AN_ABORT = 3
_IN_A_PACKAGE = re.compile(r"-packages/([A-Za-z]\w*)")


@dataclass(frozen=True)
class Attempt:
    """A trial that is ready, so that its start can be recorded before it runs."""

    start: Start
    run: Callable[[], tuple[End, str]]  # with its log
    fingerprints: Sequence[Fingerprint] = ()  # running it may add one


def _packages_used(notes: Notes, mapped: Iterable[str]) -> tuple[str, ...]:
    """A run that was killed has told of no module, but its libraries were seen."""
    paths = (*mapped, *(file for _, file in notes.modules))
    return tuple(sorted({found[1].lower() for found in map(_IN_A_PACKAGE.search, paths) if found}))


class ProcessRunner:
    def __init__(
        self,
        results: Path,
        config: Config,
        supervisor: Supervisor,
        environments: Mapping[str, str | Diagnosis],
        inputs: InputWatch,
        placed: bool = True,
        stamp: str = "",
        echo: BinaryIO | None = None,
    ) -> None:
        """`placed` if the allocation was asked for with these trials' placement."""
        self._config, self._supervisor, self._allocation = config, supervisor, supervisor.allocation
        self._results, self._inputs, self._placed, self._echo = results, inputs, placed, echo
        self._preparation = Preparation(results, config, environments, stamp)
        self._builds = Builds(self._preparation, results, stamp)
        self._launches = LaunchCheck(supervisor, self._preparation)
        # What a trial inherits is known only now, so such secrets are never stored.
        self._mask, self._kinds = Mask(), set[object]()
        self._mask.learn_variables(caller_variables())
        self._is_first = True
        self._handed_off: Diagnosis | None = None  # by a trial; no other may then fill the queue
        self._notebook, self._failures = Notebook(), FailureReports(results / WORK)
        self._scratch = Path(config.scratch) if config.scratch else results / ".scratch"
        self._used = UsedFiles(results, self._scratch, Path(config.environments))

    def prepare(self, trial: Trial, start: Start) -> Attempt:
        job, nodes = self._allocation.job_id, self._allocation.nodes
        on = fold_hosts(nodes if trial.job else nodes[: trial.shape.nodes]) if job else ""
        start = self._inputs.begin(trial, replace(start, slurm_job=job, on=on))
        try:
            self._check(trial)
            folders = self._preparation.sources(trial)
            if trial.settings.build:
                folders["build"] = self._builds.build(trial, start.inputs or {})
            found = self._fingerprint(trial, folders)
        except (Unavailable, NoAnswer) as refusal:
            return Attempt(start, partial(self._refused, refusal))
        used = [found]
        return Attempt(
            replace(start, fingerprint=found.id), partial(self._run_until_clear, trial, folders, used), used
        )

    def _run_until_clear(
        self, trial: Trial, folders: dict[str, Path], used: list[Fingerprint]
    ) -> tuple[End, str]:
        """Under srun, an abort whose message is redirected looks like a cancelled step, but it repeats."""
        end, log = self._run(trial, folders, used)
        if trial.tool:
            return end, log
        runs = (self._run(trial, folders, used) for _ in range(_RUNS_TO_SHOW_AN_ABORT - 1))
        if may_be_an_abort(end, log) and all(may_be_an_abort(*again) for again in runs):
            end = replace(end, cancelled_each_time=True)
        return end, log

    def _refused(self, refusal: Unavailable | NoAnswer) -> tuple[End, str]:
        if isinstance(refusal, NoAnswer):
            return End(passing_fault(str(refusal))), ""
        # A check or a build that was stopped along with the job says nothing.
        fault = self._supervisor.fault()
        is_lasting = refusal.is_lasting and not fault
        end = End(returned=refusal.diagnosis) if is_lasting else End(fault=fault or refusal.diagnosis)
        return masked_end(end, self._mask), ""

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
        if edited := self._inputs.edited_source(trial):
            raise Unavailable(edited.cause, edited.outcome)
        self._preparation.check_requirements(trial, gpus=self._allocation.gpus)
        if not self._placed:
            self._preparation.check_placement(trial)

    def _run(self, trial: Trial, folders: dict[str, Path], used: list[Fingerprint]) -> tuple[End, str]:
        texts = (trial.settings.command or "", *trial.settings.env.values())
        with contextlib.ExitStack() as cleanup:
            # The copy of a job script goes there too.
            if trial.job or any("{scratch}" in text for text in texts):
                self._scratch.mkdir(parents=True, exist_ok=True)
                scratch = tempfile.TemporaryDirectory(dir=self._scratch, ignore_cleanup_errors=True)
                folders["scratch"] = Path(cleanup.enter_context(scratch))
                for name, text in trial.decks(folders).items():
                    (folders["scratch"] / name).write_text(text, encoding="utf-8", errors="surrogateescape")
            try:
                if trial.settings.build:
                    cleanup.enter_context(self._builds.kept_in_place(trial, folders["build"]))
                if trial.tool:
                    return self._examine(trial, folders)
                end, log, notes = self._supervise(trial, self._command(trial, folders), folders)
                if (found := self._fingerprint_as_run(trial, folders, notes.pythons)) != used[0]:
                    used.append(found)
                    end = replace(end, fingerprint=found.id)
                self._handed_off = handed_off(log)
            except (Unavailable, NoAnswer) as refusal:
                return self._refused(refusal)
        if fault := end.fault or self._handed_off or self._other_version(trial, found, notes, folders):
            end = replace(end, fault=fault)
        return self._inputs.finish(trial, masked_end(end, self._mask)), log

    def _examine(self, trial: Trial, folders: Mapping[str, Path]) -> tuple[End, str]:
        (lasting := self._results / "builds").mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=lasting, ignore_cleanup_errors=True) as name:
            examination = Examination(trial, Path(name), lasting)
            plain = self._preparation.variables(trial, folders)
            command = self._command(trial, folders, examination.prefix(plain))
            command = replace(command, variables=examination.variables(command.variables), stacks=True)
            end, log, _ = self._supervise(trial, command, folders)
            roots = [command.folder, trial.matrix.folder, *folders.values()]
            return masked_end(examination.read(end, log, roots, plain), self._mask), log

    def _other_version(
        self, trial: Trial, found: Fingerprint, notes: Notes, folders: Mapping[str, Path]
    ) -> Diagnosis | None:
        cause = ""
        if trial.software.pip:
            layer = self._preparation.pip_folder(trial.software)
            cause = other_release(trial.software.pip, layer, found.software.packages, notes.modules)
        if "checkout" in folders and not cause:
            cause = other_tree(folders["checkout"], notes.python_folders, notes.modules)
        return Diagnosis(Outcome.INFRASTRUCTURE, cause) if cause else None

    def _command(self, trial: Trial, folders: Mapping[str, Path], tool: Sequence[str] = ()) -> Command:
        if trial.job:
            command = self._job_command(trial, folders)
            return replace(command, argv=[*tool, *command.argv])
        line = self._preparation.command_line(trial, folders)
        argv = [*tool, *self._preparation.bash(trial, line, folders)]
        variables = launch_variables(self._allocation, trial, self._preparation.variables(trial, folders))
        ranks = trial.shape.ranks if trial.shape.has_ranks and not trial.own_launcher else 0
        if ranks:
            if trial.visible_gpus:  # srun would set its own
                argv = ["env", *map("=".join, trial.visible_gpus.items()), *argv]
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
        argv = [BASH, "-c", job.line(write_copy(job, folders["scratch"]), allocation.job_id)]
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
        )

    def _supervise(
        self, trial: Trial, command: Command, folders: Mapping[str, Path]
    ) -> tuple[End, str, Notes]:
        study = trial.matrix.study
        metrics = {name: regex(metric.pattern) for name, metric in study.metrics.items()}
        output = Output(
            keep=[*map(regex, study.patterns.every), *metrics.values()],
            progress=regex(study.progress) if study.progress else None,
            gauges={name: metrics[name] for name in study.leaks.metrics} if study.leaks else {},
            echo=self._echo,
        )
        hooks = {
            "BREAKLINE_NOTES": self._notebook.path,
            "BREAKLINE_FAILURES": str(self._failures.path),
            "BREAKLINE_BASH_ENV": command.variables.get("BASH_ENV", ""),
            "BASH_ENV": str(PACKAGE / "trial" / "bash_hook.sh"),
        }
        if (kind := (trial.wording, trial.software, folders.get("build"))) not in self._kinds:
            self._kinds.add(kind)
            self._used.note_named(trial, command.variables, folders)
            self._mask.learn_variables(command.variables)
            for script in scripts_of(trial):
                self._mask.learn_text(script.text)
        end = self._supervisor.run(replace(command, variables={**command.variables, **hooks}), output)
        notes, log = self._notebook.take(), self._mask(output.text())
        if not trial.tool:
            self._used.note_seen(trial, notes, self._supervisor.mapped)
        inner = dict.fromkeys([*self._failures.take(log), *output.inner_failures])
        end = replace(end, inner_failures=tuple(inner)[:MOST])
        end = replace(end, packages=_packages_used(notes, self._supervisor.mapped))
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
        # A program that embeds Python names itself, and must not be run again.
        named = (path for path in pythons if Path(path).name.startswith(("python", "pypy")))
        others = (self._fingerprint(trial, folders, python) for python in named)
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
            found = masked_fingerprint(Fingerprint("", nodes, software), self._mask)
            return replace(found, id=digest([*map(asdict, nodes), asdict(found.software)])[:12])

        return self._preparation.once(
            ("fingerprint", trial.software, python, trial.settings.build, *paths.items()), make
        )
