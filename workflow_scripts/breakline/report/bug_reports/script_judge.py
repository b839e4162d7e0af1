"""A few lines of Python by which a repro script judges a metric. They exit with 1 if it fails."""

import math

from breakline.report.study_results import StudyResults
from breakline.store.measured import Measured
from breakline.study.expressions import REFERENCE, expression

_OPENING = """\
import os, re, sys, types
from math import *
log, seconds, kept = open(sys.argv[1], errors="replace").read(), float(sys.argv[2]), sys.argv[3]
def quotient(a, b): return a // b if isinstance(a, int) and isinstance(b, int) and a % b == 0 else a / b
def metric(pattern):
    last = list(re.finditer(pattern, log, re.M))[-1]
    text = last.group(min(last.re.groups, 1))
    return int(text) if text.strip().lstrip("+-").isdecimal() else float(text)
"""


def judge_of(results: StudyResults, failing: Measured, passing: Measured | None) -> tuple[str, str] | None:
    """The code, and what it looks for. None if it needs what a script cannot measure."""
    study = results.matrix.study
    text = failing.slow_metric or next(
        text for kind, text in study.fail_if.items() if kind == failing.outcome
    )
    formula = expression(text)
    names = sorted(name for name in formula.names if not name.startswith(REFERENCE))
    if any(name.startswith("peak_") and name not in study.metrics for name in names) or (
        failing.slowdown and not passing
    ):
        return None
    metrics = [name for name in names if name in study.metrics]
    lines = [f"{name} = metric({study.metrics[name].pattern!r})" for name in metrics]
    if failing.slowdown:
        factor = math.sqrt(failing.slowdown)
        is_rate = bool(metrics) and study.metrics[metrics[0]].better == "higher"
        lines += [f"if not os.path.exists(kept): sys.exit(0 * open(kept, 'w').write(repr({text})))"]
        worse, better = (f"({text})", "float(open(kept).read())")[:: -1 if is_rate else 1]
        lines += [f"sys.exit({worse} > {factor:.3g} * {better})"]
        return _OPENING + "\n".join(
            lines
        ), f"gives a {text} over {factor:.3g} times worse than the one that passes"
    for label, trial in (("failing", failing), ("passing", passing)):
        if trial:
            known = results.matrix.as_numbers(trial.trial.names)
            reference = (
                results.answer.store.references.get(trial.trial.reference.key)
                if trial.trial.reference
                else trial
            )
            theirs = {name.removeprefix(REFERENCE) for name in formula.names - set(names)}
            settings = [f"{name} = {known[name]!r}" for name in names if name in known]
            if theirs and reference:
                measured = ", ".join(f"{name}={reference.exact_number(name)!r}" for name in sorted(theirs))
                settings.append(f"reference = types.SimpleNamespace({measured})")
            lines += [f"if sys.argv[4] == {label!r}: {'; '.join(settings)}"] * bool(settings)
    lines.append(f"sys.exit(bool({''.join(f'isnan({name}) or ' for name in metrics)}({formula.as_python})))")
    return _OPENING + "\n".join(lines), f"gives {formula.text}"
