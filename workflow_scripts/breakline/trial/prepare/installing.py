"""Runs pip for a row's Python, into folders that are made once and kept."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from breakline.locks import locked
from breakline.model.outcomes import Outcome
from breakline.study.trials import digest
from breakline.text import last_line
from breakline.trial.prepare.software import Unavailable

_INSTALL_SECONDS = 3600


class Installer:
    def __init__(
        self, python: str, variables: Mapping[str, str], folder: Path, store: Path, on_failure: Outcome
    ) -> None:
        """Commands run in `folder`, and what they make is kept in `store`."""
        self.python, self._variables, self._folder, self._store = python, variables, folder, store
        self._on_failure = on_failure
        self._log = Path(os.devnull)

    def succeeds(self, *command: str) -> bool:
        with self._log.open("a") as output:
            try:
                return not subprocess.call(
                    command,
                    cwd=self._folder,
                    env=self._variables,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    timeout=_INSTALL_SECONDS,
                )
            except subprocess.TimeoutExpired:
                return False

    def pip(self, python: str, *arguments: str) -> bool:
        """Ours may be too new for the row's Python."""
        for owner in (python, self.python):
            if not subprocess.run(
                [owner, "-c", "import pip"], env=self._variables, capture_output=True
            ).returncode:
                target = [] if owner == python else ["--python", python]
                return self.succeeds(owner, "-m", "pip", *target, *arguments)
        return self.succeeds(sys.executable, "-m", "pip", "--python", python, *arguments)

    def once(self, kind: str, requirements: Sequence[str], news: str, make: Callable[[Path], bool]) -> Path:
        """The folder that `make` fills. Raises Unavailable if that fails."""
        label = re.sub(r"[^\w.]+", "-", "".join(requirements[:1]).partition(" @ ")[0])[:40]
        is_relative = any(re.match(r"[./~]", each) for each in requirements)
        content = [
            self.python,
            os.path.realpath(self.python),
            requirements,
            str(self._folder) if is_relative else "",
        ]
        prefix = self._store / f"{kind}-{label}-{digest(content)[:10]}"
        ready, log = prefix / ".ready", self._store / f"{prefix.name}.log"
        if ready.exists():
            return prefix
        self._store.mkdir(parents=True, exist_ok=True)
        with locked(self._store, f".{prefix.name}"):
            if ready.exists():
                return prefix
            if news:
                print(news, file=sys.stderr)
            shutil.rmtree(prefix, ignore_errors=True)
            log.write_text("")
            self._log = log
            if not make(prefix):
                reason = last_line(log.read_text(errors="replace"))
                named = " ".join(requirements) if len(requirements) < 6 else f"{len(requirements)} packages"
                raise Unavailable(f"cannot install {named}: {reason} (see {log})", self._on_failure)
            ready.touch()
        return prefix
