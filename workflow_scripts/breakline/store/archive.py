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
from breakline.store.artifact import write_artifact
from breakline.store.campaigns import freeze, study_folders, thaw
from breakline.store.journal import Journal, Journals, journal_files
from breakline.store.logs import LogLost
from breakline.store.public import Public
from breakline.store.store import Store
from breakline.trial.judge.masked import masked_fingerprint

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


def _copy_without_secrets(source: Path, target: Path) -> None:
    store = Store.open(source, to_run=True)
    public = Public(store.matrix)
    freeze(public.matrix, target)
    with suppress(FileNotFoundError, ValueError):  # it tells with which baseline the study was last compared
        write_json(target / _FINDINGS, public.mask.within(read_json(source / _FINDINGS)))
    for path in journal_files(source):
        old = Journals(source, only=path)
        run = old.records[0].run if old.records else ""
        with closing(Journal(target, run, "", path.stem)) as journal:
            for fingerprint in old.fingerprints.values():
                journal.write(masked_fingerprint(fingerprint, public.mask))
            for _, overhead in old.overheads:
                journal.write(overhead)
            for entry in old.stamps:
                journal.write(entry)
            for ruling in old.rulings:
                journal.write(replace(ruling, disagreement=public.mask(ruling.disagreement)))
            for stored in old.records:
                record = public.any_record(stored, store.current_trial(stored))
                try:
                    log, end = public.mask(store.log(stored.start.id, stored.end)), record.end
                except LogLost as lost:
                    log, end = "", replace(record.end, fault=passing_fault(str(lost)))
                journal.write(record.start)
                journal.finish(record.start, end, log)


def export_campaign(campaign: Path, file: Path) -> None:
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
