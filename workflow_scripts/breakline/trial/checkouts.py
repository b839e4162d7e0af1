"""A commit's tree, in a clone that borrows the objects of the user's repository and never writes to it."""

import os
import shutil
import subprocess
from pathlib import Path

from breakline.locks import locked
from breakline.model.outcomes import Outcome
from breakline.text import last_line
from breakline.trial.software import Unavailable


def check_out(repository: str, commit: str, folder: Path) -> Path:
    # Under a git hook these would point every command at the user's own tree.
    variables = {
        name: value
        for name, value in os.environ.items()
        if name not in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    }

    def git(*arguments: str | Path) -> None:
        done = subprocess.run(
            ["git", *arguments],
            env=variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
        )
        if done.returncode:
            raise Unavailable(
                f"cannot check out {commit[:10]}: {last_line(done.stderr)}", Outcome.INFRASTRUCTURE
            )

    if not shutil.which("git"):
        raise Unavailable("needs git on the node that runs it", Outcome.INFRASTRUCTURE)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with locked(folder.parent, folder.name):
        if not (ready := folder.with_suffix(".ready")).exists():
            shutil.rmtree(folder, ignore_errors=True)
            git("clone", "--quiet", "--shared", "--no-checkout", repository, folder)
            git("-C", folder, "checkout", "--quiet", "--detach", commit)
            if (folder / ".gitmodules").exists():
                git("-C", folder, "submodule", "update", "--quiet", "--init", "--recursive")
            ready.touch()
    return folder
