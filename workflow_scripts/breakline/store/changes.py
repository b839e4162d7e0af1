"""Finds what has changed since a study's stored trials ran: files, variables, limits or the machine."""

import json
import math
import os
import re
import resource
import time
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from breakline.files import read_json, write_text
from breakline.model.outcomes import Outcome
from breakline.model.records import Node, Outdated, Stamp, Start
from breakline.paths import STAMP
from breakline.schedulers.caller import caller_variables
from breakline.store.old_formats import changed_inputs
from breakline.store.store import Store
from breakline.store.used import has_content, read_uses
from breakline.study.config import Config
from breakline.study.inputs import is_source
from breakline.study.listings import OF_A_LOGIN, OF_OUR_OWN
from breakline.study.matrix import Matrix
from breakline.study.trials import digest
from breakline.text import first_few
from breakline.trial.files.uses import INSTALLED, READ, UNKNOWN, WRITTEN, Use, path_of, state_of
from breakline.trial.prepare import fingerprint
from breakline.trial.watch import procfs

NODES = "the driver or system of nodes with"
_LIMITS = [name for name in dir(resource) if name.startswith("RLIMIT_") and name != "RLIMIT_OFILE"]
_OF_SLURM = ("partition", "gpu_partition", "constraint", "gpu_type", "mpi", "extra", "srun_extra")
_SETTINGS = ("bundled_tools", "launcher", *(f"slurm_{name}" for name in _OF_SLURM))
_UNKNOWN = "Breakline, or its record of what the trials depend on,"
_MOST_OF_A_PROGRAM = 2000
_MOST_RESTARTS = 3  # A run ends, though new files change in every round.


def _variables(matrix: Matrix) -> Iterator[tuple[str, str]]:
    """Yield them as short digests, since any may be a secret."""
    for name, value in caller_variables().items():
        if name not in OF_A_LOGIN and not name.startswith(OF_OUR_OWN) and name not in matrix.study.env:
            # A shell within a shell adds the same folders again.
            parts = list(dict.fromkeys(value.split(os.pathsep))) if "PATH" in name else value
            function = re.fullmatch(r"BASH_FUNC_(.*?)[%()]*", name)
            yield f"the shell function {function[1]}" if function else f"${name}", digest([name, parts])[:8]


def _system(node: Node) -> str:
    return f"{node.driver} {node.cuda} {node.kernel} {node.libc}"


def _surroundings(store: Store, config: Config, *, is_here: bool) -> dict[str, str]:
    """Return each by its words. Nodes other than this one are known only from the trials that ran there."""
    matrix = store.matrix
    found = dict(_variables(matrix))
    found |= {f"the setting {name}": str(getattr(config, name)) for name in _SETTINGS}
    bundled = [each.bundled_tools for each in matrix.study.layers if each.bundled_tools]
    found["the study's bundled_tools"] = str(bundled)
    found |= {f"the limit {name}": str(resource.getrlimit(vars(resource)[name])) for name in _LIMITS}
    found["the study's folder"] = digest(str(matrix.folder))
    if is_here:
        found["the number of usable cores"] = str(len(os.sched_getaffinity(0)))
        node = fingerprint.node()
        return found | {"this machine's driver or system": f"{node.cpu} {node.gpu} {_system(node)}"}
    systems = defaultdict[str, set[str]](set)
    for node in (node for each in store.fingerprints.values() for node in each.nodes):
        systems[f"{NODES} {node.gpu or node.cpu}"].add(_system(node))
    return found | {kind: digest(sorted(seen)) for kind, seen in systems.items()}


def _own_logs() -> Iterator[str]:
    """Yield the files that the run's output goes to, also through such as `tee`."""
    open_files: dict[int, list[str]] = {}
    for pid in procfs.pids():
        with suppress(OSError):
            if os.getsid(pid) == os.getsid(0):
                open_files[pid] = [procfs.link(pid, f"fd/{name}") for name in procfs.entries(pid, "fd")]
    ours, pid = set[str](), os.getpid()
    while pid in open_files and (stat := procfs.stat(pid)):
        ours.update(procfs.link(pid, f"fd/{stream}") for stream in (1, 2))
        pid = stat.parent
    pipes = {name for name in ours if name.startswith("pipe:")}
    readers = (pid for pid in open_files if procfs.link(pid, "fd/0") in pipes)
    yield from ours.union(*(open_files[pid] for pid in readers))


def _last_touched(path: str) -> float:
    """Return when the file or a folder above it last changed. The topmost, such as /tmp, always do."""
    times = [0.0]
    for each in (Path(path), *Path(path).parents[:-2]):
        with suppress(OSError):
            times.append(os.lstat(each).st_ctime)
    return max(times)


def _is_minor(use: Use, now: str) -> bool:
    """Tell whether a recheck is enough, since the change may well mean nothing to the program."""
    in_home = use.name.startswith(f"{Path.home()}/.")
    if use.how != READ or use.name.startswith("/etc/"):
        return True
    if in_home and not (is_source(use.name) or INSTALLED.search(use.name) or use.state.endswith("runs")):
        return True
    return is_source(use.name) and " " in now and now.split()[1:] == use.state.split()[1:]


