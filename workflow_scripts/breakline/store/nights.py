"""What one study gave in each campaign of a results folder, read from its tables alone."""

import csv
import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from breakline import columns
from breakline.analysis.stack_changes import is_loaded
from breakline.files import read_json
from breakline.store.campaigns import study_folders
from breakline.text import as_float, describe_row
from breakline.units import converted

HISTORY = "history"  # As a baseline it stands for the earlier good campaigns.
ACCEPTED = "accepted"  # This file in a study's results makes them the new normal.
_MEASURES_LEFT_OUT = ("gpu_utilisation",)
_OF_A_NODE = ("memory", "gpu_memory")
_GRAVITY = ("regressed", "not_comparable", "inconclusive", "fixed", "improved", "unchanged")


@dataclass(slots=True)
class Night:
    campaign: str
    study: str
    measured: str  # This is the time of its first trial.
    headline: str
    verdict: str  # This is the gravest against its baseline, if it had one.
    is_good: bool
    fails: bool | None  # It is None if nothing ran.
    hosts: list[str]
    stack: dict[str, str]
    changed: list[str]  # These things that it used differed from its baseline's.
    regressed_metrics: list[str]
    reasons: list[str]  # These are of its notable verdicts.
    units: dict[str, str]
    # Each has a row, its outcome and verdict, a quantity and its value.
    lines: list[tuple[str, str, str, str, str]]
    is_accepted: bool = False

    def order(self) -> tuple[str, str]:
        return self.measured, self.campaign

    def number(self, row: str, quantity: str, units: Mapping[str, str]) -> float | None:
        texts = (line[4] for line in self.lines if (line[0], line[3]) == (row, quantity))
        return self.in_units(quantity, next(texts, ""), units)

    def in_units(self, quantity: str, text: str, units: Mapping[str, str]) -> float | None:
        if (number := as_float(text)) is None or not math.isfinite(number):
            return None
        return converted(number, self.units.get(quantity, ""), units.get(quantity, ""))


def _table(path: Path) -> list[dict[str, str]]:
    with suppress(FileNotFoundError), path.open(encoding="utf-8", newline="") as file:
        lines = csv.DictReader(file, delimiter="\t")
        return [{name: cell.removeprefix("'") for name, cell in line.items()} for line in lines]
    return []


def _row_of(line: dict[str, str], results: Sequence[str]) -> str:
    axes = list(line)[: list(line).index(results[0])]
    return describe_row({axis: line[axis] for axis in axes if line[axis]})


def _lines(folder: Path) -> list[tuple[str, str, str, str, str]]:
    verdicts = {_row_of(each, columns.VERDICT): each["verdict"] for each in _table(folder / "verdicts.tsv")}
    lines = []
    for each in _table(folder / "rows.tsv"):
        row, names = _row_of(each, columns.ROW), list(each)[list(each).index("seconds") :]
        numbers = [(name, each[name]) for name in names if each[name] and name not in _MEASURES_LEFT_OUT]
        lines += [(row, each["outcome"], verdicts.get(row, ""), *number) for number in numbers or [("", "")]]
    for each in (each for each in _table(folder / "thresholds.tsv") if each["axis"] and each["fails_at"]):
        row, quantity = _row_of(each, columns.THRESHOLD), f"fails at {each['axis']}"
        lines.append((row, each["outcome"], verdicts.get(row, ""), quantity, each["fails_at"]))
    return lines


def read_night(folder: Path) -> Night:
    found, lines = read_json(folder / "findings.json"), _lines(folder)
    comparison = found.get("comparison") or {}
    outcomes = found["outcomes"].keys() - {"skipped", "infrastructure"}
    loaded = {name.lower() for name in found["stack"].get("loaded", ())}
    stack = {
        part: ", ".join(values)
        for part, values in found["stack"].items()
        if part != "loaded" and (not part.startswith("package ") or is_loaded(part, loaded))
    }
    with suppress(FileNotFoundError):
        nodes = [node for each in read_json(folder / "fingerprints.json").values() for node in each["nodes"]]
        stack |= {
            part: f"{round(nodes[0][part] / 2**30)} GiB" for part in _OF_A_NODE if nodes and part in nodes[0]
        }
    return Night(
        folder.parent.name,
        folder.name,
        (found["measured"] or [""])[0],
        found["headline"],
        next((each for each in _GRAVITY if each in comparison.get("verdicts", ())), ""),
        bool(outcomes) and not found["unanswered"] and not comparison.get("failing_gate"),
        bool(outcomes - {"pass"}) if outcomes else None,
        found["hosts"],
        stack,
        ["{part}: {was} -> {now}".format(**each) for each in comparison.get("stack_changes", ())],
        comparison.get("regressed_metrics", []),
        comparison.get("notable", []),
        found.get("units", {}),
        lines,
        (folder / ACCEPTED).exists(),
    )


def means_history(results: Path, baseline: str | None) -> bool:
    """A campaign that has this very name goes first."""
    return baseline == HISTORY and not study_folders(results / HISTORY)


def is_imported(campaign: Path) -> bool:
    return (campaign / "README.md").exists()


def good_nights(folder: Path, before: str, hosts: Collection[str]) -> list[Night]:
    """Return this study's good campaigns since the last one accepted, oldest first.

    Imported campaigns count only for each other, and only if they ran on the same hosts.
    """
    is_foreign = is_imported(folder.parent)
    siblings = (each / folder.name for each in folder.parents[1].glob("*") if is_imported(each) == is_foreign)
    nights = []
    for sibling in (each for each in siblings if each != folder and (each / "rows.tsv").exists()):
        with suppress(OSError, ValueError, KeyError):
            nights.append(read_night(sibling))
    nights = [each for each in nights if not is_foreign or set(each.hosts) & set(hosts)]
    nights = sorted((each for each in nights if "" < each.measured <= before), key=Night.order)
    start = max((at for at, each in enumerate(nights) if each.is_accepted), default=0)
    return [each for each in nights[start:] if each.is_good or each.is_accepted]
