"""Finds conda environments, and creates them on the machine that plans, since nodes may be offline."""

import hashlib
import json
import os
import shutil
import sys
from pathlib import Path

from breakline.locks import locked
from breakline.model.outcomes import Outcome
from breakline.study.inputs import locate
from breakline.text import last_line
from breakline.tools import ask
from breakline.trial.prepare.installing import made_once, step
from breakline.trial.prepare.software import Unavailable

_TOOLS = ("micromamba", "mamba", "conda")


def _tool(entry: str) -> str:
    found = next(filter(None, map(shutil.which, _TOOLS)), None) or os.environ.get("CONDA_EXE")
    if not found:
        raise Unavailable(f"needs micromamba, mamba or conda for the environment {Path(entry).name}")
    return found


def _listing(entry: str, *words: str) -> str:
    if (reply := ask(_tool(entry), *words, "--json")).status:
        raise Unavailable(
            f"cannot look for the environment {entry}: {last_line(reply.complaint)}", Outcome.INFRASTRUCTURE
        )
    return reply.text


def provide(entry: str, folder: Path, store: Path) -> Path:
    """The prefix of the environment that a file, a folder or a name stands for."""
    path = locate(folder, entry)
    if (path / "bin").is_dir():
        return path.resolve()
    if path.is_file():
        return _create(path, store)
    if "/" in entry or path.suffix in (".yaml", ".yml"):
        raise Unavailable(f"needs the conda environment {entry}, which does not exist")
    if entry == "base":
        # Its folder has another name, and each tool has its own word for it.
        about = json.loads(_listing(entry, "info"))
        base = about.get("root_prefix") or about.get("base environment", "").split("  (")[0]
        if base and Path(base, "bin").is_dir():
            return Path(base)
    for prefix in map(Path, json.loads(_listing(entry, "env", "list")).get("envs", [])):
        if prefix.name == entry:
            return prefix
    raise Unavailable(f"needs a conda environment named {entry}")


def _create(file: Path, store: Path) -> Path:
    def create(prefix: Path) -> None:
        tool = _tool(file.name)
        print(f"Creating the environment {file.name} (once)", file=sys.stderr)
        verb = ["create", "--yes"] if Path(tool).name == "micromamba" else ["env", "create"]
        # The tools write a temporary file beside the one that they read, which may be read-only.
        copy = shutil.copy(file, store / f"{prefix.name}.yaml")
        variables = os.environ | {"CONDA_ALWAYS_YES": "true", "MAMBA_ALWAYS_YES": "true"}
        with locked(store, ".lock"):  # All environments share the tool's cache.
            step(tool, *verb, "--prefix", prefix, "--file", copy, variables=variables)

    prefix = store / f"{file.stem}-{hashlib.sha256(file.read_bytes()).hexdigest()[:10]}"
    return made_once(prefix, create, f"create {file.name}")
