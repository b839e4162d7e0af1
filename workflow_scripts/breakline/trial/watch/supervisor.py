"""Runs one command to its end or its limit, and returns the evidence."""

import contextlib
import itertools
import math
import os
import resource
import select
import signal
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

from breakline.model.outcomes import Diagnosis, Outcome, passing_fault
from breakline.model.records import EarlyEnd, End, Limit
from breakline.schedulers.protocol import ALLOCATION_MARGIN, Allocation
from breakline.study.schema import Limits
from breakline.text import last_line
from breakline.trial.observer.notes import Note, Notes, new_notes_path
from breakline.trial.watch import waits
from breakline.trial.watch.disks import DiskWatch
from breakline.trial.watch.gather import SampleSeries, across_nodes, with_report
from breakline.trial.watch.monitor import Watch
from breakline.trial.watch.nodes import NodeLost, Nodes
from breakline.trial.watch.output import Output
from breakline.trial.watch.processes import MARKER, TrialProcesses, end_trials_if_killed, has_children
from breakline.units import format_seconds, plural

_LONGEST_PASS = 1.5  # seconds for one pass of the supervisor's loop, beyond its own work
_USUAL_LAUNCH = 1
_LAUNCHER_GRACE = 5
_LONGEST_SAMPLE_GAP = 0.5
_LEAST_PATIENCE = 30  # seconds for a launch, or for a stopped process to go on, however short the time limit
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


class Clock:
    """It keeps a trial's own time, without a slow launch or a suspension."""

    def __init__(self) -> None:
        self.launched = self.ticked = time.monotonic()
        self._worked = time.process_time()
        self.suspended = 0.0
        self._launch_delay = 0.0

    def seconds(self, at_most_until: float = math.inf) -> float:
        """Count up to the last tick, since we may have been stopped after it."""
        return max(min(self.ticked, at_most_until) - self.launched - self.suspended - self._launch_delay, 0)

    def tick(self, *, stopped: bool) -> bool:
        """Tell whether the time since the last tick was lost: the trial was `stopped`, or we were."""
        now, worked = time.monotonic(), time.process_time()
        gap = now - self.ticked - (worked - self._worked)
        self.ticked, self._worked = now, worked
        if lost := stopped or gap > _LONGEST_PASS:
            self.suspended += max(gap, 0)
        return lost

    def note_ranks_started(self) -> None:
        self._launch_delay = max(self.seconds() - _USUAL_LAUNCH, 0)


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
    patience: float | None = None  # See Trial.patience.
    early_end: EarlyEnd = field(default_factory=EarlyEnd)
    notes: str = field(default_factory=new_notes_path)  # The observer writes to this file on each node.

    @property
    def idle_at_the_limit(self) -> float:
        """Return the seconds that make a hang of a timeout."""
        return max(self.limits.time / 2, waits.LEAST_IDLE)

    def watch(self, marker: str) -> Watch:
        limits, patience = self.limits, None
        if not limits.stall and limits.time > waits.LEAST_IDLE:
            usual = waits.DEADLOCK_SECONDS if self.launched else math.inf
            patience = min(self.patience or usual, self.idle_at_the_limit)
        return Watch(marker, self.notes, limits.memory, limits.stall, patience, self.dense)


class Ran(NamedTuple):
    end: End
    log: str
    notes: Notes


