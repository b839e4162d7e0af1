"""Cures and smaller cases in words."""

from collections.abc import Iterator, Mapping

from breakline.engine.answers.answer import Answer
from breakline.model.findings import Cures, Workaround
from breakline.report.words.wording import case_words, listed
from breakline.study.catalogue import catalogue, is_of_the_shape, shell_lines
from breakline.units import format_seconds, plural

_NOTABLE = 1.15  # A smaller factor is within the noise of two runs.
_TIMER_NOISE = 0.1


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
    if not found.unhelpful:
        return "no setting could be tried"
    return f"none of the {plural(len(found.unhelpful), 'setting')} tried helps"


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
