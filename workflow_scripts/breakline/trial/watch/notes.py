"""What the hooks in Python and bash report of a trial's programs, on the job's first node."""

import tempfile
from collections import defaultdict
from typing import NamedTuple


class Notes(NamedTuple):
    pythons: list[str]  # the last to start comes first
    with_mpi4py: list[str]  # those of them that imported it
    modules: list[tuple[str, str]]  # the name and the file of each that they imported
    scripts: list[str]  # those that bash ran or sourced
    python_folders: list[str]  # where they looked for modules
    read: list[str]  # other files that they opened


class Notebook:
    """A file to which each program adds lines of a kind and a path. It goes with this object."""

    def __init__(self) -> None:
        self._file = tempfile.NamedTemporaryFile("r+", errors="surrogateescape")  # noqa: SIM115
        self.path = self._file.name

    def take(self) -> Notes:
        """Those since the last call."""
        paths = defaultdict[str, list[str]](list)
        for line in dict.fromkeys(reversed(self._file.read().splitlines())):
            kind, _, path = line.partition(" ")
            paths[kind].append(path)
        if paths:
            self._file.seek(0)
            self._file.truncate()
        modules = [entry.partition(" ")[::2] for entry in paths["module"]]
        return Notes(paths["python"], paths["mpi4py"], modules, paths["script"], paths["path"], paths["read"])
