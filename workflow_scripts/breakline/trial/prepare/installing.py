"""Makes conda environments, pip's installations and commits' trees, once however many jobs need them."""

import hashlib
import json
import os
import re
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from breakline.errors import Unavailable
from breakline.locks import locked
from breakline.model.outcomes import Outcome
from breakline.study.inputs import locate
from breakline.study.trials import Trial, digest
from breakline.text import last_line
from breakline.tools import NoAnswer, ask, python_in

_SECONDS = 4 * 3600
_TOOLS = ("micromamba", "mamba", "conda")
_APART = ("--no-deps", "--ignore-installed", "--no-warn-script-location", "--prefix")
# Run by the row's Python. A venv alone would not see the packages of a venv that it was made from.
_LAYER = """
import glob, site, sys, venv
venv.create(sys.argv[1], symlinks=True)
with open(glob.glob(sys.argv[1] + "/lib/*/site-packages")[0] + "/beneath.pth", "w") as file:
    for folder in site.getsitepackages() + ([site.getusersitepackages()] if site.ENABLE_USER_SITE else []):
        file.write("import site; site.addsitedir(%r)\\n" % folder)
"""
_CARRIED = r"^(remote\..*\.(url|promisor|partialclonefilter)|extensions\.partialclone|submodule\..*\.url)$"
_OF_A_HOOK = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")  # They would point git at the user's own tree.


class StepFailed(Exception):
    """It holds what the step printed."""


def step(*command: str | Path, variables: Mapping[str, str], folder: Path | None = None) -> str:
    reply = ask(*command, variables=variables, folder=folder, seconds=_SECONDS)
    if reply.status:
        raise StepFailed(f"{reply.text}\n{reply.complaint}")
    return reply.text


def made_once(
    folder: Path,
    make: Callable[[Path], object],
    task: str,
    on_failure: Outcome = Outcome.INFRASTRUCTURE,
    ready: Path | None = None,
) -> Path:
    """Return the folder that `make` fills. The `task` is such as "install numpy"."""
    ready, log = ready or folder / ".ready", folder.with_name(f"{folder.name}.log")
    if ready.exists():
        return folder
    with locked(folder.parent, f".{folder.name}"):
        if not ready.exists():
            shutil.rmtree(folder, ignore_errors=True)
            try:
                make(folder)
            except (StepFailed, NoAnswer) as failure:
                log.write_text(str(failure))
                outcome = on_failure if isinstance(failure, StepFailed) else Outcome.INFRASTRUCTURE
                raise Unavailable(f"cannot {task}: {last_line(str(failure))} (see {log})", outcome) from None
            ready.touch()
    return folder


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


def conda_environment(entry: str, folder: Path, store: Path) -> Path:
    """Return the prefix of the environment that a file, a folder or a name stands for."""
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


def _link_into(part: Path, mix: Path) -> None:
    """A console script must start the mix's own Python."""

    def link(source: str, target: str) -> None:
        if Path(target).exists() or Path(source).name == ".ready":
            return
        if Path(source).parent.name == "bin" and (script := Path(source).read_bytes()).startswith(b"#!"):
            first_line, _, rest = script.partition(b"\n")
            if b"python" in first_line:
                Path(target).write_bytes(b"#!/usr/bin/env python\n" + rest)
                Path(target).chmod(0o755)
                return
        try:
            os.link(source, target)
        except OSError:  # some parallel file systems link only within a folder
            shutil.copy2(source, target)

    shutil.copytree(part, mix, copy_function=link, dirs_exist_ok=True)


