"""What further runs of a failing trial showed: under tools, on other hosts, or from its restart files."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from breakline.engine.answers.answer import Answer
from breakline.engine.probes.origins import distinct_origins
from breakline.hostlists import fold_hosts
from breakline.model.outcomes import Outcome
from breakline.model.records import StackGroup
from breakline.model.tools import Explanation, Origin, Tool
from breakline.report.words.wording import VERBS, capped, case_words
from breakline.store.measured import Measured
from breakline.text import first_few
from breakline.trial.watch.stacks import called_from, name_ranks, summarise
from breakline.units import format_count, format_seconds, plural

_MOST_ORIGINS = 5
_TOOLS = {
    Tool.SANITIZERS: "the sanitizers",
    Tool.ADDRESSES: "the sanitizers without Fortran's checks",
    Tool.CUDA: "compute-sanitizer",
    Tool.OPENCL: "Oclgrind",
    Tool.VALGRIND: "Valgrind",
    Tool.DEBUG: "a build with -g",
    Tool.PLAIN: "the hooks for faults and for Python",
}
_SOON = 0.5  # A restart that fails within this share of the first run's time has failed at once.
_LONG = 5  # In a run of fewer seconds, starting up may take most of the time.
_BY_AGE = "so the failure follows the age of the process, as a leak does, or is a matter of chance"
_BY_STEP = "so the failure follows the simulation's step"


def _origin_words(origin: Origin) -> str:
    words = f"{origin.file}{f':{origin.line}' if origin.line else ''}: {origin.message}"
    if origin.already_at:
        words += f"; already at {case_words(origin.already_at)}, which passes all the same"
    if origin.not_seen_at:
        words += f"; not seen at {case_words(origin.not_seen_at)}"
    return f"{words} ({origin.tool})"


def _tools(tools: Sequence[Tool]) -> str:
    return " or ".join(_TOOLS[tool] for tool in tools)


def _remarks(found: Explanation) -> Iterator[str]:
    if found.vanished:
        yield f"The failure vanishes under {_tools(found.vanished)}"
    if found.ran and not found.origins:
        yield f"No line stood out on the failing side under {_tools(found.ran)}"
    for tool, reason in found.unusable.items():
        yield f"Not run under {_TOOLS[tool]}: {reason}"
    for each in found.bad_writes[:1]:
        place = f"{each.file}:{each.line}: {each.message}"
        yield f"A bad write on both sides, which may or may not be the cause: {place}"
    if found.on_both_sides:
        yield f"Left out: reports at {plural(found.on_both_sides, 'line')} that the passing side has too"


def explanation_lines(answer: Answer, found: Sequence[Explanation]) -> Iterator[str]:
    """Yield each origin with its line of source, and then what the tools did not show."""
    origins = distinct_origins(found)
    for number, origin in enumerate(origins[:_MOST_ORIGINS]):
        row = answer.prefix({axis: origin.fails_at[axis] for axis in answer.matrix.row_axes})
        yield f"{'Also' if number else 'Origin'}: {row if len(found) > 1 else ''}{_origin_words(origin)}"
        if origin.source:
            yield f"    {origin.source}"
    if len(origins) > _MOST_ORIGINS:
        yield f"... and {len(origins) - _MOST_ORIGINS} more in findings.json"
    remarks = [(each.values, remark) for each in found for remark in _remarks(each)]
    counts = Counter(remark for _, remark in remarks)
    lines = (remark if counts[remark] == len(found) else answer.prefix(at) + remark for at, remark in remarks)
    yield from capped(list(dict.fromkeys(lines)))


def _waiting_words(groups: Sequence[StackGroup]) -> str:
    """Name the fewest ranks first, since the others mostly wait for those."""
    parts = []
    for group in sorted(groups, key=lambda each: len(each.ranks)):
        words, caller = f"{name_ranks(group.ranks)} in {group.where}".strip(), called_from(group)
        parts.append(f"{words} called from {caller}" if caller else words)
    listed = first_few(list(dict.fromkeys(parts)), _MOST_ORIGINS)
    return f"waits with {listed}" if groups[0].ranks else f"waits {listed}"


def place_lines(answer: Answer) -> Iterator[str]:
    """Yield where each failure crashes, waits, or says that it was raised."""
    firsts: dict[object, tuple[Measured, str]] = {}
    for trial in (each for each in answer.trials if each.outcome.is_failure):
        groups, place = answer.store.stacks_of(trial), trial.diagnosis.place
        if trial.outcome is Outcome.CRASH and groups:
            words = f"crashes, {summarise(groups)}".replace("crashes, in", "crashes in")
            firsts.setdefault(groups[0].where, (trial, words))
        elif trial.outcome is Outcome.HANG and groups:
            firsts.setdefault(trial.failure.places, (trial, _waiting_words(groups)))
        elif place and not answer.explanations and Path(place).name not in trial.diagnosis.cause:
            firsts.setdefault(place, (trial, f"raised at {Path(place).name}"))
    return capped([answer.prefix(trial.values) + words for trial, words in firsts.values()], "stacks.json")


def bad_host_details(answer: Answer) -> Iterator[str]:
    for host in answer.store.bad_hosts:
        there, elsewhere = ("{} of {} runs".format(*counts) for counts in (host.with_it, host.without_it))
        yield (
            f"At {case_words(host.at)} it {VERBS[host.outcome]} in {there} with {host.name}, "
            f"and in {elsewhere} without. Trials that ran there are in set_aside.tsv. "
            f"To keep off it: --exclude={host.name}"
        )


def host_caveats(answer: Answer) -> Iterator[str]:
    if doubts := answer.host_doubts:
        hosts = fold_hosts(host for each in doubts for host in each.common)
        if any(each.passed_elsewhere for each in doubts):
            yield f"it failed only with {hosts}, and has passed elsewhere, so a host may be at fault"
        else:
            yield f"seen only with {hosts}, so the boundary cannot be told apart from a bad host"


def restart_words(trial: Measured) -> str:
    """Return one sentence, or nothing if the trial was not resumed."""
    if not (again := trial.end.restart) or not again.file:
        return ""
    opening, first, then = f"Resumed from {again.file}, it", again.first_step, again.last_step
    after = format_seconds(round(again.seconds, 1))
    if again.passed:
        return f"{opening} runs to its end, {_BY_AGE}"
    if not again.fails_alike:
        return f"{opening} fails in another way, which tells nothing of this failure"
    if first and then and again.has_skipped_steps and then > first:
        return f"{opening} gets past step {format_count(first)} and fails at {format_count(then)}, {_BY_AGE}"
    if first and first == then and again.has_skipped_steps:
        return f"{opening} fails again at step {format_count(first)}, {_BY_STEP}"
    if trial.seconds > _LONG and again.seconds < _SOON * trial.seconds:
        return f"{opening} fails again after only {after}, {_BY_STEP}"
    return f"{opening} fails again after {after}; its log does not show whether at the same step"
