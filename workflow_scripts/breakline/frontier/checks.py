"""The last trials of a survey, which sharpen its answer or try to refute it."""

from functools import partial
from itertools import product

from breakline.frontier.evidence import Evidence
from breakline.laws.fitting import FittedLaw
from breakline.frontier.probes import Line, Probes
from breakline.search.cases import Case, moved
from breakline.search.space import Effort

CHECKS = 6  # for each axis, far from the frontier
_SHORT = 32  # values
_RUNS_IN_DOUBT = 4
_MOST_SHARPENINGS = 6
_LINES = 100  # on which points inside a law's bracket are sought


def sharpen(probes: Probes) -> None:
    """Bisects the points inside a law's brackets, to tell a limit of 65,500 from one of 2^16."""
    evidence = probes.evidence()
    if (
        not (law := evidence.law)
        or len(law.parts) > 1
        or not all(each.space.is_whole for each in probes.axes)
    ):
        return
    inside = probes.once("inside", partial(_inside, probes, evidence, law))
    for _ in range(_MOST_SHARPENINGS):
        if not inside:
            return
        fails = probes.fails(inside[middle := len(inside) // 2])
        if fails:
            probes.repeat(inside[middle])
        inside = inside[:middle] * (fails is not False) + inside[middle + 1 :] * (not fails)


def _inside(probes: Probes, evidence: Evidence, law: FittedLaw) -> list[Case]:
    """One for each value of the law's quantity, from passing to failing."""
    (quantity, cut), found = law.parts[0], dict[float, Case]()
    axis = max(range(len(probes.axes)), key=lambda at: probes.axes[at].space.last)
    for case in map(probes.case_at, probes.spread(0, _LINES)):
        before, after = probes.guess(Line(axis, case, None, (evidence.signs or ())[axis] > 0), law)
        for position in {before + 1, (before + after) // 2, after - 1} if after - before > 1 else ():
            point = moved(case, axis, position)
            found[quantity.of(evidence.values(point))] = point
    return [found[value] for value in sorted(found, reverse=cut.failing_side == "below")]


def _at_untried_values(evidence: Evidence) -> list[tuple[Case, Case]]:
    """One count of ranks may fail alone. For each such value, the least and the most that should pass."""
    cases = []
    for index, axis in enumerate(evidence.axes if evidence.signs else ()):
        passed = {case[index] for case in evidence.passes}
        for position in set(range(axis.space.last + 1) if axis.space.last < _SHORT else ()) - passed:
            choices = (moved(case, index, position) for case in evidence.passes)
            safe = (case for case in choices if evidence.fails(case) is False)
            if ordered := sorted(safe, key=lambda case: sum(evidence.point(case))):
                cases.append((ordered[0], ordered[-1]))
    return cases


def check(probes: Probes, effort: Effort) -> None:
    """Points far from the frontier, the failures that contradict it, and at last a pass beside it."""
    expected = probes.evidence()
    for case in probes.scattered(CHECKS * len(probes.axes)):
        if probes.fails(case, likely=False) and expected.signs and not expected.fails(case):
            probes.repeat(case, _RUNS_IN_DOUBT)
    untried = probes.once("untried", partial(_at_untried_values, probes.evidence()))
    for least, most in untried if effort != "quick" else ():
        if probes.fails(most, likely=False):
            probes.repeat(most, _RUNS_IN_DOUBT)
            probes.fails(least)
    evidence = probes.evidence()
    doubted = probes.once(
        "doubted",
        lambda: min(map(evidence.contradictions, product((1, -1), repeat=len(probes.axes))), key=len),
    )
    # A failure may have been a stray on a path that was since left.
    aside = (case for case, fails in probes.known.items() if fails and case not in probes.path)
    for case in [case for case in aside if evidence.signs and not evidence.fails(case)][: 4 * CHECKS]:
        probes.repeat(case)
    for case in doubted[:CHECKS]:
        probes.repeat(case, _RUNS_IN_DOUBT)
    for crossing in evidence.crossings[-2:]:
        probes.repeat(crossing.passes)
