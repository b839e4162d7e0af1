"""report.html: one file that holds a campaign's answers, figures and trials."""

import base64
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from breakline.columns import VERDICT
from breakline.model.boundaries import Threshold
from breakline.model.outcomes import Outcome, failures_in
from breakline.model.verdicts import Verdict
from breakline.paths import DRAWN
from breakline.report.bug_reports.ruled_out import ruled_out_quantities
from breakline.report.markup import render
from breakline.report.page_trials import allowances, packed_trials, threshold_trials
from breakline.report.study_results import StudyResults
from breakline.report.threshold_tables import Table, failing_words
from breakline.report.words.laws import law_note
from breakline.report.words.probes import explanation_lines
from breakline.report.words.provenance import (
    describe_changes,
    kept_words,
    measured_words,
    relevant_stack,
    spent_words,
)
from breakline.report.words.summary import cautions, definitions, evidence
from breakline.report.words.wording import capped, case_words, full_note, value_words, verdict_cells
from breakline.report.words.workarounds import workaround_lines
from breakline.store.measured import Measured
from breakline.text import as_text

MOST_TRIALS = 20_000
_MOST_LINES = 300
_LARGEST_SVG = 400_000
_FIRST_FIGURES = ("before_after", "outcomes", "shrink", "sets", "frontier", "versions")
_ZOOM = 1.9  # So many pixels go to the point, since a paper's type is small for a screen.


