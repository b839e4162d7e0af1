"""Cuts a search short where the scheduler can grant no more, so that the rest of its range is searched."""

from breakline.errors import UserError
from breakline.kinds.choosing import space_of
from breakline.model.boundaries import Row, Value
from breakline.model.outcomes import Diagnosis
from breakline.schedulers.protocol import Job, Needs, Scheduler
from breakline.search.ranges import first_where
from breakline.store.store import Store
from breakline.study.matrix import Matrix
from breakline.study.schema import Config
from breakline.study.suspects import GPUS, HOSTS, Hosts
from breakline.study.trials import extreme_trials, trial_at
from breakline.trial.watch import gpu


def name_places(matrix: Matrix, config: Config, scheduler: Scheduler) -> None:
    """Fills in `all` hosts or GPUs. Raises UserError where none can be chosen."""
    for axis, places in matrix.suspects.items():
        if not isinstance(places, Hosts):
            continue
        if axis == GPUS and scheduler.is_remote:
            raise UserError(
                f"{matrix.name}: GPUs are those of one node; run there, as with `srun --pty bash`"
            )
        trial = next(extreme_trials(matrix, matrix.rows[0]))
        names = gpu.indices() if axis == GPUS else scheduler.hosts(config, trial)
        if axis == HOSTS and not names:
            raise UserError(f"{matrix.name}: hosts need Slurm; use --profile slurm, or run inside salloc")
        try:
            places.name(places.names or names)
        except ValueError as error:
            raise UserError(f"{matrix.name}: {error}") from None
        vars(matrix).pop("columns", None)


def limit_searches(store: Store, config: Config, scheduler: Scheduler) -> None:
    matrix = store.matrix
    for axis in (axis for axis in matrix.study.search if axis in matrix.numeric):
        for row in matrix.rows:
            if len(set(map(Needs.of, extreme_trials(matrix, row)))) > 1:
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
