"""Chooses a study's figures by what it holds."""

from collections.abc import Generator

from breakline.report.figures.chart import Chart
from breakline.report.figures.comparison_plot import comparison_plots
from breakline.report.figures.frontier_map import frontier_maps
from breakline.report.figures.grid_map import grid_maps
from breakline.report.figures.law_plot import law_plots
from breakline.report.figures.metric_plot import metric_plots
from breakline.report.figures.rate_plot import rate_plots
from breakline.report.figures.resource_plot import resource_plots
from breakline.report.figures.scaling_plot import scaling_plots
from breakline.report.figures.search_map import search_maps
from breakline.report.figures.shrink_plot import shrink_plots
from breakline.report.figures.style import theme
from breakline.report.figures.version_map import version_maps
from breakline.report.study_results import StudyResults


def study_charts(results: StudyResults) -> Generator[Chart, None, None]:
    """Save each before asking for the next: the study's theme holds only while this runs."""
    maps = search_maps if results.matrix.searched else grid_maps
    along_one = (maps, law_plots, metric_plots, scaling_plots, resource_plots, rate_plots, comparison_plots)
    with theme(results.style):
        for charts in (
            (shrink_plots, frontier_maps, version_maps, resource_plots)
            if results.matrix.has_cases
            else along_one
        ):
            yield from charts(results)
