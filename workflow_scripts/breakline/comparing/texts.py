"""Reads the fields of a text: tables against the step, snapshots such as dumps of particles, and results."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, islice, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from breakline.comparing.fields import NAMES_A_STEP, NAMES_AN_ID, Field, Step, as_steps
from breakline.comparing.names import OF_THE_LAYOUT
from breakline.units import PRINTED_NUMBER, without_fortran

_NUMBER = re.compile(rf"{PRINTED_NUMBER}|(?i:[-+]?(?:nan|inf(?:inity)?))")
_WITH_A_SUFFIX = re.compile(rf"(?=.*[.%])({PRINTED_NUMBER})(%?|[^\W\d_][^\d.]*)\.?")  # as in 3.1eV and 97%
_OVERFLOW = re.compile(r"(?<=[=:]) *\*{3,}(?= |$)")  # Fortran prints stars for a number that is too wide.
_WHOLE = re.compile(r"[-+]?\d{1,18}")
_SEPARATORS = re.compile(r"""[\s,;=:|()\[\]{}"#]+""")
_BETWEEN_NAMES = re.compile(r"\s*[,;|\t]\s*|\s\s+")  # A column's name may hold single spaces.
_BRACKETED_UNIT = re.compile(r"\[.*?\]|\(.*?\)")
_EMPTY_CELL = re.compile(r"(?i)(?<=[,;\t]) *(?:n/?a|null|none) *(?=[,;\t]|$)|(?<=[,;])(?=[,;])|(?<=,)$")
_COMMA_CELL = re.compile(r"(?i) *(?:[-+]?\d+(?:,\d+)?(?:e[-+]?\d+)?|[a-z/]*) *")
_DATE = re.compile(  # These are the forms of ctime and date, of ISO, with slashes, and of a time of day.
    r"[A-Z][a-z]{2},? +(\d+ )?[A-Z][a-z]{2} [\d :]{8,}([A-Z]+ )*\d*|\d{4}[-/]\d\d[-/]\d\d[T ]?"
    r"|\d\d?/\d\d?/\d{4}|\d\d?:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d:?\d\d)?"
)
_A_STEP = re.compile(r"(?i)\b(?:time)?(?:step|iteration|cycle)\W+(\d+)")  # This heads a snapshot.
_UNIT_OF_COST = re.compile(r"(?i)[mu]?s|sec(ond)?s?|[kmg]i?b|\S*[^m]/s")  # It follows a timing or a size.
_GOOD = "success(?:ful)?|succeeded|pass(?:ed)?|converged|ok|correct|valid"
_VERDICT = re.compile(
    rf"(?i)\b(?:(?P<bad>(?:not |un|in)(?:{_GOOD})|fail(?:ed|ure)?|diverged|wrong|(?-i:ERROR))|{_GOOD})\b"
)
_WORD = re.compile(r"[^\W\d]+")
_MOST_HEADINGS = 12  # A text with more kinds of line beside its tables is a log, whatever its name.
_CANCELLED = 1e-6  # A column that stays below this share of its neighbours is a sum that cancels.


class Line(NamedTuple):
    words: tuple[str, ...]  # A "#" stands for each number.
    numbers: list[str]
    text: str


class Said(NamedTuple):
    word: str
    is_bad: bool


class Text(NamedTuple):
    fields: list[Field]
    results: list[Field]  # These are numbers in sentences, which belong to no step.
    lines: list[Line]


def _number_in(token: str) -> str | None:
    """Return the number that a token spells, less its unit. One that is a timing or a size stays a word."""
    if _NUMBER.fullmatch(token):
        return without_fortran(token)
    found = _WITH_A_SUFFIX.fullmatch(token)
    return without_fortran(found[1]) if found and not _UNIT_OF_COST.fullmatch(found[2]) else None


def _line(text: str) -> Line:
    filled = _OVERFLOW.sub(" nan", text)
    if _NUMBER.match(text):
        cells = re.split("[;\t]", text)
        has_decimal_commas = len(cells) > 1 and all(map(_COMMA_CELL.fullmatch, cells))
        filled = _EMPTY_CELL.sub("nan", text.replace(",", ".") if has_decimal_commas else text)
    tokens = [each for each in _SEPARATORS.split(_DATE.sub("", filled)) if each]
    numbers = list(map(_number_in, tokens))
    words = tuple("#" if number else each for each, number in zip(tokens, numbers, strict=True))
    return Line(words, list(filter(None, numbers)), text)


def _is_a_row(line: Line) -> bool:
    """A row may have a label, such as an element's symbol."""
    others = [word for word in line.words if word != "#"]
    return len(others) < min(len(line.numbers), 3) and not any(map(NAMES_A_STEP.fullmatch, others))


