"""Figures in which each trial is a mark at its values of two axes."""

from collections.abc import Iterator

from breakline.kinds.frontier.inquiry import FrontierRow
from breakline.model.boundaries import Row
from breakline.report.drawing.chart import Chart, most_panels, trace
from breakline.report.drawing.scales import names, numbers
from breakline.report.drawing.style import FITTED, FORECAST, INTERVAL, LIMIT
from breakline.report.figures.studies import (
    MOST_CHARTS,
    StudyChart,
    axis_scale,
    mark_trials,
    place,
    shown_of,
    spelt,
    trial_data,
)
from breakline.report.presenters.frontier import frontier_words
from breakline.report.presenters.shrink import smallest_claim
from breakline.report.presenters.versions import versions_words
from breakline.report.study_results import StudyResults
from breakline.report.words.wording import shown
from breakline.search.cases import Case, moved
from breakline.search.ranges import first_where
from breakline.search.space import Space
from breakline.store.measured import Measured

_SLICES, _STEPS, _FEW = 6, 96, 32


def versions(results: StudyResults) -> Iterator[Chart]:
    rows = [row for row in results.presenter.inquiry.rows if row.observed()]
    for page, row in enumerate(rows[:MOST_CHARTS]):
        trials, size, changes, x = row.observed(), row.size, row.changes(), axis_scale(results, row.axis, [])
        y, height = (axis_scale(results, size, row.ranges[size].ends()), 0) if size else (names("", [""]), 5)
        chart = StudyChart(results, "versions", x, y, page=page, is_wide=len(x.ticks) > 12, height=height)
        panel = chart.panels[0]
        mark_trials(chart, panel, trials, x, y)
        for change in changes:
            words, look = ("fixed in", FORECAST) if change.is_fix else ("first bad:", LIMIT)
            if change.is_exact:
                words = f"{'the limit moves in' if change.is_slight else words} {shown(change.version)}"
                panel.axvline(x.place(change.version), label=words, **look)
            else:
                first, last = x.place(change.suspects[0]), x.place(change.version)
                panel.axvspan(first - 0.4, last + 0.4, label="the change lies in here", **INTERVAL)
        found = f": {results.answer.prefix(row.row)}{versions_words(changes)}" if changes else ""
        sentence = f"Outcome of each trial, oldest version first{found}."
        yield chart.finish([sentence], list(map(trial_data, trials)))


def shrink(results: StudyResults) -> Iterator[Chart]:
    """Yield each setting's value from trial to trial, and the smallest case that it ended with."""
    for page, case in enumerate(results.presenter.inquiry.smallest[:MOST_CHARTS]):
        trials, ranges = results.answer.store.observed(case.row), results.matrix.ranges(case.row)
        axes = sorted(ranges, key=lambda axis: axis in case.irrelevant)[: most_panels(results.style)]
        is_open = case.passes_restored and not case.must_be_small
        verdicts = dict.fromkeys(case.irrelevant, "simplest" if is_open else "does not matter")
        verdicts |= dict.fromkeys(case.matters, "matters")
        verdicts |= dict.fromkeys(case.must_be_small, "must be small")
        titles = [
            f"{axis} = {shown(case.values[axis])}: {verdicts.get(axis, 'not settled')}" for axis in axes
        ]
        tried = {axis: [*ranges[axis].ends(), *(each.values[axis] for each in trials)] for axis in axes}
        xs = [axis_scale(results, axis, tried[axis]) for axis in axes]
        y = numbers("Trial", [0, len(trials) + 1], from_zero=True)
        y.low, y.high = y.high, y.low
        chart, numbered = StudyChart(results, "shrink", xs, y, titles, page=page), list(enumerate(trials, 1))
        for panel, x in zip(chart.panels, xs, strict=True):
            chart.mark(
                panel, [(x.place(each.values[x.axis]), at, each.outcome) for at, each in numbered], 0.8
            )
            panel.axvline(x.place(case.values[x.axis]), label="smallest case", **LIMIT)
        finding = f"{results.answer.prefix(case.row)}{smallest_claim(case).words}"
        sentences = [
            f"The settings of each trial, from the reported case at the top: {finding}.",
            shown_of(axes, list(ranges), "settings", "trials.tsv"),
        ]
        yield chart.finish(sentences, [{"trial": at, **trial_data(each)} for at, each in numbered])


