"""What a study's trials show beyond its thresholds, whatever its kind."""

from collections import Counter
from collections.abc import Iterator, Sequence

from breakline.analysis.stack_changes import mixtures, suspect_hosts
from breakline.engine.answers.trends import beyond_limits, forecasts
from breakline.kinds.inquiry import Inquiry
from breakline.model.boundaries import Row, Threshold, Value
from breakline.model.findings import Findings, Gap, Hazard, TrialLeak
from breakline.model.outcomes import Outcome, passing_fault
from breakline.store.limits import limits_of
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.store.timeline import describe_outage
from breakline.study.checks import likely_typos
from breakline.trial.judge.diagnosis import hidden_failure


def _hazards(store: Store, found: Sequence[Threshold]) -> Iterator[tuple[Row, Hazard]]:
    """For rows that report steps and fail by chance, or at steps that differ."""
    chancy = [threshold.row for threshold in found if threshold.status.is_unsharp]
    for row in store.matrix.rows:
        counted = (each for each in store.evidence(row) if each.end.steps is not None)
        runs = [(each.end.steps or 0, each.outcome not in (Outcome.PASS, Outcome.LEAK)) for each in counted]
        are_alike = not store.matrix.free_axes or row in chancy
        if are_alike and len(runs) > 1 and any(failed for _, failed in runs):
            from breakline.analysis.hazard import hazard  # SciPy is slow to import

            if estimate := hazard(runs):
                yield row, estimate


def _gaps(inquiry: Inquiry, open_rows: Sequence[Row]) -> tuple[list[Gap], list[Gap]]:
    """Return the rows that were skipped, and the others without a full answer."""
    store, skipped, unanswered = inquiry.store, Counter[str](), Counter[str]()
    shortfall = store.spending.shortfall
    for row in open_rows:
        obstacle, has_begun = store.obstacle(row), bool(store.matrix.free_axes and store.evidence(row))
        is_skipped = obstacle and obstacle.outcome is Outcome.SKIPPED and not store.evidence(row)
        if not shortfall or is_skipped:
            why = inquiry.row(row).why_stuck() or obstacle or passing_fault("not run yet")
            # A search that has begun is owed its answer.
            (skipped if why.outcome is Outcome.SKIPPED and not has_begun else unanswered)[why.cause] += 1
        elif shortfall.is_of_the_run or not has_begun:  # Or else its bracket is its answer.
            unanswered["the budget ran out"] += 1
    return [Gap(*each) for each in skipped.most_common()], [Gap(*each) for each in unanswered.most_common()]


def _tabulation(store: Store, evidence: Sequence[Measured]) -> list[tuple[Row, Counter[Outcome]]]:
    names = store.matrix.study.tabulate
    groups: dict[tuple[Value, ...], Counter[Outcome]] = {}
    if not names:
        return []
    for each in evidence:
        known = {**each.values, **each.metrics}
        groups.setdefault(tuple(known.get(name, "?") for name in names), Counter())[each.outcome] += 1
    return [(dict(zip(names, key, strict=True)), counts) for key, counts in groups.items()]


def _warnings(store: Store, evidence: Sequence[Measured]) -> Iterator[str]:
    yield from store.damage
    for outage in store.outages:
        advice = "Look for a lock or an output file that was left behind, or a licence that ran out"
        yield f"{describe_outage(outage)}. Those runs do not count. {advice}"
    for mix in mixtures(store.used_fingerprints()):
        yield f"the stack was not the same throughout: {mix}"
    if not store.matrix.fewest_places:
        yield from suspect_hosts((each.hosts, each.outcome.is_failure) for each in evidence)
    yield from likely_typos(store.matrix)
    # A program that leaks has at least run to its end.
    has_passed = any(each.outcome in (Outcome.PASS, Outcome.LEAK) for each in evidence)
    if evidence and not has_passed and store.matrix.study.workarounds is None:
        yield f"no trial passed. The first ended with: {evidence[0].diagnosis.cause}"
        if hidden_failure(evidence[0].end, store.matrix.study.expected_failures):
            yield "if that failure inside the command is no fault, name it under `expected_failures`"
    if store.matrix.study.leaks is not None and not store.matrix.free_axes:
        from breakline.analysis.leaks import still_rising  # NumPy is slow to import.

        for each in (each for each in evidence if each.outcome is Outcome.PASS):
            for resource in still_rising(each.end.series):
                what = store.matrix.prefix(each.values) + resource.replace("_", " ")
                yield f"{what} still rose late in the run, too unevenly to call it a leak; run it for longer"


def findings(inquiry: Inquiry) -> Findings:
    store, evidence = inquiry.as_read, inquiry.evidence
    open_rows = [row for row in inquiry.matrix.rows if not inquiry.row(row).is_over()]
    skipped, unanswered = _gaps(inquiry, open_rows)
    return Findings(
        beyond_limits=beyond_limits(store, inquiry.lines),
        leaks=[TrialLeak(each.values, each.id, leak) for each in evidence for leak in each.leaks],
        forecasts=forecasts(store, inquiry.lines),
        hazards=list(_hazards(store, inquiry.thresholds)),
        tabulation=_tabulation(store, evidence),
        outcomes=Counter(each.outcome for each in store.trials()),
        skipped=skipped,
        unanswered=unanswered,
        fidelity=sorted({each.fidelity for each in evidence} - {""}),
        limits=limits_of(store, evidence),
        warnings=list(dict.fromkeys(_warnings(store, evidence))),
        spent=store.spending.spent,
        shortfall=store.spending.shortfall if open_rows else None,
    )
