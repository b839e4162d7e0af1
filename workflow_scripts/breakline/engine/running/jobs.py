"""Packs the rows that have trials left into jobs."""

import math
from collections import Counter, defaultdict
from dataclasses import replace
from typing import NamedTuple

from breakline.engine.running.pending import Pending
from breakline.kinds.inquiry import RowInquiry
from breakline.schedulers.protocol import Job, Needs, Scheduler
from breakline.study.schema import Config
from breakline.study.trials import Trial, extreme_trials

_TRIAL_OVERHEAD = 3
_BUILD_ALLOWANCE = 600


class _Work(NamedTuple):
    row: int
    trials: int
    seconds: float
    worst_node_hours: float
    longest: float


def _needs(pending: Pending, row: RowInquiry, trial: Trial) -> Needs:
    """Also those of the row's later trials, so that it runs in one job; but only the nodes needed now."""
    if trial.shape.impossible:
        return Needs()  # it will only be skipped
    now = Needs.with_reference(trial)
    later = [] if pending.recheck else pending.inquiry.trials_to_make_room_for(row.row)
    if not later:
        return now
    return Needs.covering([now, *map(Needs.of, later)])._replace(nodes=now.nodes, placement=now.placement)


def _work(position: int, trial: Trial, left: tuple[int, int], allowed_seconds: float, nodes: int) -> _Work:
    """`left` has the usual number of trials, and the most."""
    each = trial.settings.limits.time + _TRIAL_OVERHEAD
    worst = min(left[1] * each, allowed_seconds + each)
    longest = each + (_BUILD_ALLOWANCE if trial.settings.build else 0)
    return _Work(position, left[0], left[0] * each, nodes * worst / 3600, longest)


def _most_nodes(trial: Trial, scheduler: Scheduler) -> int:
    """A search over nodes may go on to its largest allocation."""
    matrix = trial.matrix
    if not matrix.free_axes or not scheduler.is_remote or trial.is_recheck:
        return trial.shape.nodes
    row = {axis: trial.values[axis] for axis in matrix.row_axes}
    return max(end.shape.nodes for end in extreme_trials(matrix, row))


def _groups(pending: Pending, scheduler: Scheduler) -> tuple[dict[Needs, list[_Work]], Counter[Needs]]:
    """The work of each shape, and the most trials of one search that wait for that shape."""
    groups, lanes = defaultdict[Needs, list[_Work]](list), Counter[Needs]()
    for position in range(len(pending.store.matrix.rows)):
        row, waiting = pending.row(position), defaultdict[Needs, list[Trial]](list)
        trials = pending.next_trials(position, row)
        for trial in trials:
            waiting[_needs(pending, row, trial)].append(trial)
        for needs, own in reversed(waiting.items()):
            left = (len(trials), len(trials)) if pending.recheck else row.trials_left()
            groups[needs].append(
                _work(position, own[0], left, row.allowed_seconds, _most_nodes(own[0], scheduler))
            )
            lanes[needs] = max(lanes[needs], 1 if pending.recheck else len(own))
    if not groups and (control := pending.control(is_last=True)):
        store, needs = pending.store, Needs.of(control)
        position = list(map(store.row_key, store.matrix.rows)).index(store.row_key(control.values))
        groups[needs], lanes[needs] = [_work(position, control, (1, 1), math.inf, control.shape.nodes)], 1
    return groups, lanes


def plan_jobs(pending: Pending, config: Config, scheduler: Scheduler) -> list[Job]:
    matrix = pending.store.matrix
    groups, lanes = _groups(pending, scheduler)
    jobs: list[Job] = []
    for needs, work in groups.items():
        # In a search, later rows take far fewer trials once the earlier ones are known.
        wanted = 1 if matrix.free_axes else scheduler.job_count(needs, sum(each.seconds for each in work))
        count = max(min(config.jobs_per_shape or wanted, len(work)), 1)
        side_by_side = max(min(lanes[needs], scheduler.most_jobs(needs)), 1)
        for share in (work[start::count] for start in range(count) for _ in range(side_by_side)):
            rows, trials, seconds, node_hours, longest_each = zip(*share, strict=True)
            name = f"job{len(jobs) + 1}-{needs.nodes}x{needs.ranks_per_node}"
            rounds = 1 / math.log2(side_by_side + 1)  # of a bisection's trials
            total = sum(seconds) * rounds + (_BUILD_ALLOWANCE if matrix.study.build else 0)
            own_trials = math.ceil(sum(trials) * rounds)
            jobs.append(Job(name, needs, list(rows), own_trials, total, sum(node_hours), max(longest_each)))
    refusals = (scheduler.refusal(job, config) for job in jobs)
    return [
        replace(job, refusal=why, worst_node_hours=0) if why else job
        for job, why in zip(jobs, refusals, strict=True)
    ]
