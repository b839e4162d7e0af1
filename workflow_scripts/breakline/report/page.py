"""report.html: one file that holds a campaign's answers, figures and trials."""

import base64
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from breakline.report.markup import render
from breakline.report.page_trials import allowances, packed_trials
from breakline.report.study_results import StudyResults
from breakline.report.threshold_tables import Table, threshold_table
from breakline.results.wording import VERBS, forecast_words, hazard_words, measured_words
from breakline.units import plural

_MOST_LINES = 300
_MOST_REMARKS = 12
_LARGEST_SVG = 400_000
_FIGURE_ORDER = ("before_after", "outcomes", "law", "peak_memory", "failure_rate", "over_time")
_STATUS_ORDER = ("found", "band", "irregular", "all_fail", "incomplete", "all_pass")
_ZOOM = 1.9  # pixels to the point: a paper's type is small for a screen


def _figures(paths: Iterable[Path]) -> list[dict[str, Any]]:
    def place(path: Path) -> tuple[int, int, str]:
        kinds = (at for at, start in enumerate(_FIGURE_ORDER) if path.name.startswith(start))
        return next(kinds, len(_FIGURE_ORDER)), len(path.name), path.name

    figures = []
    for path in sorted(filter(Path.exists, paths), key=place):
        content, kind = path.read_bytes(), "svg+xml"
        points = re.search(rb'width="([\d.]+)pt"', content)
        if len(content) > _LARGEST_SVG:
            content, kind = path.with_suffix(".png").read_bytes(), "png"
        figures.append(
            {
                "name": path.stem,
                "source": f"data:image/{kind};base64,{base64.b64encode(content).decode()}",
                "width": round(_ZOOM * float(points[1] if points else 500)),
                "caption": path.with_suffix(".txt").read_text(encoding="utf-8"),
            }
        )
    return figures


def _verdict_table(results: StudyResults) -> Table:
    ranked = sorted(
        results.verdicts, key=lambda line: (line["fails_gate"] != "yes", line["verdict"] == "unchanged")
    )
    columns = [
        *results.matrix.telling(),
        "verdict",
        "reason",
        "was",
        "now",
        "repeats_needed",
        "fails_gate",
        "fidelity",
    ]
    used = [name for name in columns if any(line[name] for line in ranked)]
    header = [
        results.title(name) if name in results.matrix.axes else name.replace("_", " ").capitalize()
        for name in used
    ]
    return Table(header, [[line[name] for name in used] for line in ranked[:_MOST_LINES]])


def _capped(lines: Sequence[str]) -> list[str]:
    more = len(lines) - _MOST_REMARKS
    return [*lines[:_MOST_REMARKS], *([f"... and {more:,} more in findings.json"] if more > 0 else [])]


def _remarks(results: StudyResults) -> list[str]:
    findings = results.findings
    about = results.matrix.prefix
    passing = (
        [group for group in results.groups(results.across) if not group.fails]
        if findings["forecasts"]
        else []
    )
    forecasts = [
        about(each["row"]) + forecast_words(each)
        for each in findings["forecasts"]
        if each["meets_limit_at"]
        and each["axis"] == results.across
        and any(group.holds(each["row"]) for group in passing)
    ]
    ruled_out = f"Ruled out as the deciding quantity: {', '.join(findings['ruled_out'])}."
    return [
        *([findings["law_note"]] if results.laws else []),
        *([ruled_out] if results.laws and findings["ruled_out"] else []),
        *_capped([f"{about(each['row'])}leaks {each['note']}" for each in findings["leaks"]]),
        *_capped([about(each["row"]) + hazard_words(each) for each in findings["hazards"]]),
        *_capped(forecasts),
    ]


def _cautions(findings: Mapping[str, Any]) -> list[str]:
    return [
        *_capped(
            [
                f"No answer for {plural(each['rows'], 'row')}: {each['cause']}"
                for each in findings["unanswered"]
            ]
        ),
        *_capped([f"Skipped {plural(each['rows'], 'row')}: {each['cause']}" for each in findings["skipped"]]),
        *_capped(findings["warnings"]),
    ]


def _state(findings: Mapping[str, Any]) -> str:
    if set(findings["outcomes"]) & set(VERBS):
        return "fails"
    return "passes" if "pass" in findings["outcomes"] and not findings["unanswered"] else "unknown"


def _section(results: StudyResults, shown_trials: int) -> dict[str, Any]:
    findings, thresholds = results.findings, results.thresholds
    if len(thresholds) > _MOST_LINES:
        thresholds = sorted(thresholds, key=lambda line: _STATUS_ORDER.index(line["status"]))[:_MOST_LINES]
    history = results.folder.parent / "figures" / f"history_{results.name}.svg"
    reports = sorted((results.folder / "bug-reports").glob("*.md"))
    return {
        "name": results.name,
        "findings": findings,
        "state": _state(findings),
        "link": findings["source"] if re.match(r"https?://", findings["source"]) else "",
        "skipped_rows": sum(each["rows"] for each in findings["skipped"]),
        "measured": measured_words(findings),
        "remarks": _remarks(results),
        "cautions": _cautions(findings),
        "figures": _figures([*(results.folder / "figures").glob("*.svg"), history]),
        "thresholds": threshold_table(results, thresholds, notes=True),
        "threshold_count": len(results.thresholds),
        "verdicts": _verdict_table(results),
        "verdict_count": len(results.verdicts),
        "bug_reports": {path.name: path.read_text(encoding="utf-8") for path in reports},
        "trial_count": sum(findings["outcomes"].values()),
        "shown_trials": shown_trials,
    }


def campaign_page(campaign: Path, studies: Sequence[Path], without_tables: Sequence[str]) -> str:
    """Studies are read one at a time, so that memory follows the largest and not their sum."""
    shares = allowances([sum(StudyResults(folder).findings["outcomes"].values()) for folder in studies])
    sections, trials = [], []
    for folder, share in zip(studies, shares, strict=True):
        results = StudyResults(folder)
        sections.append(_section(results, share))
        trials.append(packed_trials(results, share, sum(shares)))
    return render(
        "report.html",
        campaign=campaign.name,
        studies=sections,
        without_tables=without_tables,
        figures=_figures([campaign / "figures" / "overview.svg"]),
        trials=trials,
    )
