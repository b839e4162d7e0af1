"""Reads the reports of sanitizers and other tools, and finds the lines of source that they name."""

import linecache
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from breakline.model.tools import FORTRAN_CHECKS, Gravity, ToolReport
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
        """Report at the innermost of these places that is the user's own, or else whose source is at hand."""
        at_hand = [(path, line) for name, line in places if line and (path := self._file(name))]
        if not at_hand:
            return None
        path, line = next((each for each in at_hand if self._is_own(each[0])), at_hand[0])
        source = clipped(linecache.getline(str(path), line).strip(), _LONGEST)
        return ToolReport(tool, clipped(message, _LONGEST), self._shown(path), line, source, gravity)


class Found(NamedTuple):
    at: int  # in the text
    tool: str
    message: str
    places: list[Place]  # innermost first
    gravity: Gravity = Gravity.NOTICE
    source: str = ""  # The tool quotes this line, and knows no file.
    library: str = ""  # This serves where no source is at hand.


_UBSAN = re.compile(r"^(\S[^\n]*?):(\d+)(?::\d+)?: runtime error: (.*)", re.MULTILINE)
# A process may be killed in the middle of a report, so another's may follow before any summary.
_ASAN = re.compile(
    r"^==\d+==ERROR: AddressSanitizer: (?:attempting )?([\w-]+)(.*?)(?=^SUMMARY|^==\d+==ERROR|\Z)",
    re.MULTILINE | re.DOTALL,
)
_LSAN = re.compile(r"^Direct leak of (\d+) byte\(s\) in (\d+) object.*\n((?: +#.*\n)+)", re.MULTILINE)
_SANITIZER_FRAME = re.compile(r"^ +#\d+ .* (\S+?):(\d+)(?::\d+)?$", re.MULTILINE)
_FORTRAN = re.compile(r"^At line (\d+) of file (\S+).*\nFortran runtime error: (.*)", re.MULTILINE)
_VALGRIND = re.compile(r"^==\d+== (\S.*)\n((?:==\d+==  .*\n)*?(?:==\d+== +(?:at|by) .*\n)+)", re.MULTILINE)
_VALGRIND_FRAME = re.compile(r"\(([^()]+):(\d+)\)$", re.MULTILINE)
_VALGRIND_LIBRARY = re.compile(r"0x\w+: ([^?\n].*) \(in (.*)\)$", re.MULTILINE)
_VALGRIND_LEAK = re.compile(r"([\d,]+)(?: \(.*\))? bytes in ([\d,]+) blocks are")
_CUDA = re.compile(
    r"^=+ ((?:Invalid|Uninitialized|Misaligned|Out-of-range).*)\n((?:=+  .*\n?)+)", re.MULTILINE
)
_CUDA_FRAME = re.compile(r"^=+ +(?:at|Device Frame:).* in (\S+):(\d+)", re.MULTILINE)
_OCLGRIND = re.compile(r"^(\S.*)\n(?:\t.*\n)*?\tAt line (\d+) .*of (\S+):\n\t +(.*)", re.MULTILINE)
_INTEL_FORTRAN = re.compile(
    r"^forrtl: (severe .*)\n+Image +PC .*\n((?:\S+ +[\dA-F]{16} .*\n?)+)", re.MULTILINE
)
_DEADLY = ("SEGV", "FPE", "BUS", "ILL", "ABRT", "stack-overflow")


def _places(pattern: re.Pattern[str], text: str) -> list[Place]:
    return [(file, int(line)) for file, line in pattern.findall(text)]


def _leak_words(size: int, blocks: int) -> str:
    return f"{size:,} bytes in {blocks:,} blocks are allocated here and never freed"


