"""Rebuilds every table, figure and page of a campaign from its journals. It runs no trial."""

from pathlib import Path

from breakline.results.baseline import require_campaign
from breakline.results.store import study_folders
from breakline.stages import draw, report, tabulate


def main(campaign: str, baseline: str = "", inconclusive: str = "pass") -> None:
    folder = Path(campaign).resolve()
    require_campaign(folder.parent, folder.name)
    for study in study_folders(folder):
        tabulate.main(str(study), baseline, inconclusive)
        draw.main(str(study))
    report.main(str(folder))
