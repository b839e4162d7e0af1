"""The thresholds as a table for people, and that table in Markdown and LaTeX."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from breakline.files import write_text
from breakline.model.boundaries import Status, Threshold
from breakline.report.markup import as_markdown, latex, markdown
from breakline.report.study_results import StudyResults
from breakline.report.words.provenance import stack_words
from breakline.report.words.wording import value_words

# Under the heading "Fails at", these values would pass for a sharp boundary.
_QUALIFIED = {Status.BAND: "by chance", Status.IRREGULAR: "among others", Status.INCOMPLETE: "so far"}
_STATUS = {Status.BAND: "band: by chance", Status.ALL_PASS: "all pass", Status.ALL_FAIL: "all fail"}
_LONG_FROM = 40  # lines that no longer fit a page
_COLUMN_CHARACTERS, _LINE_CHARACTERS = 24, 100


Table = list[list[str]]  # Its first line has the headings.


def failing_words(line: Threshold) -> str:
    fails = value_words(line.fails_at)
    return f"{fails} ({_QUALIFIED[line.status]})" if fails and line.status in _QUALIFIED else fails


def threshold_table(results: StudyResults, thresholds: Sequence[Threshold]) -> Table:
    along = {results.title(line.axis) for line in thresholds}
    ending = f" {min(along)}" if len(along) == 1 else ""
    axes = [axis for axis in results.matrix.naming_axes if any(axis in line.row for line in thresholds)]
    columns = [
        [results.title(axis), *(value_words(line.row.get(axis)) for line in thresholds)] for axis in axes
    ]
    cells: dict[str, Callable[[Threshold], str]] = {
        "Along": lambda line: "" if ending else results.title(line.axis),
        "Status": lambda line: _STATUS.get(line.status, line.status),
        f"Passes at{ending}": lambda line: value_words(line.passes_at),
        f"Fails at{ending}": failing_words,
        "Fails when": lambda line: line.fails_when,
        "Outcome": lambda line: line.outcome or "",
        "Trials": lambda line: str(line.trials),
        "Fidelity": lambda line: line.fidelity.strip("/"),
    }
    columns += [
        [heading, *map(cell, thresholds)] for heading, cell in cells.items() if any(map(cell, thresholds))
    ]
    return list(map(list, zip(*columns, strict=True))) or [[]]


def _latex_columns(table: Table) -> str:
    """Let long text wrap in a share of the line that the other columns leave."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    long = [width for width in widths if width > _COLUMN_CHARACTERS]
    left = _LINE_CHARACTERS - sum(width + 3 for width in widths if width <= _COLUMN_CHARACTERS)
    share = max(left / max(len(long), 1), 15) / _LINE_CHARACTERS
    return "".join(rf"p{{{share:.2f}\linewidth}}" if width > _COLUMN_CHARACTERS else "l" for width in widths)


def as_latex(table: Table, remark: str) -> str:
    # The empty group keeps a cell that starts with [ or * from being read as an option of the line before.
    header, *lines = (re.sub(r"^(?=[\[*])", "{}", " & ".join(map(latex, line))) + r" \\" for line in table)
    is_long = len(lines) >= _LONG_FROM
    kind, packages = ("longtable", "booktabs,longtable") if is_long else ("tabular", "booktabs")
    opening = [
        f"% {latex(remark)}",
        rf"% Needs \usepackage{{{packages}}}.",
        rf"\begin{{{kind}}}{{{_latex_columns(table)}}}",
    ]
    head = [r"\toprule", header, "\\midrule\n\\endhead" if is_long else r"\midrule"]
    return "\n".join([*opening, *head, *lines, r"\bottomrule", rf"\end{{{kind}}}", ""])


def write_threshold_tables(results: StudyResults, folder: Path) -> None:
    table = threshold_table(results, results.thresholds)
    stack = stack_words(results.stack) or "none"
    remark = f"Thresholds of {results.matrix.title}. Stack: {stack}."
    write_text(folder / "thresholds.md", f"{markdown(remark)}\n\n{as_markdown(table)}")
    write_text(folder / "thresholds.tex", as_latex(table, remark))
