"""Which of the files that a trial read may go into a report or an export without being named."""

import os
import re
from collections import Counter
from pathlib import Path

from breakline.study.inputs import is_source, locate

_LARGEST_DECK = 20_000
_OF_A_BUILD = ("Makefile", "makefile", "CMakeLists.txt", "meson.build")
_DATA = re.compile(
    r"(?i)\.(csv|tsv|tab|dat|data|txt|jsonl?|ndjson|sql|log|out|fasta|fa|fastq|vcf|bed|sam|eml)$"
)
_SECRETS = re.compile(
    r"(?i)secret|credential|passw|token|(^|[\W_])(keys?|env|pem|netrc|id_\w+|licen[sc]e|lic)($|[\W_])"
)
_MOST_LINES_ALIKE = 0.8


def is_a_table(text: str) -> bool:
    lines = [line for line in text.splitlines() if line.strip()]
    for separator in ",\t;|":
        # A namelist and an indented deck have these too, but no table has assignments.
        counts = Counter(line.strip().count(separator) for line in lines if "=" not in line)
        if any(count and alike > max(_MOST_LINES_ALIKE * len(lines), 1) for count, alike in counts.items()):
            return True
    widths = Counter(len(line.split()) for line in lines if "=" not in line)
    return any(
        width > 2 and alike > max(_MOST_LINES_ALIKE * len(lines), 1) for width, alike in widths.items()
    )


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
