"""What an export holds so that its studies can be measured again: their files, versions and one command."""

import os
import shlex
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

from breakline.analysis.stack_changes import stack_of
from breakline.files import write_bytes, write_text
from breakline.masking import MASKED
from breakline.paths import BUILT_IN_STUDIES
from breakline.store.campaigns import study_folders
from breakline.store.store import Store
from breakline.study.inputs import input_digest, input_files
from breakline.study.matrix import Matrix
from breakline.study.publishing import why_private

PROGRAM = "program"  # in each study's folder of an export
_LARGEST = 16 * 2**20


def _program(matrix: Matrix) -> set[Path]:
    names = [*matrix.files, *(name for name in matrix.program if not why_private(matrix.folder, name))]
    names += [name for name in (*matrix.decks, *matrix.job_scripts) if name]
    dumps = {each for given in matrix.study.suspects.values() for each in (given.good, given.bad)}
    names = [name for name in names if name not in dumps or name in matrix.study.inputs]
    return {Path(os.path.normpath(path)) for name in names for path in input_files(matrix.folder, name)}


def _copy(source: Path, target: Path, store: Store) -> bool:
    """Whether a secret was taken out."""
    content = source.read_bytes()
    text = content.decode(errors="surrogateescape")
    public = text if "\0" in text else store.mask(text)
    write_bytes(target, public.encode(errors="surrogateescape"))
    target.chmod(0o755 if os.access(source, os.X_OK) else 0o644)
    return public != text


def _section(folder: Path, copy: Path) -> Iterator[str]:
    """Copies a study's files, and yields the lines that tell of them."""
    store = Store.open(folder)
    matrix, name = store.matrix, folder.name
    yield f"\n## {name}\n"
    if not (file := matrix.study_file()):
        yield "Its study file was gone when this was exported, so it can only be redrawn."
        return
    own = {
        path: path.relative_to(matrix.folder)
        for path in _program(matrix)
        if path.is_relative_to(matrix.folder)
    }
    left_out = {str(own.pop(path)) for path in list(own) if path.stat().st_size > _LARGEST}
    left_out |= {
        each for each in matrix.program if Path(each) not in own.values() and not each.startswith("{")
    }
    left_out |= {each for given in matrix.study.suspects.values() for each in (given.good, given.bad) if each}
    masked = [
        str(place)
        for path, place in {**own, file: Path(file.name)}.items()
        if _copy(path, copy / name / PROGRAM / place, store)
    ]
    study = name if file.parent == BUILT_IN_STUDIES else f"results/{copy.name}/{name}/{PROGRAM}/{file.name}"
    preset = ["--preset", matrix.preset] if matrix.preset else []
    profile = ["--profile", "slurm"] if any(each.start.slurm_job for each in store.trials()) else []
    command = ["breakline", "run", study, "--campaign", f"{copy.name}-again", "--baseline", copy.name]
    yield f"    {shlex.join([*command, *preset, *profile])}\n"
    changed = [
        each
        for each, content in (matrix.files | matrix.program).items()
        if input_digest(matrix.folder, each) != content
    ]
    for words, files in (
        ("Included", [str(place) for place in own.values()]),
        ("Not included, so put them beside the study file", left_out),
        (f"Secrets became {MASKED}NAME in", masked),
        ("Changed since the trials ran", changed),
    ):
        if files:
            yield f"{words}: {store.mask(', '.join(sorted(files)))}.\n"
    yield f"It was measured with the versions in {name}/{PROGRAM}/VERSIONS.txt."
    stack = stack_of(store.used_fingerprints())
    write_text(
        copy / name / PROGRAM / "VERSIONS.txt",
        "".join(f"{part}: {', '.join(stack[part])}\n" for part in stack),
    )


def write_artifact(campaign: Path, copy: Path, archive: str) -> None:
    lines = [
        f"# Campaign {campaign.name}\n",
        f"Exported by Breakline {version('breakline')}. To unpack it and draw its figures:\n",
        f"    breakline import {shlex.quote(archive)} && breakline report --campaign {campaign.name}\n",
        "Each command below measures its study again, and exits with 1 if that is worse than before.",
    ]
    for folder in study_folders(campaign):
        lines += _section(folder, copy)
    write_text(copy / "README.md", "\n".join(lines) + "\n")
