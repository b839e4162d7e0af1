"""What a study's trials show beyond its thresholds."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from breakline.analysis.stack_changes import mixtures, suspect_hosts
from breakline.engine.cliffs import Shape
from breakline.engine.inquiries import inquiry_of
from breakline.engine.quantities import law_quantities, law_values
from breakline.engine.row_frontier import RowFrontier
from breakline.engine.row_shrink import RowShrink
from breakline.engine.thresholds import case_inquiries
from breakline.engine.answers.trends import beyond_limits, forecasts, limits_of
from breakline.engine.version_changes import version_changes
from breakline.model.boundaries import Row, Status, Threshold, Value
from breakline.model.findings import Findings, Frontier, Gap, Hazard, TrialLeak
from breakline.model.laws import Law, LawResult, Point
from breakline.model.outcomes import Diagnosis, Outcome, passing_fault
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.store.timeline import describe_outage
from breakline.study.checks import likely_typos
from breakline.trial.judge.diagnosis import hidden_failure


def _in_scope(law: Law, points: Sequence[Point]) -> list[bool]:
    return [law.covers(point.values) for point in points]


def _shared_law(by_group: Sequence[Law]) -> Law | None:
    """Groups that break at the same limit of the same quantity differ only in what comes after it."""
    starts = {(law.quantities[0], law.limit, law.failing_side) for law in by_group}
    plain = [law for law in by_group if law.cuts[0].passes_again_from is None]
    return plain[0] if len(starts) == 1 and plain else None


def telling(trials: Iterable[Measured], found: Sequence[Threshold]) -> list[Measured]:
    """The evidence, less stray failures, and less usage errors where the program fails in another way too."""
    strays = [each.row | {each.axis: value} for each in found for value in each.strays]
    rejects = any(each.is_rejection for each in found)
    blurred = [each for each in found if each.status is Status.FOUND and each.zone]

    def is_blurred(values: Row) -> bool:
        own = (each for each in blurred if each.row.items() <= values.items())
        return any(
            min(ends := [*map(float, each.zone)]) < float(values[each.axis]) < max(ends) for each in own
        )

    trials = (each for each in trials if not is_blurred(each.values))
    return [
        each
        for each in trials
        if each.outcome is Outcome.PASS
        or (
            (each.outcome.is_failure and not (rejects and each.is_rejection))
            and not any(stray.items() <= each.values.items() for stray in strays)
        )
    ]


def _laws(store: Store, evidence: Sequence[Measured]) -> LawResult:
    failed: dict[str, set[bool]] = {}
    values: dict[str, Row] = {}
    for each in evidence:
        failed.setdefault(each.start.key, set()).add(each.outcome.is_failure)
        values[each.start.key] = each.values
    if len(set().union(*failed.values())) < 2:
        return LawResult(None, (), "")
    from breakline.laws.finding import find_law, of_slowness

    matrix, limits = store.matrix, limits_of(store, evidence)
    points = [
        Point(law_values(matrix, values[key]), True in seen) for key, seen in failed.items() if len(seen) == 1
    ]
    names = {"peak_memory": "the memory limit", "peak_gpu_memory": "the GPU's memory"}
    known = {words: limits[name] for name, words in names.items() if name in limits}
    result = find_law(points, matrix.searched, partial(law_quantities, matrix), known)
    result = of_slowness(result) if any(each.outcome is Outcome.SLOW for each in evidence) else result
    laws = filter(None, (result.law, *result.by_group))
    if matrix.searched and any(abs(law.cuts[0].fails_from) > 2**53 for law in laws):
        note = "No law is named: beyond 2^53 its floating-point arithmetic would round the boundary."
        return LawResult(None, (), note)

    def tidied(law: Law) -> Law:
        """An axis that merely goes along with another would only clutter the law's scope."""
        telling = {axis: levels for axis, levels in law.holds_for.items() if axis in matrix.naming_axes}
        short = replace(law, holds_for=telling)
        return short if _in_scope(short, points) == _in_scope(law, points) else law

    by_group = tuple(map(tidied, result.by_group))
    return replace(result, law=tidied(result.law) if result.law else _shared_law(by_group), by_group=by_group)


def _frontier_laws(store: Store, frontiers: Sequence[Frontier]) -> LawResult:
    """Those that are a single quantity."""
    from breakline.laws.finding import describe, law_of_cut

    naming_axes = store.matrix.row_naming_axes()
    laws = [
        law_of_cut(each.cuts[0], {axis: (each.row[axis],) for axis in naming_axes})
        for each in frontiers
        if len(each.cuts) == 1
    ]
    note, is_alone = " ".join(map(describe, laws)), len(laws) == len(frontiers) == 1
    return LawResult(laws[0], (), note) if is_alone else LawResult(None, (), note, tuple(laws))


def _hazards(store: Store, found: Sequence[Threshold]) -> Iterator[tuple[Row, Hazard]]:
    """For rows that report steps and fail by chance, or at steps that differ."""
    chancy = [threshold.row for threshold in found if threshold.status.is_unsharp]
    for row in store.matrix.rows:
        evidence = store.evidence(row)
        runs = [
            (each.end.steps, each.outcome not in (Outcome.PASS, Outcome.LEAK))
            for each in evidence
            if each.end.steps is not None
        ]
        if (
            len(runs) > 1
            and any(failed for _, failed in runs)
            and (not store.matrix.free_axes or row in chancy)
        ):
            from breakline.analysis.hazard import hazard

            if estimate := hazard(runs):
                yield row, estimate


