"""After a change, the trials that decide the answer run again, to show whether the others still count."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from breakline.engine.probes.probing import is_given_up
from breakline.kinds.inquiry import inquiry_of
from breakline.model.boundaries import Row, Threshold
from breakline.model.records import Probe, Purpose, Ruling
from breakline.search.cures import Rate
from breakline.search.ranges import evenly_spaced
from breakline.store.judging import judged
from breakline.store.measured import Measured
from breakline.store.standing import Standing
from breakline.store.store import Store
from breakline.study.config import Config
from breakline.study.schema import MEASURES, Metric
from breakline.study.trials import Trial
from breakline.text import as_float, describe_row

_MOST_BOUNDARIES = 6  # A frontier or an irregular row may have hundreds.
_RUNS_FOR_NOISE, _MOST_RUNS = 3, 50
_MISSED = 0.01  # This is the chance that a failure by chance does not show again.
_TIMER_NOISE, _MEMORY_NOISE = 0.05, 32.0 * 2**20


def _is_near(old: Sequence[float], new: Sequence[float], share: float, noise: float = 0) -> bool:
    room = share * max(map(abs, old)) + noise + 2 * (max(new) - min(new))
    return any(min(old) - room <= each <= max(old) + room for each in new)


def _is_same_metric(metric: Metric, was: set[str | None], now: set[str | None]) -> bool:
    if was & now:
        return True
    # A number that is the same in every run is part of the answer, however little it has moved.
    if None in was | now or not (metric.better or len(was) > 1 or len(now) > 1):
        return False
    if any(as_float(str(text)) is None for text in was | now):
        return True  # Words that differ from run to run tell nothing.
    return _is_near([float(str(text)) for text in was], [float(str(text)) for text in now], metric.tolerance)


def _other_numbers(old: Sequence[Measured], new: Sequence[Measured]) -> Iterator[str]:
    """Yield how runs that ran to their end differ."""
    study = old[0].trial.matrix.study
    if {each.own_outcome for each in old}.isdisjoint(each.outcome for each in new):
        yield f"now gives {new[-1].outcome}, not {old[-1].own_outcome}"
    for name, metric in study.metrics.items():
        if not _is_same_metric(metric, *({each.metrics.get(name) for each in runs} for runs in (old, new))):
            yield f"now gives {name}={new[-1].metrics.get(name)}, not {old[-1].metrics.get(name)}"
    for name in MEASURES:
        is_time = name == "seconds"
        if name in study.deciding_metrics or (is_time and study.figures.scaling in ("strong", "weak")):
            was, now = ([each.number(name) or 0 for each in runs] for runs in (old, new))
            share, noise = (study.time_tolerance, _TIMER_NOISE) if is_time else (0.25, _MEMORY_NOISE)
            if not _is_near(was, now, share, noise):
                yield f"now has {name}={now[-1]:.3g}, not {was[-1]:.3g}"


def _difference(old: Sequence[Measured], new: Sequence[Measured], *, by_chance: bool) -> str | None:
    """Say how the new runs of a trial differ. The answer is empty if they agree, and None if that is open."""
    failures = [each.failure for each in old if not each.ran_through]
    were_through, are_through = ([each for each in runs if each.ran_through] for runs in (old, new))
    for run in new:
        if (by_chance or were_through) if run.ran_through else run.failure.is_among(failures):
            continue
        if run.outcome is old[-1].own_outcome:
            return f"now fails in other words ({run.diagnosis.cause})"
        return f"now gives {run.outcome}, not {old[-1].own_outcome}"
    if failures and len(are_through) == len(new):
        may_be_luck = Rate(len(failures), len(old)).chance_of_passes(len(new)) > _MISSED
        return None if may_be_luck and len(new) < _MOST_RUNS else f"no longer fails, in {len(new)} runs"
    other = next(_other_numbers(were_through, are_through), "") if were_through and are_through else ""
    return None if other and len(are_through) < _RUNS_FOR_NOISE else other


def _telling_points(store: Store) -> Iterator[Row]:
    """Yield both sides of the boundaries, the ends of each range, and two points between like ends."""
    matrix, by_row = store.matrix, defaultdict[object, list[Threshold]](list)
    for line in inquiry_of(store).thresholds:
        by_row[store.row_key(line.row) if matrix.free_axes else str(line.row)].append(line)
    for line in (each for lines in by_row.values() for each in evenly_spaced(lines, _MOST_BOUNDARIES)):
        ends = (*line.ends, *line.strays[:2])
        yield from [line.row | {line.axis: end} for end in ends] if line.axis else [line.row]
    groups = [[row] for row in matrix.rows] if matrix.free_axes else [matrix.rows]
    for rows in groups:
        evidence, ranges = [each for row in rows for each in store.evidence(row)], matrix.ranges(rows[0])
        points = list({each.key: each.values for each in evidence}.values())
        points.sort(key=lambda values: [ranges[axis].number(values[axis]) or 0 for axis in reversed(ranges)])
        yield from evenly_spaced(points, 4 if len({each.own_outcome for each in evidence}) == 1 else 2)


def _setup(trial: Trial) -> tuple[object, ...]:
    """Return a trial's software, hardware and variant, since a change may touch one of those alone."""
    if trial.matrix.free_axes:
        return ()  # Each row of such a study is rechecked in any case.
    shape = trial.shape
    return trial.wording, trial.software, str(trial.placement), shape.gpus_per_node > 0, shape.nodes > 1


