"""Packs the rows that have trials left into jobs."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from breakline.engine.running.budget import seconds_to_allow
from breakline.engine.running.pending import Pending
from breakline.engine.running.work import Work, work_of
from breakline.kinds.inquiry import RowInquiry
from breakline.schedulers.protocol import Job, JobCost, Needs, Scheduler
from breakline.study.schema import Config, Study
from breakline.study.trials import Trial

_BUILD_ALLOWANCE = 600  # seconds, as are the next two
_FIRST_LOOK = 600  # that a job asks for while it is unknown how long trials take, unless one may take longer
_TO_START_A_JOB = 20


def _needs(pending: Pending, row: RowInquiry, trial: Trial) -> Needs:
    """Also those of the row's later trials, so that it runs in one job; but only the nodes needed now."""
    if trial.shape.impossible:
        return Needs()  # it will only be skipped
    now = Needs.with_reference(trial)
    later = [] if pending.probing else row.trials_to_make_room_for()
    if not later:
        return now
    return Needs.covering([now, *map(Needs.of, later)])._replace(nodes=now.nodes, placement=now.placement)


def _lanes(pending: Pending, row: RowInquiry, upcoming: Sequence[Trial]) -> int:
    """A search's first trial runs alone, to show its cost, but its jobs are also those of the later ones."""
    if pending.probing:
        return 1
    later = row.trials_to_make_room_for()
    if len({each.shape.nodes for each in later}) == 1 and not pending.store.evidence(row.row):
        return pending.store.matrix.study.parallel
    return len(upcoming)


def _groups(pending: Pending) -> tuple[dict[Needs, list[Work]], Counter[Needs]]:
    """The work of each shape, and the most trials of one search that wait for that shape."""
    groups, lanes = defaultdict[Needs, list[Work]](list), Counter[Needs]()
    for position in range(len(pending.store.matrix.rows)):
        row, waiting = pending.row(position), defaultdict[Needs, list[Trial]](list)
        for trial in pending.next_trials(position, row):
            waiting[_needs(pending, row, trial)].append(trial)
        for number, (needs, own) in reversed(list(enumerate(waiting.items()))):
            work = work_of(pending, position, row, own)
            if number and not pending.probing:  # the row's total stands with its first trial
                work = work._replace(cost=work.cost._replace(expected=0, worst=0))
            groups[needs].append(work)
            lanes[needs] = max(lanes[needs], _lanes(pending, row, own))
    if not groups and (control := pending.control(is_last=True)):
        store, needs = pending.store, Needs.of(control)
        position = list(map(store.row_key, store.matrix.rows)).index(store.row_key(control.values))
        node_seconds = seconds_to_allow(store, control) * control.shape.nodes
        cost = JobCost(node_seconds, node_seconds, node_seconds, control.time_limit * control.shape.nodes)
        groups[needs], lanes[needs] = [Work(position, 1, 0, control.time_limit, cost)], 1
    return groups, lanes


def _job(name: str, needs: Needs, work: Sequence[Work], side_by_side: int, start: float, build: float) -> Job:
    """One of so many that share these rows. `start` and `build` are the seconds before its first trial."""
    costs, rounds = [each.cost for each in work], 1 / math.log2(side_by_side + 1)  # of a bisection's trials
    cost = JobCost(
        least=min(each.least for each in costs) + start * needs.nodes,
        ample=max(each.ample for each in costs) + start * needs.nodes,
        expected=sum(each.expected for each in costs) * rounds + start * needs.nodes,
        worst=sum(each.worst for each in costs) / side_by_side,
        is_known=all(each.is_known for each in costs),
    )
    seconds = sum(each.seconds for each in work) * rounds
    if not cost.is_known:
        seconds = min(seconds, _FIRST_LOOK)
    trials = math.ceil(sum(each.trials for each in work) * rounds)
    longest = max(each.longest for each in work) + build
    return Job(name, needs, [each.row for each in work], trials, seconds + build, longest, cost)


def _has_timings_to_compare(study: Study, config: Config) -> bool:
    by_metric = any(each.better for each in study.metrics.values()) or "slow" in study.fail_if
    return bool(by_metric or study.cliff or study.figures.scaling or config.baseline)


def plan_jobs(pending: Pending, config: Config, scheduler: Scheduler) -> list[Job]:
    matrix = pending.store.matrix
    groups, lanes = _groups(pending)
    start, build = (
        _TO_START_A_JOB if scheduler.is_remote else 0,
        _BUILD_ALLOWANCE if matrix.study.build else 0,
    )
    jobs: list[Job] = []
    for needs, work in groups.items():
        # A launcher of the command's own would take a node's first GPUs.
        is_alone = _has_timings_to_compare(matrix.study, config) or any(
            each.calls_a_launcher for each in work
        )
        may_share_nodes = not is_alone
        sample = Job("", needs, [], 0, sum(each.seconds for each in work), may_share_nodes=may_share_nodes)
        # In a search, later rows take far fewer trials once the earlier ones are known.
        wanted = 1 if matrix.free_axes else scheduler.job_count(sample)
        count = max(min(config.jobs_per_shape or wanted, len(work)), 1)
        side_by_side = max(min(lanes[needs], scheduler.most_jobs(sample)), 1)
        if matrix.study.workdir == "shared":  # further jobs would only wait
            count = side_by_side = 1
        for share in (work[first::count] for first in range(count) for _ in range(side_by_side)):
            name = f"job{len(jobs) + 1}-{needs.nodes}x{needs.ranks_per_node}"
            job = replace(
                _job(name, needs, share, side_by_side, start, build), may_share_nodes=may_share_nodes
            )
            if refusal := scheduler.refusal(job, config):
                job = replace(job, refusal=refusal, cost=JobCost())
            jobs.append(job)
    return jobs
