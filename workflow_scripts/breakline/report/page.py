"""report.html: one file that holds a campaign's answers, figures and trials."""

import base64
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from breakline.columns import VERDICT
from breakline.model.boundaries import Threshold, Value
from breakline.model.outcomes import Outcome, failures_in
from breakline.model.verdicts import Verdict
from breakline.paths import DRAWN
from breakline.report import logs
from breakline.report.bug_reports.bug_report import ruled_out_quantities
from breakline.report.markup import render
from breakline.report.study_results import StudyResults
from breakline.report.threshold_tables import Table, failing_words
from breakline.report.words.boundaries import law_note
from breakline.report.words.probes import explanation_lines, workaround_lines
from breakline.report.words.provenance import (
    describe_changes,
    kept_words,
    measured_words,
    relevant_stack,
    software_lines,
    spent_words,
)
from breakline.report.words.summary import cautions, definitions, evidence
from breakline.report.words.wording import VERBS, capped, case_words, full_note, value_words, verdict_cells
from breakline.search.ranges import evenly_spaced
from breakline.store.measured import Measured
from breakline.study.trials import Trial
from breakline.text import as_text, one_line
from breakline.units import format_bytes, format_seconds, plural, timestamp

_LOG_CHARACTERS = 8_000_000  # This holds for the whole page.
_MOST_STACKS = 500
MOST_TRIALS = 20_000
_MOST_LINES = 300
_LARGEST_SVG = 400_000
_FIRST_FIGURES = ("before_after", "outcomes", "shrink", "sets", "frontier", "versions")
_ZOOM = 1.9  # So many pixels go to the point, since a paper's type is small for a screen.


def _allowances(counts: list[int], left: int) -> list[int]:
    """Share out what is `left` evenly, except that nobody gets more than their count."""
    shares = {}
    for done, index in enumerate(sorted(range(len(counts)), key=counts.__getitem__)):
        shares[index] = min(counts[index], left // (len(counts) - done))
        left -= shares[index]
    return [shares[index] for index in range(len(counts))]


def _sides(results: StudyResults, line: Threshold) -> tuple[Measured | None, Measured | None]:
    """Return a trial that passes at a line's one value, and a trial that fails at the other."""

    def trial(end: Value | None, outcome: Outcome | None) -> Measured | None:
        if line.axis and end is None:
            return None
        values = line.row | ({line.axis: end} if line.axis and end is not None else {})
        own = (each for each in results.answer.store.history(values) if values.items() <= each.values.items())
        return next((each for each in own if each.outcome is outcome), None)

    passing = trial(line.passes_at, Outcome.PASS) or trial(line.passes_at, Outcome.SLOW)
    return passing, trial(line.fails_at, line.outcome)


def _chosen(results: StudyResults, most: int) -> list[Measured]:
    """Keep the trials at boundaries, and a share of each outcome, so that a rare one is never crowded out."""
    if len(results.trials) <= most:
        return results.trials
    kept = {each.id for line in results.thresholds[: most // 2] for each in _sides(results, line) if each}
    others = [
        [each.id for each in results.trials if each.outcome is kind and each.id not in kept]
        for kind in Outcome
    ]
    for own, share in zip(others, _allowances(list(map(len, others)), most - len(kept)), strict=True):
        kept.update(evenly_spaced(own, share))
    return [each for each in results.trials if each.id in kept]


def _setting(planned: Trial) -> str:
    """Describe what surrounds the command: launcher, variables, software and build."""
    shape = planned.shape
    lines = [f"{name}={value}" for name, value in planned.env().items()]
    if shape.has_ranks and not planned.own_launcher:
        lines.append(f"started once per rank: {shape.ranks} on {plural(shape.nodes, 'node')}")
    lines += software_lines(planned)
    if build := planned.shell(planned.settings.build):
        lines.append(f"build: {build}")
    return logs.visible("\n".join(lines))


def _packed_trials(results: StudyResults, most: int, on_page: int) -> dict[str, object]:
    """Each trial is a list of indices into `texts`, since most of its cells repeat."""
    trials = _chosen(results, most)
    room = min(_LOG_CHARACTERS // max(on_page, 1), 4000)
    stacks_of = results.answer.store.stacks_of
    with_stacks = set([trial.id for trial in trials if stacks_of(trial)][:_MOST_STACKS])
    study, texts = results.matrix.study, dict[str, int]()

    def cells(each: Measured) -> dict[str, str]:
        end, trial = each.end, each.trial
        details = {
            **{name: each.metrics.get(name) for name in study.metrics},
            **{name: trial.quantities.get(name) for name in study.quantities},
            "Fidelity": each.fidelity,
            "Exit status": end.exit,
            "First failed rank": each.diagnosis.rank,
            "Hosts": ",".join(each.hosts),
            "Started": timestamp(each.start.started),
            "Slurm job": each.start.slurm_job,
        }
        log, marked = logs.excerpt(logs.log_of(results.answer.store, each), each, room)
        unshown = "[in stacks.json]" if stacks_of(each) else ""
        return {
            "id": each.id,
            "outcome": each.outcome,
            "inWords": VERBS.get(each.outcome, "no answer" if each.outcome is Outcome.INFRASTRUCTURE else ""),
            "cause": one_line(each.diagnosis.cause),
            "time": "" if end.seconds is None else format_seconds(end.seconds),
            "memory": format_bytes(end.peak_memory) if end.peak_memory else "",
            "command": trial.shell(trial.settings.command),
            "setting": _setting(trial),
            "log": log,
            "marked": as_text(marked),
            "seconds": as_text(end.seconds),
            "bytes": as_text(end.peak_memory),
            "logFile": end.log.file if end.log else "",
            "logLine": str(end.log.line) if end.log else "",
            "stacks": logs.stacks_text(stacks_of(each)) if each.id in with_stacks else unshown,
            **{f"axis:{axis}": as_text(value) for axis, value in each.values.items()},
            **{f"detail:{name}": as_text(value) for name, value in details.items()},
        }

    constant = {} if results.findings.skipped else results.answer.shared
    columns, packed = list[str](), []
    for line in map(cells, trials):
        columns = columns or list(line)
        packed.append([texts.setdefault(text, len(texts)) for text in line.values()])
    return {
        "study": results.name,
        "namingAxes": [axis for axis in results.matrix.naming_axes if axis not in constant],
        "worded": [axis for axis in results.matrix.axes if axis not in results.matrix.numeric],
        "columns": columns,
        "texts": list(texts),
        "trials": packed,
    }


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


def _threshold_line(results: StudyResults, line: Threshold) -> dict[str, object]:
    passing, failing = _sides(results, line)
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
    answer, note = results.answer, law_note(results.answer)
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
        "thresholds": [_threshold_line(results, line) for line in lines],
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
        self._campaign, self._shares = campaign, _allowances(trial_counts, MOST_TRIALS)
        self._sections: list[dict[str, object]] = []
        self._trials: list[dict[str, object]] = []

    def add(self, results: StudyResults, folder: Path) -> None:
        share = max(self._shares[len(self._sections)], 1)
        self._sections.append(_section(results, folder, share))
        self._trials.append(_packed_trials(results, share, sum(self._shares)))

    def html(self, without_tables: Sequence[str]) -> str:
        return render(
            "report.html",
            campaign=self._campaign.name,
            studies=self._sections,
            without_tables=without_tables,
            figures=_figures([self._campaign / DRAWN / "figures" / "overview.svg"]),
            trials=self._trials,
        )
