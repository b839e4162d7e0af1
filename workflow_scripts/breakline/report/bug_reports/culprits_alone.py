"""A trial of suspects as a report shows it: with the culprits, and none of the other items."""

from collections.abc import Collection
from dataclasses import replace

from breakline.study.matrix import Matrix
from breakline.study.suspects import ENV, MODULES, PIP, Modules
from breakline.study.trials import Trial


def _sides(trial: Trial, axis: str, culprits: Collection[str]) -> dict[str, str | None]:
    """What this trial has of each culprit; None if it lacks it."""
    if not (items := trial.matrix.suspects.get(axis)):
        return {}
    names = (name for name in items.names if name in culprits)
    return {name: (items.bad if name in trial.chosen[axis] else items.good).get(name) for name in names}


def with_culprits_alone(trial: Trial, culprits: Collection[str]) -> Trial:
    matrix: Matrix = trial.matrix
    if not matrix.suspects:
        return trial
    shown = replace(trial, plain_variables=_sides(trial, ENV, culprits))
    packages, modules = (
        tuple(filter(None, _sides(trial, axis, culprits).values())) for axis in (PIP, MODULES)
    )
    software = trial.software
    if PIP in matrix.suspects:
        software = software._replace(pip=packages)
    if isinstance(listed := matrix.suspects.get(MODULES), Modules):
        own = software.modules[len(listed.mix(trial.chosen[MODULES])) :]
        software = software._replace(modules=(*modules, *own))
    shown.software = software
    return shown
