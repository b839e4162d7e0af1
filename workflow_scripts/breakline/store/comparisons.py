"""Compares trials' outputs once, and keeps the result, since the files themselves may not stay."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter

from breakline.files import write_bytes
from breakline.model.divergence import Difference, Divergence, Likeness, Reason
from breakline.model.outcomes import Diagnosis, Outcome
from breakline.model.records import End
from breakline.store.measured import Measured
from breakline.study.schema import Study
from breakline.study.trials import digest
from breakline.trial.files.workplace import FILES

COMPARISONS = "comparisons"
_Stored = TypeAdapter(Divergence)
_MOST_FIELDS = 40
_GROWN = 1e-4
_OF_REASONS = {
    Reason.NOT_A_NUMBER: "{what} is nan or infinite in only one run{when}{where}",
    Reason.MISSING: "{what} is missing{when}, though the reference has it",
    Reason.EXTRA: "{what} is there{when}, though the reference lacks it",
    Reason.SHAPE: "{what} has another shape{when}: {detail}",
    Reason.LENGTH: "{what} goes on in only one run{when}: the shapes are {detail}",
    Reason.BYTES: "{what} differs{when} in bytes that cannot be read as numbers",
    Reason.WORDS: "{what} differs: it is {detail}",
    Reason.PRINTED_COUNT: "the files are identical, but {what} is {detail}; "
    "if that is no result, name the files under `compare`",
    Reason.PRINTED_RESULT: "the steps are identical, but {what} is {detail}",
    Reason.TOLERATED: "the outputs differ within the tolerance, by up to {size:.1g} in {what}",
    Reason.UNREADABLE: "{what} cannot be read: {detail}",
    Reason.ONE_FOR_EACH_RANK: "{what} has a file for each rank, and those cannot be paired",
    Reason.VARIES_BY_ITSELF: "{what} differs between two runs of the reference too; fix its seed",
    Reason.NOTHING: "there is nothing to compare: no file was written, and the log shows no results",
    Reason.GONE: "the files of one run are no longer kept: they exceed keep_files, or were not exported",
}


class Side(NamedTuple):
    """This is a trial, with the folder of its study's results and the reader of its log."""

    trial: Measured
    folder: Path
    log: Callable[[str, End], str]

    @property
    def files(self) -> Path:
        return self.folder / FILES / self.trial.id

    @property
    def is_gone(self) -> bool:
        return self.trial.end.left_files and not self.files.exists()


def divergence_of(study: Study, reference: Side, other: Side, twins: tuple[Side, Side] | None) -> Divergence:
    """What differs between the `twins`, which are two runs of one trial, is left aside."""
    noisy = divergence_of(study, *twins, None).noisy if twins else []
    is_within = reference.folder == other.folder
    question = digest([reference.trial.start.key, is_within, study.compare, study.tolerances])[:8]
    folder, stem = other.folder / COMPARISONS, f"{other.trial.id}-{question}"
    path = folder / f"{stem}-{digest([reference.trial.id, noisy])[:8]}.json"
    is_gone = reference.is_gone or other.is_gone
    # The trial's own job may have compared it with another run of the same reference.
    others = sorted(folder.glob(f"{stem}-*.json")) if is_gone and is_within else []
    for stored in (path, *others):
        with suppress(OSError, ValueError):
            return _Stored.validate_json(stored.read_bytes())
    if is_gone:
        return Divergence(Likeness.CANNOT_TELL, reason=Reason.GONE)
    from breakline.comparing.pairing import Output  # NumPy is slow to import.
    from breakline.comparing.runs import Comparison

    def output_of(side: Side) -> Output:
        measured, trial = side.trial, side.trial.trial
        settings = {axis: float(trial.values[axis]) for axis in trial.matrix.numeric}
        return Output(side.files, side.log(measured.id, measured.end), trial.shape.ranks, settings)

    old, new = output_of(reference), output_of(other)
    found = Comparison(old, new, study.compare or (), study.tolerances, noisy).divergence()
    found = replace(found, fields=found.fields[:_MOST_FIELDS]) if twins else found
    with suppress(OSError):
        write_bytes(path, _Stored.dump_json(found))
    return found


def with_divergence(trial: Measured, found: Divergence) -> Measured:
    """A comparison that cannot tell is no pass."""
    trial = replace(trial, divergence=found)
    if found.verdict is Likeness.DIFFERS:
        return replace(trial, diagnosis=Diagnosis(Outcome.WRONG, difference_words(found)), by_metric=True)
    if found.verdict is Likeness.CANNOT_TELL:
        return replace(trial, diagnosis=Diagnosis(Outcome.SKIPPED, f"no verdict: {difference_words(found)}"))
    return trial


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
