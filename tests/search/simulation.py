"""Run searches against simulated programs."""

import random

from breakline.kinds.threshold.boundaries import boundaries_of
from breakline.model.boundaries import Observation
from breakline.model.outcomes import Outcome
from breakline.model.records import Prior
from breakline.search.conclusion import Reading
from breakline.search.space import Hints
from breakline.search.strategy import most_trials, next_values


def rounds(space, program, hints, seen=(), parallel=1):
    """Each round's trials. `program` returns an outcome, or whether it fails."""
    seen = list(seen)
    while values := next_values(Reading(space, seen, hints), parallel):
        assert all(value in range(space.low, space.high + 1, space.step) for value in values)
        outcomes = (
            each if isinstance(each, str) else "error" if each else "pass" for each in map(program, values)
        )
        yield (trials := list(map(Observation, values, map(Outcome, outcomes))))
        seen += trials
    assert len(seen) < most_trials(hints.repeats), "only the last resort stopped the search"


def search(space, program, hints=None, seen=(), parallel=1):
    """The boundaries and the trials."""
    hints = hints or Hints()
    seen = [*seen, *(trial for trials in rounds(space, program, hints, seen, parallel) for trial in trials)]
    return conclude(space, seen, hints), seen


def conclude(space, seen, hints):
    return boundaries_of(Reading(space, seen, hints))


def expecting(*expected, from_baseline=False, **hints):
    return Hints(prior=Prior(expected, from_baseline), **hints)


def summary(boundaries):
    return [(boundary.status, boundary.passes_at, boundary.fails_at) for boundary in boundaries]


def by_chance(rate_at, seed):
    rng = random.Random(seed)
    return lambda value: rng.random() < rate_at(value)


def stack_limit(depth):
    """The failure rate of deep recursion, where address randomisation blurs the limit."""
    return min(max((depth - 74785) / 80, 0), 1)
