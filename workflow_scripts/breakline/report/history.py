"""A study in other campaigns: for its figure, and for the page and the words of `breakline history`."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from breakline.analysis.machines import Parting, partings
from breakline.engine.answers.answer import Answer
from breakline.errors import UserError
from breakline.model.findings import Past
from breakline.report.markup import render
from breakline.report.study_results import StudyResults
from breakline.store.campaigns import thaw
from breakline.store.nights import Night
from breakline.store.store import Store
from breakline.text import as_float, first_few
from breakline.units import format_bytes

_MOST_COLUMNS, _MOST_CURVES, _MOST_DRAWN = 31, 12, 20
_WIDTH, _HEIGHT = 360, 44
_OF_A_MACHINE = ("cpu", "memory", "gpu", "gpu_memory", "driver", "cuda", "mpi", "hdf5", "kernel", "libc")
_OF_EVERY_TRIAL = ("seconds", "peak_memory")


class Curve(NamedTuple):
    title: str
    points: str  # These are those of an SVG polyline.
    bad: list[tuple[float, float]]
    course: str


def history_of(results: StudyResults, folder: Path) -> list[Past]:
    """Return the study in sibling campaigns, oldest first and up to this one, if that shows a threshold.

    Later campaigns are left out, so that running another never changes this one's figures.
    """
    if not results.across or not results.presenter.has_lanes or not results.answer.provenance.span:
        return []
    every = {}
    for sibling in (campaign / folder.name for campaign in folder.parents[1].iterdir()):
        with suppress(UserError, OSError):  # It lacks this study, or is no concern of this run.
            if set((matrix := thaw(sibling)).axes) == set(results.matrix.axes):
                answer = results.answer if sibling == folder else Answer(Store(matrix, sibling))
                if span := answer.provenance.span:
                    name, stack = sibling.parent.name, answer.provenance.stack
                    every[sibling] = Past(span[1], span[0], name, answer.thresholds, stack)
    history = sorted(past for past in every.values() if past <= every[folder])[-_MOST_DRAWN:]
    lines = (line for each in history for line in each.thresholds)
    has_failed = any(line.axis == results.across and line.fails_at is not None for line in lines)
    return history if history[1:] and has_failed else []


def link_to(night: Night) -> str:
    return quote(f"{night.campaign}/{night.study}/summary.txt")


def _is_bad(night: Night) -> bool:
    return bool(night.verdict) and not night.is_good


def _changes(before: Night, after: Night) -> list[str]:
    parts = (part for part in before.stack | after.stack if before.stack.get(part) != after.stack.get(part))
    return [f"{part}: {before.stack.get(part, 'none')} -> {after.stack.get(part, 'none')}" for part in parts]


def first_bad_words(nights: Sequence[Night]) -> str:
    """Speak of the latest stretch of bad nights, or else of where the study began to fail."""
    turns = [pair for pair in pairwise(nights) if _is_bad(pair[1]) and not _is_bad(pair[0])]
    turns = turns or [
        pair
        for pair in pairwise(nights)
        if pair[1].fails and pair[0].fails is False and pair[0].hosts == pair[1].hosts
    ]
    if not turns:
        return ""
    before, first = turns[-1]
    at = nights.index(first)
    while at > 1 and nights[at - 1].verdict == "inconclusive":  # These were the first signs of it.
        at -= 1
        before, first = nights[at - 1], nights[at]
    changed = first.changed or _changes(before, first)
    state = "still is" if _is_bad(nights[-1]) or (not first.verdict and nights[-1].fails) else "no longer is"
    if accepted := next((each for each in reversed(nights[at:]) if each.is_accepted), None):
        is_bad_again = any(map(_is_bad, nights[nights.index(accepted) + 1 :]))
        state = state if is_bad_again else f"was accepted as normal in {accepted.campaign}"
    then = f"Changed then: {first_few(changed, 6)}" if changed else "No change was seen in what it used"
    return f"first bad in {first.campaign}, and {state}. {then}"


def _machine(night: Night) -> dict[str, str]:
    return {part: night.stack[part] for part in _OF_A_MACHINE if part in night.stack}


def latest_by_machine(nights: Sequence[Night]) -> list[Night]:
    ran = (each for each in nights if each.fails is not None)
    return list({tuple(_machine(each).items()): each for each in ran}.values())


def _parting_words(found: Parting) -> str:
    if found.side:
        bad, good = (
            (found.failing[0], found.passing[-1])
            if found.side == "above"
            else (found.failing[-1], found.passing[0])
        )
        return f"{found.attribute} (fails at {bad} and {found.side}, passes at {good})"
    return (
        f"{found.attribute} (fails with {first_few(found.failing)}; passes with {first_few(found.passing)})"
    )


def machine_words(nights: Sequence[Night]) -> str:
    machines = latest_by_machine(nights)
    failing, passing = ([each for each in machines if each.fails is side] for side in (True, False))
    if not failing or not passing:
        return ""
    names = [first_few([each.campaign for each in side], 8) for side in (failing, passing)]
    opening = f"fails in {names[0]}; passes in {names[1]}"
    found = list(map(_parting_words, partings(list(map(_machine, failing)), list(map(_machine, passing)))))
    if len(found) > 1:
        return f"{opening}. Several attributes fit, so further machines must decide: {'; '.join(found)}"
    return f"{opening}. " + (f"What parts them is {found[0]}" if found else "No one attribute parts them")


def _curves(nights: Sequence[Night]) -> Iterator[Curve]:
    series = defaultdict[tuple[str, str], list[tuple[int, float, bool]]](list)
    units = {name: unit for night in nights for name, unit in night.units.items()}
    for at, night in enumerate(nights):
        for row, outcome, verdict, quantity, text in night.lines:
            # A run that failed has used less time and memory than the job needs.
            if quantity in _OF_EVERY_TRIAL and outcome != "pass":
                continue
            if (number := night.in_units(quantity, text, units)) is not None and abs(number) < 1e300:
                is_bad = verdict == "regressed" and quantity in (night.regressed_metrics or [quantity])
                series[quantity, row].append((at, number, is_bad))
    order = sorted(
        series, key=lambda key: (not any(bad for *_, bad in series[key]), key[0] in _OF_EVERY_TRIAL)
    )
    for key in [each for each in order if len(series[each]) > 1][:_MOST_CURVES]:
        numbers = [number for _, number, _ in series[key]]
        low, high = min(numbers), max(numbers)
        # A span of at least a fifth keeps noise from looking like a change.
        span = max(high - low, abs(high) / 5) or 1
        places = [
            (
                round(4 + (_WIDTH - 8) * at / (len(nights) - 1), 1),
                round(_HEIGHT / 2 - (_HEIGHT - 8) * (number - (low + high) / 2) / span, 1),
            )
            for at, number, _ in series[key]
        ]
        bad = [place for place, (*_, is_bad) in zip(places, series[key], strict=True) if is_bad]
        title = key[0] if key[1] == "the command" else f"{key[0]} at {key[1]}"
        ends = [series[key][0], series[key][-1]]
        course = " to ".join(
            f"{_amount(key[0], number, units)} in {nights[at].campaign}" for at, number, _ in ends
        )
        yield Curve(title, " ".join(f"{x},{y}" for x, y in places), bad, course)


def _amount(quantity: str, number: float, units: Mapping[str, str]) -> str:
    if quantity.endswith("_memory"):
        return format_bytes(number)
    digits = f"{number:.0f}" if number == round(number) and abs(number) < 1e18 else f"{number:.4g}"
    return f"{digits} {'s' if quantity == 'seconds' else units.get(quantity, '')}".strip()


def _cell(night: Night) -> dict[str, str]:
    """Show a threshold if there is one, and else the first metric."""
    numbers = [line for line in night.lines if line[3] and line[3] not in _OF_EVERY_TRIAL]
    *_, quantity, text = min(numbers, key=lambda line: not line[3].startswith("fails at"), default=("", ""))
    number = as_float(text)
    shown = (
        text
        if number is None or (text.isdigit() and quantity not in night.units)
        else _amount(quantity, number, night.units)
    )
    state = {True: "fails", False: "passes", None: "skipped"}[night.fails]
    words = [state] if night.fails or not night.verdict else []
    words += [night.verdict.replace("_", " "), "accepted" if night.is_accepted else ""]
    return {
        "state": ", ".join(filter(None, words)),
        "kind": "bad" if _is_bad(night) else state,
        "value": quantity and f"{quantity}={shown}",
        "link": link_to(night),
        "headline": "\n".join([f"{night.measured}: {night.headline}", *night.reasons]),
    }


def history_page(by_study: Mapping[str, Sequence[Night]], campaigns: Sequence[str]) -> str:
    shown, studies = campaigns[-_MOST_COLUMNS:], []
    for name, nights in by_study.items():
        machines = latest_by_machine(nights)
        studies.append(
            {
                "name": name,
                "cells": {each.campaign: _cell(each) for each in nights[-_MOST_COLUMNS:]},
                "findings": list(filter(None, (first_bad_words(nights), machine_words(nights)))),
                "curves": list(_curves(nights)),
                "attributes": [
                    part for part in _OF_A_MACHINE if len({each.stack.get(part) for each in machines}) > 1
                ],
                "machines": [(each, _cell(each)) for each in machines[-_MOST_COLUMNS:]]
                if len(machines) > 1
                else [],
            }
        )
    return render(
        "history.html", studies=studies, campaigns=shown[::-1], total=len(campaigns), size=(_WIDTH, _HEIGHT)
    )
