"""Fails the run, with every output kept, if a study got no answer or regressed."""

from collections.abc import Sequence
from pathlib import Path

from breakline.errors import UserError
from breakline.model.verdicts import Verdict
from breakline.results.findings_file import FINDINGS_FILE, last_judged
from breakline.store.campaigns import STUDY_FILE
from breakline.store.nights import HISTORY
from breakline.units import plural


def has_current_tables(folder: Path) -> bool:
    findings = folder / FINDINGS_FILE
    return findings.exists() and findings.stat().st_mtime >= (folder / STUDY_FILE).stat().st_mtime


def objections(folders: Sequence[Path]) -> list[str]:
    found = []
    verdicts: set[Verdict] = set()
    for folder in folders:
        if not (judged := last_judged(folder)):
            found.append(f"{folder.name} did not run")
            continue
        if not has_current_tables(folder):
            found.append(
                f"the tables of {folder.name} are older than its last run; rebuild them with `replot`"
            )
        if unanswered := judged.unanswered:
            rows = plural(sum(gap.rows for gap in unanswered), "row")
            several = f", for {len(unanswered)} reasons, such as" if len(unanswered) > 1 else ""
            found.append(f"{folder.name} has no answer for {rows}{several}: {unanswered[0].cause}")
        if comparison := judged.comparison:
            # The first night has no history yet.
            verdicts |= set(comparison.verdicts) if comparison.baseline != HISTORY else set()
            if failing := comparison.failing_gate:
                found.append(f"{folder.name}: {plural(failing, 'row')} failed against {comparison.baseline}")
    if verdicts == {Verdict.NOT_COMPARABLE} and not found:
        found.append("no row could be compared with the baseline")
    return found


def main(marker: str, *findings: str) -> None:
    if found := objections([Path(path).parent for path in findings]):
        raise UserError("; ".join(found))
    for earlier in Path(marker).parent.glob("passed-*"):
        earlier.unlink()
    Path(marker).touch()
