"""The short commands, which work on study files and stored campaigns."""

import json
import os
import warnings
from argparse import Namespace
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from breakline.api.launch import Launch
from breakline.api.studies import load, stored_study
from breakline.commands.find import pairs
from breakline.errors import UserError
from breakline.locks import drop_claims_from_elsewhere
from breakline.model.outcomes import Outcome
from breakline.paths import WORK
from breakline.results.findings_file import last_judged
from breakline.store import archive
from breakline.store.campaigns import study_folders, thaw
from breakline.store.launches import last_given
from breakline.store.store import Store
from breakline.study.expressions import read_number
from breakline.study.load import BASE_PRESET
from breakline.study.schema import Study
from breakline.text import one_line
from breakline.units import format_bytes
from breakline.workflow.gate import objections

_UNKNOWN = 3  # This is the exit status where the findings predict nothing.


def run(given: Namespace) -> int:
    launch = Launch.of(given, given.study)
    if given.unlock:
        drop_claims_from_elsewhere(launch.campaign / WORK)
    return launch.run()


def report(given: Namespace) -> int:
    launch = replace(Launch.of(given), cores=1)
    return launch.run("replot") or int(bool(objections(study_folders(launch.stored_campaign()))))


def explain(given: Namespace) -> int:
    """Run a stored study again as it was run, and this time with `explain`."""
    launch, folder = Launch.of(given), stored_study(given.folder)
    store, judged = Store.open(folder), last_judged(folder)
    matrix = store.matrix
    if not (file := matrix.study_file()):
        raise UserError(f"the study file of {matrix.name} is no longer in {matrix.folder}")
    if not any(each.outcome.is_failure for each in store.trials()) and not matrix.study.compared_metrics:
        raise UserError(f"no trial of {matrix.name} failed, so there is nothing to explain")
    before = last_given(folder)
    overrides = {**before.settings, "explain": "true", "preset": matrix.preset or BASE_PRESET}
    stored = replace(launch, overrides=overrides).setting(
        studies=file, results=folder.parents[1], campaign=folder.parent.name, study_folder=matrix.folder
    )
    if judged and (last := judged.comparison):
        stored = stored.setting(baseline=last.baseline, inconclusive=last.inconclusive)
    if "SLURM_JOB_ID" not in os.environ and store.ran_on_slurm:
        stored = replace(stored, profiles=launch.profiles or before.profiles or ["slurm"])
    return stored.setting(**launch.overrides).run()


def predict(given: Namespace) -> int:
    folder, typed = Path(given.study), pairs(given.value, "nodes=64")
    if "/" not in given.study or not folder.is_dir():
        folder = Launch.of(given).stored_campaign() / folder.name.removesuffix(".yaml")
    result, matrix, values = load(folder), thaw(folder), dict[str, object](typed)
    for axis, text in typed:
        if axis in matrix.numeric and text not in matrix.columns[axis]:
            with suppress(ValueError):
                values[axis] = read_number(text.replace(",", ""))
    missing = [axis for axis in matrix.free_axes if axis not in values]
    if missing and values.keys() <= set(matrix.axes):
        raise UserError(f"give a value for {' and '.join(missing)} too")
    with warnings.catch_warnings(action="ignore"):
        outcome = result.predict(**values)
    caveat = f" ({outcome.caveat})" if outcome and outcome.caveat else ""
    print(f"{outcome or 'unknown: the findings do not say'}{caveat}\n  going by: {result.headline}")
    return int(Outcome(outcome).is_failure) if outcome else _UNKNOWN


def export(given: Namespace) -> None:
    folder = Launch.of(given).stored_campaign()
    file = Path(given.file or f"{folder.name}.tar.xz")
    packed = archive.export_campaign(folder, file)
    print(f"Wrote {file} ({format_bytes(file.stat().st_size)}), with the journals, the logs and these files:")
    print("\n".join(f"  {one_line(name)}" for name in packed) or "  none")


def unpack(given: Namespace) -> None:
    folder = archive.import_campaign(Path(given.file), Launch.of(given).campaign.parent, given.campaign)
    print(f"Imported {folder.name}. Its tables and figures: breakline report --campaign {folder.name}")
    if (readme := folder / "README.md").exists():
        print(f"To measure it again, see {os.path.relpath(readme)}")


def json_schema() -> str:
    return json.dumps(Study.model_json_schema(), indent=1) + "\n"


def schema(_: Namespace) -> None:
    print(json_schema(), end="")


def init(given: Namespace) -> None:
    if (path := Path(given.file or "study.yaml")).exists():
        raise UserError(f"{path} exists; give another name")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(Path(__file__).with_name("starter.yaml").read_bytes())
    path.with_name("study.schema.json").write_text(json_schema(), encoding="utf-8")
    print(f"Wrote {path}. It runs as it is: breakline run {path}")
