"""Whether a stored trial read the data files that are there now."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from breakline.errors import UserError
from breakline.model.records import Record
from breakline.store.campaigns import thaw
from breakline.study.inputs import code_digest, data_files, files_digest, is_source, locate
from breakline.study.matrix import Matrix
from breakline.study.trials import Trial, extreme_trials
from breakline.trial.prepare.input_watch import changed_in_run

Stored = Sequence[tuple[Record, Trial]]


def outputs_of(stored: Stored) -> set[str]:
    """The words of the command that name what it writes.

    A person may edit a file while any trial runs. So it is an output only if a trial made it, or if it
    changed in each of several trials that have their values or their exit status in common.
    """
    if not any(record.end.changed for record, _ in stored):
        return set()
    made, changes = set[str](), defaultdict[tuple[str, object], list[bool]](list)
    for record, trial in stored:
        read, end = record.start.inputs or {}, record.end
        for name, word in trial.data_names().items() if not end.fault else ():
            if name in read:
                changes[word, record.start.key].append(name in end.changed)
                changes[word, end.exit].append(name in end.changed)
            elif name in end.changed:
                made.add(word)
    return made | {word for (word, _), changed in changes.items() if len(changed) > 1 and all(changed)}


def _leave_out_what_was_built(matrix: Matrix, before: Matrix) -> None:
    """A program that the build left in the study's folder was not there for the first keys."""
    study = matrix.study
    if study.build and (study.build, study.command) == (before.study.build, before.study.command):
        named = (each for trial in extreme_trials(before, before.rows[0]) for each in trial.input_names())
        for name in (name for name, certain in named if not certain and not is_source(name)):
            if name not in before.files:
                matrix.files.pop(name, None)


def note_code(matrix: Matrix, folder: Path) -> None:
    """A source whose comments alone have changed stays in the keys as it first was."""
    with suppress(UserError, FileNotFoundError):
        before = thaw(folder)
        matrix.first_with_code = before.first_with_code
        _leave_out_what_was_built(matrix, before)
    for name, content in matrix.files.items():
        if is_source(name) and (code := code_digest(locate(matrix.folder, name))):
            first = matrix.first_with_code.setdefault(f"{code} {name}", content)
            matrix.keyed_as |= {name: first} if first != content else {}


def digest_data(matrix: Matrix, stored: Stored, outputs: Collection[str]) -> dict[str, str]:
    """The files as they are now. One that a stored trial read, and that is gone, has an empty digest."""
    trials = [*extreme_trials(matrix, matrix.rows[0]), *(trial for _, trial in stored)]
    names = {name for trial in trials for name, word in trial.data_names().items() if word not in outputs}
    once_read = {name for record, _ in stored for name in record.start.inputs or ()}
    digests = ((name, files_digest(data_files(matrix.folder, name))) for name in sorted(names))
    return {name: content for name, content in digests if content or name in once_read}


def as_of_now(record: Record, trial: Trial, outputs: Collection[str]) -> Record | None:
    """None if its files have changed since; a fault if they did so during its run."""
    matrix, start, end = trial.matrix, record.start, record.end
    read = matrix.assumed if start.inputs is None else start.inputs
    for name, word in trial.data_names().items() if matrix.data or end.changed else ():
        if word in outputs or (then := read.get(name, "")) is None:
            continue
        if name in end.changed:
            # Another attempt shows whether the command itself writes it.
            return replace(record, end=replace(end, fault=end.fault or changed_in_run(name, retry=True)))
        if matrix.data.get(name, then) != then and not end.fault:
            return replace(record, end=replace(end, fault=changed_in_run(name))) if start.unplanned else None
    return record