def _of_asan(match: re.Match[str]) -> Iterator[Found]:
    kind, body = match[1], match[2]
    access = re.search(r"^(READ|WRITE) of size (\d+)", body, re.MULTILINE)
    message = f"{kind}, {access[1].lower()} of {access[2]} bytes" if access else kind
    gravity = Gravity.BAD_WRITE if access and access[1] == "WRITE" else Gravity.NOTICE
    first_stack = re.search(r"(?: +#.*\n)+", body)
    places = _places(_SANITIZER_FRAME, first_stack[0] if first_stack else "")
    yield Found(match.start(), "ASan", message, places, Gravity.END if kind in _DEADLY else gravity)
    if allocation := re.search(r"(\d+)-byte region.*\nallocated by .*\n((?: +#.*\n)+)", body):
        words = f"the {int(allocation[1]):,} bytes that it runs out of are allocated here"
        yield Found(match.start() + 1, "ASan", words, _places(_SANITIZER_FRAME, allocation[2]), gravity)


def _of_sanitizers(text: str) -> Iterator[Found]:
    for match in _UBSAN.finditer(text):
        message = re.sub(r"^(signed integer overflow): (.*) cannot be represented.*", r"\1, \2", match[3])
        yield Found(match.start(), "UBSan", message, [(match[1], int(match[2]))])
    for match in _ASAN.finditer(text):
        yield from _of_asan(match)
    for match in _FORTRAN.finditer(text):
        gravity = Gravity.BAD_WRITE if "bound" in match[3] else Gravity.END
        yield Found(match.start(), FORTRAN_CHECKS, match[3], [(match[2], int(match[1]))], gravity)
    if largest := max(_LSAN.finditer(text), key=lambda match: int(match[1]), default=None):
        words = _leak_words(int(largest[1]), int(largest[2]))
        yield Found(largest.start(), "LSan", words, _places(_SANITIZER_FRAME, largest[3]), Gravity.END)


def _of_valgrind(text: str) -> Iterator[Found]:
    leaks = []
    for match in _VALGRIND.finditer(text):
        found = Found(match.start(), "Valgrind", match[1], _places(_VALGRIND_FRAME, match[2]))
        if leak := _VALGRIND_LEAK.match(match[1]):
            size, blocks = (int(number.replace(",", "")) for number in leak.groups())
            frames = (each for each in _VALGRIND_LIBRARY.findall(match[2]) if "vgpreload" not in each[1])
            function, library = next(frames, ("", ""))
            found = found._replace(library=f"{Path(library).name}, in {function}" if library else "")
            leaks.append((size, found._replace(message=_leak_words(size, blocks), gravity=Gravity.END)))
        elif "(SIGTERM)" in match[1]:
            continue
        elif match[1].startswith("Process terminating"):
            yield found._replace(
                message=f"dies of {match[1].rpartition('(')[2].partition(')')[0]}", gravity=Gravity.END
            )
        else:
            yield found._replace(gravity=Gravity.BAD_WRITE) if "Invalid write" in match[1] else found
    if leaks:
        yield max(leaks)[1]


def reports_in(text: str) -> list[Found]:
    found = [*_of_sanitizers(text), *_of_valgrind(text)]
    for match in _CUDA.finditer(text):
        gravity = Gravity.BAD_WRITE if "write" in match[1] else Gravity.NOTICE
        found.append(
            Found(match.start(), "compute-sanitizer", match[1], _places(_CUDA_FRAME, match[2]), gravity)
        )
    for match in _OCLGRIND.finditer(text):
        message = re.sub(r" at (\w+ memory) address.*", r" in \1", match[1])
        # A real GPU may well fault at such a read.
        gravity = Gravity.END if "Invalid read" in message else Gravity.NOTICE
        gravity = Gravity.BAD_WRITE if "Invalid write" in message else gravity
        found.append(
            Found(match.start(), "Oclgrind", message, [(match[3], int(match[2]))], gravity, match[4].strip())
        )
    for match in _INTEL_FORTRAN.finditer(text):
        places = [(file, int(line)) for line, file in re.findall(r" (\d+) +(\S+)$", match[2], re.MULTILINE)]
        found.append(Found(match.start(), "Intel Fortran", match[1], places, Gravity.END))
    return sorted(found)
