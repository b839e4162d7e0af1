"""What an export holds so that its studies can be measured again: their files, versions and one command."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import version
from itertools import islice
from pathlib import Path

from breakline.analysis.stack_changes import stack_of
from breakline.files import read_json, write_bytes, write_text
from breakline.masking import MASKED
from breakline.paths import BUILT_IN_STUDIES, STAMP
from breakline.store.campaigns import study_folders
from breakline.store.store import Store
from breakline.study.inputs import data_files, input_digest, input_files, is_source
from breakline.study.matrix import Matrix

PROGRAM = "program"  # in each study's folder of an export
_LARGEST = 16 * 2**20
_OF_A_BUILD = ("Makefile", "makefile", "CMakeLists.txt", "meson.build")
_MOST_OF_A_BUILD = 2000
_INCLUDE = r"""(?im)^\s*#?\s*include\s*["']([^"']+)["']"""  # of C and of Fortran
_SCRIPTS = (".py", ".sh", ".js", ".r", ".jl")  # those that ran are known


def _seen_in_use(folder: Path) -> Iterator[Path]:
    """The modules and scripts that trials ran."""
    with suppress(FileNotFoundError, ValueError, KeyError):
        for use, _, path in (
            line.partition(" ") for line in read_json(folder / STAMP / "survey.json")["used"]
        ):
            if use == "code":
                yield Path(path)


def _sources_of_a_build(matrix: Matrix, results: Path) -> Iterator[Path]:
    """Of a project with a Makefile or the like. Nothing tells which of them a compiler read."""
    for directory, subfolders, names in os.walk(matrix.folder):
        is_made = Path(directory) == results or "pyvenv.cfg" in names or "CMakeCache.txt" in names
        subfolders[:] = [] if is_made else sorted(name for name in subfolders if not name.startswith("."))
        own = (
            name for name in names if name in _OF_A_BUILD or (is_source(name) and not name.endswith(_SCRIPTS))
        )
        yield from (Path(directory, name) for name in sorted(own) if not is_made)


def _included_by(source: Path) -> Iterator[Path]:
    with suppress(OSError):
        for name in re.findall(_INCLUDE, source.read_text(errors="replace")):
            if (path := source.parent / name).is_file():
                yield path.resolve()


def _program(store: Store, folder: Path) -> set[Path]:
    """Less the data that its command merely names, which nobody chose to publish."""
    matrix = store.matrix
    named = {each for trial in store.trials() for each in trial.trial.input_names()}
    paths = {path for name, certain in named for path in input_files(matrix.folder, name, certain)}
    paths |= {path for name in matrix.data if is_source(name) for path in data_files(matrix.folder, name)}
    paths |= {matrix.folder / name for name in (*matrix.decks, *matrix.job_scripts) if name}
    paths |= set(_seen_in_use(folder))
    if re.search(r"\b(c?make|meson|ninja)\b", matrix.study.build) and any(
        (matrix.folder / name).exists() for name in _OF_A_BUILD
    ):
        paths |= set(islice(_sources_of_a_build(matrix, folder.parents[1]), _MOST_OF_A_BUILD))
    unread = [path for path in paths if is_source(path.name)] if matrix.study.build else []
    while unread:
        included = set(_included_by(unread.pop())) - paths
        paths |= included
        unread += included
    return {
        Path(os.path.normpath(path)) for path in paths if path.is_file() and "site-packages" not in path.parts
    }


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
        for path in _program(store, folder)
        if path.is_relative_to(matrix.folder)
    }
    left_out = {str(own.pop(path)) for path in list(own) if path.stat().st_size > _LARGEST}
    left_out |= {each for each, content in matrix.data.items() if content and Path(each) not in own.values()}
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
        each for each, content in matrix.files.items() if input_digest(matrix.folder, each, True) != content
    ]
    for words, files in (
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
