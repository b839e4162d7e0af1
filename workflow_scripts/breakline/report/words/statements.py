"""A finding on its way into a sentence. What later steps must know of it is kept beside its words."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from breakline.engine.answers.answer import Answer
from breakline.model.boundaries import Row
from breakline.report.words.scopes import scope_of, scope_words

_MOST_ROWS_NAMED = 3


@dataclass(frozen=True)
class Statement:
    words: str
    message: str = ""  # the program's own, in quotes
    ends_with_passes: bool = False  # so that a scope after it would seem to speak of those
    says_incomplete: bool = False
    counts_strays: bool = False

    def __str__(self) -> str:
        return f"{self.words}: {self.message}" if self.message else self.words


def scoped(answer: Answer, statement: Statement, rows: Sequence[Row]) -> list[Statement]:
    """With the rows for which it holds."""
    words, scope = statement.words, scope_of(answer, rows)
    if scope is None:
        names = [answer.prefix(row).removesuffix(": ") for row in rows[: _MOST_ROWS_NAMED + 1]]
        if len(rows) > _MOST_ROWS_NAMED:
            return [replace(statement, words=f"{words}, in {len(rows):,} rows such as {names[0]}")]
        return [replace(statement, words=f"{words}, with {name}") for name in names]
    if not scope:
        return [statement]
    where = f"with {scope_words(answer, scope)}"
    return [
        replace(statement, words=f"{where}, {words}" if statement.ends_with_passes else f"{words}, {where}")
    ]
