"""Finds again what a stored study was run with, so that the workflow can explain it."""

from pathlib import Path

from breakline.errors import UserError
from breakline.results.findings_file import last_judged
from breakline.store.campaigns import STUDY_FILE
from breakline.store.store import Store
from breakline.study.load import BASE_PRESET


def settings_to_explain(folder: Path) -> tuple[dict[str, str], bool]:
    """The config, and whether its trials ran on Slurm."""
    if not (folder / STUDY_FILE).exists():
        inner = sorted(path.parent for path in folder.glob(f"*/{STUDY_FILE}"))
        example = inner[0] if inner else "results/CAMPAIGN/STUDY"
        raise UserError(f"{folder} holds no study's results; name a folder such as {example}")
    folder = folder.resolve()
    store, judged = Store.open(folder), last_judged(folder)
    matrix = store.matrix
    if not (file := matrix.study_file()):
        raise UserError(f"the study file of {matrix.name} is no longer in {matrix.folder}")
    if not any(each.outcome.is_failure for each in store.trials()) and not matrix.study.compared_metrics:
        raise UserError(f"no trial of {matrix.name} failed, so there is nothing to explain")
    settings = {
        "studies": str(file),
        "results": str(folder.parents[1]),
        "campaign": folder.parent.name,
        "study_folder": str(matrix.folder),
        "explain": "true",
        "preset": matrix.preset or BASE_PRESET,
    }
    if judged and judged.comparison:
        settings |= {"baseline": judged.comparison.baseline, "inconclusive": judged.comparison.inconclusive}
    return settings, any(each.start.slurm_job for each in store.trials())