def _data_address(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def _figure(path: Path) -> dict[str, object]:
    svg, pdf = path.read_bytes(), path.with_suffix(".pdf").read_bytes()
    content, kind = (
        (svg, "svg+xml") if len(svg) <= _LARGEST_SVG else (path.with_suffix(".png").read_bytes(), "png")
    )
    points, narrow = re.search(rb'width="([\d.]+)pt"', svg), path.with_stem("overview_single")
    return {
        "name": path.stem,
        "for_phones": path.stem == "overview" and _data_address(narrow.read_bytes(), "image/svg+xml"),
        "source": _data_address(content, f"image/{kind}"),
        "ending": kind[:3],
        "pdf": len(pdf) < _LARGEST_SVG and _data_address(pdf, "application/pdf"),
        "width": round(_ZOOM * float(points[1] if points else 500)),
        "caption": path.with_suffix(".txt").read_text(encoding="utf-8"),
    }


def _figures(paths: Iterable[Path]) -> list[dict[str, object]]:
    def place(path: Path) -> tuple[bool, int, str]:
        return not path.name.startswith(_FIRST_FIGURES), len(path.name), path.name

    return list(map(_figure, sorted(filter(Path.exists, paths), key=place)))


def _verdict_table(results: StudyResults) -> Table:
    answer, axes = results.answer, results.matrix.row_naming_axes()
    ranked = sorted(
        answer.verdicts,
        key=lambda each: (not answer.fails_gate(each), each.change.verdict is Verdict.UNCHANGED),
    )
    lines = [verdict_cells(answer, each) for each in ranked[:_MOST_LINES]]
    used = [
        name for name in (*axes, *VERDICT) if name != "p_value" and any(as_text(line[name]) for line in lines)
    ]
    header = [results.title(name) if name in axes else name.replace("_", " ").capitalize() for name in used]
    return [header, *([as_text(line[name]) for name in used] for line in lines)]


def _threshold_line(
    results: StudyResults, line: Threshold, passing: Measured | None, failing: Measured | None
) -> dict[str, object]:
    axes = set(results.matrix.naming_axes) - results.answer.shared.keys()
    passes, fails = value_words(line.passes_at), failing_words(line)
    rule = line.fails_when and f"fails when {line.axis} is {line.fails_when}"
    return {
        "row": case_words({axis: value for axis, value in line.row.items() if axis in axes}),
        "passes": f"{line.axis}={passes}" if passes else "passes" if passing else "",
        "fails": f"{line.axis}={fails}" if fails else "fails" if failing else "",
        "passing_id": passing and passing.id,
        "failing_id": failing and failing.id,
        "status": line.status.replace("_", " "),
        "outcome": line.outcome or "",
        "fidelity": "" if results.has_one_fidelity else line.fidelity.strip("/"),
        "note": "; ".join(filter(None, (rule, full_note(line)))),
    }


def _remarks(results: StudyResults) -> Iterator[str]:
    answer, note = results.answer, law_note(results.answer.inquiry.law_result)
    yield from (*describe_changes(answer.store), *kept_words(answer.store), *evidence(answer))
    if results.laws:
        yield note
        if rivals := ruled_out_quantities(results):
            yield f"Ruled out as the deciding quantity: {', '.join(rivals)}."
    yield from definitions(answer, f"{results.headline} {note}")


def _section(results: StudyResults, folder: Path, shown_trials: int) -> dict[str, object]:
    answer, findings = results.answer, results.findings
    lines = every = [each for each in results.thresholds if each.outcome is not Outcome.SKIPPED]
    if len(every) > _MOST_LINES:
        lines = sorted(every, key=lambda line: line.status.order)[:_MOST_LINES]
    sides = zip(lines, threshold_trials(results, lines), strict=True)
    history = folder.parent / DRAWN / "figures" / f"history_{results.name}.svg"
    has_passed = Outcome.PASS in findings.outcomes and not findings.unanswered
    return {
        "name": results.name,
        "title": results.matrix.title,
        "headline": results.headline,
        "findings": findings,
        "state": "fails" if failures_in(findings.outcomes) else "passes" if has_passed else "unknown",
        "source": results.matrix.study.source,
        "skipped_rows": sum(gap.rows for gap in findings.skipped),
        "measured": ". ".join(filter(None, (measured_words(answer.provenance), spent_words(answer.store)))),
        "stack": relevant_stack(answer, results.stack),
        "listed": list(capped(results.conclusion.others)),
        "origins": [*explanation_lines(answer, answer.explanations), *workaround_lines(answer, answer.cures)],
        "remarks": list(_remarks(results)),
        "cautions": list(cautions(answer)),
        "figures": _figures([*(folder / DRAWN / "figures").glob("*.svg"), history]),
        "thresholds": [_threshold_line(results, line, *trials) for line, trials in sides],
        "threshold_count": len(every),
        "baseline": answer.baseline,
        "verdicts": _verdict_table(results),
        "verdict_counts": Counter(each.change.verdict for each in answer.verdicts),
        "fails_gate": any(map(answer.fails_gate, answer.verdicts)),
        "stack_changes": answer.stack_changes,
        "bug_reports": [
            (
                path.stem,
                path.read_text("utf-8"),
                _data_address(path.with_suffix(".sh").read_bytes(), "text/x-sh"),
            )
            for path in sorted((folder / DRAWN / "bug-reports").glob("*.md"))
        ],
        "trial_count": len(results.trials),
        "shown_trials": min(shown_trials, len(results.trials)),
    }


class Page:
    def __init__(self, campaign: Path, trial_counts: list[int]) -> None:
        """Add the studies in the order of their counts."""
        self._campaign, self._shares = campaign, allowances(trial_counts, MOST_TRIALS)
        self._sections: list[dict[str, object]] = []
        self._trials: list[dict[str, object]] = []

    def add(self, results: StudyResults, folder: Path) -> None:
        share = max(self._shares[len(self._sections)], 1)
        self._sections.append(_section(results, folder, share))
        self._trials.append(packed_trials(results, share, sum(self._shares)))

    def html(self, without_tables: Sequence[str]) -> str:
        return render(
            "report.html",
            campaign=self._campaign.name,
            studies=self._sections,
            without_tables=without_tables,
            figures=_figures([self._campaign / DRAWN / "figures" / "overview.svg"]),
            trials=self._trials,
        )
