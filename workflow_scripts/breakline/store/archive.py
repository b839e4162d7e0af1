"""A campaign as one archive: its record without secrets, and what it takes to measure its studies again."""

import lzma
import os
import shlex
import shutil
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from breakline.analysis.stack_changes import stack_of
from breakline.errors import UserError
from breakline.files import read_json, write_bytes, write_json, write_text
from breakline.masking import MASKED, Mask
from breakline.model.records import Entry, Fingerprint, Outdated, Record, Ruling
from breakline.paths import BUILT_IN_STUDIES
from breakline.store.campaigns import freeze, study_folders, thaw
from breakline.store.comparisons import COMPARISONS
from breakline.store.journal import Journal, Journals
from breakline.store.old_formats import with_current_keys
from breakline.store.public import Public
from breakline.store.reading import read_trial
from breakline.store.store import Store
from breakline.study.inputs import input_digest, input_files, why_private
from breakline.trial.judge.masked import masked_diagnosis, masked_fingerprint

_PROGRAM = "program"  # Each study of an export has this folder.
_LARGEST = 16 * 2**20


def _public_note(entry: Entry, mask: Mask) -> Entry:
    if isinstance(entry, Fingerprint):
        return masked_fingerprint(entry, mask)
    if isinstance(entry, Ruling):
        return replace(entry, disagreement=mask(entry.disagreement))
    return replace(entry, files=()) if isinstance(entry, Outdated) else entry


def _write_trial(journal: Journal, stored: Record, store: Store, public: Public) -> None:
    """Where masking would change what a log says, the record carries the verdict on the log as it was."""
    trial, mask = store.current_trial(stored), public.mask
    stored, raw = store.reader.with_log(stored)
    record, log = public.record(stored, trial and public.trial(trial)), mask(raw)
    end = replace(record.end, secrets=(), patterns_watched=mask.within(record.end.patterns_watched))
    if trial and (log != raw or public.matrix is not store.matrix):
        true, masked = (
            read_trial(stored, trial, text, study, store.reader.verdict_on(stored, trial, text, study))
            for text, study in ((raw, store.matrix.study), (log, public.matrix.study))
        )
        if (true.outcome, true.metrics) != (masked.outcome, masked.metrics):
            verdict = masked_diagnosis(true.diagnosis, mask)
            end = replace(end, returned=verdict, metrics=mask.within(true.metrics))
    journal.write(record.start)
    journal.finish(record.start, end, log)


def _copy_record(source: Path, target: Path) -> None:
    store, journals = Store.open(source, to_run=True), Journals(source)
    records = with_current_keys(journals.records, store.matrix)
    public = Public(store.matrix, records, source)
    freeze(public.matrix, target)
    # The findings tell with which baseline the study was last compared.
    for path in (source / "findings.json", *source.glob(f"{COMPARISONS}/*.json")):
        with suppress(FileNotFoundError, ValueError):
            write_json(target / path.relative_to(source), public.mask.within(read_json(path)))
    for run in {each.run for each in records} | {run for run, _ in journals.notes}:
        with closing(Journal(target, run, "export")) as journal:
            for entry in (entry for its_run, entry in journals.notes if its_run == run):
                journal.write(_public_note(entry, public.mask))
            for record in (each for each in records if each.run == run):
                _write_trial(journal, record, store, public)


def _copy_file(source: Path, target: Path, store: Store) -> bool:
    """Return whether a secret was taken out."""
    text = source.read_bytes().decode(errors="surrogateescape")
    public = text if "\0" in text else store.mask(text)
    write_bytes(target, public.encode(errors="surrogateescape"))
    target.chmod(0o755 if os.access(source, os.X_OK) else 0o644)
    return public != text


