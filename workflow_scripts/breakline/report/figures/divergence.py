"""Each field's difference from the reference, against the step."""

from collections.abc import Iterator

from breakline.model.divergence import Likeness
from breakline.report.drawing.chart import Chart, trace
from breakline.report.drawing.scales import numbers
from breakline.report.drawing.style import LIMIT, series_looks
from breakline.report.figures.studies import StudyChart, shown_of
from breakline.report.study_results import StudyResults
from breakline.store.comparisons import difference_words, name_of


def charts(results: StudyResults) -> Iterator[Chart]:
    trial = next(iter(results.answer.compared), None)
    if not trial or not (found := trial.divergence):
        return
    every = [each for each in found.fields if each.curve]
    if not (shown := list(zip(every, series_looks(results.style), strict=False))):
        return
    points = [(name_of(each), *point) for each, _ in shown for point in each.curve]
    x = numbers("Step", [step for _, step, _ in points], from_zero=True)
    y = numbers("Relative difference", [size for *_, size in points], is_logarithmic=True)
    chart = StudyChart(results, "divergence", x, y)
    for each, look in shown:
        trace(chart.panels[0], [each.curve], label=name_of(each), markevery=len(each.curve) // 12 + 1, **look)
    if found.verdict is Likeness.DIFFERS and found.step is not None:
        chart.panels[0].axvline(found.step, label="first difference", **LIMIT)
    sentences = [
        f"{results.matrix.prefix(trial.values)}{difference_words(found)}.",
        "Each line is a field's largest difference from the reference, over its largest value.",
        "Steps at which a field is identical are left out.",
        shown_of(shown, every, "fields", "findings.json"),
    ]
    yield chart.finish(
        sentences, [{"field": name, "step": step, "difference": size} for name, step, size in points]
    )
