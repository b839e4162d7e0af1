"""Runs one command to its end or its limit, and returns the evidence."""

import contextlib
import math
import os
import resource
import select
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from breakline.model.outcomes import Diagnosis, Outcome, passing_fault
from breakline.model.records import End, Limit, Node
from breakline.schedulers.protocol import ALLOCATION_MARGIN, Allocation
from breakline.study.schema import Limits
from breakline.text import last_line
from breakline.trial.observer.notes import Notes
from breakline.trial.watch import waits
from breakline.trial.watch.clock import Clock
from breakline.trial.watch.disks import DiskWatch
from breakline.trial.watch.gather import Reports, SampleSeries, across_nodes
from breakline.trial.watch.monitor import Monitor
from breakline.trial.watch.output import Output
from breakline.trial.watch.processes import MARKER, TrialProcesses, end_trials_if_killed, has_children
from breakline.trial.watch.remote import START_SECONDS, Agents, NodeLost
from breakline.trial.watch.stack_gathering import gather_stacks
from breakline.units import format_seconds, plural

_LAUNCHER_GRACE = 5
_LONGEST_RESTORING = 600
_LONGEST_SAMPLE_GAP = 0.5
_LEAST_PATIENCE = 30  # seconds for a launch, or for a stopped process to go on, however short the time limit
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    folder: Path
    variables: Mapping[str, str]
    limits: Limits
    launched: bool = False  # through a launcher, so its processes need not descend from us
    ranks: int = 0  # how many will report their exit
    dense: bool = False
    stacks: bool = True
    scratch: Path | None = None
    patience: float | None = None  # see Trial.patience
    early_end: float = math.inf
    notes: str = ""  # The observer writes to this file on each node.

    @property
    def idle_at_the_limit(self) -> float:
        """The seconds that make a hang of a timeout."""
        return max(self.limits.time / 2, waits.LEAST_IDLE)


class Supervisor:
    """One for each job. It takes over the process's signals and adopts its orphans."""

    def __init__(self, allocation: Allocation, clear_up: Callable[[], None] = lambda: None) -> None:
        """If this process is killed, another ends its trials and then calls `clear_up`."""
        self.allocation = allocation
        self.stop_reason = ""  # once set, no further trial may start
        self.deadline = math.inf  # on the monotonic clock: when its share of a budget is spent
        self.signalled = False
        self.was_continued = False
        self.other_nodes: list[Node] = []
        self.notes = Notes()  # These are of the last command.
        self.ending_at = 0.0  # At this time of day, we began to end what was left of it.
        self.marker = os.urandom(8).hex()
        self.agents: Agents | None = None
        self._count = 0
        end_trials_if_killed(self.marker, clear_up)
        self.processes = TrialProcesses(adopts=True)
        self.wakeup, ring = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(ring, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGCONT, lambda *_: setattr(self, "was_continued", True))
        for number in _STOP_SIGNALS:
            signal.signal(number, self._stop)
        if len(allocation.nodes) > 1:
            self.agents = Agents(allocation)
            self.processes.helpers.add(self.agents.process.pid)
            self.other_nodes = [Node(**node) for _, node in self.agents.replies(START_SECONDS)]

    def _stop(self, number: int, _: object) -> None:
        self.signalled = True
        self.stop_reason = f"its job was stopped by {signal.Signals(number).name}"

    def fault(self) -> Diagnosis | None:
        """What to record for a trial that the end of its job cut short."""
        return passing_fault(self.stop_reason) if self.stop_reason else None

    def run(self, command: Command, output: Output) -> End:
        self._count += 1
        return _Run(self, command, output, f"{self.marker}-{self._count}-").evidence()

    def restore_on_other_nodes(self, *arguments: str) -> None:
        """Have each agent call `restore_here` with these arguments."""
        if self.agents:
            self.agents.order(restore=arguments)
            try:
                list(self.agents.replies(_LONGEST_RESTORING))
            except NodeLost as lost:
                self.stop_reason = self.stop_reason or str(lost)

    def close(self) -> None:
        if self.agents:
            self.agents.close()


