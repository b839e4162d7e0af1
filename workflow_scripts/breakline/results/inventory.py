"""Which derived files a folder held when it was last complete, so that a missing one comes back."""

from contextlib import suppress
from pathlib import Path

from breakline.files import read_json, write_json
from breakline.paths import WORK

_LIST = "derived.json"


def take_inventory(folder: Path, *patterns: str) -> None:
    files = (path for pattern in patterns for path in folder.glob(pattern) if not path.name.startswith("."))
    write_json(folder / WORK / _LIST, sorted(str(path.relative_to(folder)) for path in files))


def is_complete(folder: Path) -> bool:
    with suppress(FileNotFoundError, ValueError):
        return all((folder / name).exists() for name in read_json(folder / WORK / _LIST))
    return False
