"""Rebuilds every table, figure and page of a campaign from its journals. It runs no trial."""

from pathlib import Path

from breakline.results.baseline import require_campaign
from breakline.results.files import read_json
from breakline.results.store import study_folders
from breakline.stages import draw, report, tabulate


def _last_comparison(study: Path) -> tuple[str, ...]:
    findings = study / "findings.json"
    last = findings.exists() and read_json(findings)["comparison"]
    return (
        (last["baseline"], last["inconclusive"])
        if last and study_folders(study.parents[1] / last["baseline"])
        else ()
    )


def main(campaign: str, baseline: str = "", inconclusive: str = "pass") -> None:
    """Without a baseline, each study is compared as it last was, if that baseline is here."""
    folder = Path(campaign).resolve()
    for name in filter(None, (folder.name, baseline)):
        require_campaign(folder.parent, name)
    for study in study_folders(folder):
        tabulate.main(str(study), *((baseline, inconclusive) if baseline else _last_comparison(study)))
        draw.main(str(study))
    report.main(str(folder))
