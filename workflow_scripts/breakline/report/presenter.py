"""Claims about rows, and the interface through which each kind of inquiry makes them."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from pkgutil import resolve_name
from typing import Any, Generic, NamedTuple, TypeVar, cast

from breakline.engine.answers.answer import Answer
from breakline.kinds.inquiry import Inquiry
from breakline.model.boundaries import Row, Value
from breakline.model.outcomes import Outcome
from breakline.report.words.wording import MOST_LINES, case_words, excess_words, shown
from breakline.units import plural

_MOST_VALUES, _MOST_ROWS_NAMED = 4, 3
Scope = dict[str, list[Value]]
InquiryType = TypeVar("InquiryType", bound=Inquiry)
_HOMES = {"grid": "along_axes", "threshold": "along_axes", "reduce": "shrink"}  # Others have their own.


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
        shorter = {name: values for name, values in scope.items() if name != axis}
        if excludes_others(shorter):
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


class NamedFailure(NamedTuple):
    """This failing trial gets a bug report."""

    trial_id: str
    passing: Row | None  # These are the values of the case to show beside it.
    explanation: Sequence[str] = ()  # It stands in the place of the study's answer.
    where: str = ""  # The title ends with this.
    culprits: Sequence[str] = ()  # Of all the suspects, the report shows only these.


class Presenter(ABC, Generic[InquiryType]):
    figures: Sequence[str]  # These are functions in report/figures/.
    has_lanes = False  # Its thresholds lie along one axis, so figures of several studies can show them.

    def __init__(self, answer: Answer) -> None:
        self.answer, self.matrix = answer, answer.matrix
        self.inquiry = cast(InquiryType, answer.inquiry)

    @abstractmethod
    def claims(self) -> Iterator[Claim]:
        """Yield where trials failed. Without any claim, the failures are only counted."""

    def claims_without_failure(self, count: str) -> list[Claim]:
        """Return the answer where `count` says how many trials passed."""
        excesses = self.answer.findings.beyond_limits
        return [Claim(f"{count}, but {excess_words(self.answer, excesses[0])}" if excesses else count)]

    def caveats(self) -> Iterable[str]:
        """Return words for the end of the headline."""
        return ()

    def details(self) -> Iterable[str]:
        """Return lines for the summary and the page."""
        return ()

    def row_lines(self, told: Collection[str]) -> Iterator[str]:
        """Yield lines that take the place of the page's table in the summary, after the answers `told`."""
        observed = [each for row in self.answer.measured_rows for each in self.answer.store.observed(row)]
        if skips := [
            each for each in observed if each.outcome is Outcome.SKIPPED and not each.end.ended_early
        ]:
            example = f"{case_words(skips[-1].values)}: {skips[-1].diagnosis.cause}"
            yield f"Went round {plural(len(skips), 'skipped trial')}, such as {example}"

    def findings_fields(self) -> dict[str, object]:
        """Return this kind's own entries of findings.json."""
        return {}

    def files(self) -> dict[str, str]:
        """Return the text of further files for the study's results, by their names."""
        return {}

    def named_failures(self) -> list[NamedFailure] | None:
        """Return the failures that get a bug report, or None to have the cheapest of each kind picked."""
        return None


def presenter_of(answer: Answer) -> Presenter[Any]:
    kind = answer.matrix.kind
    home = f"breakline.report.presenters.{_HOMES.get(kind, kind)}"
    return resolve_name(f"{home}:{kind.title()}Presenter")(answer)