class _Run:
    def __init__(self, supervisor: Supervisor, command: Command, output: Output, marker: str) -> None:
        self._supervisor, self._command, self._output = supervisor, command, output
        self._agents, self._host = supervisor.agents, supervisor.allocation.nodes[0]
        limits = command.limits
        watch: dict[str, Any] = {
            "memory_limit": limits.memory,
            "stall": limits.stall,
            "dense": command.dense,
            "notes": command.notes,
        }
        if not limits.stall and limits.time > waits.LEAST_IDLE:
            watch["patience"] = min(command.patience or math.inf, command.idle_at_the_limit)
            if command.launched and not command.patience:
                watch["patience"] = min(watch["patience"], waits.DEADLOCK_SECONDS)
        self._monitor = Monitor(supervisor.processes, marker, **watch)
        if self._agents:
            self._agents.order(begin={"marker": marker, **watch})
        self._series, self._reports = SampleSeries(), Reports()
        self._end = End()
        self._usage: resource.struct_rusage | None = None
        self._status: int | None = None
        self._pipe, writer = os.pipe()
        self._open = True
        self._clock, self._stopped_since = Clock(), math.inf
        self._launching = command.ranks > 0
        self._disks = DiskWatch(command.scratch, command.folder, command.variables)
        output.progressed_at, supervisor.was_continued = time.monotonic(), False
        variables = {**command.variables, MARKER: marker}
        if limits.stall or output.is_followed:
            variables["BREAKLINE_FOLLOWED_PIPE"] = str(os.fstat(writer).st_ino)  # See python_hook/.
        if supervisor.allocation.job_id:
            variables[f"SLURM_{MARKER}"] = marker  # srun passes such a name on, whatever its --export
        self._pid = supervisor.processes.start(command.argv, command.folder, variables, writer)
        os.close(writer)
        with contextlib.suppress(OSError):  # so that the kernel, short of memory, ends the trial and not us
            Path(f"/proc/{self._pid}/oom_score_adj").write_text("1000")

    def evidence(self) -> End:
        supervisor = self._supervisor
        try:
            self._follow()
        except NodeLost as lost:
            supervisor.stop_reason = str(lost)
        finally:
            self._note_seconds()
            self._clear_up()
        status = self._end.exit
        if status in (-signal.SIGTERM, 128 + signal.SIGTERM):
            time.sleep(0.3)  # if the whole job is being stopped, our own signal is on its way
        has_failed = status != 0 or self._reports.notes.endings
        may_be_the_scheduler = has_failed and (self._command.launched or (status or 0) not in range(128))
        if may_be_the_scheduler and not supervisor.stop_reason:
            launches_itself = self._command.launched and not self._command.ranks
            reason = supervisor.allocation.interference(launches_itself=launches_itself)
            supervisor.stop_reason = supervisor.stop_reason or reason
        # A program that handles SIGTERM may exit 0 with its work undone.
        fault = supervisor.fault() or self._end.fault or self._launch_fault() or self._nested_launch()
        if status != 0 or self._end.ended:
            self._disks.try_writing()
        end = replace(self._measured(), fault=fault, full_disk=self._disks.full)
        supervisor.notes = self._reports.notes
        if self._agents:  # A rank on another node may have kept a file open.
            supervisor.notes.changed_by_others.clear()
        if self._reports.stuck_on and not supervisor.stop_reason:
            supervisor.stop_reason = f"a process on {self._reports.stuck_on} cannot be killed"
        return end

    def _follow(self) -> None:
        limits, ended = self._command.limits, None
        while self._usage is None and not ended and not self._supervisor.stop_reason:
            left = math.inf if self._launching else max(limits.time - self._clock.seconds(), 0.005)
            due = min(self._monitor.due, time.monotonic() + left)
            self._wait(due - time.monotonic())
            self._tick(stopped=self._stopped_since < math.inf)
            if self._usage is None and time.monotonic() >= due:
                ended = self._sample()
        self._note_seconds()
        self._disks.look()
        deadline = time.monotonic() + 0.2
        while self._open and self._usage and time.monotonic() < deadline:
            self._wait(deadline - time.monotonic())
        if ended and self._ranks_are_done():
            first = self._output.first_failure
            self._end = replace(self._end, exit=first.status if first else 0)
        elif ended and ended != "over":
            self._end = replace(self._end, ended=ended)
            if ended != "memory" and self._command.stacks:
                groups, refused = gather_stacks(self._monitor, self._agents, self._host, self._pipe)
                self._end = replace(self._end, stacks=tuple(groups), ptrace_refused=refused)

    def _note_seconds(self) -> None:
        """A slow controller holds a launcher up after its ranks have ended, too."""
        done_at = self._output.last_exit_at + 0.5 if self._ranks_are_done() else math.inf
        seconds = round(self._clock.seconds(done_at), 4)
        self._end = replace(self._end, seconds=self._end.seconds or seconds)

    def _tick(self, *, stopped: bool) -> None:
        supervisor, output = self._supervisor, self._output
        if self._clock.tick(stopped=stopped or supervisor.was_continued):
            output.progressed_at, supervisor.was_continued = time.monotonic(), False
            if self._agents and not stopped:
                self._agents.forget_silence()
        if self._launching and len(output.started_ranks) >= self._command.ranks:
            self._launching, output.progressed_at = False, time.monotonic()
            self._clock.note_ranks_started()

    def _launch_fault(self) -> Diagnosis | None:
        """A rank that fails at once may have the others ended before they report."""
        output, ranks = self._output, self._command.ranks
        failed_at_once = output.first_failure and output.failed_at - output.first_start_at < _LAUNCHER_GRACE
        if len(output.started_ranks) >= ranks or failed_at_once:
            return None
        said = last_line(output.text())
        return passing_fault(
            f"only {len(output.started_ranks)} of {plural(ranks, 'rank')} started{said and ': '}{said}"
        )

    def _nested_launch(self) -> Diagnosis | None:
        if self._command.ranks < 2 or not (launcher := self._reports.launcher_in_rank):
            return None
        cause = (
            f"each of its {self._command.ranks} ranks called {launcher} again; "
            "call the launcher in the command or in a job script, so that the command is started once"
        )
        return Diagnosis(Outcome.INFRASTRUCTURE, cause)

    def _wait(self, seconds: float) -> None:
        wakeup, agents = self._supervisor.wakeup, self._agents
        watched = [wakeup, *([self._pipe] if self._open else []), *([agents.descriptor] if agents else [])]
        ready = select.select(watched, [], [], max(seconds, 0))[0]
        if self._pipe in ready:
            chunk = os.read(self._pipe, 2**16)
            self._open = bool(chunk)
            self._output.feed(chunk)
        if agents and agents.descriptor in ready:
            agents.read()
        if wakeup in ready:
            os.read(wakeup, 4096)
            self._reap()

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (child := os.wait4(-1, os.WNOHANG))[0]:
                if child[0] == self._pid:
                    self._status, self._usage = os.waitstatus_to_exitcode(child[1]), child[2]

    def _sample(self) -> Limit | Literal["over"] | None:
        """Why the trial must end now, if it must: it met a limit, or nothing is left to wait for."""
        limits, output = self._command.limits, self._output
        levels = dict(output.levels)
        samples = [self._monitor.sample()]
        if self._agents:
            self._agents.check()
            samples += self._agents.inbox.samples.values()
        stopped = any(sample["stopped"] for sample in samples)
        self._tick(stopped=stopped)
        now, seconds = self._clock.ticked, self._clock.seconds()
        self._stopped_since = min(self._stopped_since, now) if stopped else math.inf
        if now > self._disks.due:
            self._disks.look()
        self._series.add({"seconds": round(seconds, 3), **levels, **across_nodes(samples)})
        if limits.memory and any(sample["peak_memory"] > limits.memory for sample in samples):
            return "memory"
        # A launcher waits on for a daemon that holds its pipes, and for ranks beside one that failed.
        if self._ranks_are_done() and now - output.last_exit_at > _LAUNCHER_GRACE:
            return "over"
        patience = max(limits.time, _LEAST_PATIENCE)
        if now - self._stopped_since > patience:
            cause = f"a signal stopped it, and it did not go on within {format_seconds(patience)}"
            self._end = replace(self._end, fault=passing_fault(cause))
            return "over"
        if self._launching:
            return "over" if seconds > patience else None
        quiet = min((sample["quiet"] for sample in samples if sample["quiet"] is not None), default=0)
        if self_reported := limits.stall and output.reports_progress and not output.buffered:
            quiet, how = math.inf, "by its own reports"
        else:
            how = "spinning in a wait loop" if any(sample["spinning"] for sample in samples) else "idle"
        started_up = seconds >= (limits.startup or 0)
        quiet = min(quiet, now - output.progressed_at)
        is_deadlock = all(sample["all_in_mpi"] for sample in samples if sample["quiet"] is not None)
        enough = (
            limits.stall or self._command.patience or (waits.DEADLOCK_SECONDS if is_deadlock else math.inf)
        )
        if seconds >= limits.time and not limits.stall:
            enough = self._command.idle_at_the_limit
        if started_up and quiet >= enough and (self_reported or not self._scratch_changed(enough)):
            self._end = replace(self._end, stalled=how, idle_for=0 if limits.stall else round(quiet, 1))
            return "stall"
        if seconds >= limits.time:
            return "time"
        # A trial that stands still, or is already failing, has not got beyond the point of failure.
        is_going_well = quiet < self._command.early_end / 2 and not (output.first_failure or output.raised_on)
        if seconds >= self._command.early_end and is_going_well:
            self._end = replace(self._end, ended_early=True)
            return "over"
        allocation = self._supervisor.allocation
        # The scheduler may be slow to answer, so it is asked only when the trial would be lost anyway.
        if (
            allocation.seconds_left(recheck=False) < ALLOCATION_MARGIN
            and allocation.seconds_left() < ALLOCATION_MARGIN
        ):
            self._stop_job("its job neared its time limit")
        elif now + _LONGEST_SAMPLE_GAP > self._supervisor.deadline:
            self._stop_job("its job's share of the budget ran out")
        return None

    def _stop_job(self, reason: str) -> None:
        self._supervisor.stop_reason, self._end = reason, replace(self._end, ran_out_of_time=True)

    def _scratch_changed(self, within: float) -> bool:
        """On a network file system, no counter of a process shows this."""
        scratch = self._command.scratch
        return bool(scratch and scratch.exists() and time.time() - scratch.stat().st_mtime < within)

    def _ranks_are_done(self) -> bool:
        return bool(self._output.first_failure) or 0 < self._command.ranks <= len(self._output.finished_ranks)

    def _clear_up(self) -> None:
        self._supervisor.ending_at = time.time()
        if self._agents:
            self._agents.order(finish=True)
        os.close(self._pipe)  # what a launcher says about our own kill is no evidence
        sweep = self._command.launched or has_children()
        self._reports.add(self._host, self._monitor.finish(sweep=sweep))
        if self._end.exit is None:
            self._end = replace(self._end, exit=self._status)
        self._reap()
        try:
            for node, report in self._agents.replies() if self._agents else ():
                self._reports.add(node, report)
        except NodeLost as lost:
            self._supervisor.stop_reason = self._supervisor.stop_reason or str(lost)

    def _measured(self) -> End:
        reports, usage = self._reports, self._usage
        marked = usage.ru_maxrss * 1024 if usage else 0  # it catches a peak just before the exit
        peak, host = max((reports.peak_memory, reports.peak_host), (marked, self._host))
        series = self._series.columns()
        cpu = max(series.get("cpu", [0])[-1] or 0, usage.ru_utime + usage.ru_stime if usage else 0)
        return replace(
            self._end,
            peak_memory=peak,
            peak_host=host,
            cpu=round(cpu, 3),
            busy_threads=round(self._monitor.busy_threads, 2),
            limits={name: value for name, value in self._command.limits if value},
            steps=self._output.levels.get("step"),
            series=series,
            ranks=tuple(sorted(reports.ranks, key=lambda rank: rank["rank"])),
            ranks_seen=reports.ranks_seen,
            hosts=tuple(sorted(self._output.hosts.union(reports.hosts_with_ranks))),
            libraries=tuple(sorted(reports.libraries)),
            loaded=tuple(sorted(reports.loaded)),
            raised_on=tuple(self._output.raised_on),
            kernel_oom=reports.kernel_oom,
            descriptor_limit=reports.descriptor_limit if self._command.dense else 0,
            first_failure=self._output.first_failure,
            cancelled_first=self._output.cancelled_first,
            ranks_started=len(self._output.started_ranks),
            suspended=round(self._clock.suspended, 2),
        )
