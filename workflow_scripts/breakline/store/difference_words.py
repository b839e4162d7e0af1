"""A difference between two runs in words, as the cause of a trial's outcome."""

from breakline.model.divergence import Difference, Likeness, Reason

_GROWN = 1e-4
_OF_REASONS = {
    Reason.NOT_A_NUMBER: "{what} is nan or infinite in only one run{when}{where}",
    Reason.MISSING: "{what} is missing{when}, though the reference has it",
    Reason.EXTRA: "{what} is there{when}, though the reference lacks it",
    Reason.SHAPE: "{what} has another shape{when}: {detail}",
    Reason.LENGTH: "{what} goes on in only one run{when}: the shapes are {detail}",
    Reason.BYTES: "{what} differs{when} in bytes that cannot be read as numbers",
    Reason.TOLERATED: "the outputs differ within the tolerance, by up to {size:.1g} in {what}",
    Reason.UNREADABLE: "{what} cannot be read: {detail}",
    Reason.ONE_FOR_EACH_RANK: "{what} has a file for each rank, and those cannot be paired",
    Reason.VARIES_BY_ITSELF: "{what} differs between two runs of the reference too; fix its seed",
    Reason.NOTHING: "there is nothing to compare: no file was written, and no numbers were printed",
    Reason.GONE: "the files of one run are no longer kept: they exceed keep_files, or were not exported",
}


def name_of(found: Difference) -> str:
    if found.reason in (Reason.MISSING, Reason.EXTRA) and found.detail:
        return found.detail
    return f"{found.field} in {found.file}" if found.field else found.file


def difference_words(found: Difference) -> str:
    what, where = name_of(found), found.place and f", first at {found.place}"
    step = "" if found.step is None else f"step {found.step:.12g}"
    when = step and f" from {step}"
    if found.reason in _OF_REASONS:
        return _OF_REASONS[found.reason].format(
            what=what, when=when, where=where, detail=found.detail, size=found.size
        )
    if found.verdict is Likeness.IDENTICAL:
        return "the outputs are identical"
    if found.verdict is Likeness.ROUND_OFF:
        grown = "which has grown to" if found.size > _GROWN else "of up to"
        return f"the outputs differ only by round-off, {grown} {found.size:.1g} in {what}"
    if found.verdict is Likeness.CANNOT_TELL:
        at = step and f" at {step}"
        return (
            f"{what} differs by {found.size:.1g}{at}, and no earlier output shows whether that grew from "
            "round-off; more frequent output would tell"
        )
    edges = f", on the edges between the {found.on_edges_of} ranks" if found.on_edges_of else ""
    return f"{what} differs{when}{where}{edges}, by {found.size:.1g}"
