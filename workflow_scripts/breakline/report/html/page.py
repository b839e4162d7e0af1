"""report.html: one file that holds a campaign's answers, figures and trials."""

import base64
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from breakline.model.boundaries import Threshold
from breakline.model.findings import Findings
from breakline.model.outcomes import Outcome, failures_in
from breakline.model.verdicts import Verdict
from breakline.paths import DRAWN
from breakline.report.bug_reports.ruled_out import ruled_out_quantities
from breakline.report.html.page_trials import allowances, packed_trials, threshold_trials
from breakline.report.markup import render
from breakline.report.stack_table import relevant_stack
from breakline.report.study_results import StudyResults
from breakline.report.threshold_tables import Table, failing_words
from breakline.report.words.changes import describe_changes, kept_words
from breakline.report.words.divergences import divergence_details
from breakline.report.words.hosts import bad_host_details
from breakline.report.words.laws import law_note
from breakline.report.words.origins import explanation_lines, place_lines
from breakline.report.words.spending import shortfall_words, spent_words
from breakline.report.words.summary import definitions, trends
from breakline.report.words.wording import capped, case_words, full_note, measured_words, verdict_cells
from breakline.report.words.workarounds import workaround_lines
from breakline.text import as_text
from breakline.units import plural

_MOST_LINES = 300
_MOST_REMARKS = 12
_LARGEST_SVG = 400_000
_FIGURE_ORDER = (
    "before_after",
    "shrink",
    "sets",
    "frontier",
    "versions",
    "outcomes",
    "law",
    "peak_memory",
    "failure_rate",
    "over_time",
)
_ZOOM = 1.9  # pixels to the point: a paper's type is small for a screen


