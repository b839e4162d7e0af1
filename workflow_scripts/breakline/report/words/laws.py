"""Laws, and the lack of one, in full sentences."""

from collections.abc import Collection, Iterator

from breakline.model.laws import Law, LawResult, NoLaw

_WHY_NONE = {
    NoLaw.NONE_FITS: "No axis, declared quantity, or simple product or ratio of axes divides "
    "passes from failures.",
    NoLaw.TOO_FEW_POINTS: "Too few points to name a law: {} would fit, "
    "but so could a quantity picked by chance.",
    NoLaw.BEYOND_FLOATS: "No law is named: beyond 2^53 its floating-point arithmetic "
    "would round the boundary.",
    NoLaw.GROUPS_DIFFER: "No quantity explains all rows.",
}


def _describe(law: Law) -> str:
    cut, (low, high) = law.cuts[0], law.bracket
    digits = 6 if high - low > abs(high) / 100 else 15

    def number(value: float) -> str:
        return f"{value:,}" if isinstance(value, int) else f"{value:.{digits}g}"

    scope = ", ".join(f"{name} {' or '.join(map(str, values))}" for name, values in law.holds_for.items())
    onward = "up" if cut.failing_side == "above" else "down"
    note = f"With {scope}, {cut.quantity}" if scope else f"The quantity {cut.quantity}"
    note += f" decides: it passes {onward} to {number(cut.passes_to)} and fails from {number(cut.fails_from)}"
    if cut.passes_again_from is None:
        note += f" {onward}."
    else:
        note += f", then passes again from {number(cut.passes_again_from)}."
    if not cut.exact:
        note += " Between the two the points disagree, as a small overhead or chance would make them."
    return " ".join([note, *_beyond_the_cut(law)])


def _beyond_the_cut(law: Law) -> Iterator[str]:
    if guess := law.hypothesis:
        nearness = "at" if guess.within_bracket else "close to"
        yield f"Hypothesis: {guess.meaning} ({guess.quantity} is {nearness} {guess.name})."
    if len(law.quantities) > 1:
        trial = ", ".join(f"{name}={value}" for name, value in (law.separating_trial or {}).items())
        ending = f"; a trial at {trial} would narrow the choice." if trial else "."
        yield f"The data fit {', '.join(law.quantities[1:])} just as well{ending}"


def law_note(result: LawResult, told: Collection[Law] = ()) -> str:
    """Of a law that has been `told`, it gives only the hypothesis and the rivals."""
    sentences = [_WHY_NONE[result.why_none].format(", ".join(result.might_fit))] if result.why_none else []
    for law in result.every:
        sentences += _beyond_the_cut(law) if law in told else [_describe(law)]
    return " ".join(dict.fromkeys(sentences))