def _failure_rate(runs: Sequence[Measured]) -> float:
    return sum(not each.ran_through for each in runs) / (len(runs) + 1)


class Recheck:
    purpose = Purpose.RECHECK

    def __init__(self, store: Store, run: str, config: Config) -> None:
        self._store, self._run, self._retries = store, run, config.retries
        self._earlier = store.of_trials_in_doubt()
        self._old: dict[str, list[Measured]] = {}  # This has the evidence by key, as does the next.
        self._new = defaultdict[str, list[Measured]](list)
        for each in (each for each in self._earlier.trials() if each.outcome.is_evidence):
            self._old.setdefault(each.key, []).append(each)
        mixed = (runs for runs in self._old.values() if len({each.ran_through for each in runs}) > 1)
        self._rows_of_chance = {store.row_key(runs[0].values) for runs in mixed}
        self._deciding = self._choose() if self._old else {}
        self._differences: dict[str, str | None] = {}
        self._read, self._disagreement = 0, ""

    def _choose(self) -> dict[object, list[Trial]]:
        """Return the trials to run again, by row."""
        points = {frozenset(values.items()) for values in _telling_points(self._earlier)}
        chosen = {key for key, runs in self._old.items() if frozenset(runs[0].values.items()) in points}
        # Each kind of setup must be among them, with each way in which it ended.
        kinds = {key: (_setup(runs[0].trial), runs[0].failure) for key, runs in self._old.items()}
        covered = {kinds[key] for key in chosen}
        chosen.update({kind: key for key, kind in kinds.items() if kind not in covered}.values())
        by_row, found = defaultdict[object, list[list[Measured]]](list), {}
        for runs in self._old.values():
            by_row[self._store.row_key(runs[0].values)].append(runs)
        for row, every in by_row.items():
            own = [runs for runs in every if runs[0].key in chosen]
            if own and row in self._rows_of_chance:
                # A rare failure takes many runs to show again, so the commonest stands for all.
                own = [max(every, key=_failure_rate), *(runs for runs in own if not _failure_rate(runs))]
            trials = [runs[0].trial for runs in own]
            references = (replace(each.reference, serves=each) for each in trials if each.reference)
            found[row] = [*trials, *(each for each in references if self._before(each.key))]
        return found

    def _before(self, key: str) -> list[Measured]:
        reference = self._earlier.references.get(key)
        return self._old.get(key) or ([reference] if reference and reference.outcome.is_evidence else [])

    def _take_in(self) -> None:
        """Compare the rechecks that have run since the last call."""
        store, every = self._store, self._store.not_counting[Standing.RECHECK]
        news = [each for each in every[self._read :] if each.start.stamp == store.stamps.current]
        self._read = len(every)
        for each in news:
            if each.key in self._old:
                wanted = each.trial.reference
                each = judged(each, self._earlier.references.get(wanted.key) if wanted else each)
            self._new[each.key].append(each)
        for key, values in {each.key: each.values for each in news}.items():
            old, new = self._before(key), [each for each in self._new[key] if each.outcome.is_evidence]
            by_chance = store.row_key(values) in self._rows_of_chance
            self._differences[key] = _difference(old, new, by_chance=by_chance) if old and new else None
            if self._differences[key]:
                self._disagreement = f"{describe_row(values)} {self._differences[key]}"

    def wanted(self, row: Row) -> list[Trial]:
        self._take_in()
        return [
            replace(each, probe=Probe(self.purpose))
            for each in self._deciding.get(self._store.row_key(row), [])
            if not self._disagreement and self._differences.get(each.key) is None
            if not is_given_up(self._new[each.key], self._run, self._retries)
        ]

    def ruling(self) -> Ruling | None:
        """Call this once it is over. Trials that could not be checked stay in doubt, and run anew."""
        self._take_in()
        store = self._store
        if self._disagreement:
            return Ruling(store.stamps.current, disagreement=self._disagreement)
        agreeing = {
            row: trials
            for row, trials in self._deciding.items()
            if all(self._differences.get(each.key) == "" for each in trials)
        }
        cleared = {_setup(each) for trials in agreeing.values() for each in trials}

        def is_kept(trial: Measured) -> bool:
            row = store.row_key(trial.values)
            # What could not be built or run may well do so now.
            if trial.end.fault or trial.end.returned or (row in self._deciding and row not in agreeing):
                return False
            return _setup(trial.trial) in cleared or bool(store.matrix.free_axes and row in agreeing)

        kept = tuple(each.id for each in store.not_counting[Standing.IN_DOUBT] if is_kept(each))
        return Ruling(store.stamps.current, kept) if kept else None
