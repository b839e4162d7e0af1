"""Whether anything that a study's trials may depend on has changed since it was last looked at.

A change errs on the side of being seen, since it costs only a few trials. What trials write is no change.
"""

import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path

from breakline.files import read_json, write_text
from breakline.model.records import Stamp
from breakline.paths import STAMP
from breakline.schedulers.caller import caller_variables
from breakline.store.journal import working_times
from breakline.store.store import Store
from breakline.store.surroundings import NODES, own_logs, surroundings
from breakline.store.walking import MOST_FILES, Marks, mark_files, mark_folder, mark_tree
from breakline.study.inputs import code_digest, files_digest, is_source, locate
from breakline.study.schema import Config
from breakline.text import first_few
from breakline.trial.prepare.used_files import uses_in

_NEVER_READ = re.compile(
    r"(\.(log|out|err|[oe]\d+|pyc|sw[a-p]|ipynb|tar\.xz)|~)$|(^|/)(core(\.\d+)?|\.nfs\w+|\.\w+_history|\.viminfo)$"
    r"|^(breakline\.yaml|study\.schema\.json)$"
)
_BUILT_WITH = re.compile(r"\.(so(\.[\d.]+)?|a|mod|inc|mk|cmake)$|^Makefile$")
_NO_DATA = re.compile(r"\.(o|d|a|so|mod|pyc)$|(^|/)(core(\.\d+)?$|CMakeFiles/|slurm-\d+\.out$)")
_IN_A_CACHE = re.compile(r"cache|/torchinductor|/tmp[^/]+/|/__autograph")
_MOST_IN_A_TREE = 20_000  # for one outside the study's folder
_MOST_READ, _LARGEST_READ = 1000, 4 * 2**20
_UNKNOWN = "Breakline, or its record of what the trials depend on,"


@dataclass
class _State:
    """Files within the study's folder go by their names in it."""

    at: int = 0  # nanoseconds
    marks: Marks = field(default_factory=dict)
    contents: dict[str, list[str]] = field(default_factory=dict)  # digests: with its comments, and without
    surroundings: dict[str, str] = field(default_factory=dict)
    used: list[str] = field(default_factory=list)  # lines as trial/prepare/used_files.py writes them
    written: list[str] = field(default_factory=list)  # by trials
    suspected: list[str] = field(default_factory=list)  # changed while trials ran; by them, or by a person
    logs: list[str] = field(default_factory=list)  # our own


