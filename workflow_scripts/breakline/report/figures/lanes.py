"""Figures of lanes. Each trial is a mark along one axis, and each boundary a bracket."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, product
from pathlib import Path
from typing import Any, Literal, NamedTuple

from breakline.columns import THRESHOLD
from breakline.kinds.quantities import evaluate
from breakline.model.boundaries import Status, Threshold, Value
from breakline.model.findings import Past, Stack
from breakline.model.laws import Law
from breakline.model.outcomes import Outcome
from breakline.report.drawing.chart import Chart, most_panels, most_rows, trace
from breakline.report.drawing.scales import Scale, names, numbers
from breakline.report.drawing.style import BOUNDARY, CHANCE, FAINT, GUIDE, LIMIT, MARKS, theme, tone
from breakline.report.figures.studies import (
    MOST_PANELS,
    MOST_ROWS,
    Comparison,
    StudyChart,
    axis_scale,
    mark_trials,
    names_of,
    pages,
    place,
    scale_of,
    shown_of,
    spelt,
    trial_data,
)
from breakline.report.presenter import scope_of, scope_words
from breakline.report.study_results import Group, StudyResults, failing_first, fidelity_of
from breakline.report.words.boundaries import law_note
from breakline.report.words.provenance import stack_words
from breakline.report.words.wording import failing_stretches, shown, value_words
from breakline.store.measured import Measured
from breakline.study.schema import Figures
from breakline.units import timestamp

_MOST_LANES, _MOST_LAWS = 16, 4
_MOST_A_STUDY, _MOST_FINDINGS = 3, 14
_UPRIGHT_FROM = 35  # So many rows that differ in one number lie along an axis, and get no lanes.


class Lane(NamedTuple):
    label: str
    points: Sequence[tuple[Any, Outcome]]
    thresholds: Sequence[Threshold] = ()
    note: str = ""


def _stretch_words(first: Value | None, last: Value | None) -> str:
    if first == last:
        return f"fails at {value_words(first)}"
    ends = (("from", first), ("up to", last))
    return "fails " + " ".join(f"{word} {value_words(end)}" for word, end in ends if end is not None)


def note_on(thresholds: Sequence[Threshold]) -> str:
    """Return the few words that stand beside a lane."""
    if all(line.is_exact for line in thresholds):  # Only then is it known where failure begins and ends.
        return "; ".join(_stretch_words(*ends) for ends in failing_stretches(thresholds))
    notes = []
    for line in thresholds:
        if line.is_bracket:
            notes.append(f"passes at {value_words(line.passes_at)}, fails at {value_words(line.fails_at)}")
        elif line.status is Status.FOUND:
            notes.append(f"{line.outcome} at {value_words(line.fails_at)}")
        elif line.fails_when:
            notes.append(f"fails when {line.fails_when}")
        elif line.status is Status.BAND and len(line.ends) == 2:
            notes.append(f"fails by chance, starting between {' and '.join(map(value_words, line.ends))}")
        else:
            notes.append("fails by chance" if line.status is Status.BAND else line.status.replace("_", " "))
    return "; ".join(dict.fromkeys(notes))


def _lane(label: str, axis: str, trials: Iterable[Measured], lines: Sequence[Threshold]) -> Lane:
    return Lane(label, [(each.values[axis], each.outcome) for each in trials], lines, note_on(lines))


def _ends_of_all_chance(x: Scale, lane: Lane) -> list[float]:
    """Return the ends of a lane's only band, if no run beyond it has passed."""
    line, *others = lane.thresholds
    if others or line.status is not Status.BAND or len(line.ends) < 2:
        return []
    safe, failing = map(x.place, line.ends)
    passes = (x.place(value) for value, outcome in lane.points if outcome is Outcome.PASS)
    return [] if any((at - failing) * (failing - safe) >= 0 for at in passes) else [safe, failing]


