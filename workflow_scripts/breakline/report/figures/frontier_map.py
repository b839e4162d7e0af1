"""A frontier with its trials. A third axis is cut into slices, each with the frontier at its middle."""

from collections.abc import Iterator, Sequence

from breakline.kinds.frontier.inquiry import FrontierRow
from breakline.model.boundaries import Row
from breakline.report.figures.chart import Chart, caption, common_fidelity, page_name, trial_data
from breakline.report.figures.lanes import searched_scale
from breakline.report.figures.layout import Layout, Panel
from breakline.report.figures.quantities import spelt
from breakline.report.figures.style import FITTED, FORECAST
from breakline.report.study_results import StudyResults
from breakline.report.words.wording import value_words
from breakline.search.cases import Case, moved
from breakline.search.ranges import first_where
from breakline.store.measured import Measured

_MOST_ROWS, _SLICES, _STEPS, _FEW = 6, 6, 96, 32


def _spread(survey: FrontierRow, axis: str, count: int) -> list[int]:
    """Positions that lie evenly in the logarithm."""
    space = survey.spaces[axis]
    if space.last < count:
        return list(range(space.last + 1))
    octaves = [space.octaves(0, space.last) * step / (count - 1) for step in range(1, count - 1)]
    inner = (first_where(lambda at: space.octaves(0, at) >= octave, 0, space.last) for octave in octaves)  # noqa: B023
    return sorted({0, *inner, space.last})


def _outline(survey: FrontierRow, through: Case, x: str, y: str) -> list[Row]:
    """The first failing point on lines along both axes, in the order of the frontier."""
    evidence, found = survey.evidence(), set[Case]()
    signs, across, up = evidence.signs or (), survey.axes.index(x), survey.axes.index(y)
    for fixed, moving in ((across, up), (up, across)):
        last = survey.spaces[survey.axes[moving]].last
        if last < min(_FEW, survey.spaces[survey.axes[fixed]].last):
            continue  # it would only add stairs between the few values
        for position in _spread(survey, survey.axes[fixed], _STEPS):
            line = moved(through, fixed, position)

            def at(step: int) -> Case:
                return moved(line, moving, step if signs[moving] > 0 else last - step)  # noqa: B023

            step = first_where(lambda each: evidence.fails(at(each)) is not False, 0, last + 1)
            found |= {at(step)} if 0 < step <= last else set()
    return [
        survey.values(case)
        for case in sorted(found, key=lambda case: (signs[across] * case[across], -signs[up] * case[up]))
    ]


def _slices(
    survey: FrontierRow, axis: str | None, trials: Sequence[Measured]
) -> list[tuple[Case, str, list[Measured]]]:
    origin = (0,) * len(survey.axes)
    if not axis:
        return [(origin, "", list(trials))]
    index, space, middles = survey.axes.index(axis), survey.spaces[axis], _spread(survey, axis, _SLICES)
    groups: dict[int, list[Measured]] = {middle: [] for middle in middles}
    for trial in trials:
        octave = space.octaves(0, survey.case(trial.values)[index])
        groups[min(middles, key=lambda middle: abs(space.octaves(0, middle) - octave))].append(trial)
    sign = " = " if space.last < _SLICES else " near "
    cases = {middle: moved(origin, index, middle) for middle in middles}
    return [
        (cases[at], f"{axis}{sign}{value_words(survey.values(cases[at])[axis])}", own)
        for at, own in groups.items()
    ]


def _chart(results: StudyResults, survey: FrontierRow, finding: str, name: str) -> Chart:
    frontier, style = survey.frontier, results.style
    trials = survey.observed()
    chosen = [axis for axis in (style.x, style.y) if axis in survey.axes]
    longest = sorted(
        survey.axes, key=lambda axis: (axis not in chosen, -min(survey.spaces[axis].last, _STEPS))
    )
    x, y = sorted(
        (axis for axis in survey.axes if axis in longest[:2]),
        key=lambda axis: (axis != style.x, axis == style.y),
    )
    (across, place_x), (up, place_y) = (
        searched_scale(results, survey.ranges[axis].ends(), axis) for axis in (x, y)
    )
    for scale, axis in ((across, x), (up, y)):
        is_few = survey.spaces[axis].is_whole and survey.spaces[axis].last < 10
        scale.tested = [survey.spaces[axis].value(at) for at in _spread(survey, axis, 10)] if is_few else ()
    slices = _slices(survey, next(iter(longest[2:]), None), trials)
    layout = Layout(
        style,
        [Panel(across, title) for _, title, _ in slices],
        up,
        height=None if slices[1:] else 22 * style.font_size,
    )
    laws = " and " if frontier.needs_all else " or "
    key = (
        f"law in {laws.join(spelt(results, cut.quantity) for cut in frontier.cuts)}"
        if frontier.cuts
        else "interpolated frontier"
    )
    for axes, (through, _, own) in zip(layout.axes, slices, strict=True):
        if survey.has_a_curve and (outline := _outline(survey, through, x, y)):
            xs, ys = [place_x(each[x]) for each in outline], [place_y(each[y]) for each in outline]
            layout.line(axes, xs, ys, key, zorder=2, **FITTED if frontier.cuts else FORECAST)
        layout.marks(
            axes, [(place_x(each.values[x]), place_y(each.values[y]), each.outcome) for each in own], 0.8
        )
    words = caption(
        results,
        f"Outcome of each trial: {results.answer.prefix(frontier.row)}{finding}.",
        "Each trial is in the panel nearest to it, and each line is drawn for the value in its "
        "panel's title, so a mark may lie on its other side."
        if slices[1:] and " near " in slices[0][1]
        else "",
    )
    data = [{**trial_data(each), "trial_id": each.id} for each in trials]
    return Chart(name, layout.finish(common_fidelity(results)), words, data)


def frontier_maps(results: StudyResults, rows: Sequence[tuple[FrontierRow, str]]) -> Iterator[Chart]:
    """Each row comes with its words."""
    for index, (row, finding) in enumerate(rows[:_MOST_ROWS]):
        yield _chart(results, row, finding, page_name("frontier", index))
