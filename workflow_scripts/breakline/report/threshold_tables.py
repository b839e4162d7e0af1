"""The thresholds as a table for people, and that table in Markdown and LaTeX."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from breakline.files import write_text
from breakline.model.boundaries import Status, Threshold
from breakline.report.markup import latex, markdown
from breakline.report.study_results import StudyResults
from breakline.report.words.wording import stack_words, value_words

# Under the heading "Fails at", these values would pass for a sharp boundary.
_QUALIFIED = {Status.BAND: "by chance", Status.IRREGULAR: "among others", Status.INCOMPLETE: "so far"}
_STATUS = {Status.BAND: "band: by chance", Status.ALL_PASS: "all pass", Status.ALL_FAIL: "all fail"}
_LONG_FROM = 40  # lines that no longer fit a page
_COLUMN_CHARACTERS, _LINE_CHARACTERS = 24, 100


@dataclass
class Table:
    header: list[str]
    lines: list[list[str]]


def failing_words(line: Threshold) -> str:
    fails = value_words(line.fails_at)
    return f"{fails} ({_QUALIFIED[line.status]})" if fails and line.status in _QUALIFIED else fails


def threshold_table(results: StudyResults, thresholds: Sequence[Threshold]) -> Table:
    along = list(dict.fromkeys(line.axis for line in thresholds))
    axes = [axis for axis in results.matrix.naming_axes if any(axis in line.row for line in thresholds)]

    def cells(line: Threshold) -> dict[str, str]:
        passes = value_words(line.passes_at)
        return {
            "Along": results.title(line.axis) if len(along) > 1 else "",
            "Status": _STATUS.get(line.status, line.status),
            "Passes at": passes,
            "Fails at": failing_words(line),
            "Fails when": line.fails_when,
            "Outcome": line.outcome or "",
            "Trials": str(line.trials),
            "Fidelity": line.fidelity.strip("/"),
        }

    found = [cells(line) for line in thresholds]
    used = [name for name in (found[0] if found else ()) if any(line[name] for line in found)]
    ending = f" {results.title(along[0])}" if len(along) == 1 else ""
    return Table(
        [*map(results.title, axes), *(name + ending if name.endswith(" at") else name for name in used)],
        [
            [
                *(value_words(line.row.get(axis)) for axis in axes),
                *(each[name] for name in used),
            ]
            for line, each in zip(thresholds, found, strict=True)
        ],
    )


def as_markdown(table: Table) -> str:
    header, *lines = ([markdown(cell) for cell in line] for line in (table.header, *table.lines))
    return "".join(f"| {' | '.join(line)} |\n" for line in (header, ["---"] * len(header), *lines))


def _latex_columns(table: Table) -> str:
    """Long text wraps in a share of the line that the other columns leave."""
    widths = [max(map(len, column)) for column in zip(table.header, *table.lines, strict=True)]
    long = [width for width in widths if width > _COLUMN_CHARACTERS]
    left = _LINE_CHARACTERS - sum(width + 3 for width in widths if width <= _COLUMN_CHARACTERS)
    share = max(left / max(len(long), 1), 15) / _LINE_CHARACTERS
    return "".join(rf"p{{{share:.2f}\linewidth}}" if width > _COLUMN_CHARACTERS else "l" for width in widths)


def as_latex(table: Table, remark: str) -> str:
    # The empty group keeps a cell that starts with [ or * from being read as an option of the line before.
    header, *lines = (" & ".join(map(latex, line)) + r" \\" for line in (table.header, *table.lines))
    lines = [f"{{}}{line}" if line.startswith(("[", "*")) else line for line in lines]
    long = len(lines) >= _LONG_FROM
    kind = "longtable" if long else "tabular"
    return "\n".join(
        [
            f"% {latex(remark)}",
            rf"% Needs \usepackage{{booktabs{',longtable' if long else ''}}}.",
            rf"\begin{{{kind}}}{{{_latex_columns(table)}}}",
            r"\toprule",
            f"{{}}{header}" if header.startswith("[") else header,
            r"\midrule",
            *([r"\endhead"] if long else []),
            *lines,
            r"\bottomrule",
            rf"\end{{{kind}}}",
            "",
        ]
    )


def write_threshold_tables(results: StudyResults, folder: Path) -> None:
    table = threshold_table(results, results.thresholds)
    stack = stack_words(results.stack) or "none"
    remark = f"Thresholds of {results.matrix.title}. Stack: {stack}."
    write_text(folder / "thresholds.md", f"{markdown(remark)}\n\n{as_markdown(table)}")
    write_text(folder / "thresholds.tex", as_latex(table, remark))