class Supervisor:
    """It supervises one job's trials. It takes over the process's signals and adopts its orphans."""

    def __init__(self, allocation: Allocation, clear_up: Callable[[], None] = lambda: None) -> None:
        """If this process is killed, another ends its trials and then calls `clear_up`."""
        self.allocation = allocation
        self.stop_reason = ""  # once set, no further trial may start
        self.deadline = math.inf  # on the monotonic clock: when its share of a budget is spent
        self.signalled = False
        self.was_continued = False
        self.ending_at = 0.0  # At this time of day, we began to end what was left of the last command.
        marker = os.urandom(8).hex()
        self._markers = (f"{marker}-{number}-" for number in itertools.count())
        end_trials_if_killed(marker, clear_up)
        self.processes = TrialProcesses(adopts=True)
        self.wakeup, ring = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(ring, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGCONT, lambda *_: setattr(self, "was_continued", True))
        for number in _STOP_SIGNALS:
            signal.signal(number, self._stop)
        self.nodes = Nodes(allocation, self.processes)

    def _stop(self, number: int, _: object) -> None:
        self.signalled = True
        self.stop_reason = f"its job was stopped by {signal.Signals(number).name}"

    def fault(self) -> Diagnosis | None:
        """Return what to record for a trial that the end of its job cut short."""
        return passing_fault(self.stop_reason) if self.stop_reason else None

    def run(self, command: Command, output: Output | None = None) -> Ran:
        return _Run(self, command, output or Output(), next(self._markers)).evidence()

    @contextlib.contextmanager
    def stopping_if_a_node_is_lost(self) -> Iterator[None]:
        try:
            yield
        except NodeLost as lost:
            self.stop_reason = self.stop_reason or str(lost)

    def close(self) -> None:
        self.nodes.close()