def _last_digit(text: str) -> float:
    mantissa, _, exponent = text.lower().partition("e")
    return 10.0 ** (int(exponent or 0) - len(mantissa.partition(".")[2]))


def _column(name: str, texts: Sequence[str]) -> Field:
    if all(map(_WHOLE.fullmatch, texts)):
        return Field(name, np.array(list(map(int, texts))), is_column=True)
    data = np.array(list(map(float, texts)))
    # A format such as %g drops zeros at the end, so the longest of the large numbers shows the digits.
    decades = np.floor(np.log10(np.nan_to_num(np.abs(data), posinf=0)))
    large = [texts[at] for at in np.flatnonzero(np.isfinite(data) & (decades == decades.max()))[:200]]
    digits = [_last_digit(text) for text in large if not text.endswith(".0") and float(text)]
    return Field(name, data, last_digit=min(digits, default=0), is_column=True)


def _columns(names: Sequence[str], rows: Sequence[Line]) -> list[Field]:
    counts, fields = Counter[str](), []
    for name, texts in zip(names, zip(*(row.numbers for row in rows), strict=True), strict=True):
        counts[name] += 1
        fields.append(_column(name if counts[name] == 1 else f"{name} {counts[name]}", texts))
    reals = [each for each in fields if each.data.dtype.kind == "f"]
    sizes = [float(np.nan_to_num(np.abs(each.data), posinf=0).max()) for each in reals]
    for size, each in zip(sizes, reals, strict=True):
        if size < _CANCELLED * max(sizes) and len(set(np.sign(each.data))) > 1:
            each.least_scale = max(sizes)
    return fields


def _heading(above: Sequence[Line], row: Line) -> list[str]:
    """Return the names of a row's numbers, if the line above has them."""
    # A second line with as many cells as the first holds the units.
    has_units = len(above) > 1 and any(
        above[-2].text.count(mark) == above[-1].text.count(mark) == row.text.count(mark) > 0 for mark in ",;"
    )
    text = above[-1 - has_units].text.strip("# \t") if above else ""
    names = [each.strip('"') or "index" for each in _BETWEEN_NAMES.split(text)]
    if len(names) != len(row.words):
        names = list(_line(_BRACKETED_UNIT.sub("", text)).words[-len(row.words) :])
    if not text or len(names) != len(row.words) or any(map(_NUMBER.fullmatch, names)) or "#" in names:
        return []
    return [name for name, word in zip(names, row.words, strict=True) if word == "#"]


def _numbered(row: Line) -> list[str]:
    return [f"column {number + 1}" for number in range(len(row.numbers))]


def _labels(line: Line) -> list[str]:
    """Name each number after the words before it, and its unit of cost or the ranks that it counts."""
    parts, names = [each.split() for each in " ".join(line.words).split("#")], list[str]()
    for before, after in pairwise(parts):
        has_unit = len(after) > (after is not parts[-1]) and _UNIT_OF_COST.fullmatch(after[0])
        unit = f" (in {after.pop(0)})" if has_unit else ""
        own = after[:2] if after is parts[-1] else after[:-1][:2]
        counted = [word for word in own if OF_THE_LAYOUT.fullmatch(word)]
        names.append((" ".join(before[-3:] + counted) or "value") + unit)
    return names


