"""What the runs of a failing trial with other settings show: its cures, and a smaller case."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import takewhile
from statistics import median

from breakline.engine.probes.cure_entries import entries_for, set_by_scripts
from breakline.engine.probes.probing import Sides, deciding_sides
from breakline.kinds.inquiry import Inquiry
from breakline.model.findings import Cures, SmallerCase, Workaround
from breakline.model.outcomes import Outcome
from breakline.model.records import Purpose
from breakline.search.cures import Ending, Rate, Settings
from breakline.search.sameness import DistinctFailures
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.study.catalogue import is_of_the_shape, name_and_value
from breakline.trial.judge.printed import is_routine, shape_of_line, shapes_in, without_labels

_MOST_FAILURES = 3
_WELL_BEYOND = 1.25  # At the threshold itself, any setting that moves it a little would pass.
_SHORTEST_SHARE, _NOTABLE_SECONDS = 0.25, 2
TO_SHOW_IT = 3  # A smaller case must fail so often with its settings, and pass so often without.


class CureEvidence:
    def __init__(self, store: Store, sides: Sides) -> None:
        self._store, self.passing, self._at_threshold = store, sides.passing, sides.failing
        beyond = self._beyond()
        self.failing = next((each for each in beyond if self._distance(each) >= _WELL_BEYOND), sides.failing)
        self.far = beyond[-1] if beyond and beyond[-1].values != self.failing.values else None
        self._runs = defaultdict[tuple[str, Settings], list[Measured]](list)
        for run in (each for runs in store.reruns.values() for each in runs):
            if run.start.probe and run.start.purpose is Purpose.WORKAROUND:
                self._runs[run.start.probe.varies, run.start.probe.settings].append(run)

    def _distance(self, trial: Measured) -> float:
        """Return by what factor the trial's numbers exceed those at the threshold."""
        pairs = ((trial.values[axis], self._at_threshold.values[axis]) for axis in self._store.matrix.numeric)
        return max((float(own) / float(least) for own, least in pairs if float(least) > 0), default=1)

    def _beyond(self) -> list[Measured]:
        """Return the trials that fail alike at larger numbers, the nearest first."""
        first, matrix = self._at_threshold, self._store.matrix
        words = {axis: value for axis, value in first.values.items() if axis not in matrix.numeric}
        trials = self._store.evidence(first.values) if matrix.free_axes else self._store.trials()
        alike = (
            each for each in trials if each.outcome is first.outcome and words.items() <= each.values.items()
        )
        beyond = [each for each in alike if self._distance(each) > 1 and each.failure.is_same(first.failure)]
        return sorted(beyond, key=self._distance)

    def attempts(self, trial: Measured, settings: Settings) -> list[Measured]:
        return self._runs.get((trial.key, settings), [])

    def runs(self, trial: Measured | None, settings: Settings) -> list[Measured]:
        """Return the runs of this trial with these settings, but for those that the site disturbed."""
        if not trial:
            return []
        own = [] if settings else self._store.evidence_at(trial.values)
        return [*own, *(each for each in self.attempts(trial, settings) if not each.diagnosis.retry)]

    def _log(self, trial: Measured) -> str:
        return self._store.log(trial.id, trial.end)

    @cached_property
    def _signs_of_work(self) -> tuple[set[int], set[int]]:
        """Return the lines that the failing run printed before its trouble, and the last of a passing one."""
        before = takewhile(is_routine, without_labels(self._log(self.failing)).strip().split("\n")[:-1])
        last = self._log(self.passing).strip().split("\n")[-1:] if self.passing else []
        return set(map(shape_of_line, filter(None, before))), set(map(shape_of_line, filter(None, last)))

    def _has_done_the_work(self, run: Measured) -> bool:
        (before, last), failing = self._signs_of_work, self.failing
        printed = shapes_in(self._log(run)) if before or last else set()
        strikes_in_its_work = failing.outcome in (Outcome.CRASH, Outcome.ERROR, Outcome.WRONG)
        is_too_quick = failing.seconds > _NOTABLE_SECONDS and run.seconds < _SHORTEST_SHARE * failing.seconds
        if strikes_in_its_work and is_too_quick and not failing.end.ended:
            return False
        has_its_lines = last <= printed and 2 * len(before & printed) >= len(before)
        return has_its_lines and failing.metrics.keys() <= run.metrics.keys()

    def ending(self, run: Measured) -> Ending:
        if run.outcome is Outcome.PASS:
            has_settings = run.start.probe and not all(map(is_of_the_shape, run.start.probe.settings))
            return Ending.PASS if not has_settings or self._has_done_the_work(run) else Ending.OTHER
        is_same = run.outcome.is_failure and run.failure.is_same(self.failing.failure)
        return Ending.SAME if is_same else Ending.OTHER

    def endings(self, settings: Settings) -> list[Ending]:
        return list(map(self.ending, self.runs(self.failing, settings)))

    @cached_property
    def rate(self) -> Rate:
        """Where no two runs of one trial have disagreed, the like failures beyond the threshold count too."""
        own, evidence = self.endings(()), self._store.evidence(self.failing.values)
        passed = {each.key for each in evidence if each.outcome is Outcome.PASS}
        is_mixed = any(each.key in passed for each in evidence if each.outcome.is_failure)
        if not is_mixed and Ending.PASS not in own and self._at_threshold.key != self.failing.key:
            own += [Ending.SAME for each in evidence if each.key == self._at_threshold.key]
        return Rate(own.count(Ending.SAME), len(own) - own.count(Ending.OTHER))

    def controls(self, cure: Settings) -> list[Measured]:
        """Return the runs without the cure that began after its first, on hosts where it has passed."""
        passes = self.runs(self.failing, cure)
        later = (each for each in self.runs(self.failing, ()) if each.start.started > passes[0].start.started)
        return [each for each in later if each.start.on in {run.start.on for run in passes}]

    def _is_a_cure(self, settings: Settings) -> bool:
        is_beyond_luck = self.rate.is_beyond_luck(len(self.endings(settings)))
        return is_beyond_luck and Ending.SAME in map(self.ending, self.controls(settings))

    def _price(self, settings: Settings, measure: str) -> float | None:
        cured, plain = (
            [run.number(measure) or 0 for run in self.runs(self.passing, each) if run.outcome is Outcome.PASS]
            for each in (settings, ())
        )
        return round(median(cured) / median(plain), 3) if any(cured) and plain and median(plain) else None

    def _workaround(self, settings: Settings) -> Workaround:
        runs, near = self.runs(self.failing, settings), self.runs(self.passing, settings)
        far = [self.ending(each) for each in self.runs(self.far, settings)]
        return Workaround(
            settings=dict(map(name_and_value, settings)),
            slowdown=self._price(settings, "seconds"),
            memory_factor=self._price(settings, "peak_memory"),
            priced_at=self.passing.values if self.passing else None,
            breaks_passing_case=any(each.outcome.is_failure for each in near),
            values=self.failing.values,
            passes=len(runs),
            seconds=median(each.seconds for each in runs),
            largest_tried=self.far.values if self.far and far else None,
            only_moves_it=any(each is not Ending.PASS for each in far) if far else None,
            cautions=list(runs[0].start.probe.cautions if runs[0].start.probe else ()),
        )

    def _smaller_cases(self, tried: list[Settings]) -> Iterator[SmallerCase]:
        for settings in tried:
            shape = tuple(filter(is_of_the_shape, settings))
            fails, passes = self.endings(settings), self.endings(shape)
            is_shown = set(fails) == {Ending.SAME} and set(passes) == {Ending.PASS}
            if shape and is_shown and min(len(fails), len(passes)) >= TO_SHOW_IT:
                own = dict(name_and_value(each) for each in settings if each not in shape)
                yield SmallerCase(dict(map(name_and_value, shape)), own, len(fails))

    def _overridden(self) -> list[str]:
        """Return the possible cures that a script's own line would undo."""
        if not (fixed := set_by_scripts(self.failing.trial)):
            return []
        own = list(self._store.matrix.study.workarounds or ())
        entries = entries_for(self._store, self.failing, own).values()
        cures = {each.set: name_and_value(each.set) for each in entries if each.cures or each in own}
        return [setting for setting, (name, value) in cures.items() if fixed.get(name, value) != value]

    def findings(self) -> Cures:
        tried = [settings for key, settings in self._runs if key == self.failing.start.key and settings]
        full_size = (each for each in tried if not _is_smaller(each))
        passing = [each for each in full_size if set(self.endings(each)) == {Ending.PASS}]
        cures = list(filter(self._is_a_cure, passing))
        fewest = [each for each in cures if not any(set(other) < set(each) for other in cures)]
        best = sorted(map(self._workaround, fewest), key=_drawbacks)
        own = [each for each in tried if len(each) == 1 or not any(map(is_of_the_shape, each))]
        unhelpful = sorted({one for each in own if Ending.SAME in self.endings(each) for one in each})
        is_open = not best and any(each in own for each in passing)
        failing, rate = self.failing, (self.rate.failures, self.rate.runs)
        smaller = next(self._smaller_cases(tried), None)
        cause, overridden = failing.diagnosis.cause, self._overridden()
        return Cures(
            failing.values, failing.outcome, cause, best, rate, unhelpful, is_open, smaller, overridden
        )


def _is_smaller(settings: Settings) -> bool:
    """Tell whether the settings only make the job smaller, which is no cure."""
    return any(name_and_value(each)[0] in ("nodes", "ranks") for each in settings)


def _drawbacks(cure: Workaround) -> tuple[float, ...]:
    price = round(cure.slowdown or 1, 1)
    return cure.breaks_passing_case, bool(cure.only_moves_it), len(cure.cautions), price


def failures_to_cure(inquiry: Inquiry) -> list[Sides]:
    """Return each distinct failure on which the study's answer rests."""
    if inquiry.matrix.study.workarounds is None:
        return []
    failures, distinct = DistinctFailures(), dict[object, Sides]()
    for sides in deciding_sides(inquiry):
        if not sides.failing.slowdown:
            distinct.setdefault(failures.first_like(sides.failing.failure), sides)
    chosen = [each for each in distinct.values() if not each.failing.is_rejection] or list(distinct.values())
    return chosen[:_MOST_FAILURES]