def _shown(names: Collection[str]) -> list[str]:
    """Shorten the names, since a path may name its user and these words go into reports."""
    in_order = sorted(names, key=lambda name: (name.startswith("/"), name))
    short = (Path(name).name if name.startswith("/") else name or "the folder" for name in in_order)
    return list(dict.fromkeys(short))


class Changes:
    def __init__(self, store: Store, config: Config, *, is_here: bool, run: str = "") -> None:
        """`is_here` says that trials run on this machine. A file sets trials aside only once in a `run`."""
        assert store.folder
        self._store, self._run, self._file = store, run, store.folder / STAMP / "surroundings.json"
        self._surroundings = _surroundings(store, config, is_here=is_here)
        self._outdated, self._edited, self._restless = set[str](), set[str](), set[str]()
        self.program: dict[str, str] = {}  # This has the digests of the user's own files that trials read.
        self._logs, self._state_of = set(_own_logs()), cache(state_of)
        self._earlier = [each for each in store.stamps.outdatings if run and each.run == run]
        starts = {name: each.start for name, each in store.every.items()}
        every = list(read_uses(store.folder))
        written = {use.name for _, uses in every for use in uses if use.how == WRITTEN}
        for ids, uses in every:
            listed = [starts.pop(each) for each in ids if each in starts]
            # A fault is run again whatever has changed.
            if own := [each for each in listed if store.every[each.id].outcome is not Outcome.INFRASTRUCTURE]:
                self._compare(own, [use for use in uses if use.name not in written])
        self._edited.update(changed_inputs(store.matrix) if store.old_trials else ())
        # Trials of an earlier format or from an archive have no list, so any edit may concern them.
        if self._edited:
            self._outdated.update(starts)
        elif store.old_trials:
            self.program = store.matrix.program | self.program

    def _compare(self, trials: list[Start], uses: list[Use]) -> None:
        folder, edited, minor = self._store.matrix.folder, set[str](), dict[str, str]()
        # A compute node may have another file under the same name, so only a later change counts.
        since = trials[0].started if trials[0].slurm_job else -math.inf
        earlier = [each for each in self._earlier if each.at < trials[0].started]
        for use in uses:
            path = path_of(folder, use.name)
            now = self._state_of(use.how, path)
            was_temporary = use.state == UNKNOWN and not now and use.name.startswith("/")
            if now == use.state or was_temporary or path in self._logs:
                continue
            if use.name.startswith("/") and _last_touched(path) < since:
                continue
            if _is_minor(use, now):
                minor[f"{use.how} {use.name}"] = now
            elif len(earlier) >= _MOST_RESTARTS or any(use.name in each.files for each in earlier):
                self._restless.add(use.name)
            else:
                edited.add(use.name)
        if edited:
            self._edited |= edited
            self._outdated.update(each.id for each in trials)
            return
        # A comment means nothing to the program, but it moves the lines that a tool has named.
        if any(name.startswith(READ) and is_source(name) for name in minor):
            self._outdated.update(each.id for each in trials if each.tool)
        self._surroundings |= {f"/{name}": state for name, state in minor.items()}
        for use in filter(has_content, uses):
            if not use.name.startswith("/") and not INSTALLED.search(use.name):
                self.program[use.name] = self._state_of(READ, path_of(folder, use.name)).partition(" ")[0]
        self.program = dict(sorted(self.program.items())[:_MOST_OF_A_PROGRAM])

    def outdated(self) -> Outdated | None:
        """Return the trials whose files have changed, unless the journals already say the same."""
        last, restless = self._store.stamps.outdated, first_few(_shown(self._restless))
        if (set(last.trials), last.restless) == (self._outdated, restless):
            return None
        trials, files = tuple(sorted(self._outdated)), tuple(sorted(self._edited))
        return Outdated(time.time(), self._run, trials, files, first_few(_shown(self._edited)), restless)

    def stamp(self) -> Stamp | None:
        """Return a stamp if anything else has changed, so that the trials need a recheck."""
        if not self._store.record_count:
            return None
        try:
            before = read_json(self._file)
        except (FileNotFoundError, ValueError):
            return Stamp(os.urandom(3).hex(), time.time(), _UNKNOWN)
        now = self._surroundings
        differing = sorted(name for name in before.keys() | now.keys() if before.get(name) != now.get(name))
        files = [name.partition(" ")[2] for name in differing if name.startswith("/") and name in now]
        news = [name for name in differing if name in before or not name.startswith(NODES)]
        names = [*_shown(files), *(name for name in news if not name.startswith("/"))]
        return Stamp(os.urandom(3).hex(), time.time(), first_few(names)) if names else None

    def save(self) -> None:
        write_text(self._file, json.dumps(self._surroundings))
