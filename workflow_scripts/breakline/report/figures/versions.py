"""A bisection of versions: each trial by its version and size, and where the verdict changes."""

from collections.abc import Iterator

from breakline.report.drawing.layers import Boxes, Layer, Rule, Trials
from breakline.report.drawing.scales import categories
from breakline.report.drawing.style import FORECAST, INTERVAL, LIMIT
from breakline.report.drawing.xy import Drawing, Panel
from breakline.report.figures.chart import MOST_CHARTS, Chart, axis_scale, chart, page_name, trial_data
from breakline.report.study_results import StudyResults
from breakline.report.words.versions import versions_words
from breakline.report.words.wording import shown


def charts(results: StudyResults) -> Iterator[Chart]:
    rows = [row for row in results.presenter.inquiry.rows if row.observed()]
    for index, row in enumerate(rows[:MOST_CHARTS]):
        trials, size, changes = row.observed(), row.size, row.changes()
        x, across = axis_scale(results, row.axis, [])
        y, up = axis_scale(results, size, row.ranges[size].ends()) if size else (categories("", [""]), float)
        x.may_thin, y.tested = True, ()
        points = [
            (across(each.values[row.axis]), up(each.values.get(size, 0)), each.outcome) for each in trials
        ]
        layers: list[Layer] = [Trials(points)]
        for change in changes:
            words, look = ("fixed in", FORECAST) if change.is_fix else ("first bad:", LIMIT)
            if change.is_exact:
                words = f"{'the limit moves in' if change.is_slight else words} {shown(change.version)}"
                layers.append(Rule(words, look, x=across(change.version)))
            else:
                box = across(change.suspects[0]) - 0.4, across(change.version) + 0.4, y.low, y.high
                layers.append(Boxes([box], "the change lies in here", INTERVAL))
        found = f": {results.answer.prefix(row.row)}{versions_words(changes)}" if changes else ""
        drawing = Drawing([Panel(x, layers)], y, is_wide=len(x.names) > 12, height=0 if size else 5)
        sentences = [f"Outcome of each trial, oldest version first{found}."]
        yield chart(results, page_name("versions", index), drawing, sentences, list(map(trial_data, trials)))
