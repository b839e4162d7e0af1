"""A difference between two runs in words, as the cause of a trial's outcome."""

from breakline.model.divergence import Difference, Likeness, Reason

_OF_REASONS = {
    Reason.NOT_A_NUMBER: "{what} is nan or infinite in only one run{when}{where}",
    Reason.MISSING: "{what} is missing{when}, though the reference has it",
    Reason.EXTRA: "{what} is there{when}, though the reference lacks it",
    Reason.SHAPE: "{what} has another shape{when}: {detail}",
    Reason.BYTES: "{what} differs in its bytes{when}, and its format is unknown",
    Reason.UNREADABLE: "{what} cannot be read: {detail}",
    Reason.ONE_FOR_EACH_RANK: "{what} has a file for each rank, and those cannot be paired",
    Reason.VARIES_BY_ITSELF: "{what} differs between two runs of the reference too; fix its seed",
    Reason.NOTHING: "there is nothing to compare: no file was written, and no numbers were printed",
    Reason.GONE: "the files of one run are no longer kept; raise keep_files, and measure again",
}


def name_of(found: Difference) -> str:
    if found.reason in (Reason.MISSING, Reason.EXTRA) and found.detail:
        return found.detail
    return f"{found.field} in {found.file}" if found.field else found.file


def difference_words(found: Difference) -> str:
    what, step = name_of(found), found.step
    when, where = "" if step is None else f" from step {step}", found.place and f", first at {found.place}"
    if found.reason in _OF_REASONS:
        return _OF_REASONS[found.reason].format(what=what, when=when, where=where, detail=found.detail)
    if found.verdict is Likeness.IDENTICAL:
        return "the outputs are identical"
    if found.verdict is Likeness.ROUND_OFF:
        return f"{what} differs only by round-off, of up to {found.size:.1g}"
    if found.verdict is Likeness.CANNOT_TELL:
        at = "" if step is None else f" at step {step}"
        return (
            f"{what} differs by {found.size:.1g}{at}, and no earlier output shows whether that grew from "
            "round-off; more frequent output would tell"
        )
    edges = f", on the edges between the {found.on_edges_of} ranks" if found.on_edges_of else ""
    return f"{what} differs{when}{where}{edges}, by {found.size:.1g}"
