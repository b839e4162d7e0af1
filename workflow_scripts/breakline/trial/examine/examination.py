"""What a run under a tool has that its trial has not, and what is read from it afterwards."""

import json
import math
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from breakline.model.records import End, StackGroup
from breakline.model.tools import Gravity, Tool, ToolReport
from breakline.study.trials import Trial
from breakline.trial.examine.crash_stacks import crashes_in, grouped, written_in
from breakline.trial.examine.readers import reports_in
from breakline.trial.examine.sources import Sources
from breakline.trial.judge.printed import without_labels
from breakline.trial.observer.library import compiled, preloading
from breakline.trial.prepare.software import Unavailable
from breakline.trial.watch.stacks import name_ranks

_MOST_REPORTS = 200
_MOST_READ = 4 * 2**20


class Examination:
    def __init__(self, trial: Trial, folder: Path, results: Path) -> None:
        """The tools write to `folder`, which all nodes see. `results` holds all campaigns."""
        self._trial, self._tool, self._folder, self._results = trial, trial.tool, folder, results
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

    def prefix(self, variables: Mapping[str, str]) -> list[str]:
        """What goes before the shell of each rank."""
        without_cores = ["sh", "-c", 'ulimit -c 0; exec "$@"', "sh"]
        if not self._tool or not self._tool.wraps_the_program:
            return without_cores
        trial = self._trial
        if not shutil.which(self._tool, path=variables.get("PATH")):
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

    def read(
        self, end: End, log: str, sources: Sources, variables: Mapping[str, str], ending_at: float
    ) -> End:
        """What a process did after `ending_at` is its answer to our own signal."""
        until = ending_at if end.ended else math.inf
        crashes = crashes_in(self._folder, variables, until)
        found = [*self._of_logs("\n".join([log, *dict(end.written).values()]), sources)]
        found += self._of_python(sources, until)
        for crash in crashes:
            who = "" if crash.rank is None else f"rank {crash.rank} "
            found.append(
                sources.report("stack", f"{who}{crash.overflow or 'dies here'}", crash.places, Gravity.END)
            )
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
