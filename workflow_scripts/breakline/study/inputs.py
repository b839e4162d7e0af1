"""Which files decide a trial, and the digests of their content."""

import glob
import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate, pairwise
from pathlib import Path

from breakline.paths import REPROS
from breakline.text import without_comments

_SOURCE = re.compile(
    r"\.(py|(ba)?sh|pl|r|jl|rb|lua|js|m|awk|c|cc|cpp|cxx|h|hpp|cuh?|hip|cl|f|f\d\d|go|rs|jar)", re.IGNORECASE
)
_WORD = re.compile(r"""(>\s*|(?<!\S)-o\s+|(?<!<)<\s*)?["']?([^\s;|&()<>"'=]+)""")
_NO_INPUT = re.compile(r"^-|\$|\{(scratch|build)\}")
_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)"|\\(.)""")
_SHELL_WORD = re.compile(rf"""(>\s*)?((?:{_QUOTED.pattern}|[^\s;|&()<>"'`\\])+)""")
_ASSIGNMENT = re.compile(rf"""(?<![^\s;&(])([A-Za-z_]\w*)=((?:{_QUOTED.pattern}|[^\s;|&()<>"'`\\])+)""")
_BRACES = re.compile(r"([^{}]*)\{([^{}]*,[^{}]*)\}([^{}]*)")
_ENTERING = ("cd", "pushd", "-C", "--chdir", "--wdir", "-wdir")
_NO_DATA = re.compile(r"\{(scratch|build)\}|\n")
_SYSTEM = ("/proc/", "/sys/", "/dev/")  # their content changes by itself
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)\})")
_MODULE = re.compile(r"(?<!\S)-m\s+([A-Za-z_]\w*)")
_HASHED_UP_TO = 256 * 2**20


@cache
def input_templates(
    command: str, build: str, declared: tuple[str, ...], env: tuple[tuple[str, str], ...]
) -> list[tuple[str, bool]]:
    """Words that may name a file whose content goes into a trial's key, and whether any file so named does.

    Of other words only scripts, sources and programs do. Stored keys depend on every detail here.
    """
    named: list[tuple[str, bool]] = []
    for typed in (command, build):
        line = re.sub(r"""(?<=[\w.~])"(?=/)""", "", _expanded(typed, env))  # as in "$PWD"/run.sh
        named += [
            (f"{module}{ending}", False) for module in _MODULE.findall(line) for ending in (".py", "/**/*.py")
        ]
        for before, word, inside in _unwritten(_WORD.findall(line)):
            if not _NO_INPUT.search(word):
                name, certain = ("Makefile", True) if word == "make" else (word, "<" in before)
                named += [(place, certain) for place in _places(name, inside)]
    return list(dict.fromkeys([*((word, True) for word in declared if word), *named]))


@cache
def data_templates(command: str, build: str, env: tuple[tuple[str, str], ...]) -> list[str]:
    """Every word that may name a file. Which of them the command writes shows only when it runs."""
    named = [_expanded(value, ()) for _, value in env]
    for typed in (command, build):
        assigned = tuple(
            (name, _unquoted(value)) for name, value, *_ in _ASSIGNMENT.findall(_expanded(typed, env))
        )
        words = list(_shell_words(_expanded(typed, env + assigned)))
        # Where a word is used is hard to tell, so it is looked for in every folder that the line enters.
        entered = [word for (_, previous), (_, word) in pairwise(words) if previous in _ENTERING]
        folders = {"", *entered, *accumulate(entered, os.path.join)}
        written = {word.removeprefix("./") for before, word in words if before}
        read = (word for _, word in words if word.removeprefix("./") not in written)
        for word in ("Makefile" if each == "make" else each for each in read):
            named += [place for folder in sorted(folders) for place in _places(word, folder)]
    named = [word for word in named if not is_generated(word, build)]
    return [word for word in dict.fromkeys(named) if word and not _NO_DATA.search(word)]


def is_generated(name: str, build: str) -> bool:
    """Whether it is a Makefile that the build itself writes."""
    generates = re.search(r"\b(configure|cmake)\b", build) and not re.search(r"\{(build|checkout)\}", build)
    return bool(generates) and Path(name).name == "Makefile"


