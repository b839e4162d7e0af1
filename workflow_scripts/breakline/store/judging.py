"""What `fail_if` and `cliff` make of a trial that ran to its end."""

import math
from dataclasses import replace
from typing import Any, cast

from breakline.model.outcomes import Diagnosis, Outcome, passing_fault
from breakline.store.measured import Measured
from breakline.study.expressions import REFERENCE, Expression, NotANumber, expression
from breakline.study.schema import Study
from breakline.text import as_float, as_number, describe_row


class _Unjudged(Exception):
    def __init__(self, diagnosis: Diagnosis) -> None:
        self.diagnosis = diagnosis


class _Names(dict[str, Any]):
    """Measurements are read on demand, so that `n > 9 and drift > 1` needs no drift at n = 1."""

    def __init__(self, trial: Measured, reference: Measured | None, formula: Expression) -> None:
        super().__init__(trial.trial.matrix.as_numbers(trial.trial.names))
        self._trial, self._reference, self._takes_text = trial, reference, formula.has_text
        self.read: list[str] = []

    def __missing__(self, name: str) -> Any:
        own = name.removeprefix(REFERENCE)
        source = self._trial if own == name else self._usable_reference()
        text = source.metrics.get(own)
        value: Any = source.number(own) if text is None else as_number(text)
        value = text if value is None and self._takes_text else value
        if own != name and (value is None or value != value):
            raise _Unjudged(Diagnosis(Outcome.SKIPPED, f"no verdict: its reference gave no number for {own}"))
        if value is None:
            cause = f"it gave no {own}" if text is None else f"{own} is '{text[:60]}', which is no number"
            raise _Unjudged(Diagnosis(Outcome.ERROR, f"{cause}, and fail_if needs it"))
        self.read.append(f"{name}={text or f'{value:.10g}'}")
        if isinstance(value, float) and math.isnan(value):
            raise NotANumber
        self[name] = value
        return value

    def _usable_reference(self) -> Measured:
        if lacking := unusable_reference(self._trial.trial.matrix.study, self._reference):
            raise _Unjudged(lacking)
        return cast(Measured, self._reference)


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
    doubt = None
    for outcome, text in trial.trial.matrix.study.fail_if.items() if trial.outcome is Outcome.PASS else ():
        names = _Names(trial, reference, formula := expression(text))
        try:
            cause = formula(names) and f"{text}"
        except _Unjudged as unjudged:
            doubt = doubt or unjudged.diagnosis
            continue
        except ValueError as error:
            if not isinstance(error.__cause__, NotANumber):
                doubt = doubt or Diagnosis(Outcome.SKIPPED, f"no verdict: {error}")
                continue
            cause = f"a nan in {text}"
        if cause:
            cause += f" ({', '.join(names.read)})" * bool(names.read)
            line = min(
                (at for name, at in (trial.metric_lines or {}).items() if name in formula.names), default=None
            )
            return replace(trial, diagnosis=Diagnosis(Outcome(outcome), cause, line=line), by_metric=True)
    doubt = doubt or _without_number(trial)
    return replace(trial, diagnosis=doubt) if doubt else trial


def _without_number(trial: Measured) -> Diagnosis | None:
    study = trial.trial.matrix.study
    if (
        trial.outcome is not Outcome.PASS
        or study.cliff not in study.metrics
        or trial.number(study.cliff or "") is not None
    ):
        return None
    if (text := trial.metrics.get(study.cliff or "")) is None:
        return Diagnosis(Outcome.ERROR, f"it gave no {study.cliff}, and `cliff` needs it")
    outcome = Outcome.ERROR if as_float(text) is None else Outcome.WRONG
    return Diagnosis(outcome, f"{study.cliff} is '{text[:60]}', which is no finite number")
