"""Judges a trial's metrics by `fail_if` and `cliff`."""

import math
from dataclasses import replace
from typing import Any, cast

from breakline.model.outcomes import Diagnosis, Outcome, passing_fault
from breakline.store.measured import Measured
from breakline.store.printed_metrics import unit_to_convert_from
from breakline.study.expressions import REFERENCE, Expression, NotANumber, expression
from breakline.study.schema import Study
from breakline.text import as_float, as_number, describe_row


class _Unjudged(Exception):
    """Its argument is the trial's diagnosis, unless another condition holds."""


class _Names(dict[str, Any]):
    """Measurements are read on demand, so that `n > 9 and drift > 1` needs no drift at n = 1."""

    def __init__(self, trial: Measured, reference: Measured | None, formula: Expression) -> None:
        super().__init__(trial.trial.matrix.as_numbers(trial.trial.names))
        self._trial, self._reference, self._takes_text = trial, reference, formula.has_text
        self._condition, self.read = formula.text, list[str]()

    def __missing__(self, name: str) -> Any:
        own = name.removeprefix(REFERENCE)
        if own != name and (lacking := unusable_reference(self._trial.trial.matrix.study, self._reference)):
            raise _Unjudged(lacking)
        source = self._trial if own == name else cast(Measured, self._reference)
        text = source.metrics.get(own)
        value: Any = source.number(own) if text is None else as_number(text)
        value = text if value is None and self._takes_text else value
        if own != name and (value is None or value != value):
            raise _Unjudged(Diagnosis(Outcome.SKIPPED, f"no verdict: its reference gave no number for {own}"))
        if value is None:
            cause = f"it gave no {own}" if text is None else f"{own} is '{text[:60]}', which is no number"
            raise _Unjudged(Diagnosis(Outcome.ERROR, f"{cause}, and fail_if needs it"))
        self.read.append(f"{name}={text or f'{value:.10g}'}")
        if not isinstance(value, str) and (unit := unit_to_convert_from(source, own, self._condition)):
            value = float(f"{value * unit.factor:.15g}")  # Rounding keeps 700 ms equal to 700ms.
            self.read[-1] += f" {source.units.get(own, '')}".rstrip()
        if isinstance(value, float) and math.isnan(value):
            raise NotANumber
        self[name] = value
        return value


def unusable_reference(study: Study, reference: Measured | None) -> Diagnosis | None:
    if not reference:
        return passing_fault("its reference has not run")
    if reference.outcome is Outcome.PASS:
        return None
    outcome = Outcome.INFRASTRUCTURE if reference.outcome is Outcome.INFRASTRUCTURE else Outcome.SKIPPED
    where = describe_row(study.reference)
    return Diagnosis(outcome, f"no verdict: its reference ({where}) gave {reference.diagnosis}")


def judged(trial: Measured, reference: Measured | None) -> Measured:
    """The first condition that holds decides."""
    if trial.outcome is not Outcome.PASS:
        return trial
    study, doubts = trial.trial.matrix.study, []
    for outcome, text in study.fail_if.items():
        formula = expression(text)
        names = _Names(trial, reference, formula)
        try:
            cause = formula(names) and str(text)
        except _Unjudged as unjudged:
            doubts.append(unjudged.args[0])
            continue
        except ValueError as error:
            if not isinstance(error.__cause__, NotANumber):
                doubts.append(Diagnosis(Outcome.SKIPPED, f"no verdict: {error}"))
                continue
            cause = f"a nan in {text}"
        if cause:
            cause = f"{cause} ({', '.join(names.read)})" if names.read else cause
            lines = (at for name, at in (trial.metric_lines or {}).items() if name in formula.names)
            diagnosis = Diagnosis(Outcome(outcome), cause, line=min(lines, default=None))
            return replace(trial, diagnosis=diagnosis, by_metric=True)
    if study.cliff and study.cliff in study.metrics and trial.number(study.cliff) is None:
        doubts.append(_without_number(study.cliff, trial.metrics.get(study.cliff)))
    return replace(trial, diagnosis=doubts[0]) if doubts else trial


def _without_number(cliff: str, text: str | None) -> Diagnosis:
    if text is None:
        return Diagnosis(Outcome.ERROR, f"it gave no {cliff}, and `cliff` needs it")
    outcome = Outcome.ERROR if as_float(text) is None else Outcome.WRONG
    return Diagnosis(outcome, f"{cliff} is '{text[:60]}', which is no finite number")
