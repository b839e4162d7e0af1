"""Packs the rows that have trials left into jobs."""

import math
from collections import Counter, defaultdict
from dataclasses import replace
from typing import NamedTuple

from breakline.engine.inquiry import Inquiry
from breakline.engine.running.pending import Pending
from breakline.schedulers.protocol import Job, Needs, Scheduler
from breakline.study.schema import Config
from breakline.study.trials import Trial

_TRIAL_OVERHEAD = 3
_BUILD_ALLOWANCE = 600


class _Work(NamedTuple):
    row: int
    trials: int
    seconds: float
    worst_node_hours: float
    longest: float


def _needs_of_search(search: Inquiry, trial: Trial) -> Needs:
    """Those of the whole range, so that it runs in one job; but only the nodes needed now."""
    now = Needs.with_reference(trial)
    if not trial.matrix.searched:
        return now  # a shrink only needs less, and a frontier begins at its largest corner
    every = [now, *map(Needs.of, trial.matrix.extremes(search.row))]
    return Needs.covering(every)._replace(nodes=now.nodes, placement=now.placement)


def _work(pending: Pending, position: int, search: Inquiry | None, trial: Trial, is_remote: bool) -> _Work:
    matrix = trial.matrix
    left = max(pending.repeats(position) - len(pending.store.evidence(trial.values)), 1)
    if pending.recheck:
        left = len(pending.next_trials(position, None))
    usual, most = search.trials_left() if search else (left, left)
    each = trial.settings.limits.time + _TRIAL_OVERHEAD
    worst = min(most * each, search.allowed_seconds + each) if search else most * each
    # A search over nodes may go on to its largest allocation.
    ends = matrix.extremes(search.row) if search and is_remote else [trial]
    nodes = max(end.shape.nodes for end in ends)
    longest = each + (_BUILD_ALLOWANCE if trial.settings.build else 0)
    return _Work(position, usual, usual * each, nodes * worst / 3600, longest)


def _groups(pending: Pending, scheduler: Scheduler) -> tuple[dict[Needs, list[_Work]], Counter[Needs]]:
    """The work of each shape, and the most trials of one search that wait for that shape."""
    groups, lanes = defaultdict[Needs, list[_Work]](list), Counter[Needs]()
    for position in range(len(pending.store.matrix.rows)):
        search = pending.search(position)
        waiting = [
            # One that is impossible will only be skipped.
            (
                Needs()
                if trial.shape.impossible
                else _needs_of_search(search, trial)
                if search
                else Needs.with_reference(trial),
                trial,
            )
            for trial in pending.next_trials(position, search)
        ]
        for needs, trial in dict(reversed(waiting)).items():
            groups[needs].append(_work(pending, position, search, trial, scheduler.is_remote))
            lanes[needs] = max(lanes[needs], sum(other == needs for other, _ in waiting) if search else 1)
    if not groups and (control := pending.control(is_last=True)):
        store, needs = pending.store, Needs.of(control)
        position = list(map(store.row_key, store.matrix.rows)).index(store.row_key(control.values))
        groups[needs], lanes[needs] = [_work(pending, position, None, control, scheduler.is_remote)], 1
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