def _data_address(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def _figures(paths: Iterable[Path]) -> list[dict[str, object]]:
    def place(path: Path) -> tuple[int, int, str]:
        kinds = (at for at, start in enumerate(_FIGURE_ORDER) if path.name.startswith(start))
        return next(kinds, len(_FIGURE_ORDER)), len(path.name), path.name

    figures: list[dict[str, object]] = []
    for path in sorted(filter(Path.exists, paths), key=place):
        content, kind = path.read_bytes(), "svg+xml"
        points = re.search(rb'width="([\d.]+)pt"', content)
        if len(content) > _LARGEST_SVG:
            content, kind = path.with_suffix(".png").read_bytes(), "png"
        narrow = path.with_stem(f"{path.stem}_single") if path.stem == "overview" else None
        figures.append(
            {
                "name": path.stem,
                "for_phones": narrow and _data_address(narrow.read_bytes(), "image/svg+xml"),
                "source": _data_address(content, f"image/{kind}"),
                "ending": kind[:3],
                "pdf": _data_address(pdf, "application/pdf")
                if len(pdf := path.with_suffix(".pdf").read_bytes()) < _LARGEST_SVG
                else "",
                "width": round(_ZOOM * float(points[1] if points else 500)),
                "caption": path.with_suffix(".txt").read_text(encoding="utf-8"),
            }
        )
    return figures


def _verdict_table(results: StudyResults) -> Table:
    answer, naming_axes = results.answer, results.matrix.row_naming_axes()
    ranked = sorted(
        answer.verdicts,
        key=lambda each: (not answer.fails_gate(each), each.change.verdict is Verdict.UNCHANGED),
    )
    lines = [verdict_cells(answer, each) for each in ranked[:_MOST_LINES]]
    columns = [*naming_axes, "verdict", "reason", "was", "now", "repeats_needed", "fails_gate", "fidelity"]
    used = [name for name in columns if any(as_text(line[name]) for line in lines)]
    header = [
        results.title(name) if name in naming_axes else name.replace("_", " ").capitalize() for name in used
    ]
    return Table(header, [[as_text(line[name]) for name in used] for line in lines])


def _capped(lines: Sequence[str]) -> Iterator[str]:
    return capped(lines, most=_MOST_REMARKS)


def _remarks(results: StudyResults) -> list[str]:
    laws = results.answer.inquiry.law_result
    ruled_out = ", ".join(ruled_out_quantities(results))
    return [
        *describe_changes(results.answer.store),
        *kept_words(results.answer.store),
        *bad_host_details(results.answer),
        *place_lines(results.answer),
        *results.presenter.details(),
        *divergence_details(results.answer),
        *([law_note(laws)] if results.laws else []),
        *([f"Ruled out as the deciding quantity: {ruled_out}."] if results.laws and ruled_out else []),
        *trends(results.answer),
        *definitions(results.answer, f"{results.headline} {law_note(laws)}"),
    ]


def _threshold_lines(results: StudyResults, thresholds: Sequence[Threshold]) -> list[dict[str, object]]:
    """Skipped rows are told apart."""
    lines, shared = (
        [each for each in thresholds if each.outcome is not Outcome.SKIPPED],
        results.answer.shared,
    )
    return [
        {
            "row": case_words(
                {
                    axis: value
                    for axis, value in line.row.items()
                    if axis in results.matrix.naming_axes and axis not in shared
                }
            ),
            "passes": case_words({line.axis: line.passes_at})
            if line.passes_at is not None
            else "passes" * bool(passing),
            "fails": (failing_words(line) and f"{line.axis}={failing_words(line)}")
            or "fails" * bool(failing),
            "passing_id": passing and passing.id,
            "failing_id": failing and failing.id,
            "status": line.status.replace("_", " "),
            "outcome": line.outcome or "",
            "fidelity": "" if results.has_one_fidelity else line.fidelity.strip("/"),
            "note": "; ".join(
                filter(
                    None,
                    (line.fails_when and f"fails when {line.axis} is {line.fails_when}", full_note(line)),
                )
            ),
        }
        for line, (passing, failing) in zip(lines, threshold_trials(results, lines), strict=True)
    ]


def _bug_report(path: Path, study: str) -> dict[str, str]:
    text = path.read_text(encoding="utf-8")
    return {
        "name": path.stem,
        "download": f"{study}-{path.stem}",
        "text": text,
        "script": _data_address(path.with_suffix(".sh").read_bytes(), "text/x-shellscript"),
    }


def _cautions(findings: Findings) -> list[str]:
    return [
        *_capped([f"No answer for {plural(gap.rows, 'row')}: {gap.cause}" for gap in findings.unanswered]),
        *_capped([f"Skipped {plural(gap.rows, 'row')}: {gap.cause}" for gap in findings.skipped]),
        *_capped(findings.warnings),
    ]


def _state(findings: Findings) -> str:
    if failures_in(findings.outcomes):
        return "fails"
    return "passes" if Outcome.PASS in findings.outcomes and not findings.unanswered else "unknown"


def _section(results: StudyResults, folder: Path, shown_trials: int) -> dict[str, object]:
    answer, findings, thresholds = results.answer, results.findings, results.thresholds
    if len(thresholds) > _MOST_LINES:
        thresholds = sorted(thresholds, key=lambda line: line.status.order)[:_MOST_LINES]
    history = folder.parent / DRAWN / "figures" / f"history_{results.name}.svg"
    reports, source = sorted((folder / DRAWN / "bug-reports").glob("*.md")), results.matrix.study.source
    return {
        "name": results.name,
        "title": results.matrix.title,
        "headline": results.headline,
        "findings": findings,
        "state": _state(findings),
        "source": source,
        "link": source if re.match(r"https?://", source) else "",
        "skipped_rows": sum(gap.rows for gap in findings.skipped),
        "measured": ". ".join(filter(None, (measured_words(answer.provenance), spent_words(answer.store)))),
        "stack": relevant_stack(results, results.stack),
        "listed": list(_capped(results.conclusion.others)),
        "origins": [*explanation_lines(answer, answer.explanations), *workaround_lines(answer, answer.cures)],
        "remarks": _remarks(results),
        "cautions": [*filter(None, [shortfall_words(answer)]), *_cautions(findings)],
        "figures": _figures([*(folder / DRAWN / "figures").glob("*.svg"), history]),
        "thresholds": _threshold_lines(results, thresholds),
        "threshold_count": sum(each.outcome is not Outcome.SKIPPED for each in results.thresholds),
        "baseline": answer.baseline,
        "verdicts": _verdict_table(results),
        "verdict_counts": Counter(each.change.verdict for each in answer.verdicts),
        "fails_gate": any(map(answer.fails_gate, answer.verdicts)),
        "stack_changes": answer.stack_changes,
        "bug_reports": [_bug_report(path, results.name) for path in reports],
        "trial_count": len(results.trials),
        "shown_trials": min(shown_trials, len(results.trials)),
    }


class Page:
    def __init__(self, campaign: Path, trial_counts: list[int]) -> None:
        """Add the studies in the order of their counts."""
        self._campaign, self._shares = campaign, allowances(trial_counts)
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
