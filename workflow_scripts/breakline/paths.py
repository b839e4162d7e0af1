"""Where the bundled files are, in a checkout and in an installed package."""

import sys
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
WORKFLOW = PACKAGE / "bundled" if (PACKAGE / "bundled").is_dir() else PACKAGE.parents[1]
REPROS = PACKAGE / "repros"
BUILT_IN_STUDIES = WORKFLOW / "config" / "studies"
DRAWN = ".drawn"  # figures and bug reports as they were made; people edit the copies beside it
STAMP = ".stamp"  # in the folder of a study's results: what its trials depend on
WORK = ".work"  # in the folder of a campaign, and of each of its studies


def stage_command(stage: str) -> list[str]:
    """Return the command that runs a stage without PYTHONPATH, which trials would inherit."""
    return [sys.executable, str(PACKAGE / "workflow"), stage]
