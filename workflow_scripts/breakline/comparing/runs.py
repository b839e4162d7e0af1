"""Weighs the differences between two runs, and says which of them decides."""

import bisect
import itertools
import math
import re
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch

import numpy as np

from breakline.comparing.measuring import Gap, gaps_between, lie_on_edges, places_of
from breakline.comparing.onset import Elsewhere, Finding, beyond_tolerance, onset
from breakline.comparing.pairing import LOG, Output, Pairing
from breakline.model.divergence import Difference, Divergence, Key, Likeness, Reason

_STATED_TOLERANCE = re.compile(r"(?i)(?:\b[ar]?tol\w*|resid\w*|converged)\D{0,20}?(\d\.?\d*e-\d+)")
_OF_A_SOLVER = re.compile(r"(?i)resid|rnorm|\bres\b|iter|\bits\b")  # These name its progress.
_AN_ERROR = re.compile(r"(?i)err|resid|diff|drift|diverg|momentum|\bnet\b")  # These may be sums that cancel.
_MAY_BE_A_TIMING = re.compile(
    r"(?i)time|rate|speed|/s|_s$|flop|^t$|^t_|dur|bandw|mem"
)  # If it varies by itself.
_IS_A_RESTART = re.compile(
    r"(?i)restart|checkpoint|ckpt|\.(cpt|rst|chk|pyc|o|mod)\b"
)  # These hold the layout.
_MOST_POINTS, _LOOSEST_SOLVER, _MOST_FRAMED = 200, 1e-4, 2**22


def _growth(gaps: Iterable[Gap]) -> Elsewhere:
    """Return a function that gives the largest of these gaps up to a step."""
    points = sorted((math.inf if gap.step is None else gap.step, gap.size) for gap in gaps)
    steps, levels = [step for step, _ in points], [0, *itertools.accumulate((p[1] for p in points), max)]
    return lambda step: levels[bisect.bisect_right(steps, math.inf if step is None else step)]


def _may_hide_steps(gap: Gap) -> bool:
    """Tell whether an array without steps differs as a history would: smoothly, and most at its end."""
    one, other = gap.pair
    if gap.step is not None or not 8 < math.prod(one.data.shape) < _MOST_FRAMED or one.ids is not None:
        return False
    rows = gaps_between(replace(one, steps=np.arange(float(one.data.shape[0]))), other)
    has_begun_small = rows[0].size <= rows[0].noise
    return has_begun_small and onset(rows)[0] is Likeness.ROUND_OFF and rows[-1].size > gap.size / 1000


def _precedence(each: Difference) -> tuple[object, ...]:
    """The gravest and earliest comes first. At one step, a place tells more than a sum in the log does."""
    return -each.verdict.gravity, math.inf if each.step is None else each.step, not each.place, -each.size


