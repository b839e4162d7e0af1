"""Where a crash happens, and what tools saw on the failing side."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from breakline.engine.answers.answer import Answer
from breakline.engine.probes.origins import distinct_origins
from breakline.model.outcomes import Outcome
from breakline.model.records import StackGroup
from breakline.model.tools import Explanation, Origin, Tool
from breakline.report.words.wording import capped, case_words
from breakline.store.measured import Measured
from breakline.text import first_few
from breakline.trial.watch.stacks import called_from, name_ranks, summarise
from breakline.units import plural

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


def origin_words(origin: Origin) -> str:
    words = (
        f"{origin.file}:{origin.line}: {origin.message}"
        if origin.line
        else f"{origin.file}: {origin.message}"
    )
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


def _places(answer: Answer, found: Sequence[Explanation]) -> str:
    more = f", and {len(found) - 1} more" if len(found) > 1 else ""
    return answer.prefix(found[0].values).removesuffix(": ") + more


def explanation_lines(answer: Answer, found: Sequence[Explanation]) -> Iterator[str]:
    """A line of source follows its origin."""
    origins = distinct_origins(found)
    for number, origin in enumerate(origins[:_MOST_ORIGINS]):
        row = (
            answer.prefix({axis: origin.fails_at[axis] for axis in answer.matrix.row_axes})
            if len(found) > 1
            else ""
        )
        yield f"{'Also' if number else 'Origin'}: {row}{origin_words(origin)}"
        if origin.source:
            yield f"    {origin.source}"
    if len(origins) > _MOST_ORIGINS:
        yield f"... and {len(origins) - _MOST_ORIGINS} more in findings.json"
    remarks: dict[str, list[Explanation]] = {}
    for each in found:
        for remark in _remarks(each):
            remarks.setdefault(remark, []).append(each)
    yield from capped(
        [
            remark if len(own) == len(found) else f"{remark} (at {_places(answer, own)})"
            for remark, own in remarks.items()
        ]
    )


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
