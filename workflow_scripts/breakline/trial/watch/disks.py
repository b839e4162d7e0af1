"""Whether a trial's file systems are full. A program's own message for that can be anything."""

import errno
import os
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

_LEAST_FREE = 256 * 1024


def _is_full(folder: Path) -> bool:
    with suppress(OSError):
        disk = os.statvfs(folder)
        blocks, files = (disk.f_bavail, disk.f_favail) if os.geteuid() else (disk.f_bfree, disk.f_ffree)
        full = (disk.f_blocks and blocks * disk.f_frsize < _LEAST_FREE) or (disk.f_files and not files)
        return bool(full) and not disk.f_flag & os.ST_RDONLY
    return False


class DiskWatch:
    def __init__(self, scratch: Path | None, folder: Path, variables: Mapping[str, str]) -> None:
        self._scratch = scratch
        self._folders = [*filter(None, [scratch]), folder, Path(variables.get("TMPDIR") or "/tmp")]
        self.full = ""  # a folder whose file system was seen to be full
        self.due = 0.0

    def look(self) -> None:
        """Call this during a trial too, as a program may remove what it could not finish."""
        self.due = time.monotonic() + 1
        self.full = next((str(folder) for folder in self._folders if _is_full(folder)), self.full)

    def try_writing(self) -> None:
        """Only a write shows a quota."""
        if self.full or not self._scratch:
            return
        try:
            with tempfile.TemporaryFile(dir=self._scratch) as file:
                file.write(bytes(_LEAST_FREE))
        except OSError as error:
            self.full = str(self._scratch) if error.errno in (errno.EDQUOT, errno.ENOSPC) else ""
