"""Takes a trial from its settings to its evidence."""

import math
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import islice, starmap
from pathlib import Path
from typing import BinaryIO

from breakline.errors import Unavailable
from breakline.hostlists import fold_hosts
from breakline.model.outcomes import Diagnosis, Outcome, passing_fault
from breakline.model.records import End, Fingerprint, Start
from breakline.study.config import Config
from breakline.study.trials import Trial, digest
from breakline.tools import NoAnswer, python_in
from breakline.trial.examine.examination import Examination
from breakline.trial.files.uses import Use
from breakline.trial.files.workplace import FILES, Guard, Observe, Workplace, until_undisturbed
from breakline.trial.judge.diagnosis import diagnose, may_be_an_abort
from breakline.trial.judge.inner_failures import MOST, InnerJudge, announced, ended_own_step
from breakline.trial.judge.known_messages import regex
from breakline.trial.judge.masked import Secrets, masked_end, masked_fingerprint
from breakline.trial.judge.written import alarming_ends
from breakline.trial.observer.notes import Note, Notes
from breakline.trial.prepare import fingerprint
from breakline.trial.prepare.building import with_build
from breakline.trial.prepare.fingerprint import other_release, other_tree, with_what_it_loaded
from breakline.trial.prepare.launch import Launcher, handed_off, with_launch_checked
from breakline.trial.prepare.preparation import Preparation, Setup, check_placement
from breakline.trial.prepare.software import Environments
from breakline.trial.restarts import restarted
from breakline.trial.watch.output import Output
from breakline.trial.watch.supervisor import Command, Ran, Supervisor

_RUNS_TO_SHOW_AN_ABORT = 3


@dataclass(frozen=True)
class Attempt:
    """This trial is ready, so that its start can be recorded before it runs."""

    start: Start
    run: Callable[[], tuple[End, str]]  # with its log
    fingerprints: Sequence[Fingerprint] = ()  # running it may add one