def _draw_lane(chart: Chart, x: Scale, row: int, lane: Lane) -> None:
    """Join neighbours with the same outcome, or else hatch all among which failures are scattered."""
    panel, band, seen = chart.panels[0], (row - 0.4, row + 0.4), dict[float, set[Outcome]]()
    for at, outcome in sorted((x.place(value), outcome) for value, outcome in lane.points):
        seen.setdefault(at, set()).add(outcome)
    if any(line.status.is_unsharp for line in lane.thresholds):
        if failing := [
            index for index, own in enumerate(seen.values()) if any(each.is_failure for each in own)
        ]:
            span = list(seen)[max(failing[0] - 1, 0) : failing[-1] + 2]
            span = _ends_of_all_chance(x, lane) or span
            panel.fill_between(span, *band, label="no sharp boundary", **CHANCE)
        return
    for (outcome, *others), run in groupby(seen, key=seen.__getitem__):
        span = list(run)
        if len(span) > 1 and outcome.is_evidence and not others:
            colour, alpha = tone(MARKS[outcome].fill, chart.style), 0.35 if outcome.is_failure else 0.6
            panel.fill_between([span[0], span[-1]], *band, facecolor=colour, alpha=alpha, linewidth=0)
    brackets = ([(x.place(end), row) for end in line.ends] for line in lane.thresholds if line.is_bracket)
    trace(panel, brackets, label="boundary", marker="|", markersize=12, **BOUNDARY)


def _chart(results: StudyResults, name: str, x: Scale, lanes: Sequence[Lane], page: int = 0) -> Chart:
    labels, notes = [lane.label for lane in lanes], [lane.note for lane in lanes]
    y, is_wide = names("", labels, downward=True), any(notes) or max(map(len, labels)) > 12
    chart, points = StudyChart(results, name, x, y, page=page, notes=notes, is_wide=is_wide, height=5), []
    for row, lane in enumerate(lanes):
        _draw_lane(chart, x, row, lane)
        # Passes and failures sit a little apart, since a search piles both up at the boundary.
        points += [(x.place(at), row + (-0.17 if end.is_failure else 0.17), end) for at, end in lane.points]
    chart.mark(chart.panels[0], points, 0.9)
    return chart


def _grouped_chart(results: StudyResults, name: str, lanes: Sequence[Lane], size: int) -> Chart:
    """Draw lanes of which so many belong to each row."""
    x = axis_scale(results, results.across, [at for lane in lanes for at, _ in lane.points])
    chart = _chart(results, name, x, lanes)
    chart.panels[0].hlines([row - 0.5 for row in range(size, len(lanes), size)], x.low, x.high, **GUIDE)
    return chart


def _upright(results: StudyResults, across: str) -> Iterator[Chart]:
    """Yield outcome maps in which an axis of the rows runs across, and the searched one upwards."""
    axis, columns = results.across, results.matrix.columns
    is_wide = len(columns[across]) >= _UPRIGHT_FROM
    x = (names_of if is_wide else axis_scale)(results, across, results.order(across))
    y = axis_scale(results, axis, [*columns[axis], *(each.values[axis] for each in results.trials)])
    every = results.drawn_groups(axis, across)
    for page in pages(results, every, [across], MOST_PANELS, most_panels(results.style)):
        titles = results.labels(page.groups)
        chart = StudyChart(results, "outcomes", x, y, titles, page=page.number, is_wide=is_wide)
        for panel, group in zip(chart.panels, page.groups, strict=True):
            mark_trials(chart, panel, group.trials, x, y)
            ends = (line.row | {axis: line.ends[1]} for line in group.thresholds if line.is_bracket)
            trace(
                panel, ([place(end, x, y)] for end in ends), label="boundary", marker="_", ms=10, **BOUNDARY
            )
        data = [trial_data(trial) for group in page.groups for trial in group.trials]
        yield chart.finish(
            [f"Outcome of each trial: {results.headline}.", *page.omissions], data, page.remark
        )


def outcomes(results: StudyResults) -> Iterator[Chart]:
    axis, style, matrix = results.across, results.style, results.matrix
    every = results.drawn_groups(axis)
    if style.x and style.x in matrix.row_axes:
        yield from _upright(results, style.x)
        return
    lone, *others = every[0].key or [""]
    if len(every) >= _UPRIGHT_FROM and lone in matrix.numeric and not others and results.has_one_fidelity:
        yield from _upright(results, lone)
        return
    if (up := style.y) and up in every[0].key:
        every.sort(key=lambda group: results.order(up).index(group.key[up]))
    ends = [end for group in every for end in matrix.search(group.rows[0].values).ends()]
    x = axis_scale(results, axis, [*ends, *(each.values[axis] for each in results.trials)])
    sentences = [
        f"Outcome of each trial along {results.title(axis)}: {results.headline}.",
        "Shading joins neighbours with the same outcome; values between marks were never tried.",
    ]
    for page in pages(results, every, [], MOST_ROWS, most_rows(style, results.labels(every))):
        lanes = [_lane(results.label(each), axis, each.trials, each.thresholds) for each in page.groups]
        data = [trial_data(trial) for group in page.groups for trial in group.trials]
        chart = _chart(results, "outcomes", x, lanes, page.number)
        yield chart.finish([*sentences, *page.omissions], data, page.remark)


