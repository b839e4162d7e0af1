"""Writes the campaign's report.html."""

from pathlib import Path


def main(campaign: str) -> None:
    (Path(campaign) / "report.html").touch()
