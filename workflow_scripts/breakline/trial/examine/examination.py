"""What a run under a tool has that its trial has not, and what is read from it afterwards."""

import json
import os
import re
import shutil
import socket
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from breakline.model.records import End, StackGroup
from breakline.model.tools import Gravity, Tool, ToolReport
from breakline.study.trials import Trial, digest
from breakline.text import plain
from breakline.tools import ask
from breakline.trial.examine.crash_stacks import crashes_in, grouped
from breakline.trial.examine.readers import reports_in
from breakline.trial.examine.sources import Sources
from breakline.trial.prepare.software import Unavailable
from breakline.trial.watch.stacks import name_ranks

_HANDLER = Path(__file__).with_name("fatal_signals.c")
_MOST_REPORTS = 200
_MOST_READ = 4 * 2**20


def _handler(folder: Path, variables: Mapping[str, str]) -> Path | None:
    """Compiled once for each campaign. None without a compiler."""
    library = folder / f"libbreakline-{digest(_HANDLER.read_text())[:8]}.so"
    compiler = shutil.which("gcc", path=variables.get("PATH")) or shutil.which(
        "cc", path=variables.get("PATH")
    )
    if compiler and not library.exists():
        partial = library.with_suffix(f".{socket.gethostname()}.{os.getpid()}")
        options = ["-shared", "-fPIC", "-O1", "-o", str(partial), str(_HANDLER), "-ldl"]
        if not ask(compiler, *options, variables=variables).status:
            partial.replace(library)
    return library if library.exists() else None


def _before(variables: Mapping[str, str], name: str, value: str) -> dict[str, str]:
    return {name: ":".join(filter(None, (value, variables.get(name))))}


class Examination:
    def __init__(self, trial: Trial, folder: Path, lasting: Path) -> None:
        """The tools write to `folder`, which all nodes see. What serves later runs too goes in `lasting`."""
        self._trial, self._tool, self._folder, self._lasting = trial, trial.tool, folder, lasting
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
        elif self._tool is not Tool.CUDA:
            own |= {"PYTHONTRACEMALLOC": "1"} if self._seeks_leaks else {}
            if not self._trial.software.container and (library := _handler(self._lasting, variables)):
                # The loader takes a space in LD_PRELOAD for the end of a name.
                has_space = " " in str(library)
                own |= _before(variables, "LD_PRELOAD", library.name if has_space else str(library))
                own |= _before(variables, "LD_LIBRARY_PATH", str(library.parent)) if has_space else {}
        return {**variables, **own}

    def prefix(self, variables: Mapping[str, str]) -> list[str]:
        """What goes before the shell of each rank."""
        without_cores = ["sh", "-c", 'ulimit -c 0; exec "$@"', "sh"]
        if self._tool not in (Tool.VALGRIND, Tool.CUDA):
            return without_cores
        trial = self._trial
        if not shutil.which(self._tool, path=variables.get("PATH")):
            raise Unavailable("it is not on the PATH")
        if trial.job or trial.own_launcher.endswith("srun") or trial.software.container:
            raise Unavailable("it cannot follow srun, or into a container; give the program's own command")
        log = f"--log-file={self._folder}/log-%p".replace("%", "%%", str(self._folder).count("%"))
        if self._tool is Tool.CUDA:
            return [*without_cores, self._tool, "--target-processes", "all", "--require-cuda-init", "no", log]
        leaks = ["--leak-check=full", "--show-leak-kinds=all"] if self._seeks_leaks else []
        return [*without_cores, self._tool, "-q", "--trace-children=yes", "--fullpath-after=", *leaks, log]

    def read(self, end: End, log: str, roots: Sequence[Path], variables: Mapping[str, str]) -> End:
        sources, crashes = Sources(roots), crashes_in(self._folder, variables)
        found = [*self._of_logs(log, sources), *self._of_python(sources)]
        for crash in crashes:
            who = "" if crash.rank is None else f"rank {crash.rank} "
            found.append(sources.report("stack", f"{who}dies here", crash.places, Gravity.END))
        if end.ended:
            found += _where_they_wait(end.stacks, sources)
        by_place: dict[object, ToolReport] = {}
        for report in filter(None, found):
            by_place.setdefault((report.file, report.line, report.tool, report.gravity), report)
        stacks = end.stacks or tuple(grouped(crashes))
        return replace(end, reports=tuple(by_place.values())[:_MOST_REPORTS], stacks=stacks)

    def _of_logs(self, log: str, sources: Sources) -> Iterator[ToolReport | None]:
        texts = [plain(log)]
        for path in sorted(self._folder.glob("log-*"), key=lambda path: path.stat().st_mtime):
            with path.open(errors="replace") as file:
                texts.append(file.read(_MOST_READ))
        for each in (each for text in texts for each in reports_in(text)):
            yield sources.report(each.tool, each.message, each.places, each.gravity)

    def _of_python(self, sources: Sources) -> Iterator[ToolReport | None]:
        for path in sorted(self._folder.glob("events-*"), key=lambda path: path.stat().st_mtime):
            for tool, gravity, message, places in map(json.loads, path.read_text().split("\n")[:-1]):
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
