"""What further runs showed: under tools, on other hosts, resumed, with other settings, or as a reference."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from breakline.engine.answers.answer import Answer
from breakline.engine.probes.origins import distinct_origins
from breakline.hostlists import fold_hosts
from breakline.model.divergence import Likeness, Reason
from breakline.model.findings import Cures, Workaround
from breakline.model.outcomes import Outcome
from breakline.model.records import StackGroup
from breakline.model.tools import Explanation, Origin, Tool
from breakline.report.words.wording import FEW_LINES, VERBS, capped, case_words, listed
from breakline.store.comparisons import difference_words
from breakline.store.measured import Measured
from breakline.study.catalogue import catalogue, is_of_the_shape, shell_lines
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
_NOTABLE = 1.15  # A smaller factor is within the noise of two runs.
_TIMER_NOISE = 0.1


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


def _settings(settings: Mapping[str, str]) -> list[str]:
    return [f"{name}{' ' if name.startswith('ulimit') else '='}{value}" for name, value in settings.items()]


def _lines_to_paste(settings: Mapping[str, str]) -> Iterator[str]:
    yield from (f"    {line}" for line in shell_lines(_settings(settings)))
    yield from (f"    # Submit it with {each}." for each in _settings(settings) if is_of_the_shape(each))


def _at(answer: Answer, values: Mapping[str, object]) -> str:
    own = {axis: value for axis, value in values.items() if len(answer.matrix.columns[axis]) > 1}
    return f" at {case_words(own)}" if 0 < len(own) <= 4 else ""  # type: ignore[arg-type]


def _price(answer: Answer, cure: Workaround) -> str:
    if cure.breaks_passing_case:
        return f"But it breaks the case that passes without it{_at(answer, cure.priced_at or {})}"
    if cure.slowdown is None:
        seconds = format_seconds(round(cure.seconds, 2))
        return f"A run takes {seconds}; its price is unknown, since no case passes both ways"
    factors = (
        (cure.slowdown if cure.seconds > _TIMER_NOISE else 1, "time"),
        (cure.memory_factor or 1, "memory"),
    )
    notable = [
        f"{factor:.2g} times the {what}" for factor, what in factors if not 1 / _NOTABLE < factor < _NOTABLE
    ]
    where = _at(answer, cure.priced_at or {})
    return f"It takes {listed(notable) if notable else 'about the same time and memory'}{where}"


def _cure_lines(answer: Answer, found: Cures, cure: Workaround) -> Iterator[str]:
    names, does = _settings(cure.settings), {each.set: each.does for each in catalogue()}
    does |= {each.set: each.does for each in answer.matrix.study.workarounds or () if each.does}
    runs = f"all {plural(cure.passes, 'run')} pass{_at(answer, cure.values)}"
    yield f"Workaround: {listed(names)}. With it {runs}; without, {found.rate[0]} of {found.rate[1]} fail"
    yield from (f"  {does[name]}" for name in names if does.get(name))
    if cure.largest_tried:
        where = _at(answer, cure.largest_tried) or " at the reported case"
        moved = f"It only moves the threshold: the program still fails{where}"
        yield f"  {moved if cure.only_moves_it else f'It also passes{where}, the largest failing case tried'}"
    yield f"  {_price(answer, cure)}"
    yield from (f"  Caution: {each}" for each in cure.cautions)


def _without_a_cure(found: Cures) -> str:
    if found.is_open:
        return "some settings passed, but in too few runs to call them a cure"
    if found.rate[0] < 2 and not found.unhelpful:
        return f"that {found.outcome} did not show again, so no setting was tried"
    words = f"none of the {plural(len(found.unhelpful), 'setting')} tried helps"
    words = words if found.unhelpful else "no setting could be tried"
    if found.overridden:
        words += f", but the command overrides {first_few(found.overridden)}, so try that there by hand"
    return words


def workaround_lines(answer: Answer, every: list[Cures]) -> Iterator[str]:
    for found in every:
        for cure in found.workarounds:
            yield from _cure_lines(answer, found, cure)
        if not found.workarounds:
            yield f"No workaround{_at(answer, found.values)}: {_without_a_cure(found)}"
        if smaller := found.smaller_case:
            shape = " on ".join(plural(int(smaller.shape[f"{name}s"]), name) for name in ("rank", "node"))
            runs = f"fail in the same way in {smaller.runs} runs of {smaller.runs}"
            yield f"A smaller case, brought on by settings: {shape} {runs}, and pass without these lines:"
            yield from _lines_to_paste(smaller.settings)
        if found.workarounds:
            yield "For the first workaround, paste this into the job script, before the program starts:"
            yield from _lines_to_paste(found.workarounds[0].settings)


def workaround_caveats(answer: Answer) -> Iterator[str]:
    """Yield the words for the headline."""
    for found in answer.cures[:1]:
        if not found.workarounds:
            yield _without_a_cure(found)
        else:
            best = found.workarounds[0]
            yield f"{'postponed' if best.only_moves_it else 'cured'} by {listed(_settings(best.settings))}"


def divergence_answers(answer: Answer) -> Iterator[str]:
    """Yield one for each row that was compared, the gravest first."""
    rows = {str(each.values): each for each in reversed(answer.compared)}
    for trial in sorted(rows.values(), key=answer.compared.index):
        found, side = trial.divergence, answer.matrix.prefix(trial.values).removesuffix(": ")
        assert found
        opening = "cannot tell: " if found.verdict is Likeness.CANNOT_TELL else ""
        words = (
            f"{side} against {case_words(answer.matrix.study.reference)}: {opening}{difference_words(found)}"
        )
        slight = (
            each
            for each in found.fields
            if (each.verdict, each.reason) == (Likeness.ROUND_OFF, Reason.NUMBERS)
        )
        names = list(dict.fromkeys(each.field or each.file for each in slight))
        if names and found.verdict is Likeness.DIFFERS:
            what = listed(names) if len(names) <= 3 else first_few(names)
            words += f"; {what} {'differs' if len(names) == 1 else 'differ'} only by round-off"
        yield words


def divergence_details(answer: Answer) -> Iterator[str]:
    if not answer.compared or not (found := answer.compared[0].divergence):
        return
    prefix = answer.prefix(answer.compared[0].values) if answer.matrix.free_axes else ""
    later = [each for each in found.fields[not prefix :] if each.verdict is not Likeness.ROUND_OFF]
    yield from capped([prefix + difference_words(each) for each in later], most=FEW_LINES)
    if found.verdict is Likeness.ROUND_OFF and found.reason is Reason.NUMBERS:
        yield f"{prefix}It begins in the last digits, and nowhere jumps"
    if found.size:
        yield "A difference is given relative to the field's largest value"
    if found.identical_fields:
        yield f"Identical: {plural(found.identical_fields, 'field')}"
    if found.left_aside:
        yield f"Left aside, such as timings and unknown formats: {first_few(found.left_aside, 6)}"
