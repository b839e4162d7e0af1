"""Packs the rows that have trials left into jobs, as far as the scheduler can grant them."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from breakline.engine.running.budget import expected_seconds, seconds_to_allow
from breakline.engine.running.pending import Pending
from breakline.errors import UserError
from breakline.kinds.choosing import space_of
from breakline.kinds.inquiry import RowInquiry
from breakline.model.boundaries import Row, Value
from breakline.model.outcomes import Diagnosis
from breakline.schedulers.protocol import Job, JobCost, Needs, Scheduler
from breakline.search.ranges import first_where
from breakline.store.store import Store
from breakline.study.config import Config
from breakline.study.matrix import Matrix
from breakline.study.schema import Study
from breakline.study.suspects import GPUS, HOSTS, Hosts
from breakline.study.trials import Trial, extreme_trials, trial_at
from breakline.trial.watch import gpu

_TRIAL_OVERHEAD, _TO_START_A_JOB, _BUILD_ALLOWANCE = 3, 20, 600  # These are seconds, at most.
_FIRST_LOOK = 600  # A job asks for so many seconds while it is unknown how long trials take.
_MARGIN = 1.5  # A job asks for so many times the expected seconds.


def _with_reference(trial: Trial) -> list[Trial]:
    return [trial, *filter(None, [trial.serves or trial.reference])]


def _likely(row: RowInquiry, first: Trial) -> Iterator[tuple[Trial, float]]:
    """Yield trials like those that the row has left, each with its number of runs."""
    for values, runs in row.likely_trials(first.values):
        with suppress(ValueError):  # The trial itself will say why.
            trial = first if values == first.values else trial_at(first.matrix, values)
            yield from ((each, runs) for each in _with_reference(trial))


def _worst(row: RowInquiry, first: Trial) -> float:
    matrix = first.matrix
    ends = list(extreme_trials(matrix, row.row)) if matrix.free_axes else _with_reference(first)
    each = max(end.time_limit for end in ends) + _TRIAL_OVERHEAD
    seconds = min(row.trials_left()[1] * each, row.allowed_seconds + each)
    return seconds * (2 if matrix.study.reference else 1) * max(end.shape.nodes for end in ends)


def _needs(row: RowInquiry | None, trial: Trial) -> Needs:
    """Include those of the row's later trials, so that it runs in one job; but only the nodes needed now."""
    if trial.shape.impossible:
        return Needs()  # It will only be skipped.
    now, later = Needs.with_reference(trial), row.trials_to_make_room_for() if row else []
    return Needs.covering([now, *map(Needs.of, later)])._replace(nodes=now.nodes, placement=now.placement)


def _job_of(store: Store, position: int, row: RowInquiry | None, upcoming: Sequence[Trial]) -> Job:
    """Return a job for one row, whose `upcoming` trials may start now. Without `row`, no others follow."""
    first, nodes = upcoming[0], upcoming[0].shape.nodes
    if row:
        likely, trials = list(_likely(row, first.serves or first)), row.trials_left()[0]
        worst = _worst(row, first)
    else:
        likely, trials = [(each, 1) for each in upcoming], len(upcoming)
        worst = sum((each.time_limit + _TRIAL_OVERHEAD) * each.shape.nodes for each in upcoming)
    expected = seconds = 0.0
    for trial, runs in likely:
        each = expected_seconds(store, trial)
        expected += runs * trial.shape.nodes * (trial.time_limit if each is None else each)
        if nodes / 2 < trial.shape.nodes <= nodes:
            seconds += runs * (trial.time_limit if each is None else _MARGIN * each + _TRIAL_OVERHEAD / 3)
    # A job script is promised its own time, and a trial that was cut short once gets all of its limit.
    own, least, longest = expected_seconds(store, first), seconds_to_allow(store, first), first.time_limit
    if own is not None and not first.job and first.key not in store.out_of_time:
        longest = min(2 * _MARGIN * own, longest)
    cost = JobCost(least * nodes, max(longest, least) * nodes, expected, worst, is_known=own is not None)
    job = Job("", _needs(row, first), [position], trials, seconds, longest + _TRIAL_OVERHEAD, cost)
    # A launcher of the command's own would take a node's first GPUs.
    return replace(job, may_share_nodes=not first.own_launcher)


def _lanes(store: Store, row: RowInquiry, upcoming: Sequence[Trial]) -> int:
    """A search's first trial runs alone, to show its cost, but its jobs are also those of the later ones."""
    is_of_one_size = len({each.shape.nodes for each in row.trials_to_make_room_for()}) == 1
    return store.matrix.study.parallel if is_of_one_size and not store.evidence(row.row) else len(upcoming)


