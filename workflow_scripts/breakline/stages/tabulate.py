"""Turns a study's journals into tables, findings and, with a baseline, verdicts."""

from pathlib import Path

from breakline.results import verdict_files
from breakline.results.files import write_json, write_text
from breakline.results.findings import findings
from breakline.results.headline import headline
from breakline.results.store import Store
from breakline.results.summary import summary
from breakline.results.tables import write_tables
from breakline.results.thresholds import thresholds


def main(folder: str, baseline: str = "", inconclusive: str = "pass") -> None:
    store = Store(Path(folder).resolve())
    found = thresholds(store)
    write_tables(store, found)
    content = findings(store, found)
    content["headline"] = headline(store, content, found)
    content["comparison"] = None
    if baseline:
        content["comparison"] = verdict_files.write_verdicts(store, content["stack"], baseline, inconclusive)
    else:
        for name in verdict_files.FILES:
            (store.folder / name).unlink(missing_ok=True)
    write_json(store.folder / "findings.json", content)
    write_text(store.folder / "summary.txt", summary(store.matrix, content, found))
