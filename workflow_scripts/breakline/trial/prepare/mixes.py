"""A Python with exactly these packages. Each release is installed once, and linked into every mix."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from breakline.study.software import Software
from breakline.trial.prepare.installing import Installer


def _installed_apart(installer: Installer, python: str, requirements: Sequence[str]) -> Path:
    def install(prefix: Path) -> bool:
        options = ["--no-deps", "--ignore-installed", "--no-warn-script-location", "--prefix", str(prefix)]
        return installer.pip(python, "install", *options, *requirements)

    label = requirements[0] if len(requirements) == 1 else f"the {len(requirements)} unchanged packages"

    return installer.once("release", requirements, f"Installing {label} (once)", install)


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


def install_mix(installer: Installer, software: Software) -> Path:
    unchanged = software.unchanged_pip or ()
    parts = [unchanged, *([each] for each in software.pip if each not in unchanged)]

    def make(mix: Path) -> bool:
        if not installer.succeeds(installer.python, "-m", "venv", "--without-pip", str(mix)):
            return False
        for requirements in filter(None, parts):
            _link_into(_installed_apart(installer, str(mix / "bin" / "python"), requirements), mix)
        return True

    return installer.once("mix", software.pip, "", make)