def _collapsed(results: StudyResults, law: Law, trials: Sequence[Measured]) -> list[tuple[float, Measured]]:
    """Return the trials that the law speaks of, each with its value of the quantity."""
    ran = (trial for trial in trials if trial.outcome.is_evidence or trial.end.ended_early)
    covered = (trial for trial in ran if law.covers(trial.values))
    placed = ((evaluate(results.matrix, law.quantities[0], each.values), each) for each in covered)
    return [(value, trial) for value, trial in placed if value is not None]


def laws(results: StudyResults) -> Iterator[Chart]:
    """Yield all rows collapsed onto the quantity that decides, with the known limit marked."""
    for page, law in enumerate(results.laws[:_MOST_LAWS]):
        quantity, known, placed = law.quantities[0], law.hypothesis, _collapsed(results, law, results.trials)
        if (quantity == results.across and not known) or len({at for at, _ in placed}) < 3:
            continue  # The outcome map shows as much.
        in_bytes = known and known.quantity != quantity  # Such a limit is drawn at that number of items.
        itemsize = evaluate(results.matrix, "itemsize", placed[0][1].values) if in_bytes else 1
        limit = max(known.limit / itemsize, 0) if known and itemsize else 0
        every = [group for group in results.groups(results.across) if _collapsed(results, law, group.trials)]
        groups = failing_first(every, _MOST_LANES)
        rows = [(results.label(group), _collapsed(results, law, group.trials)) for group in groups]
        if len(every) > len(groups):
            rows.append((f"all {len(every):,} rows", placed))
        lanes = [Lane(label, [(at, trial.outcome) for at, trial in own]) for label, own in rows]
        x = scale_of(results, quantity, [*(at for at, _ in placed), limit or placed[0][0]], anchor=limit)
        chart = _chart(results, "law", x, lanes, page)
        words = f"law: {spelt(results, quantity)} between {' and '.join(map(shown, law.bracket))}"
        chart.panels[0].axvspan(*law.bracket, label=words, facecolor="#d4d4d4", edgecolor=FAINT, zorder=0)
        if known and limit:
            chart.panels[0].axvline(
                limit, label=f"known limit: {known.name}{' bytes' if in_bytes else ''}", **LIMIT
            )
        sentences = [
            f"The trials against {spelt(results, quantity)}.",
            law_note(results.answer),
            shown_of(groups, every, "rows", "the last lane"),
        ]
        yield chart.finish(sentences, [trial_data(trial) | {quantity: str(at)} for at, trial in placed])


def before_after(results: StudyResults) -> Iterator[Chart]:
    compared, axis, lanes, data = Comparison(results, lanes_a_row=2), results.across, [], []
    for verdict in compared.verdicts:
        for side, inquiry in compared.sides.items():
            trials, label = inquiry.as_read.evidence(verdict.row), f"{compared.label(verdict)}: {side}"
            lines = [line for line in inquiry.thresholds if line.row == verdict.row]
            lane = _lane(label.removeprefix(": "), axis, trials, lines)
            opening = f"{verdict.change.verdict.replace('_', ' ')}: " if side == "after" else ""
            lanes.append(lane._replace(note=opening + lane.note))
            data += [compared.cells(verdict, side) | {axis: at, "outcome": end} for at, end in lane.points]
    if lanes:
        yield _grouped_chart(results, "before_after", lanes, 2).finish(compared.sentences(), data)


def _stacks_of(named: Mapping[str, Stack]) -> list[str]:
    """Return a sentence for each distinct stack, with the names that share it."""
    sharing: dict[str, list[str]] = {}
    for name, stack in named.items():
        sharing.setdefault(stack_words(stack), []).append(name)
    return [f"Stack of {', '.join(own)}: {words}." for words, own in sharing.items() if words]


