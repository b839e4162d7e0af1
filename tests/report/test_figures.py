"""Figures say what was measured, and no more."""

import random
import re
import shutil
import subprocess

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.image import imread
from matplotlib.text import Text

from breakline.report.drawing.scales import numbers
from breakline.report.drawing.style import MARKS, theme
from breakline.report.figures.studies import study_charts
from breakline.report.history import history_of
from breakline.report.words.wording import VERBS
from breakline.study.schema import Figures
from breakline.workflow import outputs
from harness import need, read_table
from report import shapes
from report.simulated import overview_of, results_in, simulate


def charts(folder):
    return {chart.name: chart for chart in study_charts(results_in(folder))}


def texts(chart):
    return [text.get_text() for text in chart.figure.findobj(Text) if text.get_text()]


def keys(chart):
    return [text.get_text() for text in chart.figure.legends[0].get_texts()]


def places(axes, marker):
    return sorted(x for line in axes.lines if line.get_marker() == marker for x in line.get_xdata())


@pytest.mark.parametrize("shape", [shapes.band, shapes.irregular, shapes.flaky])
def test_chance_and_patterns_get_no_boundary(tmp_path, shape):
    for chart in charts(shape(tmp_path)).values():
        assert not [key for key in keys(chart) if key.startswith(("boundary", "law"))]
        assert not [text for text in texts(chart) if re.match("fails (from|at|up)", text)]


def hatched(folder):
    (area,) = charts(folder)["outcomes"].figure.axes[0].collections
    along = area.get_paths()[0].vertices[:, 0]
    return [along.min(), along.max()]


def test_hatching_ends_where_chance_does(tmp_path):
    gauss = random.Random(3).gauss
    blurred = shapes.searched(tmp_path, lambda n: n > gauss(5000, 500), name="blurred")
    (line,) = results_in(blurred).thresholds
    assert hatched(blurred) == line.ends and line.ends[0] < 5000 < line.ends[1] < 7000
    assert hatched(shapes.band(tmp_path, name="race")) == [4999, 2**20]


def test_a_grid_boundary_lies_between_its_tested_values(tmp_path):
    folder = simulate(tmp_path, "{command: run, matrix: {n: [1, 10, 100, 1000]}}", lambda n: n >= 100)
    chart = charts(folder)["outcomes"]
    (axes,) = chart.figure.axes
    assert (places(axes, "o"), places(axes, "s")) == ([0, 1], [2, 3])
    assert set(places(axes, "None")) >= {1.5} and np.nanmax(places(axes, "None")) == 1.5
    assert "boundary (between tested values)" in keys(chart)


def test_rows_collapse_onto_the_deciding_quantity(tmp_path):
    found = charts(shapes.overflow(tmp_path))
    (axes,) = found["law"].figure.axes
    assert max(places(axes, "o")) < 2**31 == min(places(axes, "s"))
    assert {"known limit: 2³¹", "2 GiB", "Fidelity: mechanism"} <= set(texts(found["law"]))
    assert "fails from 2²⁹" in texts(found["outcomes"])


def test_measured_forecast_skipped_and_untried_look_different(tmp_path):
    found = charts(shapes.grid(tmp_path))
    assert {"pass", "error", "skipped", "never tried"} <= set(keys(found["outcomes"]))
    assert {"fast [original]", "safe [control]"} <= set(texts(found["outcomes"]))
    memory = found["peak_memory"]
    looks = dict(zip(keys(memory), memory.figure.legends[0].legend_handles, strict=True))
    assert [looks[key].get_linestyle() for key in ("pass", "fit", "forecast")] == ["None", "-", "--"]
    assert "limit, 1 GiB" in looks


def test_outcomes_differ_without_colour():
    assert (
        len({MARKS[name].marker for name in ("pass", "skipped", "infrastructure", *VERBS)}) == len(VERBS) + 3
    )
    lightness = {name: np.dot(to_rgb(mark.fill), (0.299, 0.587, 0.114)) for name, mark in MARKS.items()}
    assert max(lightness[name] for name in VERBS) + 0.15 < lightness["skipped"] < lightness["pass"] - 0.15


def test_a_leak_has_its_slope_and_forecast(tmp_path):
    chart = charts(shapes.leak(tmp_path))["over_time_memory"]
    assert "leaky\n+2 MiB per step, limit near step\xa0487" in texts(chart)


