"""A claim about some rows, and the fewest words that tell those rows from the others."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from breakline.engine.answers.answer import Answer
from breakline.model.boundaries import Row, Value
from breakline.report.words.wording import MOST_LINES, shown

_MOST_VALUES, _MOST_ROWS_NAMED = 4, 3
Scope = dict[str, list[Value]]


class Claim(NamedTuple):
    words: str
    rows: Sequence[Row] = ()  # Without any it is about the study as a whole.
    message: str = ""  # These are the program's own words.
    is_incomplete: bool = False  # Its words say so.
    names_a_pass: bool = False  # Its rows are then named first, or they would seem to be those that pass.


def scope_of(answer: Answer, chosen: Sequence[Row]) -> Scope | None:
    """Return the values that set the chosen rows apart from the others that ran, if a short list does."""
    axes = [axis for axis in answer.matrix.row_axes if all(axis in row for row in chosen)]
    keys = {tuple(row[axis] for axis in axes) for row in chosen}
    others = [row for row in answer.measured_rows if tuple(row[axis] for axis in axes) not in keys]
    scope = {axis: list(dict.fromkeys(row[axis] for row in chosen)) for axis in axes}

    def excludes_others(trial: Scope) -> bool:
        sets = {axis: set(values) for axis, values in trial.items()}
        return not any(all(row[axis] in values for axis, values in sets.items()) for row in others)

    if not excludes_others(scope):
        return None
    described = {key.partition("=")[0].strip() for key in answer.matrix.study.describe}

    def worth(axis: str) -> tuple[bool, bool, bool, int]:
        names_rows = axis in answer.matrix.naming_axes
        return len(scope[axis]) <= _MOST_VALUES, axis in described, names_rows, -axes.index(axis)

    for axis in sorted(axes, key=worth):
        if excludes_others(shorter := {name: values for name, values in scope.items() if name != axis}):
            scope = shorter
    return scope if all(len(values) <= _MOST_VALUES for values in scope.values()) else None


def name_of(answer: Answer, name: str) -> str:
    return answer.matrix.study.describe.get(name, name)


def scope_words(answer: Answer, scope: Scope, joint: str = " and ") -> str:
    phrases = {
        key.replace(" =", "=").replace("= ", "="): words
        for key, words in answer.matrix.study.describe.items()
    }

    def words(axis: str, values: list[Value]) -> str:
        if all(f"{axis}={value}" in phrases for value in values):
            return " or ".join(phrases[f"{axis}={value}"] for value in values)
        return f"{name_of(answer, axis)}={' or '.join(map(shown, values))}"

    return joint.join(words(axis, values) for axis, values in scope.items())


def _scoped(answer: Answer, claim: Claim) -> list[str]:
    words, rows = claim.words, claim.rows
    scope = scope_of(answer, rows) if rows else {}
    if scope is None:
        names = [answer.prefix(row).removesuffix(": ") for row in rows[:_MOST_ROWS_NAMED]]
        if len(rows) > _MOST_ROWS_NAMED:
            return [f"{words}, in {len(rows):,} rows such as {names[0]}"]
        return [f"{words}, with {name}" for name in names]
    if not (where := scope_words(answer, scope)):
        return [words]
    return [f"with {where}, {words}" if claim.names_a_pass else f"{words}, with {where}"]


def sentences_of(answer: Answer, claims: Iterable[Claim]) -> Iterator[tuple[str, Claim]]:
    """Yield the sentences of each claim. Claims that differ only in their rows become one."""
    alike: dict[Claim, list[Row]] = {}
    for claim in claims:
        alike.setdefault(claim._replace(rows=()), []).extend(claim.rows)
    for claim, rows in alike.items():
        for words in _scoped(answer, claim._replace(rows=rows)):
            yield f"{words}: {claim.message}" if claim.message else words, claim


def by_rows(answer: Answer, texts: Iterable[tuple[Row, str]]) -> list[str]:
    """Put before each text the rows for which it holds. Rows with the same text share a line."""
    every_row = "every row" if len(answer.measured_rows) == len(answer.matrix.rows) else "every row that ran"
    alike, lines = dict[str, list[Row]](), list[str]()
    for row, words in texts:
        alike.setdefault(words, []).append(row)
    for words, rows in alike.items():
        scope = scope_of(answer, rows) if 1 < len(rows) <= 200 and len(lines) < MOST_LINES else None
        if scope is None:
            lines += [answer.prefix(row) + words for row in rows]
        else:
            lines.append(f"{scope_words(answer, scope, ', ') or every_row}: {words}")
    return lines
