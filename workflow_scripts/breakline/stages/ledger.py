"""Shares `max_node_hours` between the studies of one run. Each takes over what finished ones have left."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from breakline.files import read_json, write_text
from breakline.locks import locked
from breakline.paths import WORK


def open_ledger(campaign: Path, node_seconds: Mapping[str, float]) -> None:
    write_text(campaign / WORK / "ledger.json", json.dumps(node_seconds))


@contextmanager
def ledger(campaign: Path) -> Iterator[dict[str, float]]:
    """The node-seconds that each study has spent in this run, or may yet. Changes to it are kept."""
    path = campaign / WORK / "ledger.json"
    with locked(path.parent, "ledger"):
        entries: dict[str, float] = read_json(path) if path.exists() else {}
        yield entries
        open_ledger(campaign, entries)
