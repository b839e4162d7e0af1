"""Times `breakline history` on a year of nights with 50 studies, which are copies of one real night's tables.

.venv/bin/python benchmarks/history.py
"""

import json
import subprocess
import sys
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path

STUDY = """
command: echo t={n}
matrix: {n: [1, 2, 3, 4]}
metrics: {t: {pattern: 't=(\\d+)', better: lower}}
"""
TABLES = ("study.json", "findings.json", "fingerprints.json", "rows.tsv", "thresholds.tsv", "verdicts.tsv")


def seconds_of(folder, *arguments):
    start = time.perf_counter()
    command = [Path(sys.executable).with_name("breakline"), *arguments]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - start


def add_night(texts, results, number):
    day = date(2026, 1, 1) + timedelta(number)
    findings = json.dumps(json.loads(texts["findings.json"]) | {"measured": [f"{day} 02:00:00"] * 2})
    for study in range(50):
        (folder := results / str(day) / f"study{study}").mkdir(parents=True)
        for name, text in (texts | {"findings.json": findings}).items():
            (folder / name).write_text(text)


def main():
    with tempfile.TemporaryDirectory() as real, tempfile.TemporaryDirectory() as year:
        Path(real, "s.yaml").write_text(STUDY)
        for campaign in "ab":
            seconds_of(real, "run", "s.yaml", "--campaign", campaign, "--baseline", "history")
        texts = {name: Path(real, "results/b/s", name).read_text() for name in TABLES}
        for number in range(365):
            add_night(texts, Path(year, "results"), number)
        print(f"A year: {seconds_of(year, 'history'):.1f} s")
        add_night(texts, Path(year, "results"), 365)
        print(f"A further night: {seconds_of(year, 'history'):.1f} s")


if __name__ == "__main__":
    main()
