"""A frontier with its trials. A third axis is cut into slices, each with the frontier at its middle."""

from collections.abc import Iterator

from breakline.kinds.frontier.inquiry import FrontierRow
from breakline.model.boundaries import Row
from breakline.report.drawing.chart import Chart, trace
from breakline.report.drawing.style import FITTED, FORECAST
from breakline.report.figures.studies import MOST_CHARTS, StudyChart, axis_scale, spelt, trial_data
from breakline.report.presenters.frontier import frontier_words
from breakline.report.study_results import StudyResults
from breakline.report.words.wording import value_words
from breakline.search.cases import Case, moved
from breakline.search.ranges import first_where
from breakline.search.space import Space
from breakline.store.measured import Measured

_SLICES, _STEPS, _FEW = 6, 96, 32


def _spread(space: Space, count: int) -> list[int]:
    """Return positions that lie evenly in the logarithm."""
    if space.last < count:
        return list(range(space.last + 1))

    def at_share(share: float) -> int:
        return first_where(
            lambda at: space.octaves(0, at) >= share * space.octaves(0, space.last), 0, space.last
        )

    return sorted({0, *(at_share(step / (count - 1)) for step in range(1, count - 1)), space.last})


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

    found = set[Case | None]()
    for fixed, moving in ((across, up), (up, across)):
        if spaces[moving].last >= min(_FEW, spaces[fixed].last):  # Else it would only add stairs.
            found.update(
                first_failure(moved(through, fixed, at), moving) for at in _spread(spaces[fixed], _STEPS)
            )
    in_order = sorted(
        filter(None, found), key=lambda case: (signs[across] * case[across], -signs[up] * case[up])
    )
    return list(map(survey.values, in_order))


def _slices(survey: FrontierRow, axis: str | None) -> Iterator[tuple[Case, str, list[Measured]]]:
    origin = (0,) * len(survey.axes)
    if not axis:
        yield origin, "", survey.observed()
        return
    index, space = survey.axes.index(axis), survey.spaces[axis]
    groups: dict[int, list[Measured]] = {middle: [] for middle in _spread(space, _SLICES)}
    for trial in survey.observed():
        octave = space.octaves(0, survey.case(trial.values)[index])
        groups[min(groups, key=lambda middle: abs(space.octaves(0, middle) - octave))].append(trial)
    for at, own in groups.items():
        case = moved(origin, index, at)
        sign = "=" if space.last < _SLICES else "near"
        yield case, f"{axis} {sign} {value_words(survey.values(case)[axis])}", own


def _chart(results: StudyResults, survey: FrontierRow, page: int) -> Chart:
    frontier, style, spaces = survey.frontier, results.style, survey.spaces
    longest = sorted(
        survey.axes, key=lambda axis: (axis not in (style.x, style.y), -min(spaces[axis].last, _STEPS))
    )
    third = next(iter(longest[2:]), None)
    x, y = sorted(longest[:2], key=lambda axis: (axis != style.x, axis == style.y, survey.axes.index(axis)))
    across, up = (axis_scale(results, axis, survey.ranges[axis].ends()) for axis in (x, y))
    key, look = "interpolated frontier", FORECAST
    if laws := [spelt(results, cut.quantity) for cut in frontier.cuts]:
        key, look = f"law in {(' and ' if frontier.needs_all else ' or ').join(laws)}", FITTED
    middles, titles, trials = zip(*_slices(survey, third), strict=True)
    chart = StudyChart(results, "frontier", across, up, titles, page=page, height=0 if third else 22)
    for panel, through, own in zip(chart.panels, middles, trials, strict=True):
        outline = _outline(survey, through, x, y) if survey.has_a_curve else []
        trace(panel, [[(across.place(each[x]), up.place(each[y])) for each in outline]], label=key, **look)
        chart.mark_trials(panel, own, (x, across), (y, up), 0.8)
    sentences = [f"Outcome of each trial: {results.answer.prefix(frontier.row)}{frontier_words(survey)}."]
    if third and spaces[third].last >= _SLICES:
        sentences.append(
            "Each trial is in the panel nearest to it, and each line is drawn for the value in its "
            "panel's title, so a mark may lie on its other side."
        )
    return chart.finish(sentences, list(map(trial_data, survey.observed())))


def charts(results: StudyResults) -> Iterator[Chart]:
    rows = results.presenter.inquiry.measured_rows[:MOST_CHARTS]
    return (_chart(results, row, page) for page, row in enumerate(rows))
