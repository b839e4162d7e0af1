"""Folders of derived files, which hold nothing from an earlier run."""

from pathlib import Path


def emptied(folder: Path) -> Path:
    folder.mkdir(exist_ok=True)
    for path in folder.iterdir():
        if path.is_file() and path.name != ".snakemake_timestamp":
            path.unlink()
    return folder
