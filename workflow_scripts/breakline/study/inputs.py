"""Which files decide a trial, and the digests of their content."""

import glob
import hashlib
import os
import re
from functools import cache
from pathlib import Path

from breakline.paths import REPROS

_SOURCE = re.compile(
    r"\.(py|(ba)?sh|pl|r|jl|rb|lua|js|m|awk|c|cc|cpp|cxx|h|hpp|cuh?|hip|cl|f|f\d\d|go|rs|jar)", re.IGNORECASE
)
_WORD = re.compile(r"""(>\s*|(?<!\S)-o\s+|(?<!<)<\s*)?["']?([^\s;|&()<>"'=]+)""")
_HASHED_UP_TO = 256 * 2**20


@cache
def input_templates(command: str, build: str, declared: tuple[str, ...]) -> list[tuple[str, bool]]:
    """Words that may name an input, each with whether any file of that name counts.

    Other words count only as scripts, sources or programs: a data file on the command line may
    just as well be an output, and would make every result look stale.
    """
    words = _WORD.findall(f"{command}\n{build}")
    written = {word.removeprefix("./") for before, word in words if before and "<" not in before}
    named = [
        (word, "<" in before)
        for before, word in words
        if word.removeprefix("./") not in written and not re.search(r"^-|\$|\{(scratch|build)\}", word)
    ]
    return list(dict.fromkeys([*((word, True) for word in declared if word), *named]))


def locate(folder: Path, name: str) -> Path:
    return folder / os.path.expanduser(name.replace("{repros}", str(REPROS)))  # noqa: PTH111


def input_digest(folder: Path, name: str, certain: bool) -> str | None:
    """None if the word names no input."""
    path = locate(folder, name)
    if certain:
        matches = [str(path)] if os.path.isfile(path) else glob.glob(name, root_dir=folder, recursive=True)  # noqa: PTH113, PTH207
        files = [folder / match for match in sorted(matches) if (folder / match).is_file()]
    elif os.path.isfile(path) and (_SOURCE.fullmatch(path.suffix) or os.access(path, os.X_OK)):  # noqa: PTH113
        files = [path]
    else:
        return None
    return hashlib.sha256(b"".join(map(_content, files))).hexdigest()[:20] if files else None


def _content(path: Path) -> bytes:
    status = path.stat()
    if status.st_size > _HASHED_UP_TO or not os.access(path, os.R_OK):
        return f"{status.st_size} {status.st_mtime_ns}".encode()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