def _jobs_of_rows(pending: Pending) -> Iterator[tuple[Job, int]]:
    """Yield a job for each allocation that a row waits for, and how many such can run side by side."""
    store = pending.store
    for position in range(len(store.matrix.rows)):
        row, waiting = pending.row(position), defaultdict[Needs, list[Trial]](list)
        own = None if pending.probing else row
        for trial in pending.next_trials(position, row):
            waiting[_needs(own, trial)].append(trial)
        for number, upcoming in reversed(list(enumerate(waiting.values()))):
            job = _job_of(store, position, own, upcoming)
            if number and own:  # The row's total stands with its first trial.
                job = replace(job, cost=job.cost._replace(expected=0, worst=0))
            yield job, _lanes(store, own, upcoming) if own else 1


def node_hours_to_finish(pending: Pending) -> float:
    return sum(job.cost.expected for job, _ in _jobs_of_rows(pending)) / 3600


def _joined(parts: Sequence[Job], side_by_side: int, start: float, build: float) -> Job:
    """Return one of so many jobs that share these rows. `start` and `build` are seconds before any trial."""
    costs, needs = [each.cost for each in parts], parts[0].needs
    share = 1 / math.log2(side_by_side + 1)  # Each runs this share of a bisection's trials.
    cost = JobCost(
        least=min(each.least for each in costs) + start * needs.nodes,
        ample=max(each.ample for each in costs) + start * needs.nodes,
        expected=sum(each.expected for each in costs) * share + start * needs.nodes,
        worst=sum(each.worst for each in costs) / side_by_side,
        is_known=all(each.is_known for each in costs),
    )
    seconds = min(sum(each.seconds for each in parts) * share, math.inf if cost.is_known else _FIRST_LOOK)
    trials = math.ceil(sum(each.trials for each in parts) * share)
    longest = max(each.longest for each in parts)
    return Job("", needs, [each.rows[0] for each in parts], trials, seconds + build, longest + build, cost)


def _has_timings_to_compare(study: Study, config: Config) -> bool:
    by_metric = any(each.better for each in study.metrics.values()) or "slow" in study.fail_if
    return bool(by_metric or study.cliff or study.figures.scaling or config.baseline)


def plan_jobs(pending: Pending, config: Config, scheduler: Scheduler) -> list[Job]:
    store, matrix, jobs = pending.store, pending.store.matrix, list[Job]()
    groups, lanes = defaultdict[Needs, list[Job]](list), Counter[Needs]()
    for job, count in _jobs_of_rows(pending):
        groups[job.needs].append(job)
        lanes[job.needs] = max(lanes[job.needs], count)
    if not groups and (control := pending.control(is_last=True)):
        position = list(map(store.row_key, matrix.rows)).index(store.row_key(control.values))
        groups[_needs(None, control)].append(_job_of(store, position, None, [control]))
    start = _TO_START_A_JOB if scheduler.is_remote else 0
    build = _BUILD_ALLOWANCE if matrix.study.build else 0
    is_timed = _has_timings_to_compare(matrix.study, config)
    for needs, parts in groups.items():
        shares = not is_timed and all(each.may_share_nodes for each in parts)
        whole = Job("", needs, [], 0, sum(each.seconds for each in parts), may_share_nodes=shares)
        # In a search, later rows take far fewer trials once the earlier ones are known.
        wanted = 1 if matrix.free_axes else scheduler.job_count(whole)
        count = max(min(config.jobs_per_shape or wanted, len(parts)), 1)
        side_by_side = max(min(lanes[needs], scheduler.most_jobs(whole)), 1)
        if matrix.study.workdir == "shared":  # Further jobs would only wait.
            count = side_by_side = 1
        for own in (parts[first::count] for first in range(count) for _ in range(side_by_side)):
            name = f"job{len(jobs) + 1}-{needs.nodes}x{needs.ranks_per_node}"
            job = replace(_joined(own, side_by_side, start, build), name=name, may_share_nodes=shares)
            refusal = scheduler.refusal(job, config)
            jobs.append(replace(job, refusal=refusal, cost=JobCost()) if refusal else job)
    return jobs


def name_places(matrix: Matrix, config: Config, scheduler: Scheduler) -> None:
    """Fill in `all` hosts or GPUs. Raise UserError where none can be chosen."""
    for axis, places in matrix.suspects.items():
        if not isinstance(places, Hosts):
            continue
        if axis == GPUS and scheduler.is_remote:
            raise UserError(f"{matrix.name}: GPUs are those of one node; run there, as in `srun --pty bash`")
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
    """Cut each search short where the scheduler can grant no more, so that the rest is still searched."""
    matrix = store.matrix
    for axis in (axis for axis in matrix.study.search if axis in matrix.numeric):
        for row in matrix.rows:
            if len(set(map(Needs.of, extreme_trials(matrix, row)))) > 1:
                _limit(store, row, axis, config, scheduler)


def _limit(store: Store, row: Row, axis: str, config: Config, scheduler: Scheduler) -> None:
    """Stop the search at the largest value that the site accepts, with other searched axes at their least."""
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
