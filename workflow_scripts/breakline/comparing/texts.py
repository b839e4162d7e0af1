"""Reads the fields of a text: tables against the step, snapshots such as dumps of particles, and results."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from breakline.comparing.fields import NAMES_A_STEP, NAMES_AN_ID, Field

_NUMBER = re.compile(r"(?i)[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[ed][-+]?\d+)?|nan|inf(?:inity)?)")
_SEPARATORS = re.compile(r"""[\s,;=:|()\[\]{}"]+""")
_DATE = re.compile(r"\d{4}-\d\d-\d\d[T ]?|\d\d?:\d\d:\d\d(\.\d+)?")
_A_STEP = re.compile(r"(?i)\b(?:time)?(?:step|iteration|cycle)\W+(\d+)")
_MOSTLY = 0.6  # A text with this share of lines in tables holds data. Any other is a log.
_CANCELLED = 1e-6  # A column that stays below this share of its neighbours is a sum that cancels.


class Line(NamedTuple):
    words: tuple[str, ...]  # A "#" stands for each number.
    numbers: list[str]
    text: str


def _line(text: str) -> Line:
    tokens = [each for each in _SEPARATORS.split(_DATE.sub("", text).replace("#", " ")) if each]
    are_numbers = list(map(_NUMBER.fullmatch, tokens))
    words = tuple("#" if is_number else each for each, is_number in zip(tokens, are_numbers, strict=True))
    return Line(words, [each[0] for each in are_numbers if each], text)


def _is_a_row(line: Line) -> bool:
    """A row may have a label, such as an element's symbol."""
    others = [word for word in line.words if word != "#"]
    return (
        len(line.numbers) > len(others) and len(others) <= 2 and not any(map(NAMES_A_STEP.fullmatch, others))
    )


def _last_digit(text: str) -> float:
    mantissa, _, exponent = re.sub("[EDd]", "e", text).partition("e")
    return 10.0 ** (int(exponent or 0) - len(mantissa.partition(".")[2]))


def _column(name: str, texts: Sequence[str]) -> Field:
    if all(re.fullmatch(r"[-+]?\d{1,18}", text) for text in texts):
        return Field(name, np.array(list(map(int, texts))))
    data = np.array([float(text.lower().replace("d", "e")) for text in texts])
    # A format such as %g drops zeros at the end, so the longest of the large numbers shows the digits.
    sizes = np.nan_to_num(np.abs(data), posinf=0)
    large = np.flatnonzero(
        np.isfinite(data) & (sizes >= 10 ** np.floor(np.log10(sizes.max() or 1)) * bool(sizes.max()))
    )
    return Field(name, data, last_digit=min((_last_digit(texts[at]) for at in large[:200]), default=0))


def _columns(names: Sequence[str], rows: Sequence[Line]) -> list[Field]:
    counts, fields = Counter[str](), []
    for name, texts in zip(names, zip(*(row.numbers for row in rows), strict=True), strict=True):
        counts[name] += 1
        fields.append(_column(name if counts[name] == 1 else f"{name} {counts[name]}", texts))
    sizes = [float(np.nan_to_num(np.abs(each.data), posinf=0).max()) for each in fields]
    usual = [size for size, each in zip(sizes, fields, strict=True) if each.data.dtype.kind == "f"]
    for size, each in zip(sizes, fields, strict=True):
        if size < _CANCELLED * max(usual, default=0) and (size < 1e-9 or len(set(np.sign(each.data))) > 1):
            each.least_scale = max(usual)
    return fields


def _heading(above: Sequence[Line], row: Line) -> list[str]:
    words = list(above[-1].words) if above else []
    if len(words) < len(row.words) or "#" in words[-len(row.words) :]:
        return [f"column {number}" for number in range(1, len(row.numbers) + 1)]
    return [name for name, word in zip(words[-len(row.words) :], row.words, strict=True) if word == "#"]


def _labels(line: Line) -> list[str]:
    """Name each number after the words before it."""
    between = " ".join(line.words).split("#")[:-1]
    return [" ".join(words.split()[-3:]) or "value" for words in between]


