"""Nothing is clipped and nothing overlaps, by the extents that the renderer measures."""

from functools import partial
from itertools import combinations

import pytest
from matplotlib.text import Text

from breakline.model.outcomes import Outcome
from breakline.report.drawing.chart import Chart
from breakline.report.drawing.scales import numbers
from breakline.report.drawing.style import theme
from breakline.report.figures.lanes import history_chart
from breakline.report.figures.studies import study_charts
from breakline.report.history import history_of
from breakline.study.schema import Figures
from report import shapes
from report.simulated import overview_of, results_in, simulate

# A glyph that the font lacks is a warning.
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::UserWarning")]
PAGE_INCHES = 9.5
SHAPES = {
    "overflow": (shapes.overflow, {"outcomes", "law"}),
    "overflow, single column": (
        partial(shapes.overflow, extra="figures: {width: single, font: serif}"),
        {"outcomes", "law"},
    ),
    "grid": (shapes.grid, {"outcomes", "law", "peak_memory"}),
    "flaky": (shapes.flaky, {"outcomes", "failure_rate"}),
    "band": (shapes.band, {"outcomes", "failure_rate"}),
    "window": (shapes.window, {"outcomes"}),
    "versions": (shapes.versions, {"outcomes"}),
    "leak": (shapes.leak, {"outcomes", "over_time_memory"}),
    "one row": (shapes.one_row, {"outcomes"}),
    "200 rows": (shapes.many_rows, {"outcomes", *(f"outcomes_{page}" for page in range(2, 8))}),
    "200 searches": (shapes.many_searches, {"outcomes"}),
    "long labels": (shapes.long_labels, {"outcomes", "metric_t"}),
    "long labels, single column": (
        partial(shapes.long_labels, style="width: single"),
        {"outcomes", "metric_t"},
    ),
    "long labels, large": (partial(shapes.long_labels, style="font_size: 12"), {"outcomes", "metric_t"}),
    "hostile": (shapes.hostile, {"outcomes"}),
}


def faults(figure):
    figure.draw_without_rendering()
    texts = [text for text in figure.findobj(Text) if text.get_visible() and text.get_text()]
    boxes = [(text, text.get_window_extent().padded(-0.25)) for text in texts]
    page = figure.bbox
    for text, box in boxes:
        if box.x0 < 0 or box.y0 < 0 or box.x1 > page.x1 or box.y1 > page.y1:
            yield f"clipped: {text.get_text()!r}"
        if any(box.overlaps(axes.bbox) and text not in axes.texts for axes in figure.axes):
            yield f"on a panel: {text.get_text()!r}"
    for (first, one), (second, other) in combinations(boxes, 2):
        if one.overlaps(other):
            yield f"{first.get_text()!r} overlaps {second.get_text()!r}"
    if any(axes.bbox.width < 50 for axes in figure.axes):
        yield "a panel is too narrow to read"
    if round(figure.get_figwidth(), 2) not in (3.4, 7) or figure.get_figheight() > PAGE_INCHES:
        yield f"fits no column: {figure.get_size_inches()}"


@pytest.mark.parametrize("shape", SHAPES)
def test_study_figures(tmp_path, shape):
    make, expected = SHAPES[shape]
    found = {chart.name: list(faults(chart.figure)) for chart in study_charts(results_in(make(tmp_path)))}
    assert found == {name: [] for name in expected}


def test_a_low_figure_holds_a_long_label_and_spells_small_ticks_alike():
    style = Figures(width="single", height=1.6)
    y = numbers("relative error of the solution, in the Euclidean norm", [1e-9, 1e-3])
    with theme(style):
        chart = Chart("low", style, numbers("n", [0, 9]), y)
        chart.mark(chart.panels[0], [(1, 1e-5, Outcome.PASS)])
        assert list(faults(chart.finish([], []).figure)) == []
    assert {text[:3] for text in y.ticks.values()} == {"1e-"}


def test_a_very_long_name_loses_its_middle_in_the_figure_and_not_in_its_caption(tmp_path):
    first, second = (f"the_{word}_" + "of_a_very_long_name_" * 9 + word for word in ("width", "length"))
    study = f"command: run {{{first}}} {{{second}}}\nmatrix: {{{first}: [1, 2, 4]}}\nsearch: {{{second}: 1..9999}}"
    folder = simulate(tmp_path, study, lambda **at: at[first] * at[second] > 3000)
    for chart in study_charts(results_in(folder)):
        texts = [text.get_text() for text in chart.figure.findobj(Text)]
        assert list(faults(chart.figure)) == [] and max(map(len, texts)) < 100
        assert "the_width_of…_long_name_width=4" in texts and second in chart.caption


@pytest.mark.parametrize("section", ["matrix", "search"])
def test_a_long_name_stays_whole_and_wraps_between_its_parts(tmp_path, section):
    first, second = "number_of_neighbour_cells", "atmosphere_boundary_layer_vertical_levels"
    study = f"command: run {{{first}}} {{{second}}}\n{section}: {{{first}: 1..4, {second}: 1..3}}"
    folder = simulate(tmp_path, study, lambda **at: at[first] * at[second] > 7)
    chart = next(study_charts(results_in(folder)))
    (panel,) = chart.figure.axes
    assert [text.replace("_\n", "_") for text in (panel.get_xlabel(), panel.get_ylabel())] == [first, second]
    assert list(faults(chart.figure)) == []


def test_figures_of_several_campaigns(tmp_path):
    for index, campaign in enumerate(["driver-580.126.20-with-a-long-name", "driver-590", "driver-600"]):
        options = {
            "campaign": campaign,
            "started": 1.7e9 + 1e6 * index,
            "baseline": "driver-590" * (index == 2),
        }
        folders = [
            shapes.overflow(tmp_path, 2 ** (30 + index), name="overflow", **options),
            shapes.grid(tmp_path, most=100 // (index + 1), name="grid", **options),
        ]
    for folder in folders:
        compared = [
            list(faults(each.figure))
            for each in study_charts(results_in(folder))
            if each.name == "before_after"
        ]
        assert compared == [[]]
    others = [
        shapes.band(tmp_path, name="band"),
        shapes.hostile(tmp_path, name="hostile"),
        shapes.leak(tmp_path),
    ]
    with theme(Figures()):
        charts = [overview_of([*folders, *others], width) for width in ("single", "double")]
        for folder in folders:
            charts.append(history_chart(results := results_in(folder), history_of(results, folder)))
        assert [list(faults(chart.figure)) for chart in charts] == [[]] * 4
