"""Runs both sides of a boundary under tools, and tells what those saw on the failing side alone."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from pathlib import Path

from breakline.engine.probes.probing import Probing, Sides, deciding_sides, is_given_up
from breakline.kinds.inquiry import Inquiry
from breakline.model.boundaries import Row
from breakline.model.outcomes import Outcome
from breakline.model.records import Probe, Purpose
from breakline.model.tools import FORTRAN_CHECKS, Explanation, Gravity, Origin, Tool, ToolReport
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.study.trials import Trial
from breakline.text import clipped

_LONGEST_MESSAGE = 200
_BEYOND_CHECKS = (Outcome.OOM, Outcome.SLOW, Outcome.TIMEOUT)  # a tool's own memory and time would decide
_RUNS_OF_A_RACE = 8


def tools_for(store: Store, sides: Sides) -> Iterator[Tool]:
    """Valgrind stands in where the sanitizers cannot be had."""
    failing = sides.failing
    trial, is_checked = failing.trial, failing.outcome not in _BEYOND_CHECKS
    is_python = "python" in failing.end.loaded or "python" in (trial.settings.command or "")
    if trial.settings.build and is_checked:
        yield Tool.SANITIZERS
        if _is_cut_short(_run_of(store, sides.passing, Tool.SANITIZERS)):
            yield Tool.ADDRESSES
    if is_checked and (trial.shape.gpus_per_node or failing.number("peak_gpu_memory")):
        yield Tool.CUDA
    if is_checked and not {"pocl", "OpenCL"}.isdisjoint(failing.end.loaded):
        yield Tool.OPENCL
    in_a_kernel = any(each.end.reports for each in store.examined(failing, Tool.OPENCL))
    is_placed = in_a_kernel or (failing.outcome is Outcome.ERROR and failing.diagnosis.place)
    needs_valgrind = is_checked and failing.outcome is not Outcome.HANG and not is_placed
    needs_valgrind = needs_valgrind and not _run_of(store, failing, Tool.SANITIZERS)
    if needs_valgrind and (failing.outcome is Outcome.CRASH or not is_python):
        yield Tool.VALGRIND
    if trial.settings.build:
        yield Tool.DEBUG
    if not _run_of(store, failing, Tool.DEBUG):
        yield Tool.PLAIN
    plain = _run_of(store, failing, Tool.DEBUG) or _run_of(store, failing, Tool.PLAIN)
    if needs_valgrind and is_python and failing.leaks and plain and not plain.end.reports:
        yield Tool.VALGRIND  # Python's own objects do not hold the memory.


def _says_something(run: Measured, trial: Measured) -> bool:
    """A run that only fails otherwise than the trial shows that the tool cannot run the program."""
    assert run.start.tool
    is_of_the_tool = run.start.tool.slowdown > 1 and trial.outcome.is_failure and not run.ran_through
    is_alike = run.failure.is_same(trial.failure) or run.outcome is trial.outcome is Outcome.HANG
    return run.outcome.is_evidence and bool(run.end.reports or is_alike or not is_of_the_tool)


def _run_of(store: Store, trial: Measured | None, tool: Tool) -> Measured | None:
    """Return the last run under this tool that says something. A failure by chance runs until it shows."""
    ran = [each for each in store.examined(trial, tool) if _says_something(each, trial)] if trial else []
    return ran[-1] if ran else None


def _is_cut_short(run: Measured | None) -> bool:
    """Tell whether Fortran's checks stopped the run, as they do at an old-style argument `a(1)`."""
    return bool(run and any(each.tool == FORTRAN_CHECKS for each in run.end.reports))


def _gist(report: ToolReport) -> tuple[str, int, str]:
    return report.file, report.line, re.sub(r"\S*\d\S*", "", report.message)


def _gists(run: Measured | None) -> set[tuple[str, int, str]]:
    return set(map(_gist, run.end.reports)) if run else set()


def bad_writes_on_both_sides(store: Store, sides: Sides, tool: Tool) -> list[ToolReport]:
    """A buffer is mostly overrun some way before the run fails."""
    failing, beside = _run_of(store, sides.failing, tool), _gists(_run_of(store, sides.passing, tool))
    reports = failing.end.reports if failing else ()
    return [each for each in reports if each.gravity is Gravity.BAD_WRITE and _gist(each) in beside]


def _difference(trial: Measured | None, failing: Measured) -> Row | None:
    if not trial:
        return None
    return {axis: value for axis, value in trial.values.items() if failing.values[axis] != value}


def _origins_under(store: Store, sides: Sides, tool: Tool) -> Iterator[tuple[ToolReport, Origin]]:
    failing, passing, far = (_run_of(store, each, tool) for each in sides)
    # A run that the tool cut short shows nothing of what it would have reported later.
    is_comparable = bool(passing and passing.ran_through and not passing.end.ended)
    if not failing:
        return
    for report in failing.end.reports:
        not_seen_at = already_at = None
        if _gist(report) in _gists(passing):
            if report.gravity is not Gravity.BAD_WRITE or not far or _gist(report) in _gists(far):
                continue
            not_seen_at, already_at = _difference(far, sides.failing), _difference(passing, sides.failing)
        elif is_comparable:
            not_seen_at = _difference(passing, sides.failing)
        elif report.gravity is Gravity.NOTICE:
            continue
        fields = report.file, report.line, report.tool, report.message, report.source
        yield report, Origin(*fields, sides.failing.values, not_seen_at, already_at)


