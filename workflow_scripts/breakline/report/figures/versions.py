"""A bisection of versions: each trial by its version and size, and where the verdict changes."""

from collections.abc import Iterator

from breakline.report.drawing.chart import Chart
from breakline.report.drawing.scales import names
from breakline.report.drawing.style import FORECAST, INTERVAL, LIMIT
from breakline.report.figures.studies import MOST_CHARTS, StudyChart, axis_scale, trial_data
from breakline.report.presenters.versions import versions_words
from breakline.report.study_results import StudyResults
from breakline.report.words.wording import shown


def charts(results: StudyResults) -> Iterator[Chart]:
    rows = [row for row in results.presenter.inquiry.rows if row.observed()]
    for page, row in enumerate(rows[:MOST_CHARTS]):
        trials, size, changes = row.observed(), row.size, row.changes()
        x = axis_scale(results, row.axis, [])
        y = axis_scale(results, size, row.ranges[size].ends()) if size else names("", [""])
        chart = StudyChart(
            results, "versions", x, y, page=page, is_wide=len(x.ticks) > 12, height=0 if size else 5
        )
        panel = chart.panels[0]
        chart.mark_trials(panel, trials, (row.axis, x), (size, y))
        for change in changes:
            words, look = ("fixed in", FORECAST) if change.is_fix else ("first bad:", LIMIT)
            if change.is_exact:
                words = f"{'the limit moves in' if change.is_slight else words} {shown(change.version)}"
                panel.axvline(x.place(change.version), label=words, **look)
            else:
                first, last = x.place(change.suspects[0]), x.place(change.version)
                panel.axvspan(first - 0.4, last + 0.4, label="the change lies in here", **INTERVAL)
        found = f": {results.answer.prefix(row.row)}{versions_words(changes)}" if changes else ""
        yield chart.finish(
            [f"Outcome of each trial, oldest version first{found}."], list(map(trial_data, trials))
        )
