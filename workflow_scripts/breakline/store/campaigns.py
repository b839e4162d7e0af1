"""The folders of a campaign, its lock, and each study as it last ran."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from breakline.errors import UserError
from breakline.files import read_json, write_json
from breakline.locks import Claim, try_lock
from breakline.model.records import FORMAT
from breakline.paths import WORK
from breakline.store.journal import require_known_format
from breakline.store.old_formats import LAST_OLD_FORMAT, convert_study
from breakline.study.matrix import Matrix
from breakline.study.schema import Study
from breakline.study.suspects import set_type
from breakline.study.versions import History

STUDY_FILE = "study.json"
BRIEF = f"{WORK}/brief.txt"  # the summary that a run of several studies prints
_PLAIN_FIELDS = (  # These parts of a Matrix are stored as they are.
    *("file", "preset", "files", "program", "old_inputs", "ceilings", "spellings"),
    *("decks", "reduced", "job_scripts", "launchers", "sbatch_variables"),
)


def study_folders(campaign: Path) -> list[Path]:
    return sorted(path.parent for path in campaign.glob(f"*/{STUDY_FILE}"))


def require_campaign(results: Path, name: str) -> None:
    if not study_folders(results / name):
        known = [path.name for path in sorted(results.glob("*")) if study_folders(path)]
        raise UserError(
            f"no campaign '{name}' in {results}; "
            + (f"there are: {', '.join(known)}" if known else "it holds none")
        )


def lock_campaign(campaign: Path) -> Claim:
    if lock := try_lock(campaign / WORK):
        return lock
    raise UserError(
        f"another run is using the campaign {campaign}; let it end, or name another. "
        "The lock of a run that was killed on another machine lapses within two minutes, "
        "or at once with `breakline run --unlock`"
    )


def frozen(matrix: Matrix) -> dict[str, object]:
    study = matrix.study.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude={"presets"})
    stored = {"format": FORMAT, "folder": str(matrix.folder), "kind": matrix.kind, "study": study}
    for key in ("histories", "suspects"):
        stored[key] = {axis: vars(each) for axis, each in getattr(matrix, key).items()}
    return stored | {key: getattr(matrix, key) for key in _PLAIN_FIELDS}


def freeze(matrix: Matrix, folder: Path) -> None:
    write_json(folder / STUDY_FILE, frozen(matrix))


def thaw(folder: Path) -> Matrix:
    path = folder / STUDY_FILE
    try:
        stored = read_json(path)
        require_known_format(path, stored["format"])
        return matrix_from(stored, folder.name)
    except (ValueError, TypeError, KeyError):
        raise UserError(f"{path} is damaged; run the study again, which keeps its trials") from None


def carry_over(matrix: Matrix, folder: Path) -> None:
    """Give a study that was just loaded what its stored record knows of earlier trials."""
    with suppress(UserError, FileNotFoundError):
        before = thaw(folder)
        matrix.old_inputs, matrix.program = before.old_inputs, before.program


def matrix_from(stored: Mapping[str, Any], name: str) -> Matrix:
    matrix = Matrix(name, Path(stored["folder"]), Study.model_validate(stored["study"]))
    vars(matrix).update({key: stored[key] for key in _PLAIN_FIELDS if key in stored})
    matrix.histories = {axis: History(**each) for axis, each in stored.get("histories", {}).items()}
    matrix.suspects = {axis: set_type(axis)(**each) for axis, each in stored.get("suspects", {}).items()}
    matrix.stored_kind = stored.get("kind", "")
    if stored["format"] <= LAST_OLD_FORMAT:
        convert_study(matrix, stored)
    return matrix