def _named_by_its_message(failing: Measured, others: Iterable[Origin]) -> list[Origin]:
    file, _, line = failing.diagnosis.place.rpartition(":")
    if not file or any((Path(each.file).name, each.line) == (Path(file).name, int(line)) for each in others):
        return []
    message = clipped(failing.diagnosis.quoted, _LONGEST_MESSAGE)
    return [Origin(file, int(line), "its own message", message, "", failing.values, None, None)]


def _one_a_line(origins: Iterable[Origin]) -> list[Origin]:
    found: dict[tuple[str, int], Origin] = {}
    for origin in origins:
        found.setdefault((origin.file, origin.line), origin)
    return list(found.values())


def _explanation(store: Store, sides: Sides) -> Explanation:
    failing, attempts = sides.failing, {tool: store.examined(sides.failing, tool) for tool in Tool}
    runs = {tool: run for tool in Tool if (run := _run_of(store, failing, tool))}
    found = [each for tool in runs for each in _origins_under(store, sides, tool)]
    found.sort(key=lambda each: each[0].gravity is Gravity.END)
    origins = _one_a_line(origin for _, origin in found)
    origins += _named_by_its_message(failing, origins)
    lines = {(each.file, each.line) for each in origins}
    shared = [_gists(run) & _gists(_run_of(store, sides.passing, tool)) for tool, run in runs.items()]
    writes = (each for tool in runs for each in bad_writes_on_both_sides(store, sides, tool))
    return Explanation(
        trial_id=sides.failing.id,
        values=sides.failing.values,
        origins=origins,
        ran=list(runs),
        vanished=[tool for tool, run in runs.items() if run.outcome is Outcome.PASS and not failing.slowdown],
        unusable={
            tool: own[-1].diagnosis.cause for tool, own in attempts.items() if own and tool not in runs
        },
        on_both_sides=len({gist[:2] for gists in shared for gist in gists} - lines),
        bad_writes=[each for each in writes if (each.file, each.line) not in lines],
    )


def explanations(inquiry: Inquiry) -> list[Explanation]:
    """There are none unless `explain` has run; a crash's stack alone is no explanation."""
    store = inquiry.store
    if not any(each.start.purpose is Purpose.EXPLANATION for runs in store.reruns.values() for each in runs):
        return []
    found = (_explanation(store, sides) for sides in deciding_sides(inquiry))
    return [each for each in found if each.ran or each.unusable]


def distinct_origins(found: Sequence[Explanation]) -> list[Origin]:
    """Return the first of each explanation, then the second of each, and so on."""
    return _one_a_line(filter(None, chain.from_iterable(zip_longest(*(each.origins for each in found)))))


class CrashStacks(Probing):
    """Each crash that the answer rests on runs once more."""

    purpose = Purpose.CRASH_STACK
    outcome: Outcome | None = Outcome.CRASH

    def _failures(self, inquiry: Inquiry) -> list[Sides]:
        has_any = any(self.outcome in (None, each.outcome) for each in self._store.trials())
        return deciding_sides(inquiry, self.outcome) if has_any else []

    def _lacks(self, trial: Measured, tool: Tool) -> bool:
        """A failure by chance gets more tries. A run for a crash's stack does not serve an explanation."""
        examined = self._store.examined(trial, tool)
        runs = [each for each in examined if each.start.purpose in (self.purpose, Purpose.EXPLANATION)]
        if not (ran := [each for each in runs if each.outcome.is_evidence]):
            return not is_given_up(runs, self._run, self._config.retries)
        has_passed = any(each.outcome is Outcome.PASS for each in self._store.evidence_at(trial.values))
        has_shown = any(each.outcome.is_failure for each in ran)
        return trial.outcome.is_failure and has_passed and not has_shown and len(ran) < _RUNS_OF_A_RACE

    def _runs_for(self, sides: Sides) -> Iterator[tuple[Measured, Tool]]:
        if not self._store.stacks_of(sides.failing):
            yield sides.failing, Tool.PLAIN

    def _next(self, sides: Sides) -> Trial | None:
        for trial, tool in self._runs_for(sides):
            if self._lacks(trial, tool):
                probe = Probe(self.purpose, tool=tool, plain_seconds=trial.seconds)
                return replace(trial.trial, serves=None, probe=probe)
        return None


class Explaining(CrashStacks):
    """Both sides of each boundary run under the tools that apply."""

    purpose, outcome = Purpose.EXPLANATION, None

    def _runs_for(self, sides: Sides) -> Iterator[tuple[Measured, Tool]]:
        store = self._store
        for tool in tools_for(store, sides):
            yield sides.failing, tool
            if sides.passing and any(each.end.reports for each in store.examined(sides.failing, tool)):
                yield sides.passing, tool
            if sides.far and bad_writes_on_both_sides(store, sides, tool):
                yield sides.far, tool
