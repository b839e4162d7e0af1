"""A campaign as one archive: its journals and logs, from which all else can be rebuilt."""

import lzma
import tarfile
import tempfile
from pathlib import Path

from breakline.errors import UserError
from breakline.results.store import STUDY_FILE, study_folders, thaw
from breakline.units import format_bytes

_PARTS = (STUDY_FILE, "findings.json", "journal", "logs")


def _without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def export_campaign(campaign: Path, file: Path) -> None:
    if file.exists():
        raise UserError(f"{file} exists; give another name")
    with tarfile.open(file, "x:xz") as archive:
        for path in (study / part for study in study_folders(campaign) for part in _PARTS):
            if path.exists():
                archive.add(path, str(path.relative_to(campaign.parent)), filter=_without_owner)
    print(f"Wrote {file} ({format_bytes(file.stat().st_size)})")


def import_campaign(file: Path, results: Path, name: str | None) -> None:
    results.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".import", dir=results) as unpacked:
        try:
            with tarfile.open(file) as archive:
                archive.extractall(unpacked, filter="data")
        except (tarfile.TarError, lzma.LZMAError, EOFError):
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
    print(f"Imported {target.name}. Its tables and figures: breakline report --campaign {target.name}")
