"""A study's figures, in its own style."""

from collections.abc import Generator

from breakline.report.figures.chart import Chart
from breakline.report.figures.style import theme
from breakline.report.study_results import StudyResults


def study_charts(results: StudyResults) -> Generator[Chart, None, None]:
    """Save each before asking for the next: the study's theme holds only while this runs."""
    with theme(results.style):
        yield from results.presenter.charts(results)
