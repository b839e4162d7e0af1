"""A study's answer, as Python's users meet it."""

import base64
import html
import io
import json
import warnings
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from breakline.api.spelling import Originals, label, native
from breakline.engine.answers.answer import Answer
from breakline.engine.answers.predictor import beyond_trials, predict
from breakline.errors import UserError, suggestion
from breakline.model.boundaries import Value
from breakline.report.study_results import StudyResults
from breakline.report.words.summary import headline_of, summary
from breakline.report.words.wording import shown
from breakline.results.findings_file import findings_json
from breakline.results.tables import Table, thresholds_table, trials_table, verdicts_table
from breakline.study.expressions import REFERENCE
from breakline.text import as_float

if TYPE_CHECKING:
    import pandas as pd


class Prediction(str):
    """This is an outcome's name, with what limits the prediction."""

    beyond: dict[str, tuple[Value, Value]]  # the axes along which no trial went so far, and the trials' span
    is_estimate: bool  # it rests on a frontier that was interpolated

    @property
    def is_extrapolation(self) -> bool:
        return bool(self.beyond)

    @property
    def caveat(self) -> str:
        estimate = "this is an estimate: the frontier has no simple law, and no trial settles this point"
        spans = [f"{axis}={shown(low)} to {shown(high)}" for axis, (low, high) in self.beyond.items()]
        if spans:
            return f"this is an extrapolation: the trials cover only {' and '.join(spans)}"
        return estimate if self.is_estimate else ""


class Result:
    """`run`, `load` and `find` return this. Each part is worked out when it is first used."""

    def __init__(self, answer: Answer, originals: Originals | None = None) -> None:
        self._answer, self._matrix, self._originals = answer, answer.matrix, originals or {}

    @property
    def folder(self) -> Path | None:
        """Return the folder of the study's files. After `find` there is none."""
        return self._answer.store.folder

    @cached_property
    def headline(self) -> str:
        return str(headline_of(self._answer))

    @cached_property
    def summary(self) -> str:
        """Return the text of summary.txt, with the caveats that the headline has no room for."""
        return summary(self._answer)

    @cached_property
    def findings(self) -> dict[str, Any]:
        """Return the content of findings.json."""
        return dict(json.loads(findings_json(self._answer)))

    @cached_property
    def trials(self) -> "pd.DataFrame":
        return self._frame(trials_table(self._answer))

    @cached_property
    def thresholds(self) -> "pd.DataFrame":
        return self._frame(thresholds_table(self._answer))

    @cached_property
    def verdicts(self) -> "pd.DataFrame":
        """Return each row's verdict against the baseline. Without one, the table is empty."""
        return self._frame(verdicts_table(self._answer))

    @property
    def ok(self) -> bool:
        """Tell whether every row that could run has its answer, and none fails against the baseline."""
        answer = self._answer
        return not answer.findings.unanswered and not any(map(answer.fails_gate, answer.verdicts))

    def predict(self, /, **values: object) -> Prediction | None:
        """Name the outcome at these values of the axes, or return None where the findings do not say."""
        stored = {axis: self._stored(axis, value) for axis, value in values.items()}
        # Text that no row has may be a version, which is no point between two decimals.
        if any(
            isinstance(values[axis], str) and stored[axis] not in self._matrix.columns[axis]
            for axis in stored
        ):
            return None
        inquiry = self._answer.inquiry
        outcome = predict(inquiry, stored)
        if not outcome:
            return None
        prediction = Prediction(outcome.value)
        prediction.beyond = beyond_trials(inquiry, stored)
        prediction.is_estimate = inquiry.is_estimate(stored)
        if prediction.is_extrapolation:
            warnings.warn(prediction.caveat, stacklevel=2)
        return prediction

    def _stored(self, axis: str, value: object) -> Value:
        """Return the value as the study spells it."""
        if axis not in self._matrix.axes:
            raise UserError(f"the study has no axis '{axis}'; {suggestion(axis, self._matrix.axes)}")
        known, text = self._matrix.columns[axis], label(value)
        if axis not in self._matrix.numeric:
            hashes = [
                each
                for each in known
                if axis == self._matrix.commit_axis and str(each).startswith(str(value))
            ]
            return (
                hashes[0]
                if len(hashes) == 1
                else next((each for each in (text, str(value).lower()) if each in known), text)
            )
        if isinstance(text, str) and as_float(text) is None:
            raise UserError(f"{axis} is a number, and {value!r} is not")
        number = text if isinstance(text, int) else float(text)
        equal = (each for each in known if isinstance(each, str) and float(each) == number)
        return next(equal, int(number) if number % 1 == 0 else text)

    def _cell(self, column: str, value: Any) -> object:
        """Tables hold decimals and metrics as typed; here they are numbers."""
        if value in (originals := self._originals.get(column, {})):
            return native(originals[value])
        if not isinstance(value, str):
            return value
        if column.removeprefix(REFERENCE) in (*self._matrix.numeric, *self._matrix.study.metrics):
            for kind in (int, float):
                with suppress(ValueError):
                    return kind(value)
        return str(value)

    def _frame(self, table: Table) -> "pd.DataFrame":
        import pandas as pd  # slow to import

        columns: dict[str, list[object]] = {name: [] for name in table[0]}
        for line in table[1]:
            for name, cells in columns.items():
                is_end = name in ("passes_at", "fails_at") and "axis" in line
                cells.append(self._cell(str(line["axis"]) if is_end else name, line.get(name)))
        return pd.DataFrame(
            {name: pd.Series(cells, dtype=_exact_type(cells)) for name, cells in columns.items()}
        )

    def __repr__(self) -> str:
        return f"<breakline.Result {self._matrix.name}: {self.headline}>"

    def _repr_html_(self) -> str:
        from breakline.report.figures.studies import study_charts  # slow to import

        parts = [f"<p><b>{html.escape(f'{self._matrix.name}: {self.headline}')}</b></p>"]
        with closing(study_charts(StudyResults(self._answer))) as charts:
            if self._answer.trials and (chart := next(charts, None)):
                image = io.BytesIO()
                chart.figure.savefig(image, format="svg", metadata={"Date": None})
                source = f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
                parts.append(f'<img src="{source}" alt="{html.escape(chart.caption)}">')
        details = "\n".join(line.strip() for line in self.summary.splitlines()[1:])
        return "".join([*parts, f'<pre style="white-space: pre-wrap">{html.escape(details)}</pre>'])


def _exact_type(cells: list[object]) -> str | None:
    """Left to itself, pandas rounds integers to floats beside a gap or a decimal."""
    given = [cell for cell in cells if cell is not None]
    integers = [cell for cell in given if type(cell) is int]
    largest = max(map(abs, integers), default=0)
    if integers and len(integers) == len(given) and largest < 2**63:
        return "int64" if len(given) == len(cells) else "Int64"
    return "object" if largest > 2**53 else None