class Installer:
    def __init__(self, trial: Trial, variables: Mapping[str, str], store: Path) -> None:
        self._software, self._folder, self._store = trial.software, trial.matrix.folder, store
        if not (python := python_in(variables)):
            raise Unavailable(f"needs a python to install {' '.join(self._software.pip)} for")
        self._python, self._variables = python, variables
        self._run = partial(step, variables=variables, folder=self._folder)
        # One release that does not install is skipped. What is the same for all rows should have worked.
        self._is_for_all = self._software.pip == tuple(trial.settings.pip)

    def install(self) -> Path:
        """Return a layer above the row's Python, or for `suspects` a Python with exactly these packages."""
        if self._software.unchanged_pip is None:
            return self._once("pip", self._software.pip, self._make_layer)
        return self._once("mix", self._software.pip, self._make_mix)

    def _once(self, kind: str, requirements: Sequence[str], make: Callable[[Path], object]) -> Path:
        label = re.sub(r"[^\w.]+", "-", "".join(requirements[:1]).partition(" @ ")[0])[:40]
        relative_to = str(self._folder) if any(re.match(r"[./~]", each) for each in requirements) else ""
        key = digest([self._python, os.path.realpath(self._python), requirements, relative_to])
        outcome = Outcome.INFRASTRUCTURE if self._is_for_all else Outcome.SKIPPED
        return made_once(
            self._store / f"{kind}-{label}-{key[:10]}", make, f"install {_named(requirements)}", outcome
        )

    def _pip(self, venv: Path, requirements: Sequence[str], *options: str | Path) -> None:
        """Prefer the row's own pip, since ours may be too new for its Python."""
        print(f"Installing {_named(requirements)} (once)", file=sys.stderr)
        python, check = str(venv / "bin" / "python"), ("-c", "import pip")
        owners = (
            each for each in (python, self._python) if not ask(each, *check, variables=self._variables).status
        )
        owner = next(owners, sys.executable)
        target = [] if owner == python else ["--python", python]
        self._run(owner, "-m", "pip", *target, "install", *options, *requirements)

    def _make_layer(self, layer: Path) -> None:
        self._run(self._python, "-c", _LAYER, layer)
        self._pip(layer, self._software.pip, "--no-warn-conflicts")

    def _make_mix(self, mix: Path) -> None:
        """Each release is installed once, and linked into every mix."""
        self._run(self._python, "-m", "venv", "--without-pip", mix)
        unchanged = self._software.unchanged_pip or ()
        for part in filter(
            None, [unchanged, *([each] for each in self._software.pip if each not in unchanged)]
        ):
            _link_into(self._once("release", part, partial(self._pip, mix, part, *_APART)), mix)


def _named(requirements: Sequence[str]) -> str:
    return " ".join(requirements) if len(requirements) < 6 else f"{len(requirements)} packages"


def _git(folder: str | Path, *arguments: str | Path) -> str:
    variables = {name: value for name, value in os.environ.items() if name not in _OF_A_HOOK}
    return step("git", "-C", folder, *arguments, variables=variables)


def _clone(repository: str, commit: str, folder: Path) -> None:
    """Clone by hand, since `git clone --shared` copies from a shallow repository, and too little."""
    objects, shallow = (
        Path(repository, _git(repository, "rev-parse", "--git-path", name)) for name in ("objects", "shallow")
    )
    _git(".", "init", "--quiet", *(["--object-format=sha256"] if len(commit) == 64 else []), folder)
    (folder / ".git/objects/info/alternates").write_text(f"{objects}\n")
    if shallow.exists():
        shutil.copy(shallow, folder / ".git")
    # A build may ask `git describe` for its version.
    if tags := _git(repository, "for-each-ref", "--format=%(objectname) %(refname)", "refs/tags"):
        (folder / ".git/packed-refs").write_text(f"{tags}\n")
    # A partial clone fetches files from its remote, and a submodule's address may be relative to it.
    _git(folder, "config", "remote.origin.url", repository.removesuffix("/.git"))
    settings = ""
    with suppress(StepFailed):  # It fails where nothing matches.
        settings = _git(repository, "config", "--local", "-z", "--get-regexp", _CARRIED)
    for name, _, value in (entry.partition("\n") for entry in settings.split("\0") if entry):
        _git(folder, "config", name, value or "true")
    _git(folder, "checkout", "--quiet", "--detach", commit)
    # Git exits with 0 from a checkout whose files it could not fetch.
    if missing := _git(folder, "ls-files", "--deleted").splitlines():
        raise StepFailed(f"the repository lacks the content of {missing[0]}, and could not fetch it")
    if (folder / ".gitmodules").exists():
        _git(folder, "submodule", "update", "--quiet", "--init", "--recursive")


def check_out(repository: str, commit: str, folder: Path) -> Path:
    """Return a clone that borrows the objects of the user's repository, and never writes to it."""
    if not shutil.which("git"):
        raise Unavailable("needs git on the node that runs it", Outcome.INFRASTRUCTURE)
    clone = partial(_clone, repository, commit)
    return made_once(folder, clone, f"check out {commit[:10]}", ready=folder.with_suffix(".ready"))
