"""Cuts a search short where the scheduler can grant no more, so that the rest of its range is searched."""

from functools import partial

from breakline.engine.row_search import RowSearch
from breakline.model.outcomes import Diagnosis
from breakline.schedulers.protocol import Job, Needs, Scheduler
from breakline.search.ranges import first_where
from breakline.store.store import Store
from breakline.study.schema import Config


def limit_searches(store: Store, config: Config, scheduler: Scheduler) -> None:
    matrix = store.matrix

    def refusal(search: RowSearch, position: int) -> Diagnosis | None:
        value = search.value(search.space.value(position))
        trial = matrix.trial(search.row | {search.axis: value})
        job = Job("", Needs.of(trial), [], 1, longest=trial.settings.limits.time)
        return scheduler.refusal(job, config, with_cure=False)

    for row in matrix.rows if matrix.searched in matrix.numeric else ():
        if len(set(map(Needs.of, matrix.extremes(row)))) == 1:
            continue
        search = RowSearch(store, row)
        evidence, refuses = search.reading().evidence, partial(refusal, search)
        if refuses(0) or not refuses(evidence.last):
            continue
        refused = first_where(lambda at: bool(refuses(at)), 0, evidence.last)  # noqa: B023
        if 0 < (last := max(refused - 1, *evidence.tested, 0)) < evidence.last and (why := refuses(refused)):
            matrix.set_ceiling(row, search.value(search.space.value(last)), why.cause)
