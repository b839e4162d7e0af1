"""A commit's tree, in a clone that borrows the objects of the user's repository and never writes to it."""

import os
import shutil
import subprocess
from pathlib import Path

from breakline.locks import locked
from breakline.model.outcomes import Outcome
from breakline.text import last_line
from breakline.trial.prepare.software import Unavailable

_CARRIED = r"^(remote\..*\.(url|promisor|partialclonefilter)|extensions\.partialclone|submodule\..*\.url)$"


def check_out(repository: str, commit: str, folder: Path) -> Path:
    # Under a git hook these would point every command at the user's own tree.
    variables = {
        name: value
        for name, value in os.environ.items()
        if name not in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    }

    def git(*arguments: str | Path, may_fail: bool = False) -> str:
        done = subprocess.run(
            ["git", *arguments],
            env=variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
        )
        if done.returncode and not may_fail:
            raise refusal(last_line(done.stderr))
        return done.stdout

    def refusal(reason: str) -> Unavailable:
        return Unavailable(f"cannot check out {commit[:10]}: {reason}", Outcome.INFRASTRUCTURE)

    def clone() -> None:
        """By hand, since `git clone --shared` copies from a shallow repository, and too little."""
        objects, shallow = (
            Path(repository, git("-C", repository, "rev-parse", "--git-path", name).rstrip("\n"))
            for name in ("objects", "shallow")
        )
        git("init", "--quiet", *["--object-format=sha256"] * (len(commit) == 64), folder)
        (folder / ".git/objects/info/alternates").write_text(f"{objects}\n")
        if shallow.exists():
            shutil.copy(shallow, folder / ".git")
        # A build may ask `git describe` for its version.
        tags = git("-C", repository, "for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
        (folder / ".git/packed-refs").write_text(tags)
        # A partial clone fetches files from its remote, and a submodule's address may be relative to it.
        git("-C", folder, "config", "remote.origin.url", repository.removesuffix("/.git"))
        settings = git("-C", repository, "config", "--local", "-z", "--get-regexp", _CARRIED, may_fail=True)
        for name, _, value in (entry.partition("\n") for entry in settings.split("\0") if entry):
            git("-C", folder, "config", name, value or "true")

    if not shutil.which("git"):
        raise Unavailable("needs git on the node that runs it", Outcome.INFRASTRUCTURE)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with locked(folder.parent, folder.name):
        if not (ready := folder.with_suffix(".ready")).exists():
            shutil.rmtree(folder, ignore_errors=True)
            clone()
            git("-C", folder, "checkout", "--quiet", "--detach", commit)
            # Git exits with 0 from a checkout whose files it could not fetch.
            if missing := git("-C", folder, "ls-files", "--deleted").splitlines():
                raise refusal(f"the repository lacks the content of {missing[0]}, and could not fetch it")
            if (folder / ".gitmodules").exists():
                git("-C", folder, "submodule", "update", "--quiet", "--init", "--recursive")
            ready.touch()
    return folder