def is_finished(store: Store, row: Row) -> bool:
    if store.matrix.free_axes:
        return inquiry_of(store, row).is_over()
    return len(store.evidence(row)) >= store.matrix.study.repeats


def _why_unfinished(store: Store, row: Row) -> Diagnosis:
    matrix, obstacle = store.matrix, store.obstacle(row)
    if matrix.value_exclusions and not store.history(row) and not inquiry_of(store, row).next_values():
        return Diagnosis(Outcome.SKIPPED, "`exclude` leaves no value that the search could find")
    if obstacle:
        return obstacle
    metric = matrix.study.cliff
    if metric and matrix.free_axes and store.evidence(row) and not inquiry_of(store, row).next_values():
        return passing_fault(f"`cliff` needs a positive {metric} at three values")
    return passing_fault("not run yet")


def gaps(store: Store) -> tuple[list[Gap], list[Gap]]:
    """The rows that were skipped, and the others without a full answer."""
    skipped, unanswered = Counter[str](), Counter[str]()
    for row in (row for row in store.matrix.rows if not is_finished(store, row)):
        obstacle = _why_unfinished(store, row)
        # A search that has begun is owed its answer.
        is_skipped = obstacle.outcome is Outcome.SKIPPED and not (
            store.matrix.free_axes and store.evidence(row)
        )
        (skipped if is_skipped else unanswered)[obstacle.cause] += 1
    return [Gap(*each) for each in skipped.most_common()], [Gap(*each) for each in unanswered.most_common()]


def _tabulation(store: Store, evidence: Sequence[Measured]) -> list[tuple[Row, Counter[Outcome]]]:
    names = store.matrix.study.tabulate
    groups: dict[tuple[Value, ...], Counter[Outcome]] = {}
    for each in evidence if names else ():
        known = {**each.values, **each.metrics}
        groups.setdefault(tuple(known.get(name, "?") for name in names), Counter())[each.outcome] += 1
    return [(dict(zip(names, key, strict=True)), counts) for key, counts in groups.items()]


def _warnings(store: Store, evidence: Sequence[Measured]) -> Iterator[str]:
    yield from store.damage
    for outage in store.outages:
        advice = "Look for a lock or an output file that was left behind, or a licence that ran out"
        yield f"{describe_outage(outage)}. Those runs do not count. {advice}"
    yield from (
        f"the stack was not the same throughout: {mix}" for mix in mixtures(store.used_fingerprints())
    )
    yield from suspect_hosts((each.hosts, each.outcome.is_failure) for each in evidence)
    yield from likely_typos(store.matrix)
    # A program that leaks has at least run to its end.
    if evidence and not any(each.outcome in (Outcome.PASS, Outcome.LEAK) for each in evidence):
        yield f"no trial passed. The first ended with: {evidence[0].diagnosis.cause}"
        if hidden_failure(evidence[0].end, store.matrix.study.expected_failures):
            yield "if that failure inside the command is no fault, name it under `expected_failures`"
    yield from _doubtful_passes(store, evidence)


def _doubtful_passes(store: Store, evidence: Sequence[Measured]) -> Iterator[str]:
    if store.matrix.study.leaks is None or store.matrix.free_axes:
        return
    from breakline.analysis.leaks import still_rising  # NumPy is slow to import

    rising = (
        (store.matrix.prefix(each.values), resource.replace("_", " "))
        for each in evidence
        if each.outcome is Outcome.PASS
        for resource in still_rising(each.end.series)
    )
    for row, resource in dict.fromkeys(rising):
        yield f"{row}{resource} still rose late in the run, too unevenly to call it a leak; run it for longer"


def findings(store: Store, found: Sequence[Threshold], shapes: Sequence[Shape]) -> Findings:
    evidence = [each for each in store.trials() if each.outcome.is_evidence]
    skipped, unanswered = gaps(store)
    inquiries = case_inquiries(store)
    frontiers = [
        each.frontier() for each in inquiries if isinstance(each, RowFrontier) and store.evidence(each.row)
    ]
    return Findings(
        laws=_frontier_laws(store, frontiers) if inquiries else _laws(store, telling(evidence, found)),
        smallest=[case for each in inquiries if isinstance(each, RowShrink) and (case := each.smallest())],
        frontiers=frontiers,
        versions=version_changes(store, telling(evidence, found), found),
        cliffs=[cliff for shape in shapes for cliff in shape.cliffs],
        growth=[shape.growth for shape in shapes if shape.growth],
        beyond_limits=beyond_limits(store),
        leaks=[TrialLeak(each.values, each.id, leak) for each in evidence for leak in each.leaks],
        forecasts=forecasts(store),
        hazards=list(_hazards(store, found)),
        tabulation=_tabulation(store, evidence),
        outcomes=Counter(each.outcome for each in store.trials()),
        skipped=skipped,
        unanswered=unanswered,
        fidelity=sorted({each.fidelity for each in evidence} - {""}),
        limits=limits_of(store, evidence),
        warnings=list(_warnings(store, evidence)),
    )