class Survey:
    def __init__(self, store: Store, config: Config, *, is_here: bool, is_after_trials: bool) -> None:
        """`is_here` if trials run on this machine; `is_after_trials` if the last survey was of this run."""
        assert store.folder
        self._store, self._config, self._is_after_trials = store, config, is_after_trials
        self._folder, self._file = f"{store.matrix.folder}/", store.folder / STAMP / "survey.json"
        self._before, self._now = _State(), _State(time.time_ns())
        with suppress(FileNotFoundError, ValueError, TypeError):
            self._before = _State(**read_json(self._file))
        self._lists = list(self._file.parent.glob("used-*"))
        listed = (line for path in self._lists for line in os.fsdecode(path.read_bytes()).splitlines())
        self._now.used = sorted({*self._before.used, *listed})
        self._now.marks = {self._name(path): mark for path, mark in self._mark_all().items()}
        self._now.surroundings = surroundings(
            store.matrix, config, store.fingerprints.values(), is_here=is_here
        )
        self._now.logs = [
            name for name in {*self._before.logs, *map(self._name, own_logs())} if name in self._now.marks
        ]
        self._written, self._suspected = set(self._before.written), set[str]()
        self._outputs = self._used_as("output") | self._used_as("appended")
        self._changed = list(self._changed_files()) if self._before.at else []
        if is_after_trials:
            self._leave_others_files_to_the_next_run()

    def _leave_others_files_to_the_next_run(self) -> None:
        """Where something else keeps writing in the folder, no recheck would ever be the last."""
        used = {self._name(line.partition(" ")[2]) for line in self._now.used}
        unused = [name for name in self._changed if not (name in used or _may_be_built_with(Path(name).name))]
        last_work = max((ended for _, ended in self._working_times), default=0)
        if not any(self._changed_at(name) > last_work for name in unused):
            return
        for name in unused:
            self._changed.remove(name)
            self._suspected.discard(name)
            self._now.marks.pop(name, None)
            self._now.contents.pop(name, None)
            if name in self._before.marks:
                self._now.marks[name] = self._before.marks[name]
                self._now.contents[name] = self._before.contents.get(name, [])

    def _name(self, path: str) -> str:
        return path.removeprefix(self._folder)

    def _path(self, name: str) -> Path:
        return Path(self._folder, name)

    def _mark_all(self) -> Marks:
        config, top = self._config, self._folder.rstrip("/") or "/"
        ours = {config.results, config.environments, config.scratch or ""}
        marks, self.is_whole = mark_tree(top, ours, lambda _: True, MOST_FILES)
        of_caller = (
            f"{use} {os.path.normpath(self._path(path))}" for use, path in uses_in(caller_variables())
        )
        uses = {line.partition(" ")[::2] for line in (*self._now.used, *of_caller, "file /etc/ld.so.cache")}
        for use, path in uses:
            if use == "folder":
                marks |= mark_folder(path)
            elif use == "tree" and not f"{path}/".startswith(self._folder):
                marks |= mark_tree(path, ours, _may_be_built_with, _MOST_IN_A_TREE)[0]
        return marks | mark_files(path for use, path in uses if use in ("code", "read", "file"))

    @cached_property
    def _code(self) -> set[str]:
        """What trials ran, and any program or library of the user's own that they loaded."""
        uses = ((use, self._name(path)) for use, _, path in (line.partition(" ") for line in self._now.used))
        return {
            name for use, name in uses if use == "code" or (use == "file" and re.match(r"[^/].*\.so\b", name))
        }

    def _used_as(self, wanted: str) -> set[str]:
        uses = (line.partition(" ") for line in self._now.used)
        return {self._name(path) for use, _, path in uses if use == wanted}

    @cached_property
    def _read(self) -> set[str]:
        return self._used_as("read")

    @cached_property
    def _named(self) -> set[str]:
        """Each trial that names one of these has recorded its content, and whether it changed meanwhile."""
        matrix = self._store.matrix
        return {
            self._name(os.path.normpath(locate(matrix.folder, name)))
            for name in (*matrix.files, *matrix.data)
        }

    @cached_property
    def _working_times(self) -> list[tuple[int, int]]:
        return list(working_times(Path(self._config.results)))

    @cached_property
    def _study_files(self) -> set[str]:
        studies = {path.parent.name for path in Path(self._config.results).glob("*/*/study.json")}
        return {
            f"{name}.{ending}"
            for name in (*studies, self._store.matrix.name)
            for ending in ("yaml", "yml", "json")
        }

    def _changed_at(self, name: str) -> int:
        """No copy or move keeps this time."""
        try:
            return self._path(name).stat().st_ctime_ns
        except OSError:
            return 0

    def _is_of_a_job(self, name: str) -> bool:
        moment = self._changed_at(name)
        return any(began <= moment <= ended for began, ended in self._working_times)

    def _contents(self, name: str) -> list[str]:
        """Empty for a large file."""
        if name not in self._now.contents and self._now.marks[name][0] <= _LARGEST_READ:
            with suppress(OSError):
                path = self._path(name)
                self._now.contents[name] = [files_digest([path]), code_digest(path)]
        return self._now.contents.get(name, [])

    def _is_never_read(self, name: str) -> bool:
        if name in self._now.logs or name in self._before.logs or name in self._study_files:
            return True
        is_log = _NEVER_READ.search(name) and name not in self._read
        return bool(is_log) and not os.access(self._path(name), os.X_OK)  # a.out

    def _changed_files(self) -> Iterator[str]:
        before, now = self._before, self._now
        for name in sorted(before.marks.keys() - now.marks.keys()):
            if name not in self._written and not self._is_never_read(name):
                yield name
        for name, mark in now.marks.items():
            if (old := before.marks.get(name)) and tuple(old) == mark:
                if name in before.contents:
                    now.contents[name] = before.contents[name]
            elif not self._is_never_read(name) and self._is_change(name, old):
                yield name

    def _is_change(self, name: str, old: tuple[int, int] | None) -> bool:
        before = self._before
        is_off_the_walk = name.startswith("/") or name in self._read
        if not old and is_off_the_walk and self._changed_at(name) < before.at:
            return False  # it was there, but no trial had been seen to use it
        if name in before.contents and self._contents(name)[:1] == before.contents[name][:1]:
            return False
        if not self._is_of_a_job(name):
            return not (name in self._written and self._now.marks[name][0] == 0)  # someone cleared up
        # Code that is new to us may have been there all along, unless it is in a cache.
        may_be_old = name.startswith("/") and name in self._code and not _IN_A_CACHE.search(name)
        is_made = not (old and old[0]) and not may_be_old
        if (
            is_made
            or name in self._written
            or name in before.suspected
            or name in self._named
            or name in self._outputs
        ):
            self._written.add(name)
            return False
        # If it changes again during the rechecks that follow, then the trials write it.
        self._suspected.add(name)
        return True

    def _is_other_code(self, name: str) -> bool:
        before = self._before
        if name not in self._code or name not in before.marks or name in self._named | self._written:
            return False
        if name not in self._now.marks:
            return False  # it may only have moved
        if name in self._suspected and not self._did_a_trial_follow(name):
            return False  # each trial may write it anew
        was, now = before.contents.get(name), self._contents(name)
        return was[1] != now[1] if was and now else before.marks[name][0] != self._now.marks[name][0]

    def _did_a_trial_follow(self, name: str) -> bool:
        return any(each.start.started > self._changed_at(name) / 1e9 for each in self._store.trials())

    def just_written(self) -> list[str]:
        """What jobs have left in the study's folder since the last survey, but for logs and programs."""
        apart = {*self._now.logs, *self._study_files, *self._used_as("appended")}
        found = []
        for name, mark in self._now.marks.items():
            if name.startswith("/") or name in apart or tuple(self._before.marks.get(name, ())) == mark:
                continue
            is_data = not _NO_DATA.search(name) and not os.access(self._path(name), os.X_OK)
            if is_data and self._is_of_a_job(name):
                found.append(name)
        return sorted(found)

    def stamp(self) -> Stamp | None:
        """None if nothing has changed, or there is no trial that it could put in doubt."""
        before, now = self._before.surroundings, self._now.surroundings
        others = [
            name
            for name in sorted(before.keys() | now.keys())
            if before.get(name) != now.get(name) and (not name.startswith(NODES) or name in before)
        ]
        code = list(filter(self._is_other_code, self._changed))
        changes = code or [*sorted(self._changed, key=lambda name: name.startswith("/")), *others]
        # A path may name its user, and these words go into reports.
        names = (
            [Path(name).name if name.startswith("/") else name for name in changes]
            if self._before.at
            else [_UNKNOWN]
        )
        if not names or not self._store.record_count:
            return None
        since = min((self._changed_at(name) / 1e9 for name in self._suspected), default=None)
        return Stamp(os.urandom(3).hex(), time.time(), first_few(names), bool(code), since)

    def save(self) -> None:
        now = self._now
        if not self._before.at:
            # Another study in this folder may have run the same program.
            plain = (name for name in now.marks if not name.startswith("/") and not is_source(name))
            self._written.update(filter(self._is_of_a_job, islice(plain, _MOST_READ)))
        # So that a file that is saved again, unchanged, is no change.
        own = (name for name in now.marks if not name.startswith("/") and name not in self._written)
        for name in {*self._code, "/etc/ld.so.cache", *islice(own, _MOST_READ)} & now.marks.keys():
            self._contents(name)
        now.written = sorted(self._written & now.marks.keys())
        now.suspected = sorted(
            self._suspected if self._is_after_trials else {*self._suspected, *self._before.suspected}
        )
        write_text(self._file, json.dumps(vars(now)))
        for path in self._lists:
            path.unlink(missing_ok=True)


def _may_be_built_with(name: str) -> bool:
    return is_source(name) or bool(_BUILT_WITH.search(name))