def _against_steps(fields: list[Field], *, needs_a_name: bool = True) -> list[Field]:
    """Return the other columns if one counts the steps. Several rows of one step form a snapshot."""
    words = {each.name: _BRACKETED_UNIT.sub("", each.name).strip().rpartition(" ")[2] for each in fields}
    named = [each for each in fields if NAMES_A_STEP.fullmatch(words[each.name])]
    unnamed = [] if needs_a_name or len(set(fields[0].data)) < 2 else fields[:1]
    # Steps may begin again, as after an equilibration.
    rising = [each for each in named or unnamed if np.sum(np.diff(each.data) < 0) <= len(each.data) // 10]
    if not rising:
        return []
    counter = min(rising, key=lambda each: each.data.dtype.kind != "i")
    labels = as_steps(words[counter.name], counter.data)
    others = [each for each in fields if each is not counter]
    steps, counts = np.unique(labels, return_counts=True)
    is_even = counts.min() == counts.max() > 1 and np.all(np.diff(labels) >= 0)
    for each in others:
        each.steps = steps if is_even else labels
        each.data = each.data.reshape(len(steps), -1) if is_even else each.data
    return _snapshot(others, None) if is_even else others


def _snapshot(fields: list[Field], step: Step) -> list[Field]:
    numbered = [each for each in fields[:1] if each.data.dtype.kind == "i" and len(fields) > 1]
    numbered = [each for each in numbered if len(np.unique(each.data)) == each.data.shape[-1] > 1]
    ids = [each for each in fields if NAMES_AN_ID.fullmatch(each.name)] or numbered
    for each in fields:
        each.step, each.ids = step, ids[0].data if ids else None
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
    """Yield the fields of the tables. Of a log take only those with steps, since others hold timings."""
    step, headings, histories = None, dict[int, list[str]](), defaultdict[tuple[str, ...], list[Line]](list)
    counts = Counter[Step]()
    for above, rows in _blocks(lines):
        first, heading = rows[0], _heading(above, rows[0])
        if stated := _A_STEP.findall(" ".join(each.text for each in above)):
            step = int(stated[-1])
        # A warning may interrupt a table.
        names = headings[len(first.numbers)] = heading or headings.get(len(first.numbers), _numbered(first))
        fields = _columns(names, rows)
        if _against_steps(fields):
            histories[tuple(names)] += rows
            step = int(first.numbers[0]) if len(rows) == 1 and first.numbers[0].isdigit() else None
        elif is_data:
            counts[step] += 1
            if step is None and counts[step] > 1:
                for each in fields:
                    each.name += f" of table {counts[step]}"
            yield from _snapshot(fields, step)
        elif heading and len(rows) == 1 and step is not None:  # GROMACS prints its energies below the step.
            history = histories["step", *names]
            if not history or history[-1].numbers[0] != str(step):
                history.append(first._replace(numbers=[str(step), *first.numbers]))
        elif len(rows) > 2 and first.words[0] == "#" and first.numbers[0].isdigit():
            yield from _against_steps(fields, needs_a_name=False)
    for own, rows in histories.items():
        yield from _against_steps(_columns(own, rows)) or _columns(own, rows)


def _of_sentences(lines: Sequence[Line]) -> tuple[list[Field], list[Field]]:
    """Return the fields of lines such as `step 10 energy=1.5`, and the numbers of the other lines."""
    by_words = defaultdict[tuple[str, ...], list[Line]](list)
    for line in (each for each in lines if each.numbers and not _is_a_row(each)):
        by_words[line.words].append(line)
    histories, results = list[Field](), list[Field]()
    for rows in by_words.values():
        fields = _columns(_labels(rows[0]), rows)
        found = _against_steps(fields, needs_a_name=len(rows) < 3) if len(rows) > 1 else []
        histories += found
        results += [] if found else fields
    return histories, results


def read_text(text: str, *, is_log: bool) -> Text:
    lines = [_line(each) for each in text.splitlines() if each.strip()]
    bare = [each for each in lines if not each.text.startswith(("#", "@"))]  # These are no comments.
    prose = [each.words for each in bare if not _is_a_row(each)]
    is_data = not is_log and len(prose) <= len(bare) / 2 and len(set(prose)) <= _MOST_HEADINGS
    histories, results = _of_sentences(bare)
    fields = [*_of_tables(lines, is_data=is_data), *([] if is_data else histories)]
    return Text(fields, results if fields else [*results, *_of_tables(lines, is_data=True)], bare)


def verdicts_in(text: Text) -> dict[str, Said]:
    """Return the worst that lines such as `Test 3: PASSED` say, by the words before it, or else after it.

    Of a solver's lines the last counts, since it says "not converged" until it has.
    """
    last = dict[tuple[str, str | int], Said]()
    for match in filter(None, (_VERDICT.search(each.text) for each in text.lines)):
        before, after = match.string[: match.start()], match.string[match.end() :]
        label = " ".join(_WORD.findall(before) or _WORD.findall(after)[:1]) or "the verdict"
        occasion = before if "converged" in match[0].lower() else len(last)
        last[label, occasion] = Said(match[0], bool(match["bad"]))
    worst_last = sorted(last.items(), key=lambda item: item[1].is_bad)
    return {label: said for (label, _), said in worst_last}


def read_large_table(path: Path) -> list[Field]:
    """The first lines give the names and the digits, and pandas reads the numbers."""
    import pandas as pd

    with path.open(encoding="utf-8-sig", errors="replace") as file:
        above, rows = next(_blocks([_line(each.strip()) for each in islice(file, 1000)]), ([], []))
    if len(above) + len(rows) < 1000:
        raise ValueError("so large a text is read only if it is one table")
    fields = _columns(_heading(above, rows[0]) or _numbered(rows[0]), rows)
    separator = next((each for each in ";," if each in rows[0].text), r"\s+")
    decimal = "," if separator == ";" and any("," in each.text for each in rows) else "."
    table = pd.read_csv(path, sep=separator, decimal=decimal, header=None, skiprows=len(above), comment="#")
    for each, (_, column) in zip(fields, table.select_dtypes("number").items(), strict=True):
        each.data = column.to_numpy()
    return _against_steps(fields) or _snapshot(fields, None)
