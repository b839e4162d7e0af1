"""Picks, for each finding, the cheapest failing trial and the passing trial nearest to it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from breakline.kinds.ways import by_way
from breakline.model.boundaries import Row, Threshold
from breakline.model.outcomes import Outcome, failures_in
from breakline.report.presenter import NamedFailure
from breakline.report.study_results import StudyResults, values_of
from breakline.store.measured import Measured
from breakline.study.axes import names_in
from breakline.study.suspects import ENV, MODULES, PIP, Modules
from breakline.study.trials import Trial
from breakline.text import as_float

_SEEN_ONCE = ""  # Such a message gets no report of its own.


@dataclass
class Example:
    named: NamedFailure
    failing: Measured
    alike: int  # So many trials at its values failed in the same way.
    runs: int
    passing: Measured | None
    passing_runs: int
    by_chance: bool

    def as_shown(self, trial: Trial) -> Trial:
        """Return a trial of suspects with the culprits, and none of the other items."""
        suspects, software = trial.matrix.suspects, trial.software
        if not suspects:
            return trial
        has: dict[str, dict[str, str | None]] = {ENV: {}, PIP: {}, MODULES: {}}
        for axis in has.keys() & suspects.keys():
            items, chosen = suspects[axis], trial.chosen[axis]
            names = (name for name in items.names if name in self.named.culprits)
            has[axis] = {name: (items.bad if name in chosen else items.good).get(name) for name in names}
        if PIP in suspects:
            software = software._replace(pip=tuple(filter(None, has[PIP].values())))
        listed = suspects.get(MODULES)
        if isinstance(listed, Modules):
            own = software.modules[len(listed.mix(trial.chosen[MODULES])) :]
            software = software._replace(modules=(*filter(None, has[MODULES].values()), *own))
        shown = replace(trial, plain_variables=has[ENV])
        shown.software = software
        return shown


def _alike(trial: Measured, runs: Iterable[Measured]) -> int:
    return sum(each.outcome is trial.outcome and each.failure.is_same(trial.failure) for each in runs)


def _band_of(results: StudyResults, trial: Measured) -> Threshold | None:
    return next((line for line in results.bands if line.row.items() <= trial.values.items()), None)


def _cost(results: StudyResults, trial: Measured, share: float, *, at_edge: bool) -> tuple[float, ...]:
    """Put first one that tools have looked at; then go by allocation, the surest failure and a boundary."""
    shape, reruns = trial.trial.shape, results.answer.store.reruns.get(trial.start.key, ())
    duration = math.floor(math.log2(max(trial.seconds, 8)))  # Less than that is noise.
    size = abs(as_float(str(trial.values.get(results.across))) or 0)
    allocation = shape.nodes, shape.gpus_per_node, shape.ranks * shape.threads
    return (
        not any(each.start.tool for each in reruns),
        *allocation,
        -round(share, 1),
        not at_edge,
        duration,
        size,
    )


def _nearest_pass(results: StudyResults, failing: Measured, passing: Sequence[Measured]) -> Row | None:
    matrix = results.matrix
    keys = [*map(names_in, matrix.study.matrix), *([axis] for axis in matrix.free_axes)]
    places = {name: {value: at for at, value in enumerate(results.order(name))} for name in matrix.axes}

    def steps(name: str, trial: Measured) -> float:
        one, other = trial.values[name], failing.values[name]
        if name in matrix.free_axes and isinstance(one, int) and isinstance(other, int):
            return abs(one - other)
        return abs(places[name].get(one, 0) - places[name].get(other, 0))

    def distance(trial: Measured) -> tuple[float, ...]:
        changed = [name for name in matrix.axes if trial.values[name] != failing.values[name]]
        moved = [names for names in keys if set(names) & set(changed)]
        elsewhere = sum(results.across not in names for names in moved)
        length = sum(steps(name, trial) for name in changed)
        return trial.fidelity != failing.fidelity, len(moved), elsewhere, len(changed), length

    return min(passing, key=distance).values if passing else None


def _further_messages(trials: Sequence[Measured]) -> dict[str, str]:
    """Return, by id, the messages other than the commonest of each outcome, where that one repeats."""
    found, commonest = dict[str, str](), dict[Outcome, int]()
    for (outcome, message), runs in by_way(trials).items():
        if commonest.get(outcome, 0) > 1:
            found |= {each.id: message if len(runs) > 1 else _SEEN_ONCE for each in runs}
        commonest.setdefault(outcome, len(runs))
    return found


def _cheapest_failures(results: StudyResults) -> list[NamedFailure]:
    """Return one for each outcome and each message that repeats, at each fidelity and under each law."""
    points: dict[str, list[Measured]] = {}
    inquiry = results.answer.inquiry
    repeating = [each for each in inquiry.evidence if each.id not in inquiry.one_offs]
    # A failure that did not repeat gets a report only where there is no other.
    candidates = repeating if any(each.outcome.is_failure for each in repeating) else inquiry.evidence
    for trial in candidates:
        points.setdefault(trial.start.key, []).append(trial)
    messages = _further_messages([each for runs in points.values() for each in runs])
    axis, axes = results.across, results.matrix.axes
    edges = {
        values_of(line.row | {axis: line.fails_at or 0}, axes)
        for line in results.thresholds
        if line.axis == axis
    }
    costs, clean = defaultdict[object, list[tuple[tuple[float, ...], Measured]]](list), []
    for runs in points.values():
        failing = (each for each in reversed(runs) if each.outcome.is_failure)
        failures = {(each.outcome, messages.get(each.id)): each for each in failing}
        for trial in failures.values():
            law = next((at for at, law in enumerate(results.laws) if law.covers(trial.values)), None)
            cost = _cost(
                results,
                trial,
                _alike(trial, runs) / len(runs),
                at_edge=values_of(trial.values, axes) in edges,
            )
            if (message := messages.get(trial.id)) != _SEEN_ONCE:
                costs[trial.outcome, message, trial.fidelity, law].append((cost, trial))
        # Where failure is a matter of chance, a pass inside the band was luck.
        band = _band_of(results, runs[0])
        if not failures and (not band or band.passes_at == runs[0].values.get(axis)):
            clean.append(runs[0])
    cheapest = (min(own, key=lambda each: each[0])[1] for own in costs.values())
    return [NamedFailure(trial.id, _nearest_pass(results, trial, clean)) for trial in cheapest]


def failing_examples(results: StudyResults) -> list[Example]:
    if not failures_in(results.findings.outcomes):
        return []
    every, evidence, examples = results.presenter.named_failures(), results.answer.inquiry.evidence, []
    if every is None:
        every = _cheapest_failures(results)
    for named in every:
        failing = next(trial for trial in results.trials if trial.id == named.trial_id)
        runs = [trial for trial in evidence if trial.values == failing.values]
        passes = [
            trial for trial in evidence if trial.values == named.passing and trial.outcome is Outcome.PASS
        ]
        alike, passing = _alike(failing, runs), next(iter(passes), None)
        by_chance = alike < len(runs) or bool(_band_of(results, failing))
        examples.append(Example(named, failing, alike, len(runs), passing, len(passes), by_chance))
    return examples