def _against_steps(fields: list[Field], *, needs_a_name: bool) -> list[Field] | None:
    """Return the other columns if one counts the steps. Several rows of one step form a snapshot."""
    named = [each for each in fields if NAMES_A_STEP.fullmatch(each.name.rpartition(" ")[2])]
    rising = [
        each for each in named or ([] if needs_a_name else fields[:1]) if np.all(np.diff(each.data) >= 0)
    ]
    if not rising or (not named and len(np.unique(rising[0].data)) < 2):
        return None
    counter = min(rising, key=lambda each: each.data.dtype.kind != "i")
    steps, counts = np.unique(counter.data, return_counts=True)
    others = [each for each in fields if each is not counter]
    is_even = counts.min() == counts.max() > 1
    ids = next((each.data for each in others if NAMES_AN_ID.fullmatch(each.name)), None)
    order = np.lexsort((ids, counter.data)) if is_even and ids is not None else slice(None)
    has_converged = any(abs(each.data[-1]) < 1e-4 * abs(each.data[0]) for each in others)
    for each in others:
        each.data = each.data[order].reshape(len(steps), -1) if is_even else each.data
        each.steps, each.may_end_sooner = steps if is_even else counter.data, has_converged
    return others


def _snapshot(fields: list[Field], step: float | None) -> list[Field]:
    first = fields[0].data
    is_numbered = first.dtype.kind == "i" and len(np.unique(first)) == len(first) > 1 and len(fields) > 1
    ids = next(
        (each.data for each in fields if NAMES_AN_ID.fullmatch(each.name)), first if is_numbered else None
    )
    for each in fields:
        each.step, each.ids = step, ids
    return fields


def _blocks(lines: Sequence[Line]) -> Iterator[tuple[list[Line], list[Line]]]:
    """Yield the lines above each table, and its rows."""
    above: list[Line] = []
    for width, group in groupby(lines, lambda line: _is_a_row(line) and (len(line.words), len(line.numbers))):
        rows = list(group)
        if width and (len(rows) > 1 or len(rows[0].numbers) > 1 or len(lines) == 1):
            yield above, rows
            above = []
        else:
            above += rows


def _of_tables(lines: Sequence[Line], *, is_data: bool) -> Iterator[Field]:
    """In a log only tables against the step count, since the others mostly hold timings."""
    step, headings, histories = None, dict[int, list[str]](), defaultdict[tuple[str, ...], list[Line]](list)
    for number, (above, rows) in enumerate(_blocks(lines)):
        if steps := _A_STEP.findall(" ".join(each.text for each in above)):
            step = float(steps[-1])
        names = _heading(above, rows[0])
        # A warning may interrupt a table.
        names = headings[len(names)] = headings.get(len(names), names) if names[0] == "column 1" else names
        if (
            any(map(NAMES_A_STEP.fullmatch, names))
            and _against_steps(_columns(names, rows), needs_a_name=True) is not None
        ):
            histories[tuple(names)] += rows
        elif is_data:
            fields = _snapshot(_columns(names, rows), step)
            for each in fields if step is None and number else ():
                each.name = f"{each.name} of table {number + 1}"
            yield from fields
        elif len(rows) > 2 and rows[0].words[0] == "#" and rows[0].numbers[0].isdigit():
            yield from _against_steps(_columns(names, rows), needs_a_name=False) or ()
    for heading, rows in histories.items():
        fields = _columns(heading, rows)
        yield from _against_steps(fields, needs_a_name=True) or _in_order(fields)


def _in_order(fields: list[Field]) -> list[Field]:
    """Where the steps begin again, the rows are counted in their place."""
    for each in fields:
        each.steps = np.arange(len(each.data)).astype(float)
    return fields


def _of_sentences(lines: Sequence[Line]) -> tuple[list[Field], list[Field]]:
    """Return those of lines such as `step 10 energy=1.5`, and the real numbers of the other lines."""
    by_words = defaultdict[tuple[str, ...], list[Line]](list)
    for line in (each for each in lines if each.numbers and not _is_a_row(each)):
        by_words[line.words].append(line)
    histories, results = list[Field](), list[Field]()
    for words, rows in by_words.items():
        fields = _columns(_labels(rows[0]), rows)
        if len(rows) > 1 and (found := _against_steps(fields, needs_a_name=len(rows) < 3)):
            histories += found
            continue
        for each in fields:
            each.name = (
                " ".join(words).replace(" #", "")
                if len(fields) == 1
                else f"{each.name} in `{' '.join(words)}`"
            )
        results += fields
    return histories, results


def fields_of_text(text: str, *, is_log: bool) -> tuple[list[Field], list[Field]]:
    """Return the fields, and the single results, which count only if a run has nothing else."""
    lines = [_line(each) for each in text.splitlines() if each.strip()]
    in_tables = sum(map(_is_a_row, lines))
    is_data = not is_log and in_tables >= _MOSTLY * len(lines)
    histories, results = _of_sentences(lines)
    if is_data:
        return list(_of_tables(lines, is_data=True)), results
    fields = [*_of_tables(lines, is_data=False), *histories]
    return fields, results + ([] if fields else list(_of_tables(lines, is_data=True)))
