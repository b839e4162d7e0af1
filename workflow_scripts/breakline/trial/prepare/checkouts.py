"""A commit's tree, in a clone that borrows the objects of the user's repository and never writes to it."""

import os
import shutil
from contextlib import suppress
from functools import partial
from pathlib import Path

from breakline.model.outcomes import Outcome
from breakline.trial.prepare.installing import StepFailed, made_once, step
from breakline.trial.prepare.software import Unavailable

_CARRIED = r"^(remote\..*\.(url|promisor|partialclonefilter)|extensions\.partialclone|submodule\..*\.url)$"
_OF_A_HOOK = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")  # They would point git at the user's own tree.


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
    if not shutil.which("git"):
        raise Unavailable("needs git on the node that runs it", Outcome.INFRASTRUCTURE)
    clone = partial(_clone, repository, commit)
    return made_once(folder, clone, f"check out {commit[:10]}", ready=folder.with_suffix(".ready"))