def history_chart(results: StudyResults, history: Sequence[Past]) -> Chart:
    """Draw each of a study's thresholds from one campaign to the next."""
    axis, matrix, lanes, data = results.across, results.matrix, [], []
    # A row is the same row only if all its axes agree, also those that no longer vary.
    fixed = {name: matrix.columns[name][0] for name in matrix.row_axes if len(matrix.columns[name]) == 1}

    def lines_of(group: Group, past: Past) -> list[Threshold]:
        along = (line for line in past.thresholds if line.axis == axis)
        return [line for line in along if (fixed | group.key).items() <= (fixed | line.row).items()]

    def has_failed(group: Group) -> bool:
        return any(line.fails_at is not None for past in history for line in lines_of(group, past))

    failing = list(filter(has_failed, results.groups(axis))) or results.groups(axis)
    room = most_rows(
        results.style, [f"{results.label(row)}: {past.campaign}" for row in failing for past in history]
    )
    history = history[-room:]
    groups = failing_first(failing, room // len(history))
    for group, past in product(groups, history):
        lines, label = lines_of(group, past), f"{results.label(group)}: {past.campaign}".removeprefix(": ")
        points = [(line.passes_at, Outcome.PASS) for line in lines if line.passes_at is not None]
        points += [
            (line.fails_at, line.outcome) for line in lines if line.fails_at is not None and line.outcome
        ]
        lanes.append(Lane(label, points, lines))
        when = {"campaign": past.campaign, "measured": timestamp(past.last)}
        data += [when | line.row | {name: getattr(line, name) for name in THRESHOLD} for line in lines]
    sentences = [
        f"The passing and failing {results.title(axis)} at each threshold, oldest campaign first.",
        shown_of(groups, failing, "rows with a failure", "each campaign's thresholds.tsv"),
        *_stacks_of({past.campaign: past.stack for past in history[:-1]}),
    ]
    return _grouped_chart(results, f"history_{results.name}", lanes, len(history)).finish(sentences, data)


def findings_of(results: StudyResults) -> list[tuple[str, Lane]]:
    """Return the quantity and the lane of each law, and of the rows that fail outside the laws."""
    answer, axis, found = results.answer, results.across, []

    def add(rows: str, quantity: str, note: str, placed: list[tuple[float, Measured]]) -> None:
        fidelity = fidelity_of(trial for _, trial in placed)
        label = f"{results.name}{rows and f': {rows}'}{fidelity and f' [{fidelity}]'}"
        found.append((quantity, Lane(label, sorted({(at, each.outcome) for at, each in placed}), (), note)))

    for law in results.laws:
        scope, cut = scope_of(answer, list(filter(law.covers, answer.measured_rows))) or {}, law.cuts[0]
        note = f"passes at {shown(cut.passes_to)}, fails at {shown(cut.fails_from)}"
        if cut.passes_again_from is not None:
            note += f", passes at {shown(cut.passes_again_from)}"
        placed = _collapsed(results, law, results.trials)
        add(scope_words(answer, scope, ", "), spelt(results, cut.quantity), note, placed)
    if axis in results.matrix.numeric and results.presenter.has_lanes:
        for group in results.groups(axis):
            if any(
                row.failures and not any(law.covers(row.values) for law in results.laws) for row in group.rows
            ):
                placed = [(float(each.values[axis]), each) for each in group.evidence]
                add(results.describe(group.key), results.title(axis), note_on(group.thresholds), placed)
    return [(quantity, lane) for quantity, lane in found if lane.points][:_MOST_A_STUDY]


def overview_chart(
    every: Sequence[tuple[str, Lane]], stacks: Mapping[str, Stack], width: Literal["single", "double"]
) -> Chart:
    """Draw the thresholds of all studies, each in the quantity that decides it."""
    name, found, data = "overview" if width == "double" else "overview_single", every[:_MOST_FINDINGS], []
    xs = [numbers(quantity, (at for at, _ in lane.points)) for quantity, lane in found]
    titles = [f"{lane.label}\n{lane.note}" for _, lane in found]
    chart = Chart(name, Figures(width=width), xs, names("", [""]), titles, height=3, least_width=28)
    for panel, (quantity, lane) in zip(chart.panels, found, strict=True):
        chart.mark(panel, [(at, 0.15 if end.is_failure else -0.15, end) for at, end in lane.points], 0.9)
        about = {"lane": lane.label, "threshold": f"{quantity}: {lane.note}"}
        data += [about | {"value": f"{at:.17g}", "outcome": end} for at, end in lane.points]
    sentences = [
        f"Up to {_MOST_A_STUDY} thresholds of each study: its laws, and the rows that fail outside them.",
        "Each has its own quantity and scale. Fidelity is given in brackets, where a study states it.",
        shown_of(found, every, "findings", "the list of answers"),
    ]
    return chart.finish([*sentences, *_stacks_of(stacks)], data)


def draw_overviews(every: Sequence[tuple[str, Lane]], stacks: Mapping[str, Stack], folder: Path) -> None:
    with theme(Figures()):
        for width in ("double", "single"):
            overview_chart(every, stacks, width).save(folder)
