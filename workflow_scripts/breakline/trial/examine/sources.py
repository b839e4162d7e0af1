"""Finds the line of source that a tool names."""

import linecache
import os
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path

from breakline.model.tools import Gravity, ToolReport
from breakline.text import clipped
from breakline.trial.files.uses import INSTALLED

Place = tuple[str, int]  # a file as a tool names it, and a line
_MOST_FOLDERS = 5000
_LONGEST, _LARGEST = 200, 2**20


class Sources:
    def __init__(self, roots: Sequence[Path], read: Sequence[str] = ()) -> None:
        """`roots` are the user's own folders, the working one first. The trial has `read` those files."""
        self._read = read
        self._roots = [root.resolve() for root in roots]

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        for root in self._roots:
            for folder, subfolders, names in islice(os.walk(root), _MOST_FOLDERS):
                is_results = "journal" in subfolders or "pyvenv.cfg" in names
                subfolders[:] = [] if is_results else sorted(each for each in subfolders if each[0] != ".")
                for name in names:
                    found.setdefault(name, []).append(Path(folder, name))
        return found

    def _file(self, name: str) -> Path | None:
        """A bare name is looked for, and must be unique."""
        if (path := self._roots[0] / name).is_file():
            return path.resolve()
        alike = [] if name.startswith("/") else self._by_name.get(Path(name).name, [])
        alike = [each for each in alike if str(each).endswith(name.lstrip("./"))]
        return alike[0] if len(alike) == 1 else None

    def with_line(self, text: str, name: str, line: int) -> Place:
        """Find a line of a kernel that was compiled from a string, in the files that the trial read."""
        candidates = (path for path in self._read if path.endswith(".cl") or not INSTALLED.search(path))
        candidates = (path for path in candidates if "/.cache/" not in path)  # A driver keeps copies there.
        found = [
            (path, number)
            for path in islice(candidates, _MOST_FOLDERS)
            if Path(path).is_file() and Path(path).stat().st_size < _LARGEST
            for number, own in enumerate(linecache.getlines(path), 1)
            if own.strip() == text
        ]
        # A kernel that is a whole file keeps its numbers.
        found = list(dict.fromkeys([each for each in found if each[1] == line] or found))
        return found[0] if len(found) == 1 else (name, line)

    def _is_own(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self._roots)) and "site-packages" not in path.parts

    def _shown(self, path: Path) -> str:
        if "site-packages" in path.parts:
            return "/".join(path.parts[path.parts.index("site-packages") + 1 :])
        root = max(filter(path.is_relative_to, self._roots), key=lambda each: len(each.parts), default=None)
        return str(path.relative_to(root)) if root else str(path)

    def report(self, tool: str, message: str, places: Iterable[Place], gravity: Gravity) -> ToolReport | None:
        """At the innermost of these places that is the user's own, or else whose source is at hand."""
        at_hand = [(path, line) for name, line in places if line and (path := self._file(name))]
        if not at_hand:
            return None
        path, line = next((each for each in at_hand if self._is_own(each[0])), at_hand[0])
        source = clipped(linecache.getline(str(path), line).strip(), _LONGEST)
        return ToolReport(tool, clipped(message, _LONGEST), self._shown(path), line, source, gravity)
