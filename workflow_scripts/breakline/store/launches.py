"""Remembers the settings and profiles that a study was last run with, to run it so again."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from breakline.files import read_json
from breakline.paths import WORK
from breakline.schedulers.choice import profile_path
from breakline.study.config import Config

# These say what to run and where it is stored. A command that runs it again gives them anew.
_NOT_KEPT = ("studies", "campaign", "results", "baseline", "preset", "study_folder", "explain", "after")
_FOLDERS = ("scratch", "environments")


def _as_profile(typed: str) -> str:
    if typed == profile_path("slurm"):
        return "slurm"
    return str(Path(typed).resolve()) if Path(typed).is_dir() else typed


class Given(BaseModel, frozen=True):
    """It holds what the user gave for a run, and not what the site's config says."""

    settings: dict[str, str] = {}
    profiles: list[str] = []

    @classmethod
    def of(cls, overrides: Mapping[str, Any], config: Config, profiles: Sequence[str]) -> Self:
        settings = {}
        for key, typed in overrides.items():
            value = getattr(config, key) if key in _FOLDERS else typed
            if value is None:  # Snakemake reads `key=` so, and that clears the site's setting.
                value = ""
            if key not in _NOT_KEPT:
                settings[key] = value if isinstance(value, str) else json.dumps(value, default=str)
        return cls(settings=settings, profiles=[_as_profile(str(each)) for each in profiles])


def first_plans(folder: Path) -> Iterator[Path]:
    """Yield the first plan of each run of a study. It holds the run's request."""
    return (folder / WORK).glob("*/round0.json")


def last_given(folder: Path) -> Given:
    plans = sorted(first_plans(folder), key=lambda path: path.stat().st_mtime_ns)
    try:
        return Given.model_validate(read_json(plans[-1])["request"]["given"])
    except (LookupError, ValueError):  # An import has no plan, and an old or damaged one does not say.
        return Given()
