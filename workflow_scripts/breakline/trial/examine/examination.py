"""What a run under a tool has that its trial has not, and what is read from it afterwards."""

import json
import math
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from breakline.errors import Unavailable
from breakline.model.records import End, StackGroup
from breakline.model.tools import Gravity, Tool, ToolReport
from breakline.tools import NoAnswer, ask
from breakline.trial.examine.readers import Sources, reports_in
from breakline.trial.judge.printed import without_labels
from breakline.trial.observer.library import compiled, preloading
from breakline.trial.observer.notes import Note
from breakline.trial.prepare.preparation import WORKING, Setup
from breakline.trial.watch.stacks import Frame, merge, name_ranks, python_frames
from breakline.trial.watch.supervisor import Ran
from breakline.units import format_bytes

_MOST_PROCESSES, _MOST_FRAMES = 64, 40
_OF_THE_INTERPRETER = re.compile(r"_?Py(Eval|Object|Function|Run|_)|pyrun|pymain|run_(mod|eval)|cfunction_")
_RAISES = re.compile(r"(__GI_|__)?(raise|abort|gsignal|pthread_kill\w*|assert_fail\w*|libc_message|_dl_\w+)$")
_MOST_REPORTS = 200
_MOST_READ = 4 * 2**20


class Crash(NamedTuple):
    rank: int | None
    frames: list[Frame]  # innermost first
    overflow: str = ""  # These are the words for a stack that overflowed.


def _lines_at(module: str, offsets: Sequence[str], variables: Mapping[str, str]) -> dict[int, list[Frame]]:
    """Return the frames by offset. Code that was inlined has several frames."""
    text, found = "", {}
    with suppress(NoAnswer):
        text = ask("addr2line", "-afiC", "-e", module, *offsets, variables=variables).text
    for address, rest in re.findall(r"^0x(\w+)\n((?:(?!0x).*\n?)*)", text, re.MULTILINE):
        entries = re.findall(r"(.*)\n(.*):(\d+|\?).*", rest)
        found[int(address, 16)] = [
            Frame(function.replace("??", ""), file, int(line.replace("?", "0")))
            for function, file, line in entries
        ]
    return found


def _native_frames(text: str, variables: Mapping[str, str]) -> Iterator[Frame]:
    """Start at the outermost frame that a signal interrupted, since handlers pass a signal on."""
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