def _copy_program(store: Store, copy: Path) -> Iterator[str]:
    """Copy a study's own files, and yield the lines of the README that tell of them."""
    matrix, name, program = store.matrix, store.matrix.name, copy / store.matrix.name / _PROGRAM
    yield f"\n## {name}\n"
    if not (file := matrix.study_file()):
        yield "Its study file was gone when this was exported, so it can only be redrawn."
        return
    dumps = {each for given in matrix.study.suspects.values() for each in (given.good, given.bad) if each}
    names = {*matrix.files, *matrix.decks, *filter(None, matrix.job_scripts)}
    names |= {each for each in matrix.program if not why_private(matrix.folder, each)}
    names -= dumps - set(matrix.study.inputs)
    paths = (Path(os.path.normpath(path)) for each in names for path in input_files(matrix.folder, each))
    own = {str(path.relative_to(matrix.folder)): path for path in paths if path.is_relative_to(matrix.folder)}
    packed = {each: path for each, path in own.items() if path.stat().st_size <= _LARGEST}
    left_out = {each for each in (*own, *matrix.program) if each not in packed and not each.startswith("{")}
    copied = {**packed, file.name: file}
    masked = [each for each, path in copied.items() if _copy_file(path, program / each, store)]
    digests = matrix.files | matrix.program
    changed = [each for each, then in digests.items() if input_digest(matrix.folder, each) != then]
    study = name if file.parent == BUILT_IN_STUDIES else f"results/{copy.name}/{name}/{_PROGRAM}/{file.name}"
    command = ["breakline", "run", study, "--campaign", f"{copy.name}-again", "--baseline", copy.name]
    command += ["--preset", matrix.preset] if matrix.preset else []
    command += ["--profile", "slurm"] if store.ran_on_slurm else []
    yield f"    {shlex.join(command)}\n"
    for words, files in (
        ("Included", list(packed)),
        ("Not included, so put them beside the study file", left_out | dumps),
        (f"Secrets became {MASKED}NAME in", masked),
        ("Changed since the trials ran", changed),
    ):
        if files:
            yield f"{words}: {store.mask(', '.join(sorted(files)))}.\n"
    yield f"It was measured with the versions in {name}/{_PROGRAM}/VERSIONS.txt."
    stack = stack_of(store.used_fingerprints())
    write_text(program / "VERSIONS.txt", "".join(f"{part}: {', '.join(stack[part])}\n" for part in stack))


def _without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


def export_campaign(campaign: Path, file: Path) -> list[str]:
    """Return the user's own files that were packed."""
    if file.exists():
        raise UserError(f"{file} exists; give another name")
    readme = [
        f"# Campaign {campaign.name}\n",
        f"Exported by Breakline {version('breakline')}. To unpack it and draw its figures:\n",
        f"    breakline import {shlex.quote(file.name)} && breakline report --campaign {campaign.name}\n",
        "Each command below measures its study again, and exits with 1 if that is worse than before.",
    ]
    with tempfile.TemporaryDirectory(prefix=".export", dir=file.parent) as name:
        copy, partial = Path(name, campaign.name), Path(name, ".archive")
        for study in study_folders(campaign):
            _copy_record(study, copy / study.name)
            readme += _copy_program(Store.open(study), copy)
        write_text(copy / "README.md", "\n".join(readme) + "\n")
        with tarfile.open(partial, "x:xz") as archive:
            archive.add(copy, campaign.name, filter=_without_owner)
        partial.rename(file)
        packed = (path for path in copy.glob(f"*/{_PROGRAM}/**/*") if path.is_file())
        return sorted(str(path.relative_to(copy)) for path in packed)


def _unpack(archive: tarfile.TarFile, folder: Path) -> None:
    """Write contents alone, and only below `folder`. Debian 12's Python has no `extractall(filter=)`."""
    for member in archive:
        target = (folder / member.name).resolve()
        if not target.is_relative_to(folder):
            raise tarfile.TarError(member.name)
        if content := archive.extractfile(member):
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("wb") as copy:
                shutil.copyfileobj(content, copy)
            target.chmod(target.stat().st_mode | member.mode & 0o100)


def import_campaign(file: Path, results: Path, name: str | None) -> Path:
    results.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".import", dir=results) as unpacked:
        try:
            with tarfile.open(file) as archive:
                _unpack(archive, Path(unpacked).resolve())
        except (tarfile.TarError, lzma.LZMAError, EOFError, KeyError):
            raise UserError(f"{file} is damaged, or was not made by `breakline export`") from None
        campaigns = [folder for folder in Path(unpacked).iterdir() if study_folders(folder)]
        if len(campaigns) != 1:
            raise UserError(f"{file} was not made by `breakline export`")
        for study in study_folders(campaigns[0]):
            thaw(study)  # refuses a newer format
        target = results / (name or campaigns[0].name)
        if target.exists():
            raise UserError(f"{target} exists; import under another name with --campaign")
        campaigns[0].rename(target)
    return target