def _spread(space: Space, count: int) -> list[int]:
    """Return positions that lie evenly in the logarithm."""
    if space.last < count:
        return list(range(space.last + 1))

    def at_share(share: float) -> int:
        return first_where(lambda at: space.octaves(0, at) >= share * whole, 0, space.last)

    whole = space.octaves(0, space.last)
    inner = (at_share(step / (count - 1)) for step in range(1, count - 1))
    return sorted({0, *inner, space.last})


def _outline(survey: FrontierRow, through: Case, x: str, y: str) -> list[Row]:
    """Return the first failing point on lines along both axes, in the order of the frontier."""
    evidence, spaces = survey.evidence(), [survey.spaces[axis] for axis in survey.axes]
    signs, across, up = evidence.signs or (), survey.axes.index(x), survey.axes.index(y)

    def first_failure(line: Case, axis: int) -> Case | None:
        last = spaces[axis].last

        def at(step: int) -> Case:
            return moved(line, axis, step if signs[axis] > 0 else last - step)

        step = first_where(lambda each: evidence.fails(at(each)) is not False, 0, last + 1)
        return at(step) if 0 < step <= last else None

    found = []
    for fixed, moving in ((across, up), (up, across)):
        if spaces[moving].last >= min(_FEW, spaces[fixed].last):  # Else it would only add stairs.
            lines = (moved(through, fixed, at) for at in _spread(spaces[fixed], _STEPS))
            found += [case for line in lines if (case := first_failure(line, moving))]
    found.sort(key=lambda case: (signs[across] * case[across], -signs[up] * case[up]))
    return list(map(survey.values, found))


def _slices(survey: FrontierRow, axis: str) -> Iterator[tuple[Case, str, list[Measured]]]:
    """Cut a third axis into slices, and yield the middle, the title and the trials of each."""
    index, space = survey.axes.index(axis), survey.spaces[axis]
    groups: dict[int, list[Measured]] = {middle: [] for middle in _spread(space, _SLICES)}
    for trial in survey.observed():
        octave = space.octaves(0, survey.case(trial.values)[index])
        groups[min(groups, key=lambda middle: abs(space.octaves(0, middle) - octave))].append(trial)
    for at, own in groups.items():
        case, sign = moved((0,) * len(survey.axes), index, at), "=" if space.last < _SLICES else "near"
        yield case, f"{axis} {sign} {shown(survey.values(case)[axis])}", own


def frontiers(results: StudyResults) -> Iterator[Chart]:
    style = results.style
    for page, survey in enumerate(results.presenter.inquiry.measured_rows[:MOST_CHARTS]):
        frontier, lengths = (
            survey.frontier,
            {axis: min(survey.spaces[axis].last, _STEPS) for axis in survey.axes},
        )
        longest = sorted(survey.axes, key=lambda axis: (axis not in (style.x, style.y), -lengths[axis]))
        drawn = sorted(
            longest[:2], key=lambda axis: (axis != style.x, axis == style.y, survey.axes.index(axis))
        )
        x, y = (axis_scale(results, axis, survey.ranges[axis].ends()) for axis in drawn)
        key, look = "interpolated frontier", FORECAST
        if laws := [spelt(results, cut.quantity) for cut in frontier.cuts]:
            key, look = f"law in {(' and ' if frontier.needs_all else ' or ').join(laws)}", FITTED
        slices = list(_slices(survey, longest[2])) if longest[2:] else [((0, 0), "", survey.observed())]
        titles, height = [title for _, title, _ in slices], 0 if longest[2:] else 22
        chart = StudyChart(results, "frontier", x, y, titles, page=page, height=height)
        for panel, (through, _, trials) in zip(chart.panels, slices, strict=True):
            outline = _outline(survey, through, *drawn) if survey.has_a_curve else []
            trace(panel, [[place(each, x, y) for each in outline]], label=key, **look)
            mark_trials(chart, panel, trials, x, y)
        sentences = [f"Outcome of each trial: {results.answer.prefix(frontier.row)}{frontier_words(survey)}."]
        if longest[2:] and lengths[longest[2]] >= _SLICES:
            sentences.append(
                "Each trial is in the nearest panel, so it may lie on the other side of its line."
            )
        yield chart.finish(sentences, list(map(trial_data, survey.observed())))
