"""Which files of a results folder are as we wrote them. No other is ever removed or overwritten."""

import hashlib
import shutil
import sys
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path

from breakline.files import read_json, write_bytes, write_json
from breakline.paths import WORK

# People go on to edit these.
_DRAFTS = ("figures/", "bug-reports/", "reduced/", "thresholds.md", "thresholds.tex")


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:20]


def _marked(name: str, mark: str) -> str:
    return str(Path(name).with_suffix(f".{mark}{Path(name).suffix}"))


def _written_before_digests(folder: Path) -> dict[str, list[str]]:
    """Format 2 kept only a list of names, made once they were all written."""
    with suppress(FileNotFoundError, ValueError):
        listing = folder / WORK / "derived.json"
        paths = {name: folder / name for name in read_json(listing) if name != "study.json"}
        made, files = listing.stat().st_mtime, (each for each in paths.items() if each[1].is_file())
        return {name: [_digest(path)] if path.stat().st_mtime <= made else [] for name, path in files}
    return {}


class OwnFiles:
    def __init__(self, folder: Path) -> None:
        self._folder, self._list = folder, folder / WORK / "written.json"
        self._digests: dict[str, list[str]]  # by name; two while one is being replaced
        try:
            self._digests = read_json(self._list)
        except (FileNotFoundError, ValueError):
            self._digests = _written_before_digests(folder)

    def _save(self) -> None:
        write_json(self._list, dict(sorted(self._digests.items())))

    def _is_ours(self, name: str) -> bool:
        """Tell whether a name is free, or has a file as we wrote it."""
        path = self._folder / name
        return not path.exists() or (path.is_file() and _digest(path) in self._digests.get(name, ()))

    def are_all_there(self) -> bool:
        has_tables = any(not name.startswith(_DRAFTS) for name in self._digests)
        return (
            self._list.exists()
            and has_tables
            and all((self._folder / name).exists() for name in self._digests)
        )

    def release_tables(self) -> None:
        """Move edited tables aside before they are written anew, since programs read them by name."""
        tables = [name for name in self._digests if not name.startswith(_DRAFTS)]
        for name in tables:
            if not self._is_ours(name):
                marks = (f"edited{number if number > 1 else ''}" for number in count(1))
                aside = next(
                    path for mark in marks if not (path := self._folder / _marked(name, mark)).exists()
                )
                (self._folder / name).rename(aside)
                print(f"You have edited {name}, so it is kept as {aside}", file=sys.stderr)
            del self._digests[name]
        if tables:
            self._save()

    def note_tables(self, names: Iterable[str]) -> None:
        self._digests |= {
            name: [_digest(self._folder / name)] for name in names if (self._folder / name).exists()
        }
        self._save()

    def _place_for(self, name: str, digest: str) -> str | None:
        """Return where to write: beside an edited file, or nowhere if that came from this very content."""
        path = self._folder / name
        if self._is_ours(name) or (path.is_file() and _digest(path) == digest):
            return name
        if digest in self._digests.get(name, ()):
            return None
        return self._place_for(_marked(name, "new"), digest)

    def copy_drafts(self, source: Path) -> None:
        """Bring our files up to date with those in `source`."""
        made = (path for path in sorted(source.rglob("[!.]*")) if path.is_file())
        placed, wanted = dict[str, Path](), set[str]()
        for path in made:
            name = str(path.relative_to(source))
            if place := self._place_for(name, _digest(path)):
                placed[place] = path
                if place != name:
                    print(f"You have edited {self._folder / name}; the new one is {place}", file=sys.stderr)
            wanted |= {name, place or name}
        # A kill may come at any moment, so for a while both contents are ours.
        for name, path in placed.items():
            self._digests[name] = [*self._digests.get(name, ()), _digest(path)]
        self._save()
        for name, path in placed.items():
            write_bytes(self._folder / name, path.read_bytes())
            self._digests[name] = self._digests[name][-1:]
        for name in [name for name in self._digests if name.startswith(_DRAFTS) and name not in wanted]:
            if self._is_ours(name):
                (self._folder / name).unlink(missing_ok=True)
            del self._digests[name]
        self._save()


def fresh_folder(path: Path, *subfolders: str) -> Path:
    """Empty or make a hidden folder, which holds nothing but our files."""
    shutil.rmtree(path, ignore_errors=True)
    for name in subfolders:
        (path / name).mkdir(parents=True, exist_ok=True)
    return path
