"""A campaign as one archive: its journals and logs without secrets, from which all else can be rebuilt."""

import lzma
import shutil
import tarfile
import tempfile
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from breakline.errors import UserError
from breakline.files import read_json, write_json
from breakline.model.outcomes import passing_fault
from breakline.model.records import Outdated, Record, Ruling
from breakline.store.artifact import PROGRAM, write_artifact
from breakline.store.campaigns import freeze, study_folders, thaw
from breakline.store.comparisons import COMPARISONS
from breakline.store.journal import Journal, Journals, journal_files
from breakline.store.logs import LogLost
from breakline.store.measured import read_trial, verdict_on
from breakline.store.old_formats import with_current_keys
from breakline.store.public import Public
from breakline.store.store import Store
from breakline.trial.judge.masked import masked_diagnosis, masked_fingerprint

_FINDINGS = "findings.json"


def _without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    is_a_claim = Path(member.name).name.startswith(".") and "journal" in Path(member.name).parts
    return None if is_a_claim else member


def _unpack(archive: tarfile.TarFile, folder: Path) -> None:
    """Contents alone, and only below `folder`. Debian 12's Python has no `extractall(filter=)`."""
    for member in archive:
        target = (folder / member.name).resolve()
        if not target.is_relative_to(folder):
            raise tarfile.TarError(member.name)
        if member.isdir():
            target.mkdir(parents=True, exist_ok=True)
        elif content := archive.extractfile(member):
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("wb") as copy:
                shutil.copyfileobj(content, copy)
            target.chmod(target.stat().st_mode | member.mode & 0o100)


def _public_record(stored: Record, store: Store, public: Public) -> tuple[Record, str]:
    """Where masking would change what a log says, the record carries the verdict on the log as it was."""
    trial = store.current_trial(stored)
    record = public.any_record(stored, trial)
    end = replace(record.end, secrets=(), patterns_watched=public.mask.within(record.end.patterns_watched))
    try:
        raw = store.reader.log(stored.start.id, stored.end)
    except LogLost as lost:
        return replace(record, end=replace(end, fault=passing_fault(str(lost)))), ""
    log = public.mask(raw)
    if trial and (log != raw or public.matrix is not store.matrix):
        true, masked = (
            read_trial(
                stored,
                trial,
                text,
                None,
                study,
                verdict_on(stored, trial, text, study, store.reader.contrast.usual),
            )
            for text, study in ((raw, store.matrix.study), (log, public.matrix.study))
        )
        if (true.outcome, true.metrics) != (masked.outcome, masked.metrics):
            verdict = masked_diagnosis(true.diagnosis, public.mask)
            end = replace(end, returned=verdict, metrics=public.mask.within(dict(true.metrics)))
    return replace(record, end=end), log


def _copy_without_secrets(source: Path, target: Path) -> None:
    store = Store.open(source, to_run=True)
    records = with_current_keys(Journals(source).records, store.matrix)
    public, converted = (
        Public(store.matrix, records, source),
        {(each.start.id, each.start.started): each for each in records},
    )
    freeze(public.matrix, target)
    with suppress(FileNotFoundError, ValueError):  # it tells with which baseline the study was last compared
        write_json(target / _FINDINGS, public.mask.within(read_json(source / _FINDINGS)))
    for path in (source / COMPARISONS).glob("*.json"):
        write_json(target / COMPARISONS / path.name, public.mask.within(read_json(path)))
    for path in journal_files(source):
        old = Journals(source, only=path)
        run = old.records[0].run if old.records else ""
        with closing(Journal(target, run, "", path.stem)) as journal:
            for fingerprint in old.fingerprints.values():
                journal.write(masked_fingerprint(fingerprint, public.mask))
            for _, overhead in old.overheads:
                journal.write(overhead)
            for entry in (*old.changes, *old.leftovers, *old.shortfalls):
                if isinstance(entry, Ruling):
                    entry = replace(entry, disagreement=public.mask(entry.disagreement))
                journal.write(replace(entry, files=()) if isinstance(entry, Outdated) else entry)
            for stored in (converted[each.start.id, each.start.started] for each in old.records):
                record, log = _public_record(stored, store, public)
                journal.write(record.start)
                journal.finish(record.start, record.end, log)


def export_campaign(campaign: Path, file: Path) -> list[str]:
    """Return the user's own files that were packed."""
    if file.exists():
        raise UserError(f"{file} exists; give another name")
    with tempfile.TemporaryDirectory(prefix=".export", dir=file.parent) as name:
        copy, partial = Path(name, campaign.name), Path(name, ".archive")
        for study in study_folders(campaign):
            _copy_without_secrets(study, copy / study.name)
        write_artifact(campaign, copy, file.name)
        with tarfile.open(partial, "x:xz") as archive:
            archive.add(copy, campaign.name, filter=_without_owner)
        partial.rename(file)
        packed = (path for path in copy.glob(f"*/{PROGRAM}/**/*") if path.is_file())
        return sorted(str(path.relative_to(copy)) for path in packed)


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
