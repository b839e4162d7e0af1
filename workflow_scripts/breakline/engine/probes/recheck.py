"""After a change: runs the trials that decide the answer again, to show whether the others still count."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from breakline.engine.probes.agreement import Agreement, Open, agreement
from breakline.engine.probes.probing import Probing
from breakline.kinds.inquiry import inquiry_of
from breakline.model.boundaries import Row, Threshold, Value
from breakline.model.records import Probe, Purpose, Ruling
from breakline.store.judging import judged
from breakline.store.measured import Measured
from breakline.store.standing import Standing
from breakline.store.store import Store
from breakline.study.schema import Config
from breakline.study.trials import Trial
from breakline.text import describe_row

_MOST_BOUNDARIES = 6  # of one row; a frontier or an irregular row may have hundreds


def _spread(items: Sequence[Threshold] | Sequence[Row], count: int) -> list[int]:
    """So many positions, the first and the last among them."""
    return sorted({round(step * (len(items) - 1) / (count - 1)) for step in range(count)}) if items else []


def _setup(trial: Trial) -> tuple[object, ...]:
    """A change may well touch the trials of one software, hardware or variant alone."""
    if trial.matrix.free_axes:
        return ()  # each row of such a study is rechecked in any case
    return (
        trial.wording,
        trial.software,
        str(trial.placement),
        trial.shape.gpus_per_node > 0,
        trial.shape.nodes > 1,
    )


class Recheck(Probing):
    purpose = Purpose.RECHECK

    def __init__(self, store: Store, run: str, config: Config) -> None:
        super().__init__(store, run, config)
        self._matrix = store.matrix
        self._earlier = store.of_trials_in_doubt()
        self._old = defaultdict[str, list[Measured]](list)  # the evidence, by key
        for each in (each for each in self._earlier.trials() if each.outcome.is_evidence):
            self._old[each.start.key].append(each)
        self._new = defaultdict[str, list[Measured]](list)
        self._read = 0  # of the store's rechecks
        self._disagreement = ""

    def _point(self, values: Row) -> tuple[Value | None, ...]:
        return tuple(map(values.get, self._matrix.axes))

    def _is_mixed(self, key: str) -> bool:
        return len({each.ran_through for each in self._old[key]}) > 1

    def _at_boundaries(self, earlier: Store) -> Iterator[Row]:
        by_row = defaultdict[object, list[Threshold]](list)
        for line in inquiry_of(earlier).thresholds:
            by_row[self._store.row_key(line.row) if self._matrix.free_axes else str(line.row)].append(line)
        for lines in by_row.values():
            for line in (lines[at] for at in _spread(lines, _MOST_BOUNDARIES)):
                yield from (
                    [line.row | {line.axis: end} for end in (*line.ends, *line.strays[:2])]
                    if line.axis
                    else [line.row]
                )

    def _across_ranges(self, earlier: Store) -> Iterator[Row]:
        """Both ends of each, and two points between them where all runs are alike."""
        matrix = self._matrix
        for rows in ([row] for row in matrix.rows) if matrix.free_axes else [matrix.rows]:
            evidence = [each for row in rows for each in earlier.evidence(row)]
            points = list({self._point(each.values): each.values for each in evidence}.values())
            for axis, search in matrix.ranges(rows[0]).items():
                points.sort(key=lambda values, axis=axis, search=search: search.number(values[axis]) or 0)  # type: ignore[misc]
            are_alike = len({each.own_outcome for each in evidence}) == 1
            yield from (points[at] for at in _spread(points, 4 if are_alike else 2))

    @cached_property
    def _by_chance(self) -> set[tuple[Value, ...]]:
        return {self._store.row_key(runs[0].values) for key, runs in self._old.items() if self._is_mixed(key)}

    @cached_property
    def _deciding(self) -> dict[tuple[Value, ...], list[Trial]]:
        """By row."""
        found = (*self._at_boundaries(self._earlier), *self._across_ranges(self._earlier))
        points = set(map(self._point, found))
        chosen = {key for key, runs in self._old.items() if self._point(runs[0].values) in points}
        # Each kind of setup must be among them, with each way in which it ended.
        kinds = {key: (_setup(runs[0].trial), runs[0].failure) for key, runs in self._old.items()}
        covered = {kinds[key] for key in chosen}
        chosen |= {*{kind: key for key, kind in kinds.items() if kind not in covered}.values()}
        by_row = defaultdict[tuple[Value, ...], list[str]](list)
        for key in (key for key in self._old if key in chosen):
            by_row[self._store.row_key(self._old[key][0].values)].append(key)
        for row in self._by_chance & by_row.keys():
            # A rare failure takes many runs to show again, so the commonest stands for all.
            own = (key for key, runs in self._old.items() if self._store.row_key(runs[0].values) == row)
            by_row[row] = [
                max(own, key=self._failure_rate),
                *(key for key in by_row[row] if not self._failure_rate(key)),
            ]
        return {
            row: self._with_references([self._old[key][0].trial for key in keys])
            for row, keys in by_row.items()
        }

    def _failure_rate(self, key: str) -> float:
        return sum(not each.ran_through for each in self._old[key]) / (len(self._old[key]) + 1)

    def _with_references(self, trials: list[Trial]) -> list[Trial]:
        references = [replace(each.reference, serves=each) for each in trials if each.reference]
        return [*trials, *(each for each in references if self._before(each))]

    def _before(self, trial: Trial) -> list[Measured]:
        reference = self._earlier.references.get(trial.key)
        return self._old.get(trial.key) or (
            [reference] if reference and reference.outcome.is_evidence else []
        )

    def _take_in(self) -> None:
        """The rechecks that have run since the last call."""
        every = self._store.not_counting[Standing.RECHECK]
        for each in (each for each in every[self._read :] if each.start.stamp == self._store.stamps.current):
            if each.start.key in self._old:
                wanted = each.trial.reference
                each = judged(each, self._earlier.references.get(wanted.key) if wanted else each)
            self._new[each.start.key].append(each)
        keys, self._read = {each.start.key: each.trial for each in every[self._read :]}, len(every)
        for trial in (trial for trial in keys.values() if self._before(trial)):
            if isinstance(differs := self._agreement(trial), str) and differs:
                self._disagreement = f"{describe_row(trial.values)} {differs}"

    def _agreement(self, trial: Trial) -> Agreement:
        new = [each for each in self._new[trial.key] if each.outcome.is_evidence]
        return agreement(
            self._before(trial), new, by_chance=self._store.row_key(trial.values) in self._by_chance
        )

    def wanted(self, row: Row) -> list[Trial]:
        self._take_in()
        deciding = self._deciding.get(self._store.row_key(row), []) if not self._disagreement else []
        still_open = (each for each in deciding if self._agreement(each) is Open.RUN_AGAIN)
        return [
            replace(each, probe=Probe(self.purpose))
            for each in still_open
            if not self._is_given_up(self._new[each.key])
        ]

    def is_over(self) -> bool:
        return not any(map(self.wanted, self._matrix.rows)) if self._old else True

    def ruling(self) -> Ruling | None:
        """Once it is over. Trials that could not be checked stay in doubt, and their rows run anew."""
        self._take_in()
        stamp = self._store.stamps.current
        if self._disagreement:
            return Ruling(stamp, disagreement=self._disagreement)
        agreed = {
            row: [not self._agreement(each) for each in trials] for row, trials in self._deciding.items()
        }
        unchecked = {row for row, each in agreed.items() if not all(each)}
        cleared = {
            _setup(each) for row, trials in self._deciding.items() if row not in unchecked for each in trials
        }
        has_evidence = {self._store.row_key(runs[0].values) for runs in self._old.values()}

        def is_kept(trial: Measured) -> bool:
            row = self._store.row_key(trial.values)
            # What could not be built or run may well do so now.
            if row in unchecked or trial.end.fault or trial.end.returned:
                return False
            return _setup(trial.trial) in cleared or bool(self._matrix.free_axes and row in has_evidence)

        kept = tuple(each.id for each in self._store.not_counting[Standing.IN_DOUBT] if is_kept(each))
        return Ruling(stamp, kept) if kept else None