class Examination:
    def __init__(self, setup: Setup, folder: Path) -> None:
        """The tools write to `folder`, which all nodes see."""
        trial, self._setup, self._folder = setup.trial, setup, folder
        self._trial, self._tool, self._results = trial, trial.tool, setup.preparation.results.parents[1]
        self._seeks_leaks = trial.matrix.study.leaks is not None and not trial.matrix.free_axes

    def variables(self, variables: Mapping[str, str]) -> dict[str, str]:
        own = {"BREAKLINE_EXAMINE": str(self._folder)}
        if self._tool and self._tool.has_sanitizers:
            options = "halt_on_error=0:verify_asan_link_order=0:allocator_may_return_null=1:handle_abort=1"
            options += f":protect_shadow_gap=0:detect_leaks={int(self._seeks_leaks)}"
            # In one stream reports keep their order, but those of several ranks would be garbled.
            if self._trial.is_launched:
                own["UBSAN_OPTIONS"] = f'log_path="{self._folder}/log-asan"'  # with GCC this one decides
                options += f":{own['UBSAN_OPTIONS']}"
            own["ASAN_OPTIONS"] = options
        elif self._tool is Tool.VALGRIND:
            own["PYTHONMALLOC"] = "malloc"
        elif self._tool not in (Tool.CUDA, Tool.OPENCL):
            own |= {"PYTHONTRACEMALLOC": "1"} if self._seeks_leaks else {}
            if not self._trial.software.container and (library := compiled("fatal_signals", self._results)):
                variables = preloading(variables, library)
        return {**variables, **own}

    def prefix(self) -> list[str]:
        """Return what goes before the shell of each rank."""
        without_cores = ["sh", "-c", 'ulimit -c 0; exec "$@"', "sh"]
        if not self._tool or not self._tool.wraps_the_program:
            return without_cores
        trial = self._trial
        if not shutil.which(self._tool, path=self._setup.variables().get("PATH")):
            raise Unavailable("it is not on the PATH")
        if trial.job or trial.own_launcher.endswith("srun") or trial.software.container:
            raise Unavailable("it cannot follow srun, or into a container; give the program's own command")
        if self._tool is Tool.OPENCL:
            return [*without_cores, self._tool, "--max-errors", "20"]
        log = f"--log-file={self._folder}/log-%p".replace("%", "%%", str(self._folder).count("%"))
        if self._tool is Tool.CUDA:
            return [*without_cores, self._tool, "--target-processes", "all", "--require-cuda-init", "no", log]
        leaks = ["--leak-check=full", "--show-leak-kinds=all"] if self._seeks_leaks else []
        return [*without_cores, self._tool, "-q", "--trace-children=yes", "--fullpath-after=", *leaks, log]

    def read(self, ran: Ran) -> End:
        """What a process did once we had begun to end it is its answer to our own signal."""
        (end, log, notes), setup, folder = ran, self._setup, self._trial.matrix.folder
        roots = [setup.folders.get(WORKING, folder), folder, Path(f"{setup.built.mirror}{folder}")]
        sources = Sources([*roots, *setup.folders.values()], notes.of(Note.READ))
        until = setup.preparation.supervisor.ending_at if end.ended else math.inf
        crashes = crashes_in(self._folder, setup.variables(), until)
        found = [*self._of_logs("\n".join([log, *dict(end.written).values()]), sources)]
        found += self._of_python(sources, until)
        for crash in crashes:
            who = "" if crash.rank is None else f"rank {crash.rank} "
            places = [(each.file, each.line) for each in crash.frames]
            found.append(sources.report("stack", who + (crash.overflow or "dies here"), places, Gravity.END))
        if end.ended:
            found += _where_they_wait(end.stacks, sources)
        by_place: dict[object, ToolReport] = {}
        for report in filter(None, found):
            by_place.setdefault((report.file, report.line, report.tool, report.gravity), report)
        stacks = end.stacks or tuple(grouped(crashes))
        return replace(end, reports=tuple(by_place.values())[:_MOST_REPORTS], stacks=stacks)

    def _of_logs(self, log: str, sources: Sources) -> Iterator[ToolReport | None]:
        texts = [without_labels(log)]
        for path in written_in(self._folder, "log"):
            with path.open(errors="replace") as file:
                texts.append(file.read(_MOST_READ))
        for each in (each for text in texts for each in reports_in(text)):
            places = [sources.with_line(each.source, *each.places[0])] if each.source else each.places
            report = sources.report(each.tool, each.message, places, each.gravity)
            if not report and each.library:
                report = ToolReport(each.tool, each.message, each.library, 0, gravity=each.gravity)
            yield report

    def _of_python(self, sources: Sources, until: float) -> Iterator[ToolReport | None]:
        for path in written_in(self._folder, "events"):
            events = map(json.loads, path.read_text().split("\n")[:-1])
            for _, tool, gravity, message, places in (each for each in events if each[0] < until):
                # An exception is first shown where it was raised, which may be in a library.
                yield sources.report(tool, message, places[:1], Gravity(gravity))
                yield sources.report(tool, message, places, Gravity(gravity))


def _where_they_wait(groups: Sequence[StackGroup], sources: Sources) -> Iterator[ToolReport | None]:
    """The fewest ranks come first."""
    for group in sorted(groups, key=lambda each: len(each.ranks)):
        frames = (re.search(r"\(([^()]+):(\d+)\)$", frame) for frame in group.frames)
        places = [(frame[1], int(frame[2])) for frame in frames if frame]
        verb = "wait" if len(group.ranks) > 1 else "waits"
        message = f"{name_ranks(group.ranks) or 'it'} {verb} in {group.where.partition(' (')[0]}"
        yield sources.report("stack", message, places, Gravity.END)
