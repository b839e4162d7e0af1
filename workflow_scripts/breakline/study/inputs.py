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
_NO_INPUT = re.compile(r"^-|\$|\{(scratch|build)\}")
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)\})")
_MODULE = re.compile(r"(?<!\S)-m\s+([A-Za-z_]\w*)")
_HASHED_UP_TO = 256 * 2**20


@cache
def input_templates(
    command: str, build: str, declared: tuple[str, ...], env: tuple[tuple[str, str], ...]
) -> list[tuple[str, bool]]:
    """Words that may name an input, each with whether any file of that name counts.

    Other words count only as scripts, sources or programs: a data file on the command line may
    just as well be an output, and would make every result look stale.
    """
    named: list[tuple[str, bool]] = []
    variables = {"PWD": ".", "HOME": "~", **dict(env)}
    for typed in (command, build):
        line = _VARIABLE.sub(lambda match: variables.get(match[1] or match[2], match[0]), typed)
        line = re.sub(r"""(?<=[\w.~])"(?=/)""", "", line)  # as in "$PWD"/run.sh
        named += [
            (f"{module}{ending}", False) for module in _MODULE.findall(line) for ending in (".py", "/**/*.py")
        ]
        words = _WORD.findall(line)
        written = {word.removeprefix("./") for before, word in words if before and "<" not in before}
        inside, previous = "", ""
        for before, word in words:
            if previous == "cd":
                inside = os.path.join(inside, word)  # noqa: PTH118
            elif word.removeprefix("./") not in written and not _NO_INPUT.search(word):
                name, certain = ("Makefile", True) if word == "make" else (word, "<" in before)
                # A subshell undoes a `cd`, so the word is looked for in both places.
                places = {"", inside} if not name.startswith(("{repros}", "~")) else {""}
                named += [(os.path.join(place, name), certain) for place in sorted(places)]  # noqa: PTH118
            previous = word
    return list(dict.fromkeys([*((word, True) for word in declared if word), *named]))


def locate(folder: Path, name: str) -> Path:
    return folder / os.path.expanduser(name.replace("{repros}", str(REPROS)))  # noqa: PTH111


def is_source(name: str) -> bool:
    return bool(_SOURCE.fullmatch(Path(name).suffix))


def input_files(folder: Path, name: str, certain: bool) -> list[Path]:
    path = locate(folder, name)
    if os.path.isfile(path):  # noqa: PTH113
        return [path] if certain or is_source(name) or os.access(path, os.X_OK) else []
    if not certain and not is_source(name):
        return []
    matches = sorted(glob.glob(name, root_dir=folder, recursive=True))  # noqa: PTH207
    return [folder / match for match in matches if (folder / match).is_file()]


def input_digest(folder: Path, name: str, certain: bool) -> str | None:
    """None if the word names no input."""
    files = input_files(folder, name, certain)
    return hashlib.sha256(b"".join(map(_content, files))).hexdigest()[:20] if files else None


def _content(path: Path) -> bytes:
    status = path.stat()
    if status.st_size > _HASHED_UP_TO or not os.access(path, os.R_OK):
        return f"{status.st_size} {status.st_mtime_ns}".encode()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
