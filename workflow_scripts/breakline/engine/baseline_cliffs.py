"""Sets a row's cliffs against those of its baseline."""

from breakline.analysis.moves import JITTERY
from breakline.engine.cliffs import Shape
from breakline.model.findings import Cliff
from breakline.model.outcomes import Outcome
from breakline.model.verdicts import Change, Verdict


def compare_cliffs(old: Shape, new: Shape) -> Change:
    def unmatched(own: Shape, other: Shape) -> list[Cliff]:
        spans = [sorted((float(each.passes_at), float(each.fails_at))) for each in other.cliffs]
        slack = 1 + JITTERY[Outcome.SLOW]
        return [
            each
            for each in own.cliffs
            if not any(
                low / slack <= float(end) <= high * slack
                for low, high in spans
                for end in (each.passes_at, each.fails_at)
            )
        ]

    if not old.is_finished or not new.is_finished:
        return Change(Verdict.INCONCLUSIVE, "a search for cliffs is incomplete")
    gone, come = unmatched(old, new), unmatched(new, old)
    if come and not (
        gone
        and len(come) == len(gone)
        and all(float(a.fails_at) > float(b.fails_at) for a, b in zip(come, gone, strict=True))
    ):
        return Change(
            Verdict.REGRESSED,
            f"{come[0].metric} has a cliff at {come[0].axis}={come[0].fails_at} that the baseline lacks",
        )
    if gone:
        return Change(
            Verdict.IMPROVED if new.cliffs else Verdict.FIXED,
            f"the cliff at {gone[0].axis}={gone[0].fails_at} is gone from there",
        )
    return Change(Verdict.UNCHANGED, "the same cliffs" if new.cliffs else "no cliff in either campaign")
