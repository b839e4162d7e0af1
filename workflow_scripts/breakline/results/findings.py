"""What a study's trials show beyond its thresholds: the content of findings.json."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from typing import Any

from breakline.analysis.stack_changes import mixtures, stack_of, suspect_hosts
from breakline.results.row_search import RowSearch, law_quantities, law_values
from breakline.results.store import Measured, Store, describe_leak
from breakline.results.thresholds import Line, Threshold, lines
from breakline.study.checks import likely_typos
from breakline.study.matrix import Row
from breakline.trial.journal import FORMAT
from breakline.trial.output import as_float

MOST_FORECASTS = 60
_FEWEST_FOR_A_TREND = 5  # of a metric without a limit; a few timings fit any curve
_NOTABLE_GROWTH = 1.1
_NOTABLE_MEMORY = 32 * 2**20


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def measurement(measured: Measured, name: str) -> float | None:
    if name == "peak_gpu_memory":
        return max(filter(None, measured.record.get("series", {}).get("gpu_memory", ())), default=None)
    if name in ("peak_memory", "seconds"):
        return measured.record.get(name)
    number = as_float(measured.metrics.get(name, ""))
    return number if number is not None and math.isfinite(number) else None


def used_fingerprints(store: Store) -> list[dict[str, Any]]:
    """With the libraries that trials were seen to load, and less the variables that the study sets itself."""
    loaded: dict[str, set[str]] = {}
    for each in store.trials():
        loaded.setdefault(each.record.get("fingerprint", ""), set()).update(each.record.get("loaded", ()))
    own = set().union(*(settings.env for settings in (store.matrix.study, *store.matrix.study.when)))
    used = []
    for name in (name for name in loaded if name in store.fingerprints):
        software = store.fingerprints[name]["software"]
        inherited = {
            variable: value for variable, value in software["environment"].items() if variable not in own
        }
        used.append(
            store.fingerprints[name]
            | {"software": software | {"environment": inherited}, "loaded": sorted(loaded[name])}
        )
    return used


def _limits(store: Store, evidence: Sequence[Measured]) -> dict[str, float]:
    """The limit of each measurement, where all these trials had the same."""
    candidates = {
        "peak_memory": {each.trial.settings.limits.memory for each in evidence},
        "peak_gpu_memory": {
            node.get("gpu_memory") for each in store.fingerprints.values() for node in each["nodes"]
        }
        - {None},
        **{name: {metric.limit} for name, metric in store.matrix.study.metrics.items()},
    }
    return {
        name: limit for name, limits in candidates.items() if len(limits) == 1 and (limit := limits.pop())
    }


def _selection(points: Sequence[Any], scope: Mapping[str, Sequence[Any]]) -> list[bool]:
    return [all(point.values.get(axis, "") in levels for axis, levels in scope.items()) for point in points]


def _shared_law(by_group: Sequence[dict[str, Any]]) -> dict[str, Any] | None:
    """Groups that break at the same limit of the same quantity differ only in what comes after it."""
    starts = {(law["quantities"][0], law["limit"], law["failing_side"]) for law in by_group}
    plain = [law for law in by_group if law["cuts"][0]["passes_again_from"] is None]
    return plain[0] if len(starts) == 1 and plain else None


def _no_law(note: str) -> dict[str, Any]:
    return {"law": None, "law_note": note, "laws_by_group": [], "ruled_out": []}


def _law(store: Store, evidence: Sequence[Measured]) -> dict[str, Any]:
    failed: dict[str, set[bool]] = {}
    values: dict[str, Row] = {}
    for each in evidence:
        failed.setdefault(each.record["key"], set()).add(each.outcome.name != "pass")
        values[each.record["key"]] = each.trial.values
    if len(set().union(*failed.values())) < 2:
        return _no_law("")
    from breakline.analysis.laws import Point, find_law  # NumPy is slow to import

    matrix, limits = store.matrix, _limits(store, evidence)
    points = [
        Point(law_values(matrix, values[key]), True in seen) for key, seen in failed.items() if len(seen) == 1
    ]
    names = {"peak_memory": "the memory limit", "peak_gpu_memory": "the GPU's memory"}
    known = {words: limits[name] for name, words in names.items() if name in limits}
    result = asdict(find_law(points, matrix.searched, partial(law_quantities, matrix), known))
    laws = list(filter(None, (result["law"], *result["by_group"])))
    if matrix.searched and any(abs(cut["fails_from"]) > 2**53 for law in laws for cut in law["cuts"][:1]):
        return _no_law("No law is named: beyond 2^53 its floating-point arithmetic would round the boundary.")
    for law in laws:
        # An axis that merely goes along with another would only clutter the law's scope.
        telling = {axis: levels for axis, levels in law["holds_for"].items() if axis in matrix.telling_axes}
        if _selection(points, telling) == _selection(points, law["holds_for"]):
            law["holds_for"] = telling
    return {
        "law": result["law"] or _shared_law(result["by_group"]),
        "law_note": result["note"],
        "laws_by_group": result["by_group"],
        "ruled_out": result["ruled_out"],
    }


def _forecasts(store: Store, line: Line) -> Iterator[dict[str, Any]]:
    if line.axis not in store.matrix.numeric:
        return
    limits = _limits(store, line.evidence)
    passing = [each for each in line.evidence if each.outcome.name == "pass"]
    for name in ("peak_memory", "peak_gpu_memory", *store.matrix.study.metrics):
        points = sorted(
            (float(each.trial.values[line.axis]), y) for each in passing if (y := measurement(each, name))
        )
        if len({x for x, _ in points}) < 3 or points[-1][1] < _NOTABLE_GROWTH * points[0][1]:
            continue
        if name not in limits and name in store.matrix.study.metrics and len(points) < _FEWEST_FOR_A_TREND:
            continue
        if name == "peak_memory" and points[-1][1] < _NOTABLE_MEMORY:
            continue
        from breakline.analysis.forecasts import forecast, predict  # SciPy is slow to import

        xs, ys = zip(*points, strict=True)
        if not (fit := forecast(xs, ys, limits.get(name))) or fit.model == "constant":
            continue
        start, end = fit.measured
        planned = [float(value) for value in store.matrix.columns[line.axis] if float(value) > end]
        reach = min(max(2 * end, 1.2 * (fit.meets_limit_at or 0), *planned[:1]), 64 * end)
        curve = [start * (reach / start) ** (step / 40) for step in range(41)]
        yield {
            "kind": "forecast",
            "row": line.row,
            "axis": line.axis,
            "metric": name,
            **{key: value for key, value in asdict(fit).items() if key != "fits"},
            "predictions": [
                dict(zip(("at", "value", "low", "high"), (x, *predict(fit, x)), strict=True))
                for x in (2 * end, 4 * end)
            ],
            "curve": [[float(f"{number:.6g}") for number in (x, *predict(fit, x))] for x in curve],
        }


def _hazards(store: Store, found: Sequence[Threshold]) -> Iterator[dict[str, Any]]:
    """For rows that report steps and fail by chance, or at steps that differ."""
    chancy = [threshold.row for threshold in found if threshold.status in ("band", "irregular")]
    for row in store.matrix.rows:
        evidence = store.evidence(row)
        runs = [
            (each.record["steps"], each.outcome.name not in ("pass", "leak"))
            for each in evidence
            if "steps" in each.record
        ]
        if (
            len(runs) > 1
            and any(failed for _, failed in runs)
            and (not store.matrix.searched or row in chancy)
        ):
            from breakline.analysis.hazard import hazard

            if estimate := hazard(runs):
                yield {"row": row, **asdict(estimate)}


def is_finished(store: Store, row: Row) -> bool:
    if store.matrix.searched:
        return RowSearch(store, row).next_values() is None
    return len(store.evidence(row)) >= store.matrix.study.repeats


def _unanswered(store: Store) -> dict[str, list[dict[str, Any]]]:
    """Rows without a full answer, counted by reason."""
    reasons: dict[str, Counter[str]] = {"skipped": Counter(), "unanswered": Counter()}
    for row in store.matrix.rows:
        if is_finished(store, row):
            continue
        outcome = obstacle.outcome if (obstacle := store.obstacle(row)) else None
        skipped = outcome and outcome.name == "skipped"
        reasons["skipped" if skipped else "unanswered"][outcome.cause if outcome else "not run yet"] += 1
    return {
        kind: [{"cause": cause, "rows": rows} for cause, rows in counts.most_common()]
        for kind, counts in reasons.items()
    }


def _tabulation(store: Store, evidence: Sequence[Measured]) -> list[dict[str, Any]]:
    names = store.matrix.study.tabulate
    groups: dict[tuple[Any, ...], Counter[str]] = {}
    for each in evidence if names else ():
        known = {**each.trial.values, **each.metrics}
        groups.setdefault(tuple(known.get(name, "?") for name in names), Counter())[each.outcome.name] += 1
    return [
        {"values": dict(zip(names, key, strict=True)), "outcomes": dict(counts)}
        for key, counts in groups.items()
    ]


def _study_warnings(store: Store, evidence: Sequence[Measured]) -> Iterator[str]:
    yield from likely_typos(store.matrix)
    if evidence and all(each.outcome.name != "pass" for each in evidence):
        yield f"no trial passed. The first ended with: {evidence[0].outcome.cause}"


def _doubtful_passes(store: Store, evidence: Sequence[Measured]) -> Iterator[str]:
    if store.matrix.study.leaks is None or store.matrix.searched:
        return
    from breakline.analysis.leaks import still_rising  # NumPy is slow to import

    rising = (
        (store.matrix.prefix(each.trial.values), resource.replace("_", " "))
        for each in evidence
        if each.outcome.name == "pass"
        for resource in still_rising(each.record.get("series", {}))
    )
    for row, resource in dict.fromkeys(rising):
        yield f"{row}{resource} still rose late in the run, too unevenly to call it a leak; run it for longer"


def findings(store: Store, found: Sequence[Threshold]) -> dict[str, Any]:
    matrix, trials = store.matrix, list(store.trials())
    evidence = [each for each in trials if each.is_evidence]
    fingerprints = used_fingerprints(store)
    started = [each.record["started"] for each in evidence]
    placed = [
        (each.record.get("hosts") or [each.record["peak_host"]], each.outcome.name != "pass")
        for each in evidence
    ]
    return {
        "format": FORMAT,
        "study": matrix.name,
        "title": matrix.study.title or matrix.name,
        "source": matrix.study.source,
        **_law(store, evidence),
        "leaks": [
            {
                "row": each.trial.values,
                "trial_id": each.record["id"],
                **asdict(leak),
                "note": describe_leak(leak),
            }
            for each in evidence
            for leak in each.leaks
        ],
        "forecasts": list(
            islice((fit for line in lines(store) for fit in _forecasts(store, line)), MOST_FORECASTS)
        ),
        "hazards": list(_hazards(store, found)),
        "rates": [{"row": each.row, "axis": each.axis, "rates": each.rates} for each in found if each.rates],
        "tabulation": _tabulation(store, evidence),
        "outcomes": dict(Counter(each.outcome.name for each in trials)),
        **_unanswered(store),
        "fidelity": sorted({mark for each in evidence if (mark := each.trial.settings.fidelity)}),
        "limits": _limits(store, evidence),
        "measured": [timestamp(min(started)), timestamp(max(started))] if started else None,
        "hosts": sorted({host for hosts, _ in placed for host in hosts}),
        "stack": stack_of(fingerprints),
        "warnings": [
            *(f"the stack was not the same throughout: {mix}" for mix in mixtures(fingerprints)),
            *suspect_hosts(placed),
            *_study_warnings(store, evidence),
            *_doubtful_passes(store, evidence),
        ],
    }
