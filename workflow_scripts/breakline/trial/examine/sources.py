"""Finds the line of source that a tool names."""

import linecache
import os
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path

from breakline.model.tools import Gravity, ToolReport
from breakline.text import clipped

Place = tuple[str, int]  # a file as a tool names it, and a line
_MOST_FOLDERS = 5000
_LONGEST = 200


class Sources:
    def __init__(self, roots: Sequence[Path]) -> None:
        """The user's own folders. The first is the one in which commands run."""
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