def names_within(word: str) -> list[str]:
    """The word, and its parts in such as --deck=FILE, -fFILE, @FILE, FILE,FILE, FILE:DATASET and in.{a,b}."""
    parts = [
        word,
        word.partition("=")[2],
        *re.split("[=,:@]", word),
        word[2:] if re.match(r"-\w", word) else "",
    ]
    if braces := _BRACES.fullmatch(word):
        parts += [braces[1] + choice + braces[3] for choice in braces[2].split(",")]
    return [part for part in dict.fromkeys(parts) if part and not part.startswith(("-", *_SYSTEM))]


def _unquoted(typed: str) -> str:
    return _QUOTED.sub(lambda match: "".join(match.groups("")), typed)


def _expanded(line: str, env: tuple[tuple[str, str], ...]) -> str:
    variables = {"PWD": ".", "HOME": "~", **dict(env)}
    return _VARIABLE.sub(lambda match: variables.get(match[1] or match[2], match[0]), line)


def _shell_words(line: str) -> Iterator[tuple[str, str]]:
    """Each word without its quotes, and the words inside them, since these may hold a shell line."""
    for before, typed, *_ in _SHELL_WORD.findall(line):
        yield before, _unquoted(typed)
        for single, double, _ in _QUOTED.findall(typed) if not before else ():
            if re.search(r"[\s(`]", single or double):
                yield from _shell_words(single or double)


def _unwritten(words: list[tuple[str, str]]) -> Iterator[tuple[str, str, str]]:
    """Of (operator, word), those that no redirection writes, each with the folder of the last `cd`."""
    written = {word.removeprefix("./") for before, word in words if before and "<" not in before}
    inside, previous = "", ""
    for before, word in words:
        if previous == "cd":
            inside = os.path.join(inside, word)  # noqa: PTH118
        elif word.removeprefix("./") not in written:
            yield before, word, inside
        previous = word


def _places(name: str, inside: str) -> list[str]:
    """A subshell undoes a `cd`, so a name is looked for in both places."""
    if not inside or name.startswith(("{repros}", "~")):
        return [name]
    option, equals, rest = name.partition("=") if name.startswith("-") else ("", "", name)
    return [name, f"{option}{equals}{os.path.join(inside, rest)}"]  # noqa: PTH118


def _spelt_out(name: str) -> str:
    return os.path.expanduser(name.replace("{repros}", str(REPROS)))  # noqa: PTH111


def locate(folder: Path, name: str) -> Path:
    return folder / _spelt_out(name)


def is_source(name: str) -> bool:
    return bool(_SOURCE.fullmatch(Path(name).suffix))


def input_files(folder: Path, name: str, certain: bool) -> list[Path]:
    path = locate(folder, name)
    if os.path.isfile(path):  # noqa: PTH113
        return [path] if certain or is_source(name) or os.access(path, os.X_OK) else []
    if not certain and not is_source(name):
        return []
    return _matches(folder, name)


def data_files(folder: Path, name: str) -> list[Path]:
    name = os.path.expandvars(name)
    if os.path.isfile(os.path.join(folder, _spelt_out(name))):  # noqa: PTH113, PTH118
        return [locate(folder, name)]
    # A bare * is more often a product than a wish for every file.
    is_glob = re.search(r"[*?]|\[.+]", name) and re.search(r"[A-Za-z]", name) and "**" not in name
    return _matches(folder, name) if is_glob else []


def _matches(folder: Path, pattern: str) -> list[Path]:
    matches = sorted(glob.glob(pattern, root_dir=folder, recursive=True))  # noqa: PTH207
    return [folder / match for match in matches if os.path.isfile(folder / match)]  # noqa: PTH113


def files_digest(files: Sequence[Path]) -> str:
    """Empty without a file."""
    return hashlib.sha256(b"".join(map(_content, files))).hexdigest()[:20] if files else ""


def code_digest(path: Path) -> str:
    """Of a source without its lines of comment; empty if it cannot be read."""
    try:
        text = path.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""
    return hashlib.sha256(without_comments(text).encode()).hexdigest()[:20]


def input_digest(folder: Path, name: str, certain: bool) -> str:
    return files_digest(input_files(folder, name, certain))


def _content(path: Path) -> bytes:
    try:
        status = path.stat()
        if status.st_size > _HASHED_UP_TO or not os.access(path, os.R_OK):
            return f"{status.st_size} {status.st_mtime_ns}".encode()
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
    except FileNotFoundError:  # a running trial may remove it
        return b""