@dataclass
class Comparison:
    reference: Output
    other: Output
    globs: Sequence[str] = ()
    tolerances: Mapping[str, float] = field(default_factory=dict)
    noisy: Collection[Key] = ()  # These differ between two runs of the reference.

    def _tolerance(self, key: Key) -> float | None:
        given = [size for glob, size in self.tolerances.items() if any(fnmatch(name, glob) for name in key)]
        return given[-1] if given else None

    def _solver_tolerance(self) -> float:
        """If both runs end on a small residual or tolerance, their errors are of about that size."""
        stated = [_STATED_TOLERANCE.findall(each.log)[-1:] for each in (self.reference, self.other)]
        largest = max(float(each[0]) if each else math.inf for each in stated)
        return largest if largest < _LOOSEST_SOLVER else 0

    def _findings(self, gaps: Mapping[Key, list[Gap]], floor: float) -> Iterator[tuple[Key, Finding]]:
        """Round-off that has grown in one field may explain what follows in the others."""
        alone = {key: onset(own, floor) for key, own in gaps.items()}
        smooth = (gap for key in gaps if alone[key][0] is Likeness.ROUND_OFF for gap in gaps[key])
        elsewhere = _growth(gap for gap in smooth if gap.size > gap.noise > 0)
        for key, own in gaps.items():
            if (tolerance := self._tolerance(key)) is not None:
                yield key, beyond_tolerance(own, tolerance)
                continue
            verdict, first = onset(own, floor, elsewhere) if alone[key][1] else alone[key]
            if first and verdict is Likeness.DIFFERS and _may_hide_steps(first):
                verdict = Likeness.CANNOT_TELL
            yield key, (verdict, first)

    def _difference(self, key: Key, gaps: list[Gap], verdict: Likeness, first: Gap | None) -> Difference:
        points = [(gap.step, gap.size) for gap in gaps if gap.step is not None and 0 < gap.size < math.inf]
        curve = tuple(
            (step, float(f"{size:.3g}")) for step, size in points[:: len(points) // _MOST_POINTS + 1]
        )
        if not first:
            reason = Reason.NUMBERS if self._tolerance(key) is None else Reason.TOLERATED
            return Difference(verdict, *key, None, reason, float(max(gap.size for gap in gaps)), curve=curve)
        found = Difference(verdict, *key, first.step, size=float(first.size), curve=curve)
        if first.size == math.inf:
            found = replace(found, reason=Reason.NOT_A_NUMBER, size=0)
        places, shape = places_of(first)
        if not places or math.prod(shape) == 1:
            return found
        ids, ranks = first.pair[0].ids, max(self.reference.ranks, self.other.ranks)
        place = "index " + ", ".join(map(str, places[0][-len(shape) :]))
        place = place if ids is None else f"id {ids[places[0][: len(ids.shape)]]:.15g}"
        return replace(found, place=place, on_edges_of=ranks if lie_on_edges(places, shape, ranks) else 0)

    def _without_noise(self, pairing: Pairing) -> Iterator[Difference]:
        """What varies by itself is left aside. Unless it looks like a timing, that leaves the answer open."""
        for file, name in self.noisy:
            gaps = pairing.gaps.pop((file, name), [])
            pairing.left_aside.append(name or file)
            is_an_aside = file == LOG and all(gap.step is None for gap in gaps) and pairing.gaps
            if gaps and not _MAY_BE_A_TIMING.search(name) and not is_an_aside:
                yield Difference(Likeness.CANNOT_TELL, file, name, reason=Reason.VARIES_BY_ITSELF)
        yield from (each for each in pairing.unpaired if (each.file, each.field) not in self.noisy)

    def _weighed(self, found: list[Difference], pairing: Pairing) -> Iterator[Difference]:
        """Bytes of an unknown format differ after any round-off, also after one that a print has hidden."""
        has_round_off = any(each.verdict is Likeness.ROUND_OFF for each in found)
        is_printed = any(gaps[0].pair[0].last_digit for gaps in pairing.gaps.values())
        for each in found:
            if each.reason is not Reason.BYTES or self._tolerance((each.file, "")) == 0:
                yield each
            elif has_round_off or (_IS_A_RESTART.search(each.file) and not self.globs):
                pairing.left_aside.append(each.file)
            else:
                yield replace(each, verdict=Likeness.CANNOT_TELL) if is_printed else each

    def _differences(self, pairing: Pairing) -> list[Difference]:
        found, floor = list(self._without_noise(pairing)), self._solver_tolerance()
        # Two solvers may take different paths to the same solution.
        paths = {key for key in pairing.gaps if floor and _OF_A_SOLVER.search(key[1])}
        paths = {key for key in paths if self._tolerance(key) is None and len(paths) < len(pairing.gaps)}
        pairing.left_aside += [name for _, name in sorted(paths)]
        found = [each for each in found if not (floor and each.reason is Reason.LENGTH and each.file == LOG)]
        pairing.gaps = {key: _prepared(key, own) for key, own in pairing.gaps.items() if key not in paths}
        for key, finding in self._findings(pairing.gaps, floor):
            found.append(self._difference(key, pairing.gaps[key], *finding))
        # A program may print its table to a file too.
        copies = {replace(each, file=LOG) for each in found if each.file != LOG}
        return sorted(
            dict.fromkeys(self._weighed([e for e in found if e not in copies], pairing)), key=_precedence
        )

    def divergence(self) -> Divergence:
        with ExitStack() as stack, warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            pairing = Pairing((self.reference, self.other), self.globs, stack)
            every = self._differences(pairing)
        found = tuple(each for each in every if each.verdict is not Likeness.IDENTICAL)
        same = len(every) - len(found) + pairing.same_files
        first = (
            Difference(Likeness.IDENTICAL)
            if same
            else Difference(Likeness.CANNOT_TELL, reason=Reason.NOTHING)
        )
        first = replace(found[0], curve=()) if found else first
        aside = tuple(dict.fromkeys(pairing.left_aside))
        return Divergence(**vars(first), fields=found, identical_fields=same, left_aside=aside)


def _prepared(key: Key, gaps: list[Gap]) -> list[Gap]:
    """Put snapshots in order. An error that stays tiny in both runs is what is left of a sum that cancels."""
    one, other = gaps[0].pair
    if one.is_column and _AN_ERROR.search(key[1]) and gaps[0].noise:
        largest = max(np.abs(one.data).max(), np.abs(other.data).max())
        gaps = [replace(gap, size=min(gap.size, gap.noise)) for gap in gaps] if largest < 1e-10 else gaps
    is_repeated = len({gap.step for gap in gaps}) < len(gaps)
    return gaps if is_repeated else sorted(gaps, key=lambda gap: gap.step or 0)
