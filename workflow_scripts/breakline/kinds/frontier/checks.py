"""The last trials of a survey, which sharpen its answer or try to refute it."""

from functools import partial

from breakline.kinds.frontier.evidence import FrontierEvidence
from breakline.kinds.frontier.probes import Aim, Probes
from breakline.laws.fitting import FittedLaw
from breakline.search.cases import Case, moved
from breakline.search.narrowing import octaves_to_try
from breakline.search.policy import Policy

CHECKS = 6  # for each axis, far from the frontier
_SHORT = 32  # values
_RUNS_IN_DOUBT = 4
_MOST_SHARPENINGS = 6
_LINES = 100  # on which points inside a law's bracket are sought


def sharpen(probes: Probes) -> None:
    """Bisect the points inside a law's brackets, to tell a limit of 65,500 from one of 2^16."""
    evidence = probes.evidence()
    law = evidence.law
    if not law or len(law.parts) > 1 or not all(each.space.is_whole for each in probes.axes):
        return
    inside = probes.once("inside", partial(_inside, probes, evidence, law))
    for _ in range(_MOST_SHARPENINGS):
        if not inside:
            return
        middle = len(inside) // 2
        fails = probes.fails(inside[middle])
        if fails:
            probes.repeat(inside[middle])
            inside = inside[:middle]
        elif fails is None:
            inside = inside[:middle] + inside[middle + 1 :]
        else:
            probes.make_sure(inside[middle])
            inside = inside[middle + 1 :]


def _inside(probes: Probes, evidence: FrontierEvidence, law: FittedLaw) -> list[Case]:
    """Return a case for each value of the law's quantity inside its bracket, from passing to failing."""
    assert evidence.signs
    (quantity, cut), found = law.parts[0], dict[float, Case]()
    axis = max(range(len(probes.axes)), key=lambda at: probes.axes[at].space.last)
    for case in map(probes.case_at, probes.spread(0, _LINES)):
        before, after = probes.guess(Aim(axis, case, rises=evidence.signs[axis] > 0), law)
        if after - before > 1:
            for position in {before + 1, (before + after) // 2, after - 1}:
                point = moved(case, axis, position)
                found[quantity.of(evidence.values(point))] = point
    return [found[value] for value in sorted(found, reverse=cut.failing_side == "below")]


def _at_untried_values(evidence: FrontierEvidence) -> list[tuple[Case, Case]]:
    """Return the least and the most that should pass at each untried count, since one may fail alone."""
    cases = []
    for index, axis in enumerate(evidence.axes):
        if not evidence.signs or axis.space.last >= _SHORT:
            continue
        for position in set(range(axis.space.last + 1)) - {case[index] for case in evidence.passes}:
            choices = (moved(case, index, position) for case in evidence.passes)
            safe = (case for case in choices if evidence.fails(case) is False)
            if ordered := sorted(safe, key=lambda case: sum(evidence.point(case))):
                cases.append((ordered[0], ordered[-1]))
    return cases


def _in_gaps_among_passes(probes: Probes, widest: float) -> list[Case]:
    """Return cases on the diagonal towards failure, where a window could hide. The axes' octaves add up."""
    evidence = probes.evidence()
    signs = evidence.signs or (1,) * len(probes.axes)
    spans = [axis.octave(axis.space.last) for axis in probes.axes]

    def height(case: Case) -> float:
        octaves = zip(evidence.point(case), spans, signs, strict=True)
        return sum(octave if sign > 0 else span - octave for octave, span, sign in octaves)

    cases = []
    for octave in octaves_to_try(map(height, evidence.passes), lambda _: widest):
        share = octave / sum(spans)
        point = [span * (share if sign > 0 else 1 - share) for span, sign in zip(spans, signs, strict=True)]
        cases.append(probes.case_at(point))
    return [case for case in cases if not evidence.foretold(evidence.values(case))]


def check(probes: Probes, policy: Policy) -> None:
    """Try points far from the frontier, repeat failures that contradict it, and then a pass beside it."""
    expected = probes.evidence()

    def try_far_point(case: Case) -> None:
        if probes.is_cut_short and probes.once(f"far {case}", partial(expected.is_far_beyond, case)):
            return
        if probes.fails(case, likely=False) and expected.signs and not expected.fails(case):
            probes.repeat(case, _RUNS_IN_DOUBT)

    for case in probes.scattered(CHECKS * len(probes.axes)):
        try_far_point(case)
    if policy.care.makes_checks:
        for case in probes.once("gaps", partial(_in_gaps_among_passes, probes, policy.care.passing_gap)):
            try_far_point(case)
        for least, most in probes.once("untried", partial(_at_untried_values, probes.evidence())):
            if probes.fails(most, likely=False):
                probes.repeat(most, _RUNS_IN_DOUBT)
                probes.fails(least)
    _repeat_contradictions(probes)
    _repeat_passes_beside_it(probes, policy)


def _repeat_passes_beside_it(probes: Probes, policy: Policy) -> None:
    """The answer rests on all trials, also those off this path. A run that failed is no repeat of a pass."""
    verdicts = probes.verdicts
    crossings = FrontierEvidence(probes.axes, verdicts.sure()).crossings
    for crossing in [each for each in crossings if each.passes not in verdicts.unlucky][-2:]:
        failures = verdicts.tallies[crossing.passes].failures
        probes.repeat(crossing.passes, policy.runs_beside_an_answer + failures)


def _repeat_contradictions(probes: Probes) -> None:
    evidence = probes.evidence()
    # A failure may have been a stray on a path that was since left.
    aside = (case for case, fails in probes.verdicts.sure().items() if fails and case not in probes.path)
    for case in [case for case in aside if evidence.signs and not evidence.fails(case)][: 4 * CHECKS]:
        probes.repeat(case, _RUNS_IN_DOUBT)
    for case in probes.once("doubted", evidence.fewest_contradictions)[:CHECKS]:
        probes.repeat(case, _RUNS_IN_DOUBT)
