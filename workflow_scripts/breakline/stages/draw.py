"""Draws a study's figures and writes its bug reports."""

from pathlib import Path


def main(folder: str) -> None:
    (Path(folder) / "figures").mkdir(exist_ok=True)
