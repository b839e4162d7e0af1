"""What a study has cost, and what finishing it would."""

from breakline.engine.answers.answer import Answer
from breakline.store.store import Store
from breakline.units import format_hours, plural

_LEAST_SHOWN = 0.001  # node-hours


def spent_words(store: Store) -> str:
    spent, budget = store.spending.spent, store.matrix.study.budget.node_hours
    hours = format_hours(spent.node_hours)
    if budget:
        hours += f" of {format_hours(budget)}"
    elif spent.node_hours < _LEAST_SHOWN:
        hours = f"under {_LEAST_SHOWN}"
    words = f"Spent {hours} node-hours"
    if spent.gpu_hours:
        words += f" and {format_hours(spent.gpu_hours)} GPU-hours"
    words += f" on {plural(spent.trials, 'trial')}"
    return f"{words} in {plural(spent.jobs, 'Slurm job')}" if spent.jobs else words


def shortfall_words(answer: Answer) -> str:
    if not (shortfall := answer.findings.shortfall):
        return ""
    key, cure = "budget.node_hours", "raise it in the study, and run again"
    if shortfall.is_of_the_run:
        key, cure = "max_node_hours", "run again to go on"
    lacking = format_hours(float(f"{shortfall.to_finish:.2g}"))
    return (
        f"Stopped, since {key} ({format_hours(shortfall.budget)}) covers no further trial. "
        f"Finishing would take about {lacking} more node-hours; {cure}"
    )
