"""The files that a study names, and the digests of their content."""

import glob
import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

from breakline.paths import REPROS
from breakline.text import without_comments

_SOURCE_ENDINGS = {
    *("py", "sh", "bash", "pl", "r", "jl", "rb", "lua", "js", "m", "awk", "go", "rs", "jar"),
    *("c", "cc", "cpp", "cxx", "h", "hpp", "cu", "cuh", "hip", "cl", "f", "f77", "f90", "f95", "f03", "f08"),
}
_HASHED_UP_TO = 256 * 2**20


def locate(folder: Path, name: str) -> Path:
    return folder / os.path.expanduser(name.replace("{repros}", str(REPROS)))


def is_environment(folder: str | Path) -> bool:
    """Tell whether this is the top folder of a virtual or a conda environment."""
    return any(os.path.lexists(f"{folder}/{sign}") for sign in ("pyvenv.cfg", "conda-meta"))


def is_source(name: str) -> bool:
    _, dot, ending = name.rpartition(".")
    return bool(dot) and ending.lower() in _SOURCE_ENDINGS


def input_files(folder: Path, name: str) -> list[Path]:
    """Return the file of this name, or those that match it as a glob."""
    if os.path.isfile(path := locate(folder, name)):
        return [path]
    matches = sorted(glob.glob(name, root_dir=folder, recursive=True))
    return [folder / match for match in matches if os.path.isfile(folder / match)]


def files_digest(files: Sequence[Path]) -> str:
    """Return one digest for all these files. It is empty if there is none."""
    return hashlib.sha256(b"".join(map(_content, files))).hexdigest()[:20] if files else ""


def code_digest(path: Path) -> str:
    """Return the digest of a source without its lines of comment. It is empty if that cannot be read."""
    try:
        text = path.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""
    return hashlib.sha256(without_comments(text).encode()).hexdigest()[:20]


def input_digest(folder: Path, name: str) -> str:
    return files_digest(input_files(folder, name))


def _content(path: Path) -> bytes:
    try:
        status = path.stat()
        if status.st_size > _HASHED_UP_TO or not os.access(path, os.R_OK):
            return f"{status.st_size} {status.st_mtime_ns}".encode()
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
    except FileNotFoundError:  # A running trial may remove it.
        return b""
