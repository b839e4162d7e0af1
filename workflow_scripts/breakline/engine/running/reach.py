"""Cuts a search short where the scheduler can grant no more, so that the rest of its range is searched."""

from breakline.kinds.choosing import space_of
from breakline.model.boundaries import Row, Value
from breakline.model.outcomes import Diagnosis
from breakline.schedulers.protocol import Job, Needs, Scheduler
from breakline.search.ranges import first_where
from breakline.store.store import Store
from breakline.study.schema import Config
from breakline.study.trials import extreme_trials, trial_at


def limit_searches(store: Store, config: Config, scheduler: Scheduler) -> None:
    matrix = store.matrix
    for row in matrix.rows if matrix.study.search else ():
        if len(set(map(Needs.of, extreme_trials(matrix, row)))) > 1:
            for axis in (axis for axis in matrix.study.search if axis in matrix.numeric):
                _limit(store, row, axis, config, scheduler)


def _limit(store: Store, row: Row, axis: str, config: Config, scheduler: Scheduler) -> None:
    """With any other searched axes at their least."""
    matrix, ranges = store.matrix, store.matrix.ranges(row)
    search, least = ranges[axis], {name: each.ends()[0] for name, each in ranges.items()}
    space = space_of(search, is_numeric=True)

    def value(position: int) -> Value:
        return search.value(space.value(position))

    def refusal(position: int) -> Diagnosis | None:
        trial = trial_at(matrix, row | least | {axis: value(position)})
        job = Job("", Needs.of(trial), [], 1, longest=trial.settings.limits.time)
        return scheduler.refusal(job, config, with_cure=False)

    if refusal(0) or not refusal(space.last):
        return
    refused = first_where(lambda at: bool(refusal(at)), 0, space.last)
    tested = (space.floor(search.number(each.values[axis]) or 0) for each in store.evidence(row))
    if 0 < (last := max(refused - 1, *tested, 0)) < space.last and (why := refusal(refused)):
        matrix.set_ceiling(row, axis, value(last), why.cause)
