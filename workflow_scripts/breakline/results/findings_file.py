"""findings.json. It is also the record of how a study was last judged, which the gate reads."""

import json
from collections import Counter
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from pydantic import TypeAdapter

from breakline.engine.answers.answer import Answer
from breakline.engine.probes.origins import distinct_origins
from breakline.files import read_json
from breakline.kinds.versions.changes import changes_by_row, latest_stretch
from breakline.leak_words import describe_leak
from breakline.model.divergence import Divergence
from breakline.model.findings import Gap
from breakline.model.outcomes import Outcome
from breakline.model.verdicts import Baseline, RowVerdict, Verdict
from breakline.report.presenter import presenter_of
from breakline.report.words.boundaries import law_note
from breakline.report.words.provenance import describe_changes, kept_words
from breakline.report.words.summary import headline_of, notable_verdicts
from breakline.report.words.wording import hazard_note
from breakline.store.campaigns import study_folders
from breakline.store.nights import HISTORY
from breakline.store.store import Store
from breakline.units import timestamp

FINDINGS_FILE = "findings.json"
_FORMAT = 1
# Programs read these whatever the study's kind.
_OF_EACH_KIND: dict[str, object] = {
    "smallest": None,
    "smallest_by_row": [],
    "reduced": [],
    "frontier": None,
    "frontier_by_row": [],
    "culprits": [],
    "suspects_by_row": [],
    "growth": [],
}


@dataclass(frozen=True)
class Comparison:
    baseline: str
    inconclusive: str
    verdicts: dict[Verdict, int]
    failing_gate: int


@dataclass(frozen=True)
class Judged:
    outcomes: dict[Outcome, int]
    unanswered: list[Gap]
    comparison: Comparison | None


def last_judged(folder: Path) -> Judged | None:
    with suppress(FileNotFoundError, ValueError):
        return TypeAdapter(Judged).validate_python(read_json(folder / FINDINGS_FILE))
    return None


def open_answer(folder: Path, baseline: Baseline | None = None) -> Answer:
    """Without a baseline, the study is compared as it last was, if that campaign is here."""
    last = judged.comparison if (judged := last_judged(folder)) else None
    if (
        not baseline
        and last
        and (last.baseline == HISTORY or study_folders(folder.parents[1] / last.baseline))
    ):
        baseline = Baseline(last.baseline, last.inconclusive)
    return Answer(Store.open(folder), baseline)


def _comparison(answer: Answer, baseline: Baseline) -> dict[str, object]:
    counts = dict(Counter(each.change.verdict for each in answer.verdicts))
    failing = sum(map(answer.fails_gate, answer.verdicts))
    regressed = [each.change for each in answer.verdicts if each.change.verdict is Verdict.REGRESSED]
    return {
        **vars(Comparison(baseline.campaign, baseline.inconclusive, counts, failing)),
        "notable": notable_verdicts(answer),
        "regressed_metrics": sorted({name for each in regressed for name in each.metrics}),
        "stack_changes": list(map(asdict, answer.stack_changes)),
        "unused_changes": list(map(asdict, answer.unused_changes)),
    }


def _first_version(answer: Answer, *, is_fix: bool) -> str | None:
    """Return the version that brought the bug or its fix, if it is exact, clear and alike in all rows."""
    by_row = map(latest_stretch, changes_by_row(answer.inquiry.version_changes))
    firsts = (next((each for each in own if each.is_fix == is_fix), None) for own in by_row)
    versions = {each.version if each.is_exact and not each.is_slight else None for each in firsts if each}
    return versions.pop() if len(versions) == 1 else None


def against_baseline(verdicts: list[RowVerdict]) -> Divergence | None:
    found = (each.divergence for each in verdicts if each.divergence)
    return max(found, key=lambda each: each.verdict.gravity, default=None)


def findings_json(answer: Answer) -> str:
    matrix, found, laws, provenance = (
        answer.matrix,
        answer.findings,
        answer.inquiry.law_result,
        answer.provenance,
    )
    headline = headline_of(answer)
    content = {
        "format": _FORMAT,
        "study": matrix.name,
        "title": matrix.title,
        "source": matrix.study.source,
        "law": laws.law,
        "law_note": law_note(answer),
        "laws_by_group": laws.by_group,
        "ruled_out": laws.ruled_out,
        **_OF_EACH_KIND,
        **presenter_of(answer).findings_fields(),
        "cliffs": answer.inquiry.cliffs,
        "origins": distinct_origins(answer.explanations),
        "explanations": answer.explanations,
        "workarounds": [cure for each in answer.cures for cure in each.workarounds],
        "workarounds_by_failure": answer.cures,
        "divergence": answer.compared[0].divergence if answer.compared else against_baseline(answer.verdicts),
        "first_bad": _first_version(answer, is_fix=False),
        "fixed_in": _first_version(answer, is_fix=True),
        "version_changes": answer.inquiry.version_changes,
        "beyond_limits": found.beyond_limits,
        "leaks": [
            {"row": each.row, "trial_id": each.trial_id, **vars(each.leak), "note": describe_leak(each.leak)}
            for each in found.leaks
        ],
        "forecasts": [{"kind": "forecast", **vars(each)} for each in found.forecasts],
        "hazards": [
            {"row": row, **vars(hazard), "memoryless": hazard.memoryless, "note": hazard_note(hazard)}
            for row, hazard in found.hazards
        ],
        "rates": [
            {"row": each.row, "axis": each.axis, "rates": each.rates}
            for each in answer.thresholds
            if each.rates
        ],
        **{
            key: [
                {"row": each.row, "axis": each.axis, "values": values}
                for each in answer.thresholds
                if (values := getattr(each, field))
            ]
            for key, field in (("zones", "zone"), ("strays", "strays"))
        },
        "outages": [
            {"after_trial": each.number, "after_trial_id": each.after.id, "note": str(each)}
            for each in answer.store.outages
        ],
        "tabulation": [{"values": values, "outcomes": outcomes} for values, outcomes in found.tabulation],
        "outcomes": found.outcomes,
        "skipped": found.skipped,
        "unanswered": found.unanswered,
        "fidelity": found.fidelity,
        "limits": found.limits,
        "units": answer.units,
        "spent": found.spent,
        "node_hours_to_finish": found.shortfall and found.shortfall.to_finish,
        "not_tried": [
            {"row": each.row, "axis": each.axis, "above": each.highest_tried, "below": each.lowest_tried}
            for each in answer.thresholds
            if each.is_cut_short
        ],
        "measured": provenance.span and list(map(timestamp, provenance.span)),
        "hosts": provenance.hosts,
        "bad_hosts": answer.store.bad_hosts,
        "stack": provenance.stack,
        "changes": [*describe_changes(answer.store), *kept_words(answer.store)],
        "warnings": found.warnings,
        "headline": str(headline),
        "answers": headline.answers,
        "comparison": answer.baseline and _comparison(answer, answer.baseline),
    }
    return json.dumps(content, indent=1, default=vars) + "\n"
