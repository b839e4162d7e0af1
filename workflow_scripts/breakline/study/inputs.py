"""The files that a study names or reads: their digests, and which of them may be published."""

import glob
import hashlib
import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from breakline.paths import REPROS
from breakline.text import without_comments

_SOURCE_ENDINGS = {
    *("py", "sh", "bash", "pl", "r", "jl", "rb", "lua", "js", "m", "awk", "go", "rs", "jar"),
    *("c", "cc", "cpp", "cxx", "h", "hpp", "cu", "cuh", "hip", "cl", "f", "f77", "f90", "f95", "f03", "f08"),
}
_HASHED_UP_TO = 256 * 2**20
_LARGEST_DECK = 20_000
_OF_A_BUILD = ("Makefile", "makefile", "CMakeLists.txt", "meson.build")
_DATA = re.compile(
    r"(?i)\.(csv|tsv|tab|dat|data|txt|jsonl?|ndjson|sql|log|out|fasta|fa|fastq|vcf|bed|sam|eml)$"
)
_SECRETS = re.compile(
    r"(?i)secret|credential|passw|token|(^|[\W_])(keys?|env|pem|netrc|id_\w+|licen[sc]e|lic)($|[\W_])"
)
_MOST_LINES_ALIKE = 0.8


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
    path = locate(folder, name)
    if os.path.isfile(path):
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


def is_a_table(text: str) -> bool:
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    # A namelist and an indented deck have separators too, but no table has assignments.
    rows = [line for line in lines if "=" not in line]
    shapes = Counter((mark, line.count(mark)) for line in rows for mark in ",\t;|" if mark in line)
    shapes.update((" ", len(line.split())) for line in rows if len(line.split()) > 2)
    return max(shapes.values(), default=0) > max(_MOST_LINES_ALIKE * len(lines), 1)


def why_private(folder: Path, name: str) -> str:
    """Return why the file stays behind. The answer is empty for a program and for a small deck."""
    path, target = Path(name), locate(folder, name).resolve()
    if name.startswith("{repros}"):
        return ""
    is_elsewhere = not target.is_relative_to(folder.resolve())
    if is_elsewhere and not is_source(target.name):
        return "it is a link to a file elsewhere"
    parts = (*path.parts, *Path(os.path.relpath(target, folder.resolve())).parts)
    if any(part.startswith(".") and part != ".." for part in parts):
        return "it is a hidden file"
    if is_source(name) or path.name in _OF_A_BUILD:
        return ""
    try:
        with locate(folder, name).open("rb") as file:
            content = file.read(_LARGEST_DECK + 1)
    except OSError:
        return "it has changed or gone since the trials ran"
    if content.startswith(b"#!"):
        return ""
    if _SECRETS.search(path.name):
        return "its name suggests a secret"
    is_data = len(content) > _LARGEST_DECK or b"\0" in content or _DATA.search(name)
    if is_data or is_a_table(content.decode(errors="replace")):
        return "it may be data, and the study does not list it under inputs"
    return ""
