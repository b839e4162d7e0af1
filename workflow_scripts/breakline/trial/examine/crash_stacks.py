"""Turns what fatal_signals.c and Python's faulthandler wrote into stacks with files and lines."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from breakline.model.records import StackGroup
from breakline.tools import NoAnswer, ask
from breakline.trial.examine.sources import Place
from breakline.trial.watch.stacks import Frame, merge, python_frames
from breakline.units import format_bytes

_MOST_PROCESSES, _MOST_FRAMES = 64, 40
_OF_THE_INTERPRETER = re.compile(r"_?Py(Eval|Object|Function|Run|_)|pyrun|pymain|run_(mod|eval)|cfunction_")
_RAISES = re.compile(r"(__GI_|__)?(raise|abort|gsignal|pthread_kill\w*|assert_fail\w*|libc_message|_dl_\w+)$")


class Crash(NamedTuple):
    rank: int | None
    frames: list[Frame]  # innermost first
    overflow: str = ""  # These are the words for a stack that overflowed.

    @property
    def places(self) -> list[Place]:
        return [(each.file, each.line) for each in self.frames]


def _lines_at(module: str, offsets: Sequence[str], variables: Mapping[str, str]) -> dict[int, list[Frame]]:
    """By offset. Code that was inlined has several frames."""
    try:
        text = ask("addr2line", "-afiC", "-e", module, *offsets, variables=variables).text
    except NoAnswer:
        return {}
    found = {}
    for address, rest in re.findall(r"^0x(\w+)\n((?:(?!0x).*\n?)*)", text, re.MULTILINE):
        entries = re.findall(r"(.*)\n(.*):(\d+|\?).*", rest)
        found[int(address, 16)] = [
            Frame(function.replace("??", ""), file, int(line.replace("?", "0")))
            for function, file, line in entries
        ]
    return found


def _native_frames(text: str, variables: Mapping[str, str]) -> Iterator[Frame]:
    """From the outermost frame that a signal interrupted, since handlers pass a signal on."""
    entries = [line.split("\t") for line in text.splitlines() if line.count("\t") == 3]
    start = max((at for at, entry in enumerate(entries) if entry[0] == "1"), default=len(entries))
    entries = [entry for entry in entries[start:] if entry[3]]
    by_module = {
        module: _lines_at(module, [offset for _, offset, _, own in entries if own == module], variables)
        for module in {entry[3] for entry in entries}
    }
    for _, offset, symbol, module in entries:
        frames = by_module[module].get(int(offset, 16), [])
        if frames and frames[0].line:
            yield from frames
        else:
            # In a stripped library, addr2line would name the nearest symbol that is left.
            is_named = frames and (symbol or ".so" not in module)
            yield Frame(frames[0].function if is_named else symbol, module)


def _overflow(text: str) -> str:
    if not (found := re.search(r"^overflow (\d+) (main|thread)", text, re.MULTILINE)):
        return ""
    size = format_bytes(round(int(found[1]) / 2**16) * 2**16 or int(found[1]))
    if found[2] == "main":
        return f"overflows its stack of {size}; see `ulimit -s`"
    return f"overflows a thread's stack of {size}; see OMP_STACKSIZE and `ulimit -s`"


def written_in(folder: Path, *kinds: str) -> list[Path]:
    """Return the files of these kinds that hold anything, the earliest first."""
    paths = (path for kind in kinds for path in folder.glob(f"{kind}-*") if path.stat().st_size)
    return sorted(paths, key=lambda path: path.stat().st_mtime)


def crashes_in(folder: Path, variables: Mapping[str, str], until: float) -> list[Crash]:
    """Return those before the time `until`, the earliest first."""
    written = (path for path in written_in(folder, "native", "python") if path.stat().st_mtime < until)
    processes = dict.fromkeys(path.name.partition("-")[2] for path in written)
    crashes = []
    for process in list(processes)[:_MOST_PROCESSES]:
        native, python = (
            path.read_text(errors="replace") if path.exists() else ""
            for path in (folder / f"native-{process}", folder / f"python-{process}")
        )
        frames, in_python = list(_native_frames(native, variables)), python_frames(python)
        if in_python:  # they say more than the interpreter's own
            inner = next(
                (at for at, each in enumerate(frames) if _OF_THE_INTERPRETER.match(each.function)), None
            )
            frames = [*frames[:inner], *in_python]
        # A shell passes its child's signal on by raising it again.
        is_of_a_shell = any(Path(each.file).name in ("bash", "dash", "sh") for each in frames)
        rank = process.rpartition(".")[2]
        if frames and not is_of_a_shell:
            crashes.append(Crash(int(rank) if rank.isdecimal() else None, frames, _overflow(native)))
    return crashes


def grouped(crashes: Sequence[Crash]) -> list[StackGroup]:
    groups = []
    for rank, frames, overflow in crashes:
        named = [each for each in frames if each.function and not _RAISES.match(each.function)] or frames
        with_source = (each for each in named if each.line and Path(each.file).exists())
        where = str(next(with_source, named[0])) + (f", where it {overflow}" if overflow else "")
        groups.append(
            StackGroup([] if rank is None else [rank], where, list(map(str, frames[:_MOST_FRAMES])))
        )
    return merge(groups)