def test_memory_is_drawn_over_time_on_both_sides_of_an_oom(tmp_path):
    def behave(n):
        memory = [n * step * shapes.MIB for step in range(1, 21)]
        end = {"series": {"seconds": list(range(1, 21)), "memory": memory}, "peak_memory": memory[-1]}
        return end | ({"ended": "memory"} if n > 5 else {})

    study = "{command: 'run {n}', matrix: {n: [1, 2, 4, 8, 16]}, limits: {memory: 100MiB}}"
    chart = charts(simulate(tmp_path, study, behave))["over_time_memory"]
    assert {(line["n"], line["outcome"]) for line in chart.data} == {(4, "pass"), (8, "oom")}
    assert "limit, 100 MiB" in keys(chart)


def test_one_failure_shows_among_pooled_cells(tmp_path):
    folder = simulate(tmp_path, "{command: run, matrix: {n: {min: 1, max: 2000}}}", lambda n: n == 777)
    chart = charts(folder)["outcomes"]
    assert "error" in keys(chart) and "pools 8 values of n" in chart.caption


def test_a_study_chooses_axes_labels_and_style(tmp_path):
    style = "figures: {x: m, y: n, labels: {m: Width (cells)}, greyscale: true, font: serif}"
    folder = shapes.grid(tmp_path, extra=style)
    chart = next(study_charts(results_in(folder)))
    chart.save(tmp_path)
    assert [label.get_text() for label in chart.figure.axes[0].get_xticklabels()] == [
        "1",
        "2",
        "4",
        "8",
        "16",
    ]
    assert "Width (cells)" in texts(chart)
    assert np.ptp(imread(tmp_path / "outcomes.png")[..., :3], axis=2).max() == 0


def test_files_of_a_figure(tmp_path):
    need(shutil.which("pdffonts"), "poppler-utils")
    folder = shapes.overflow(tmp_path)
    (folder / "figures").mkdir()
    (folder / "figures" / "mine.pdf").touch()
    outputs.draw(str(folder))
    kinds = ("pdf", "svg", "png", "tsv", "txt")
    assert {path.name for path in (folder / "figures").iterdir()} == {
        f"{name}.{kind}" for name in ("outcomes", "law") for kind in kinds
    } | {"mine.pdf"}
    assert len(read_table(folder / "figures" / "outcomes.tsv")) == len(read_table(folder / "trials.tsv"))
    assert "Fidelity: mechanism.\nStack: MPICH 4.2" in (folder / "figures" / "law.txt").read_text()
    fonts = subprocess.check_output(["pdffonts", folder / "figures" / "law.pdf"], text=True).splitlines()[2:]
    assert fonts and all(re.search(r"TrueType +\S+ +yes", line) for line in fonts)


def test_a_study_without_trials(tmp_path):
    folder = simulate(tmp_path, "{command: 'run {n}', search: {n: {min: 1, max: 9}}}", lambda n: None)
    outputs.draw(str(folder))
    assert list((folder / "figures").iterdir()) == []
    assert "incomplete" in (folder / "thresholds.md").read_text()


def test_the_overview_keeps_a_failure_that_no_law_covers(tmp_path):
    text = "{command: 'run {n}', matrix: {mode: [a, b, c, d]}, search: {n: {min: 1, max: 4096}}}"
    folder = simulate(
        tmp_path, text, lambda mode, n: {"a": n > 99, "b": n > 99, "c": 9 < n < 700}.get(mode, False)
    )
    with theme(Figures()):
        lanes = {line["threshold"] for line in overview_of([folder]).data}
    assert any("100" in lane for lane in lanes) and any("10" in re.findall(r"\d+", lane) for lane in lanes)


def test_history_is_in_order_of_measurement_and_ignores_the_future(tmp_path):
    days = {"zeta": 0, "alpha": 1, "later": 3, "this": 2}
    folders = {
        name: shapes.window(tmp_path, campaign=name, started=1.7e9 + 86400 * day)
        for name, day in days.items()
    }
    history = {name: history_of(results_in(folders[name]), folders[name]) for name in ("this", "zeta")}
    assert [each.campaign for each in history["this"]] == ["zeta", "alpha", "this"]
    assert history["zeta"] == []


def test_a_short_logarithmic_axis_has_several_ticks():
    ticks = numbers("Time", [0.14, 0.97], "s", is_logarithmic=True).ticks
    assert list(ticks.values()) == ["0.2", "0.5", "1"]