class ProcessRunner:
    def __init__(
        self,
        results: Path,
        config: Config,
        supervisor: Supervisor,
        environments: Environments,
        folder: Path,
        placed: bool = True,
        stamp: str = "",
        echo: BinaryIO | None = None,
    ) -> None:
        """`folder` is the study's own. `placed` says that the allocation has these trials' placement."""
        self._supervisor, self._results, self._placed, self._echo = supervisor, results, placed, echo
        self._preparation = preparation = Preparation(results, config, environments, stamp, supervisor)
        self._guard = Guard(preparation, folder)
        self._workplace = Workplace(self._guard, preparation.scratch)
        self._launcher, self._secrets = Launcher(preparation), Secrets()
        self._handed_off: Diagnosis | None = None  # Once a trial has, no other may fill the queue.
        self.uses: list[Use] = []  # These are of the last trial.

    def close(self) -> None:
        self._workplace.close()
        self._guard.close()

    def prepare(self, trial: Trial, start: Start) -> Attempt:
        allocation = self._supervisor.allocation
        nodes = allocation.nodes if trial.job else allocation.nodes[: trial.shape.nodes]
        start = replace(start, slurm_job=allocation.job_id, on=fold_hosts(nodes) if allocation.job_id else "")
        self.uses, self._supervisor.deadline = [], math.inf
        try:
            if self._handed_off:
                raise Unavailable(self._handed_off.cause, self._handed_off.outcome)
            setup = self._preparation.set_up(trial)
            if not self._placed:
                check_placement(trial)
            if trial.settings.build:
                setup = with_build(setup, self._guard)
            used = [self._fingerprint(setup)]
        except (Unavailable, NoAnswer) as refusal:
            return Attempt(start, partial(self._refused, refusal))
        run = partial(self._run_until_clear, setup, used, self._results / FILES / start.id)
        return Attempt(replace(start, fingerprint=used[0].id), run, used)

    def _run_until_clear(self, setup: Setup, used: list[Fingerprint], keep_in: Path) -> tuple[End, str]:
        """Under srun, an abort whose message is redirected looks like a cancelled step, but it repeats."""
        runs = (self._run(setup, used, keep_in) for _ in range(_RUNS_TO_SHOW_AN_ABORT))
        end, log = next(runs)
        if not setup.trial.tool and may_be_an_abort(end, log) and all(starmap(may_be_an_abort, runs)):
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

    def _run(self, setup: Setup, used: list[Fingerprint], keep_in: Path) -> tuple[End, str]:
        trial = setup.trial
        attempt = partial(self._workplace.run, setup, keep_in, self._examine if trial.tool else self._launch)
        try:
            ran, self.uses = until_undisturbed(attempt)
            if self._launcher.was_wrong(trial, ran, self.uses):
                ran, self.uses = until_undisturbed(attempt)
            end = ran.end if trial.tool else self._with_software_checked(setup, ran, used)
        except (Unavailable, NoAnswer) as refusal:
            return self._refused(refusal)
        self._secrets.learn_files(trial.matrix.folder, self.uses)
        return self._secrets.for_storing(trial, end, ran.log)

    def _examine(self, setup: Setup, observe: Observe) -> Ran:
        with tempfile.TemporaryDirectory(dir=self._preparation.scratch, ignore_cleanup_errors=True) as name:
            examination = Examination(setup, Path(name))
            command = self._launcher.command(setup, examination.prefix())
            command = replace(command, variables=examination.variables(command.variables), stacks=True)
            ran = self._launch(setup, observe, command)
            return ran._replace(end=examination.read(ran))

    def _launch(self, setup: Setup, observe: Observe, given: Command | None = None) -> Ran:
        """Run it as often as the study asks. The first run that fails decides, or else the last."""
        every, trial, study = Notes(), setup.trial, setup.trial.matrix.study
        command = given or self._launcher.command(setup)
        judge = partial(diagnose, patterns=study.patterns, expected=study.expected_failures)

        def run() -> Ran:
            ran = self._supervise(setup, command, observe)
            every.add(ran.notes)
            return ran

        for number in range(1, study.runs + 1):
            ran = run()
            if number < study.runs and judge(ran.end, ran.log).outcome is not Outcome.PASS:
                break
        restart = restarted(ran, run, judge) if study.restart and not trial.probe else None
        return Ran(replace(ran.end, run_number=number, restart=restart), ran.log, every)

    def _supervise(self, setup: Setup, command: Command, observe: Observe) -> Ran:
        trial, study = setup.trial, setup.trial.matrix.study
        metrics = {name: regex(metric.pattern) for name, metric in study.metrics.items()}
        output = Output(
            keep=[*map(regex, study.patterns.every), *metrics.values()],
            progress=regex(study.progress) if study.progress else None,
            gauges={name: metrics[name] for name in study.leaks.metrics} if study.leaks else {},
            echo=self._echo,
        )
        self._secrets.learn(trial, command.variables)
        end, log, notes = self._supervisor.run(observe(command), output)
        own = [trial.matrix.folder, *setup.folders.values()]
        inner = InnerJudge(notes, own, trial.values.values(), end.cpu or 0).failures(log)
        if not notes.calls or notes.of(Note.UNOBSERVED):
            inner += islice(announced(log), MOST)
        has_failed = bool(end.exit or end.ended or end.first_failure or inner)
        end = replace(
            with_what_it_loaded(end, notes, command.variables),
            inner_failures=tuple(inner),
            written=alarming_ends(notes, command.folder, trial.matrix.folder, has_failed=has_failed),
            ended_own_step=ended_own_step(notes),
            started_once=self._launcher.starts_once(trial),
            patterns_watched=study.patterns.every if output.dropped else None,
        )
        if command.launched and not (end.fault or trial.job or trial.tool):
            end = with_launch_checked(setup, command, end, notes)
        return Ran(end, log, notes)

    def _with_software_checked(self, setup: Setup, ran: Ran, used: list[Fingerprint]) -> End:
        """A command may start another Python than the first on its PATH, or import another release."""
        (end, log, notes), software, found, cause = ran, setup.trial.software, used[0], ""
        pythons = [each for each in notes.pythons() if Path(each).exists() and not software.container]
        fingerprints = (self._fingerprint(setup, python) for python in pythons)
        if other := next((each for each in fingerprints if each != used[0]), None):
            used.append(other)
            found, end = other, replace(end, fingerprint=other.id)
        if software.pip:
            layer = self._preparation.pip_folder(software)
            cause = other_release(software.pip, layer, found.software.packages, notes)
        if "checkout" in setup.folders and not cause:
            cause = other_tree(setup.folders["checkout"], notes)
        self._handed_off = handed_off(log)
        fault = self._handed_off or (Diagnosis(Outcome.INFRASTRUCTURE, cause) if cause else None)
        return replace(end, fault=fault) if fault and not end.fault else end

    def _fingerprint(self, setup: Setup, python: str | None = None) -> Fingerprint:
        own, software, build = (
            setup.trial.env(setup.folders),
            setup.trial.software,
            setup.trial.settings.build,
        )
        paths = {name: own[name] for name in ("PATH", "PYTHONPATH") if own.get(name)}
        if software.pip:
            paths["PYTHONPATH"] = setup.variables()["PYTHONPATH"]
        variables = self._preparation.software_variables(software) | paths
        python = python or python_in(variables)

        def make() -> Fingerprint:
            nodes = [fingerprint.node(), *self._supervisor.nodes.descriptions]
            versions = fingerprint.software(variables, software, python, build)
            found = masked_fingerprint(Fingerprint("", nodes, versions), self._secrets.mask)
            return replace(found, id=digest([*map(asdict, nodes), asdict(found.software)])[:12])

        return self._preparation.once(("fingerprint", software, python, build, *paths.items()), make)
