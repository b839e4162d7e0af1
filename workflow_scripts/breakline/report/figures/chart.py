"""A finished figure with its caption and data, and the files that it becomes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure

from breakline.files import write_table, write_text
from breakline.model.findings import Stack
from breakline.report.study_results import Group, StudyResults
from breakline.report.words.wording import stack_words
from breakline.store.measured import Measured
from breakline.text import describe_row, one_line
from breakline.units import plural

# No dates, so that the same results give the same bytes.
_METADATA: dict[str, dict[str, None]] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}
_DOTS_PER_INCH = 300
_MOST_CAUSES = 2


@dataclass
class Chart:
    name: str
    figure: Figure
    caption: str
    data: Sequence[Mapping[str, object]]

    def save(self, folder: Path) -> None:
        for kind, metadata in _METADATA.items():
            self.figure.savefig(folder / f"{self.name}.{kind}", dpi=_DOTS_PER_INCH, metadata=metadata)
        columns = list(dict.fromkeys(column for line in self.data for column in line))
        write_table(folder / f"{self.name}.tsv", columns, self.data)
        write_text(
            folder / f"{self.name}.txt", re.sub(r"(?<=\.) (?=[A-Z])", "\n", one_line(self.caption)) + "\n"
        )


def _provenance(results: StudyResults) -> str:
    stack = stack_words(results.stack) or "none, as nothing ran"
    return f"Fidelity: {results.fidelity or 'not stated'}. Stack: {stack}."


def stacks_of(named: Mapping[str, Stack]) -> list[str]:
    """A sentence for each distinct stack, with the names that share it."""
    sharing: dict[str, list[str]] = {}
    for name, stack in named.items():
        sharing.setdefault(stack_words(stack), []).append(name)
    return [f"Stack of {', '.join(names)}: {words}." for words, names in sharing.items() if words]


def caption(results: StudyResults, *sentences: str) -> str:
    return " ".join(filter(None, (f"{results.matrix.title}.", *sentences, _provenance(results))))


def shown_of(shown: int, total: int, what: str, table: str) -> str:
    return f"Only {shown:,} of {total:,} {what} are shown; {table} has all." if shown < total else ""


def left_out(results: StudyResults, drawn: Sequence[Group], beside: Sequence[str]) -> tuple[str, str]:
    """A note for a map, and words for its caption: the rows that were skipped, and what the others share."""
    hidden = sum(not row.trials for row in results.rows) - sum(
        not row.trials for each in drawn for row in each.rows
    )
    note = f"Not shown: {plural(hidden, 'skipped row')}" * bool(hidden)
    causes = "; ".join(gap.cause for gap in results.findings.skipped[:_MOST_CAUSES])
    shared = {
        axis: value
        for axis, value in results.answer.shared.items()
        if axis in results.matrix.naming_axes and axis not in beside
    }
    return note, " ".join(
        filter(
            None,
            (f"All rows shown have {describe_row(shared)}." * bool(shared), note and f"{note} ({causes})."),
        )
    )


def common_fidelity(results: StudyResults) -> str:
    """Where rows differ in fidelity, their labels carry it instead."""
    return results.fidelity if results.has_one_fidelity else ""


def trial_data(trial: Measured) -> dict[str, object]:
    return {**trial.values, "outcome": trial.outcome, "fidelity": trial.fidelity}


def page_name(name: str, index: int) -> str:
    return f"{name}_{index + 1}" if index else name
