"""Starts Snakemake on the bundled workflow."""

import ctypes
import os
import re
import signal
import subprocess
import sys
from argparse import Namespace
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Self

from breakline.errors import UserError
from breakline.paths import WORKFLOW, stage_command
from breakline.schedulers.choice import for_profiles, profile_path
from breakline.store.campaigns import require_campaign
from breakline.study.config import Config
from breakline.study.load import load_config

_PR_SET_PDEATHSIG = 1


def node_hours(typed: str) -> str:
    """Return the number in 2000nh, 2000 node-hours or node_hours=2000."""
    return re.sub(r"(?i)^node[-_ ]?hours?\s*[=:]\s*|\s*(n?h|node[-_ ]?h(ours?)?)$", "", typed.strip())


def end_with_parent() -> None:
    """Have the kernel stop this child if the command that started it is killed."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


@dataclass(frozen=True)
class Launch:
    overrides: Mapping[str, str]  # These are config keys.
    profiles: Sequence[str] = ()
    cores: int | None = None
    verbose: bool = False

    @classmethod
    def of(cls, given: Namespace, studies: Sequence[str] = ()) -> Self:
        """Read the options that commands share. A command line's budget goes into its study instead."""
        if wrong := [entry for entry in given.set if "=" not in entry]:
            raise UserError(f"--set {wrong[0]}: expected KEY=VALUE")
        if given.cores and not re.fullmatch(r"[1-9]\d*", given.cores):
            raise UserError(f"--cores {given.cores}: expected a whole number, from 1")
        named = {key: getattr(given, key) for key in ("campaign", "results", "baseline", "preset")}
        named["studies"] = ",".join(studies)
        if given.budget and not given.command:
            named["max_node_hours"] = node_hours(given.budget)
        overrides = dict(entry.split("=", 1) for entry in given.set)
        overrides |= {key: value for key, value in named.items() if value}
        return cls(overrides, given.profile, given.cores and int(given.cores), bool(given.verbose))

    def setting(self, **more: object) -> Self:
        return replace(self, overrides={**self.overrides, **{key: str(each) for key, each in more.items()}})

    @property
    def config(self) -> Config:
        return load_config(self.overrides)

    @property
    def campaign(self) -> Path:
        return Path(self.config.results, self.config.campaign)

    def stored_campaign(self) -> Path:
        require_campaign(self.campaign.parent, self.campaign.name)
        return self.campaign

    def command_line(self, *targets: str) -> list[str]:
        if not os.access(Path.cwd(), os.W_OK):
            raise UserError(
                f"cannot write in {Path.cwd()}; run from a folder of your own, and name the study by its path"
            )
        is_remote = for_profiles(self.profiles, self.cores).is_remote
        command = [sys.executable, "-m", "snakemake"] if is_remote else stage_command("local_snakemake")
        command.insert(1, "-u")  # Output that Python cannot flush at its end would turn any status into 120.
        command += [*targets, "--snakefile", str(WORKFLOW / "Snakefile")]
        command += ["--scheduler", "greedy"]  # The default starts a solver for every job.
        for profile in self.profiles:
            command += ["--profile", profile_path(profile)]
        if self.cores or not is_remote:
            command += ["--cores", str(self.cores or "all")]
        if not self.verbose:
            command += ["--quiet", "all"]
        if self.overrides:
            command += ["--config", *(f"{key}={value}" for key, value in self.overrides.items())]
        return command

    def run(self, *targets: str, output: IO[str] | int | None = None, errors: IO[str] | None = None) -> int:
        command = self.command_line(*targets)
        with subprocess.Popen(command, stdout=output, stderr=errors, preexec_fn=end_with_parent) as snakemake:
            # Ctrl-C reaches Snakemake too, which needs time to cancel its jobs.
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            signal.signal(signal.SIGTERM, lambda *_: snakemake.terminate())
        return snakemake.returncode
