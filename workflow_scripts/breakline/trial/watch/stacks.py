"""Takes the stacks of a trial's processes, and groups the equal ones."""

import json
import re
import shutil
import signal
import sysconfig
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from breakline.hostlists import runs_in
from breakline.model.records import StackGroup
from breakline.tools import NoAnswer, ask
from breakline.trial.watch import procfs

DUMP_SIGNAL = signal.SIGRTMIN + 7  # as registered in python_hook/sitecustomize.py
MAX_GROUPS = 64
_MAX_FRAMES, _MOST_RUNS = 40, 6
_TOOL_SECONDS = 8
_API_CALL = re.compile(
    r"^(?:P(?=MPI_))?(MPI_\w+?|H5[A-Z]{1,2}[a-z]\w*|nccl[A-Z]\w+|(?:cuda|cu|hip|cl)[A-Z]\w+)(?:_c)?\b(?!_)"
)
_OURS = re.compile(r"libbreakline-|sitecustomize\.py|breakline_examine\.py")
_OF_A_LIBRARY = re.compile(r"\((lib.*\.so.*|.*\.cpython-.*|.*\.pyx.*)\)$")
_SOURCE_LINE = re.compile(r"\.py:\d+\)$")


class Frame(NamedTuple):
    function: str
    file: str  # This is its source, or without a line its program or library.
    line: int = 0

    def __str__(self) -> str:
        place = f"{Path(self.file).name}:{self.line}" if self.line else Path(self.file).name
        return f"{self.function or '?'} ({place})"


def _tool(*command: str) -> str:
    with suppress(NoAnswer):
        reply = ask(*command, seconds=_TOOL_SECONDS)
        return "" if reply.status else reply.text
    return ""


def _py_spy(pid: int) -> list[str]:
    program = shutil.which("py-spy", path=sysconfig.get_path("scripts")) or "py-spy"
    for options in (["--native"], []):
        threads = json.loads(_tool(program, "dump", "--json", "--pid", str(pid), *options) or "[]")
        if threads:
            main = next((thread for thread in threads if thread["os_thread_id"] == pid), threads[0])
            named = (frame for frame in main["frames"] if not frame["name"].startswith("0x"))
            frames = (f"{each['name']} ({each['short_filename']}:{each['line']})" for each in named)
            return [frame.replace(":0)", ")") for frame in frames]
    return []


def _gdb(pid: int) -> list[str]:
    options = ["-nx", "-batch", "-iex", "set auto-load off", "-iex", "set print frame-arguments none"]
    text = _tool("env", "DEBUGINFOD_URLS=", "gdb", *options, "-p", str(pid), "-ex", f"bt {_MAX_FRAMES}")
    found = re.findall(
        r"^#\d+ +(?:0x\w+ in )?(.+?) \(.*?\)(?: (?:at|from) (?:\S*/)?(\S+))?$", text, re.MULTILINE
    )
    return [f"{name} ({place})" if place else name for name, place in found if name != "??"]


def take(pids: Sequence[int]) -> list[list[str]]:
    """Return each process's main stack. It is taken through ptrace, and empty where that is forbidden."""

    def frames(pid: int) -> list[str]:
        # py-spy finds nothing in an interpreter that has shut down and waits in MPI_Finalize.
        return (procfs.is_python(pid) and _py_spy(pid)) or _gdb(pid)

    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(frames, pids))


def can_dump_itself(pid: int) -> bool:
    caught = re.search(rb"SigCgt:\s*(\w+)", procfs.read(pid, "status"))
    return bool(caught and int(caught[1], 16) >> (DUMP_SIGNAL - 1) & 1)


def python_frames(text: str) -> list[Frame]:
    """Return the frames that faulthandler printed."""
    found = re.findall(r'File "([^"\n]+)", line (\d+) in (\S+)', text)
    return [Frame(function, file, int(line)) for file, line, function in found]


def group_of(rank: int | None, frames: Sequence[str]) -> StackGroup:
    """Frames below the call that waits are dropped: they differ from one instant to the next."""
    frames = [each for each in frames if not _OURS.search(each)] or frames
    calls = [(index, call[1]) for index, frame in enumerate(frames) if (call := _API_CALL.match(frame))]
    lines = [(index, frame) for index, frame in enumerate(frames) if _SOURCE_LINE.search(frame)]
    # The outermost MPI call says most; failing that, the outermost call of another known library.
    mpi = [call for call in calls if call[1].startswith("MPI_")]
    start, where = (mpi[-1:] or calls[-1:] or lines[:1] or [(0, frames[0])])[0]
    return StackGroup([] if rank is None else [rank], where, list(frames[start:][:_MAX_FRAMES]))


def merge(groups: Iterable[StackGroup]) -> list[StackGroup]:
    """The largest group comes first. Beyond MAX_GROUPS kinds of stack, the rest are lumped together."""
    ranks: dict[tuple[str, ...], set[int]] = {}
    for group in groups:
        key = (group.where, *group.frames)
        has_room = key in ranks or len(ranks) < MAX_GROUPS
        ranks.setdefault(key if has_room else ("other places",), set()).update(group.ranks)
    merged = (StackGroup(sorted(each), where, frames) for (where, *frames), each in ranks.items())
    return sorted(merged, key=lambda group: (-len(group.ranks), group.ranks[:1]))


def name_ranks(ranks: Sequence[int]) -> str:
    runs = runs_in(list(map(str, ranks)))
    more = f",... ({len(ranks)} in all)" if len(runs) > _MOST_RUNS else ""
    return f"{'ranks' if len(ranks) > 1 else 'rank'} {','.join(runs[:_MOST_RUNS])}{more}" if ranks else ""


def called_from(group: StackGroup) -> str:
    """Return the innermost frame of the program itself. A package's files are named with their folder."""
    callers = [each for each in group.frames if not (_OF_A_LIBRARY.search(each) or _API_CALL.match(each))]
    own = next((each for each in callers if "/" not in each.rpartition("(")[2]), next(iter(callers), ""))
    return "" if own == group.where else own


def summarise(groups: Sequence[StackGroup]) -> str:
    """Return such as "ranks 0-2 in MPI_File_write_at_all, rank 3 in H5Fclose"."""
    places: dict[str, list[int]] = {}
    for group in groups:
        places.setdefault(group.where, []).extend(group.ranks)
    parts = [f"{name_ranks(sorted(ranks))} in {where}".strip() for where, ranks in places.items()]
    return ", ".join(parts[:4]) + (", ..." if len(parts) > 4 else "")
