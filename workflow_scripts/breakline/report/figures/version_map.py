"""A bisection of versions: each trial by its version and size, and where the verdict changes."""

from collections.abc import Iterator

from breakline.report.figures.chart import Chart, caption, common_fidelity, page_name, trial_data
from breakline.report.figures.lanes import searched_scale
from breakline.report.figures.layout import Layout, Panel
from breakline.report.figures.scales import categories
from breakline.report.figures.style import FORECAST, INTERVAL, LIMIT
from breakline.report.study_results import StudyResults
from breakline.report.words.versions import versions_words
from breakline.report.words.wording import shown

_MOST_ROWS = 6


def version_maps(results: StudyResults, axis: str) -> Iterator[Chart]:
    matrix = results.matrix
    rows = [row for row in matrix.rows if results.answer.store.observed(row)]
    for index, row in enumerate(rows[:_MOST_ROWS]):
        trials, ranges = results.answer.store.observed(row), matrix.ranges(row)
        x, across = searched_scale(results, [], axis)
        x.may_thin = True
        size = next((name for name in ranges if name != axis), None)
        y, up = searched_scale(results, ranges[size].ends(), size) if size else (categories("", [" "]), float)
        y.tested = ()
        layout = Layout(
            results.style,
            [Panel(x)],
            y,
            wide=len(x.names) > 12,
            height=None if size else 3 * results.style.font_size,
        )
        axes, changes = (
            layout.axes[0],
            [each for each in results.answer.inquiry.version_changes if each.row == row],
        )
        layout.marks(
            axes,
            [
                (across(each.values[axis]), up(each.values[size]) if size else 0, each.outcome)
                for each in trials
            ],
        )
        for change in changes:
            words, look = ("fixed in", FORECAST) if change.is_fix else ("first bad:", LIMIT)
            words = "the limit moves in" if change.is_slight else words
            if change.is_exact:
                layout.line(
                    axes,
                    [across(change.version)] * 2,
                    [y.low, y.high],
                    f"{words} {shown(change.version)}",
                    **look,
                )
            else:
                axes.axvspan(
                    across(change.suspects[0]) - 0.4, across(change.version) + 0.4, zorder=0, **INTERVAL
                )
                layout.area_key("the change lies in here", **INTERVAL)
        found = f": {results.answer.prefix(row)}{versions_words(changes)}" if changes else ""
        data = [{**trial_data(each), "trial_id": each.id} for each in trials]
        yield Chart(
            page_name("versions", index),
            layout.finish(common_fidelity(results)),
            caption(results, f"Outcome of each trial, oldest version first{found}."),
            data,
        )
