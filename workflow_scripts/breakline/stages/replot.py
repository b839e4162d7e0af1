"""Rebuilds every table, figure and page of a campaign from its journals. It runs no trial."""

from pathlib import Path

from breakline.model.verdicts import Baseline
from breakline.results.findings_file import open_answer
from breakline.stages import draw, report, tabulate
from breakline.store.campaigns import require_campaign, study_folders
from breakline.store.nights import HISTORY


def main(campaign: str, baseline: str = "", inconclusive: str = "pass") -> None:
    """Without a baseline, each study is compared as it last was, if that baseline is here."""
    folder = Path(campaign).resolve()
    for name in {folder.name, baseline} - {"", HISTORY}:
        require_campaign(folder.parent, name)
    for study in study_folders(folder):
        answer = open_answer(study, Baseline(baseline, inconclusive) if baseline else None)
        tabulate.tabulate(answer, study)
        draw.draw(answer, study)
    report.main(str(folder))