class _Run:
    def __init__(self, supervisor: Supervisor, command: Command, output: Output, marker: str) -> None:
        self._supervisor, self._nodes = supervisor, supervisor.nodes
        self._command, self._output = command, output
        self._nodes.begin(command.watch(marker))
        self._series, self._notes, self._stuck_on = SampleSeries(), Notes(), ""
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
        if command.limits.stall or output.is_followed:
            variables["BREAKLINE_FOLLOWED_PIPE"] = str(os.fstat(writer).st_ino)  # See python_hook/.
        if supervisor.allocation.job_id:
            variables[f"SLURM_{MARKER}"] = marker  # srun passes such a name on, whatever its --export
        self._pid = supervisor.processes.start(command.argv, command.folder, variables, writer)
        os.close(writer)
        with contextlib.suppress(OSError):  # so that the kernel, short of memory, ends the trial and not us
            Path(f"/proc/{self._pid}/oom_score_adj").write_text("1000")

    def evidence(self) -> Ran:
        supervisor = self._supervisor
        try:
            with supervisor.stopping_if_a_node_is_lost():
                self._follow()
        finally:
            self._note_seconds()
            self._clear_up()
        status = self._end.exit
        if status in (-signal.SIGTERM, 128 + signal.SIGTERM):
            time.sleep(0.3)  # if the whole job is being stopped, our own signal is on its way
        has_failed = status != 0 or self._notes.endings
        may_be_the_scheduler = has_failed and (self._command.launched or (status or 0) not in range(128))
        if may_be_the_scheduler and not supervisor.stop_reason:
            launches_itself = self._command.launched and not self._command.ranks
            reason = supervisor.allocation.interference(launches_itself=launches_itself)
            supervisor.stop_reason = supervisor.stop_reason or reason
        # A program that handles SIGTERM may exit 0 with its work undone.
        fault = supervisor.fault() or self._end.fault or self._launch_fault()
        if status != 0 or self._end.ended:
            self._disks.try_writing()
        if self._nodes.others:  # A rank on another node may have kept a file open.
            self._notes.changed_by_others.clear()
        if self._stuck_on and not supervisor.stop_reason:
            supervisor.stop_reason = f"a process on {self._stuck_on} cannot be killed"
        return Ran(self._measured(fault), self._output.text(), self._notes)

    def _follow(self) -> None:
        limits, ended = self._command.limits, None
        while self._usage is None and not ended and not self._supervisor.stop_reason:
            left = math.inf if self._launching else max(limits.time - self._clock.seconds(), 0.005)
            due = min(self._nodes.monitor.due, time.monotonic() + left)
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
                groups, refused = self._nodes.stacks(self._pipe)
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
            if not stopped:
                self._nodes.forget_silence()
        if self._launching and len(output.started_ranks) >= self._command.ranks:
            self._launching, output.progressed_at = False, time.monotonic()
            self._clock.note_ranks_started()

    def _launch_fault(self) -> Diagnosis | None:
        output, ranks = self._output, self._command.ranks
        # A rank that fails at once may have the others ended before they report.
        failed_at_once = output.first_failure and output.failed_at - output.first_start_at < _LAUNCHER_GRACE
        if len(output.started_ranks) < ranks and not failed_at_once:
            cause = f"only {len(output.started_ranks)} of {plural(ranks, 'rank')} started"
            return passing_fault(": ".join(filter(None, (cause, last_line(output.text())))))
        if ranks > 1 and (launchers := self._notes.of(Note.LAUNCHER_IN_A_RANK)):
            cause = (
                f"each of its {ranks} ranks called {launchers[0]} again; "
                "call the launcher in the command or in a job script, so that the command is started once"
            )
            return Diagnosis(Outcome.INFRASTRUCTURE, cause)
        if ranks and self._end.exit == 0 and not output.finished_ranks:
            return passing_fault(f"the launcher reported success, but none of the {ranks} ranks finished")
        return None

    def _wait(self, seconds: float) -> None:
        wakeup = self._supervisor.wakeup
        watched = [wakeup, *self._nodes.pipes, *([self._pipe] if self._open else [])]
        ready = select.select(watched, [], [], max(seconds, 0))[0]
        if self._pipe in ready:
            chunk = os.read(self._pipe, 2**16)
            self._open = bool(chunk)
            self._output.feed(chunk)
        if set(self._nodes.pipes) & set(ready):
            self._nodes.read()
        if wakeup in ready:
            os.read(wakeup, 4096)
            self._reap()

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (child := os.wait4(-1, os.WNOHANG))[0]:
                if child[0] == self._pid:
                    self._status, self._usage = os.waitstatus_to_exitcode(child[1]), child[2]

    def _sample(self) -> Limit | Literal["over"] | None:
        """Say why the trial must end now, if it must: it met a limit, or nothing is left to wait for."""
        limits, output = self._command.limits, self._output
        levels = dict(output.levels)
        samples = self._nodes.samples()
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
        early_end = self._command.early_end
        is_going_well = quiet < early_end.seconds / 2 and not (output.first_failure or output.raised_on)
        if is_going_well and early_end.is_reached(seconds, output.lines, output.levels.get("step")):
            self._end = replace(self._end, ended_early=True)
            return "over"
        allocation = self._supervisor.allocation
        # The scheduler may be slow to answer, so it is asked only when the trial would be lost anyway.
        may_be_late = allocation.seconds_left(recheck=False) < ALLOCATION_MARGIN
        if may_be_late and allocation.seconds_left() < ALLOCATION_MARGIN:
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
        os.close(self._pipe)  # What a launcher says about our own kill is no evidence.
        if self._end.exit is None:
            self._end = replace(self._end, exit=self._status)
        with self._supervisor.stopping_if_a_node_is_lost():
            for host, report in self._nodes.finish(sweep=self._command.launched or has_children()):
                self._end = with_report(self._end, host, report)
                self._notes.add(Notes(**report["notes"]))
                self._stuck_on = host if report["has_survivors"] else self._stuck_on
        self._reap()

    def _measured(self, fault: Diagnosis | None) -> End:
        end, output, usage, series = self._end, self._output, self._usage, self._series.columns()
        marked = usage.ru_maxrss * 1024 if usage else 0  # It catches a peak just before the exit.
        peak, host = max((end.peak_memory or 0, end.peak_host), (marked, self._nodes.here))
        cpu = max(series.get("cpu", [0])[-1] or 0, usage.ru_utime + usage.ru_stime if usage else 0)
        has_left_early = not output.first_failure and len(output.finished_ranks) < self._command.ranks
        left = sorted(int(rank) for rank in output.finished_ranks if rank.isdigit())
        return replace(
            end,
            fault=fault,
            full_disk=self._disks.full,
            peak_memory=peak,
            peak_host=host,
            cpu=round(cpu, 3),
            busy_threads=round(self._nodes.monitor.busy_threads, 2),
            limits={name: value for name, value in self._command.limits if value},
            steps=output.levels.get("step"),
            lines=output.lines_before_the_last_burst,
            series=series,
            hosts=tuple(sorted(output.hosts.union(end.hosts))),
            raised_on=tuple(output.raised_on),
            first_failure=output.first_failure,
            cancelled_first=output.cancelled_first,
            ranks_started=len(output.started_ranks),
            left_early=tuple(left[:1]) if has_left_early else (),
            suspended=round(self._clock.suspended, 2),
        )
