"""Each field's difference from the reference, against the step."""

from collections.abc import Iterator

from breakline.model.divergence import Likeness
from breakline.report.drawing.layers import Layer, Lines, Rule
from breakline.report.drawing.scales import logarithmic, numbers
from breakline.report.drawing.style import LIMIT, SERIES, tone
from breakline.report.drawing.xy import Drawing, Panel
from breakline.report.figures.chart import Chart, chart, shown_of
from breakline.report.study_results import StudyResults
from breakline.store.difference_words import difference_words, name_of
from breakline.text import clipped


def charts(results: StudyResults) -> Iterator[Chart]:
    trial = next(iter(results.answer.compared), None)
    if not trial or not (found := trial.divergence):
        return
    drawn = [each for each in found.fields if each.curve]
    is_clear = len({each.field or each.file for each in drawn}) == len(drawn)
    curves = {each.field if is_clear and each.field else name_of(each): each.curve for each in drawn}
    shown = dict(list(curves.items())[: len(SERIES)])
    if not shown:
        return
    layers: list[Layer] = []
    for (name, curve), (colour, marker) in zip(shown.items(), SERIES, strict=False):
        look = {"color": tone(colour, results.style), "linewidth": 0.9, "marker": marker, "markersize": 3}
        layers.append(Lines([curve], clipped(name, 30), look | {"markevery": len(curve) // 12 + 1}))
    if found.verdict is Likeness.DIFFERS and found.step is not None:
        layers.append(Rule("first difference", LIMIT, x=found.step))
    points = [point for curve in shown.values() for point in curve]
    x = numbers("Step", [step for step, _ in points], from_zero=True)
    y = logarithmic("Relative difference", [size for _, size in points])
    sentences = [
        f"{results.matrix.prefix(trial.values)}{difference_words(found)}.",
        "Each line is a field's largest difference from the reference, over its largest value.",
        "Steps at which a field is identical are left out.",
        shown_of(len(shown), len(curves), "fields", "findings.json"),
    ]
    data = [
        {"field": name, "step": step, "difference": size}
        for name, curve in shown.items()
        for step, size in curve
    ]
    yield chart(results, "divergence", Drawing([Panel(x, layers)], y), sentences, data)
