"""Runs a study's builds, and keeps those that write to one place apart."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path

from breakline.locks import locked
from breakline.model.outcomes import Outcome
from breakline.study.builds import (
    build_line,
    builds_differ,
    runs_from_a_common_place,
    writes_in_a_common_place,
)
from breakline.study.trials import Trial, digest
from breakline.text import last_line
from breakline.trial.examine.rebuilding import USED
from breakline.trial.prepare.preparation import Preparation, stand_ins_of
from breakline.trial.prepare.software import Unavailable

_BUILD_SECONDS = 3600
_COMMON = "common"  # the lock of builds that write to the same place, and of their trials
# Names the last of those, and its job. Another job's is not trusted: the user may have built since.
_LATEST = "latest"
# What fails a build, and is no fault of its sources.
_MAY_PASS = re.compile(
    r"no result within|No space left|quota exceeded|Stale (NFS )?file handle|Input/output error"
    r"|Killed|signal 9|out of memory|Cannot allocate memory|memory exhausted|temporarily unavailable"
    r"|licen[sc]e.*(fail|expired|unavailable|server)|(no|not|unable)\b.*\blicen[sc]e\b|FLEX(lm|net)"
    r"|Could not resolve|name resolution|timed out|Connection (refused|reset)|Network is unreachable"
    r"|download.*fail|fail.*download",
    re.IGNORECASE,
)


def _varies_its_build(trial: Trial) -> bool:
    """Then a mix of suspects that does not build is gone round."""
    return bool(trial.matrix.suspects) and not trial.matrix.fewest_places


def _require_built(trial: Trial, folder: Path) -> None:
    if folder.with_suffix(".done").exists():
        return
    log = folder.with_suffix(".log")
    reason = last_line(log.read_text()) or "it printed nothing"
    is_of_version = bool(trial.commit or trial.matrix.histories or _varies_its_build(trial))
    raise Unavailable(
        f"the build failed: {reason} (see builds/{log.name})",
        Outcome.SKIPPED if is_of_version else Outcome.INFRASTRUCTURE,
        is_lasting=is_of_version and folder.with_suffix(".broken").exists(),
    )


class Builds:
    def __init__(self, preparation: Preparation, results: Path, stamp: str) -> None:
        """Under a new `stamp` all is built anew, since a header or the compiler may have changed."""
        self._preparation, self._results, self._stamp = preparation, results, stamp
        self._own_mark = os.urandom(8).hex()

    def build(self, trial: Trial, data: Mapping[str, str]) -> Path:
        """Built on the node that runs it, and once for the campaign however many jobs need it."""

        is_again = bool(trial.tool and trial.tool.builds_again)

        def make() -> Path:
            read = [data[name] for name in trial.data_names(of_build=True) if name in data]
            read += [self._stamp] * bool(self._stamp)
            folder = self._results / "builds" / (digest([trial.build_key, read]) if read else trial.build_key)
            folder.parent.mkdir(exist_ok=True)
            done, broken = folder.with_suffix(".done"), folder.with_suffix(".broken")
            with locked(folder.parent, folder.name):
                # That others were built shows that the fault is this commit's, and not the machine's.
                is_broken = trial.commit and broken.exists() and any(folder.parent.glob("*.done"))
                if not done.exists() and not is_broken:
                    with locked(folder.parent, _COMMON) if self._is_in_the_way(trial) else nullcontext():
                        self._run_build(trial, folder)
            if done.exists() and is_again and not (stand_ins_of(folder) / USED).exists():
                raise Unavailable("the build calls no compiler by a name on the PATH, or by $CC, $CXX or $FC")
            _require_built(trial, folder)
            return folder

        return self._preparation.once(trial.build_key, make)

    @contextmanager
    def kept_in_place(self, trial: Trial, folder: Path) -> Iterator[None]:
        """Builds again if another build has replaced the trial's program, and lets none do so meanwhile."""
        if not (self._is_in_the_way(trial) and runs_from_a_common_place(trial)):
            yield
            return
        with locked(folder.parent, _COMMON):
            latest = folder.with_name(_LATEST)
            if not latest.exists() or latest.read_text() != f"{folder.name} {self._own_mark}":
                self._run_build(trial, folder)
                _require_built(trial, folder)
            yield

    def _is_in_the_way(self, trial: Trial) -> bool:
        """Whether its build writes where the study's other builds do."""
        return writes_in_a_common_place(trial) and self._preparation.once(
            "builds differ", lambda: builds_differ(trial.matrix)
        )

    def _run_build(self, trial: Trial, folder: Path) -> None:
        done, broken, log = (folder.with_suffix(suffix) for suffix in (".done", ".broken", ".log"))
        latest, is_in_the_way = folder.with_name(_LATEST), self._is_in_the_way(trial)
        for mark in (done, broken, latest) if is_in_the_way else (done, broken):
            mark.unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        folders = self._preparation.sources(trial) | {"build": folder}
        line = trial.shell(build_line(trial), folders)
        status, text = self._preparation.run_line(trial, line, folders, _BUILD_SECONDS)
        log.write_text(text)
        if not status:
            done.touch()
            if is_in_the_way:
                latest.write_text(f"{folder.name} {self._own_mark}")
        elif 0 < status <= 128 and not _MAY_PASS.search(text):
            broken.touch()
