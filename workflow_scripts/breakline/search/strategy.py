"""Which values to try next: those that would sharpen the current hypothesis, or refute it.

Each plan lists the runs that its claim should rest on, and the first that are missing come next. The
last is one that the claim needs, so that a search cut short reads as `incomplete`.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, cycle, islice

from breakline import tuning
from breakline.search import chance
from breakline.search.chance import Chance
from breakline.search.checks import aligned_failures, checks, far_from_strays, first_checks, suspects
from breakline.search.climbing import Climb
from breakline.search.conclusion import Reading
from breakline.search.coverage import fill_gaps, likely_failures, likely_passes, lookalikes, recurrences
from breakline.search.evidence import Bracket, Evidence, WantedRuns
from breakline.search.landmarks import landmarks
from breakline.search.locate import bisections, split
from breakline.search.memory_scatter import MemoryScatter, may_be_luck
from breakline.search.pattern import STEADY, Pattern, Scoped
from breakline.search.policy import CARE, Policy
from breakline.search.ranges import spread
from breakline.search.rules import challenges, fitting_wrap
from breakline.search.skips import is_closed, open_ends, testable_in, testable_near
from breakline.search.steps import FAILING_GAP, Steps
from breakline.search.thrift import affordable, is_thrifty

MOST_TRIALS = 600  # whatever the program does
_SHORT = 16  # Among so few values a pattern is not guessed at; all are tried.
_TINY = 8  # so few values are all tried, from the bottom up
_TOP_RUNS = 6
_BURST = 2
_DOUBT_SOUGHT = chance.DOUBT / 5  # a search stops at a lucky moment, and its rate is uncertain
_PROBE_QUANTILES = (0.4, 0.2, 0.6, 0.8, 0.1, 0.3, 0.5, 0.7)  # low, as a failure is proof and a pass is not
_DECISIVE = math.log(30)


def most_trials(repeats: int) -> int:
    return Policy(repeats=repeats).most_trials(MOST_TRIALS)


def next_values(reading: Reading, count: int = 1, running: Sequence[int] = ()) -> list[int]:
    """Choose up to `count` values beside those `running`, or none if the search is over or must wait.

    It depends on nothing but its arguments, so a search resumes from its journal.
    """
    whole = reading.whole
    count = min(count, most_trials(whole.hints.repeats) - len(whole.seen) - len(running))
    if count <= 0:
        return []
    planned, chosen = Counter(running), list[int]()
    for evidence, (position, runs) in _plan(reading):
        if 0 <= position <= evidence.last and evidence.runs(position) < runs:
            position = _short_decimal(evidence, position)
            value = evidence.space.value(position)
            while evidence.runs(position) + planned[value] < runs and not evidence.is_untestable(position):
                planned[value] += 1
                chosen.append(value)
                if len(chosen) == count:
                    return chosen
    return chosen


def _plan(reading: Reading) -> Iterator[tuple[Evidence, WantedRuns]]:
    whole, climb = reading.whole, Climb(reading)
    if not whole.seen and not whole.is_untestable(climb.first()):  # nothing is known of the cost yet
        yield whole, (climb.first(), 1)
        return
    if reading.look and not whole.is_untestable(whole.last):
        yield whole, (whole.last, 1)
        return
    if rungs := climb.rungs():
        yield from ((whole, (position, 1)) for position in rungs)
        if whole.costs.matter and not reading.is_cut_short:
            return
    yield from ((reading.evidence, runs) for runs in _opening(reading.evidence, reading.is_chancy))
    if not whole.tested:
        return
    for each in reading.hypotheses:
        if isinstance(each, Steps):
            plan = _steps(each)
        elif isinstance(each, Pattern):
            plan = _pattern(each)
        elif isinstance(each, MemoryScatter):
            plan = _scatter(each)
        else:
            plan = _chance(each)
        yield from ((each.evidence, runs) for runs in plan)
    if reading.is_established:
        yield from ((whole, (whole.space.floor(value), 1)) for value in reading.in_doubt())


def _short_decimal(evidence: Evidence, position: int) -> int:
    """Round a real value to no more digits than its precision needs."""
    space = evidence.space
    if not space.scale or not space.precision or position in (0, space.last) or position in evidence.latest:
        return position
    value = space.value(position)
    digits = len(str(abs(value))) - math.ceil(-math.log10(space.precision)) - 2
    return space.position(round(value, -max(digits, 0))) or position


def _once(evidence: Evidence, positions: Iterable[int]) -> Iterator[WantedRuns]:
    return ((testable_near(evidence, at), 1) for at in positions if 0 <= at <= evidence.last)


def _bisect(evidence: Evidence, brackets: Iterable[Bracket]) -> Iterator[WantedRuns]:
    return ((position, 1) for position in bisections(evidence, brackets))


def _opening(evidence: Evidence, is_chancy: bool) -> Iterator[WantedRuns]:
    """Ask for both ends, each boundary that is expected for certain, and a repeat of a possible stray."""
    last, prior = evidence.last, evidence.hints.prior
    yield 0, 1
    if last < _TINY and evidence.tested and last not in evidence.latest and not prior.expected:
        # These trials are needed whatever the top does, and a budget may end before its turn.
        yield from _bisect(evidence, evidence.flips or [(evidence.tested[-1], last)])
    yield from ((position, 1) for position in open_ends(evidence))
    if prior.from_baseline or len({passes < fails for passes, fails in prior.expected}) > 1:
        yield from _once(evidence, chain.from_iterable(evidence.expected))
    if evidence.tested:
        is_few = len(evidence.flips) <= STEADY or len(evidence.mixed) * STEADY > len(evidence.flips)
        yield from ((at, 2) for at in evidence.lone_failures if is_few and not is_chancy)
    elif evidence.skips or evidence.hints.excludes:
        yield from _once(evidence, likely_passes(evidence))
    else:
        yield from _bisect(evidence, [(0, last)])


def _strays(evidence: Evidence) -> Iterator[WantedRuns]:
    passes = chance.STRAY_PASSES if evidence.failing else tuning.PASSES_FOR_A_SOLE_FAILURE
    return ((position, (passes + 1) * evidence.failures[position]) for position in evidence.mixed)


def _checks(steps: Steps, positions: Iterable[int]) -> Iterator[WantedRuns]:
    evidence = steps.evidence
    inside = (at for at in positions if 0 <= at <= evidence.last)
    first = (at for at in first_checks(steps) if 0 <= at <= evidence.last) if is_thrifty(steps) else ()
    return _once(evidence, affordable(steps, inside, first))


def _is_doubted(evidence: Evidence, passing: int, failing: int) -> bool:
    """Tell whether enough passes have followed a failure to pay for running it again."""
    patience: float = tuning.DOUBTED_AFTER - 3 * bool(evidence.mixed)
    if evidence.costs.is_dear(failing, fails=True):
        patience *= max(evidence.costs.of(failing, fails=True) / evidence.costs.of(passing, fails=False), 1)
    return evidence.trials - evidence.latest[failing] >= patience


def _steps(steps: Steps) -> Iterator[WantedRuns]:
    evidence, hints = steps.evidence, steps.evidence.hints
    sides = [evidence.sides(flip) for flip in evidence.flips]
    yield from ((failing, 2) for passing, failing in sides if _is_doubted(evidence, passing, failing))
    yield from _once(evidence, suspects(evidence))
    if len(sides) > 2:  # before three boundaries are located, see whether there are more
        yield from _once(evidence, spread(evidence.flips[0][0], evidence.flips[-1][1], STEADY))
    if not all(is_closed(evidence, flip) for flip in evidence.flips):
        yield from _bisect(evidence, evidence.flips)
        return
    needed, is_saving = steps.needed(), is_thrifty(steps)
    if hints.effort != "quick" or evidence.mixed:
        # Few values leave no room for checks beside the boundary, so it is repeated instead.
        runs = 4 if evidence.mixed or (evidence.space.is_short and not evidence.is_as_expected) else 2
        runs = max(runs, 3 * (len(sides) > 1))  # a lone failure was repeated at once
        repeated = [(at, runs) for pair in sides for at in reversed(pair)]
        if evidence.space.is_short and not evidence.failing:
            repeated.append((evidence.tested[-1], _TOP_RUNS))
        for at, runs in repeated:
            is_dear = is_saving and evidence.costs.is_dear(at, fails=evidence.fails(at))
            needed.append((at, 2 if is_dear else runs))
        # Nothing can be checked beyond a failure at the very top, so that failure is repeated instead.
        needed += [(at, _TOP_RUNS) for _, at in sides if at == evidence.last and at in chain(*steps.islands)]
        needed += [(at, tuning.RUNS_AGAINST_LUCK) for at, _ in sides if may_be_luck(evidence, at)]
        # Accidents come in bursts, so a few other trials lie between the runs of a failure.
        if sides and not evidence.mixed:
            yield from islice(_checks(steps, checks(steps)), _BURST)
    yield from (runs for runs in needed if evidence.fails(runs[0]))
    if scatter := MemoryScatter.fit(evidence):  # A failure close to a memory limit is no accident.
        yield from scatter.needed()
    yield from _strays(evidence)
    if len(sides) == 1:
        yield from far_from_strays(evidence, *sides[0])
    passing, failing = CARE[hints.effort].passing_gap, CARE[hints.effort].failing_gap
    if len(sides) > 1:  # one window suggests others
        passing, failing = 1, min(failing, FAILING_GAP)
    gaps = fill_gaps(evidence, passing, failing)
    optional = _checks(steps, chain(checks(steps), gaps, aligned_failures(evidence)))
    if hints.effort != "quick" or evidence.trials + evidence.lacking(needed) < _allowance(evidence):
        yield from optional
    elif not evidence.is_as_expected:
        yield from islice(optional, 4)
    if evidence.failing and not sides:
        yield from ((at, 1) for at in fill_gaps(evidence, passing, FAILING_GAP))
    yield from _bisect(evidence, evidence.kind_changes or ())
    if not sides and len(evidence.tested) < STEADY:
        yield from _bisect(evidence, [gap for _, gap in evidence.gaps()])
    yield from needed


def _allowance(evidence: Evidence) -> float:
    """Return the trials after which a `quick` search makes no further checks."""
    space, hints, flips = evidence.space, evidence.hints, evidence.flips
    repeats = 2 * (hints.repeats - 1)
    if evidence.is_as_expected:
        return (4 if hints.prior.from_baseline else 8) + repeats
    if not flips:
        return repeats + (11 if space.is_short else 16 if evidence.failing else 14 + space.last.bit_length())
    if len(flips) > 1:
        return math.inf
    low, high = flips[0]
    if any(start <= low and high <= end for start, end in (mark.bracket for mark in landmarks(space, hints))):
        return 18 + repeats
    return 18 + repeats + int(math.log2(max(abs(space.value(high)) / space.step / (high - low), 1)))


def _pattern(pattern: Pattern) -> Iterator[WantedRuns]:
    evidence, scoped = pattern.evidence, pattern.scoped
    sides = sorted(
        dict.fromkeys(chain(*evidence.flips)), key=lambda at: (evidence.runs(at), not evidence.fails(at))
    )
    repeats = [(at, evidence.runs(at) + 1) for at in sides if not evidence.is_untestable(at)]
    yield from repeats[: max(pattern.repeats_lacking - 1, 0)]
    yield from _strays(evidence)
    yield from _once(
        evidence, range(evidence.last if evidence.space.is_short and evidence.last < _SHORT else 0)
    )
    for each in pattern.candidates():
        if scoped and len(each.edges) > len(scoped.edges):
            break
        # The edges go first, because the challenges move with them.
        yield from (
            runs for edge in each.edges if each.is_convincing for runs in _rule_edge(evidence, each, edge)
        )
        yield from _once(evidence, challenges(evidence, each.rule.family, each.start, each.end))
        if each.is_convincing:
            yield from _once(evidence, challenges(evidence, each.rule.family, 0, evidence.last)[:1])
    if scoped and (wrap := fitting_wrap(evidence)):
        yield from _once(evidence, [*wrap[1], *spread(evidence.flips[0][1], evidence.last, 12)])
        yield from _bisect(evidence, evidence.flips[:1])
    elif not scoped and not evidence.space.is_short:
        yield from _zone(pattern)
    yield from ((at, 1) for at in fill_gaps(evidence, CARE[evidence.hints.effort].passing_gap, math.inf))
    edges = chain(evidence.flips[0], *(scoped.edges if scoped else evidence.flips[-1:]))
    yield from ((at, max(4 if evidence.mixed else 2, evidence.hints.repeats)) for at in edges)
    yield from sorted(repeats, key=lambda runs: evidence.fails(runs[0]))[: max(pattern.repeats_lacking, 0)]


def _rule_edge(evidence: Evidence, scoped: Scoped, edge: Bracket) -> Iterator[WantedRuns]:
    """Bisect among the values at which the rule differs from what lies beyond it."""
    space, (low, high) = evidence.space, edge
    beyond = evidence.fails(low if high == scoped.start else high)
    while not space.is_narrow(low, high):
        middle = split(evidence, (low, high))
        choices = (middle, middle + 1, space.floor(scoped.rule.family.following(space.value(middle))))
        for position in choices:
            if low < position < high and scoped.rule.fails(space.value(position)) != beyond:
                yield from _once(evidence, [position])
                return
        high = middle


def _zone(pattern: Pattern) -> Iterator[WantedRuns]:
    """Test the edges of a ragged zone. They hold if values agree at every distance beyond them."""
    evidence, space = pattern.evidence, pattern.evidence.space
    low, high = evidence.flips[0][1], evidence.flips[-1][0]
    first = next(each for each in evidence.stretches if evidence.fails(each[0]))
    yield from _once(evidence, recurrences(evidence, first))
    if len(evidence.failing) < STEADY:
        yield from _once(
            evidence, (at for failing in evidence.failing[:2] for at in lookalikes(evidence, failing))
        )
    if not evidence.fails(evidence.tested[0]) and not evidence.fails(evidence.tested[-1]):
        yield from _once(evidence, likely_failures(evidence))
    if high - low > STEADY and sum(low < at < high for at in evidence.tested) < 2 * STEADY:
        yield from _once(evidence, spread(low, high, 2 * STEADY))
    # A wrapped product first stays negative for one octave, so tested values must lie closer than that.
    yield from ((at, 1) for at in fill_gaps(evidence, 0.95, math.inf, within=(0, low)))
    for edge, sign in ((low, -1), (high, 1)):
        width = min(high - low + STEADY, abs(space.value(edge)) // space.step + STEADY)
        for share, count in tuning.ZONE_MARGINS:
            reach = int(share * width)
            near, far = sorted(min(max(edge + sign * each, 0), evidence.last) for each in (reach // 2, reach))
            count = 1 if evidence.hints.effort == "quick" else count
            is_lacking = sum(near < at < far for at in evidence.tested) < count
            yield from _once(evidence, spread(near, far, count) if is_lacking else ())
    outer = evidence.flips[-1:] if len(evidence.stretches[-1]) >= STEADY else []
    yield from _bisect(evidence, evidence.flips[:1] + outer)


def _scatter(found: MemoryScatter) -> Iterator[WantedRuns]:
    evidence = found.evidence
    gaps = fill_gaps(evidence, CARE[evidence.hints.effort].passing_gap, math.inf, (0, min(evidence.failures)))
    yield from ((at, 1) for at in gaps)
    yield from found.needed()


def _chance(found: Chance) -> Iterator[WantedRuns]:
    evidence, onset, turn = found.evidence, found.onset, found.turn
    if evidence.trials >= chance.MOST_TRIALS:
        return

    def again(*distances: int) -> Iterator[WantedRuns]:
        extra = Counter[int]()
        for position in islice(cycle(map(turn, distances)), len(_PROBE_QUANTILES)):
            extra[position] += 1
            yield position, evidence.runs(position) + extra[position]

    if evidence.failing and found.log_odds_against_strays < 2 * _DECISIVE:
        # A stray does not come again, and a failure by chance does.
        yield from (
            (at, 2 * (chance.STRAY_PASSES + 1))
            for at in evidence.mixed
            if evidence.failures[at] == 1 and len(evidence.failures) > 2 * len(evidence.mixed)
        )
    if len(evidence.failures) > 2 * len(evidence.mixed):
        # Two strays at one value short of a step would make a rise of it.
        amid_passes = (at for at in evidence.failing if turn(at) < found.last_pass)
        yield from ((at, chance.STRAY_PASSES + 1) for at in islice(amid_passes, 2))
    is_far_end_clean = found.last_failure < found.far_end
    if not onset.gaps or (is_far_end_clean and (found.is_window or evidence.lacking(found.needed()))):
        yield from ((at, runs * (1 + found.is_window)) for at, runs in found.needed())
        return
    first, clean = found.first_failure, onset.quantile(_DOUBT_SOUGHT)[0]
    halfway = turn(testable_near(evidence, turn((first + found.far_end + 1) // 2)))
    far = sorted((halfway, found.far_end), key=lambda at: evidence.runs(turn(at)))
    # The rarer the failures, the more runs it takes to tell a slow rise from a steady rate.
    care = (
        2 if 3 * evidence.failures.total() < sum(each.failures + each.passes for each in onset.beyond) else 1
    )
    if (
        sum(each.failures + each.passes for each in onset.beyond if each.distance >= halfway)
        < care**2 * chance.EDGE_RUNS
    ):
        yield from again(*far)
    if found.doubt_of_clean_end > 0.4:
        yield from again(found.near_end)
    if onset.log_odds_of_rise < _DECISIVE:
        if not found.is_closed(clean):
            # Passes rule out little until enough failures show how often a bad value fails.
            if evidence.trials % 2 and evidence.failures.total() < min(evidence.trials / 6, 20):
                yield turn(first), evidence.runs(turn(first)) + 1
            yield from again(*(_onset_probe(found, share, clean) for share in _PROBE_QUANTILES))
        if evidence.failures[turn(first)] < care * chance.ONSET_FAILURES:
            yield from again(first)
        is_unclear = onset.log_odds_of_rise > 0  # Neither a rise nor a steady rate is shown.
        if is_unclear and evidence.failures[turn(first)] < 3 * chance.EDGE_RUNS:
            yield from again(*sorted((first, far[0]), key=lambda at: evidence.runs(turn(at))))
    if found.doubt_of_clean_end > _DOUBT_SOUGHT:
        yield from again(found.near_end)
    clean_side = sorted((turn(found.near_end), turn(first)))
    yield from (
        (at, 1)
        for at in fill_gaps(
            evidence, CARE[evidence.hints.effort].passing_gap, math.inf, (clean_side[0], clean_side[1])
        )
    )
    if found.rises:
        yield from _once(evidence, _around_a_band(found))
    yield from found.needed()


def _around_a_band(found: Chance) -> Iterator[int]:
    """Yield one position beyond it, and more on its safe side, where rare failures may reach far."""
    (clean, certain), width = found.enclosure, max(found.last_pass - found.first_failure, 1)
    if not any(certain < each.distance <= certain + 2 * width for each in found.onset.tallies):
        yield found.turn(certain + width)
    for widths, runs in tuning.BAND_MARGINS:
        start, end = (max(clean - int(share * widths * width), found.near_end) for share in (1, 1 / 4))
        done = sum(each.passes for each in found.onset.tallies if start <= each.distance <= end)
        if done < runs:
            yield from map(found.turn, spread(start, end, runs))


def _onset_probe(found: Chance, share: float, clean: int) -> int:
    evidence, turn = found.evidence, found.turn
    target = min(max(found.onset.quantile(share)[1], clean + 1), found.first_failure - 1)
    if turn(target) in evidence.latest:
        return target
    after = min(each.distance for each in found.onset.tallies if each.distance > target)
    before = max(each.distance for each in found.onset.tallies if each.distance < target)
    low, high = sorted((turn(before), turn(after)))
    position = (
        None if evidence.space.is_narrow(low, high) else testable_in(evidence, (low, high), turn(target))
    )
    return turn(position) if position is not None else before if after == found.first_failure else after
