"""The machine, and the few versions that a study's program was seen to use or names."""

import re

from breakline.model.findings import Stack
from breakline.report.study_results import StudyResults
from breakline.study.inputs import is_source, locate
from breakline.units import format_bytes

_MACHINE = ("cpu", "gpu", "driver", "cuda", "kernel", "libc")
_SEEN_IF_LOADED = ("mpi", "hdf5")
_IMPORT = re.compile(r"(?:\bimport|\bfrom|(?<!\S)-m|site-packages/)\s*(\w+(?:, *\w+)*)")
_LARGEST_SOURCE = 100_000


def sources_of(results: StudyResults) -> str:
    """The commands, and the scripts that they name, where those are at hand."""
    matrix = results.matrix
    paths = (locate(matrix.folder, name) for name in sorted(matrix.files | matrix.program) if is_source(name))
    texts = [
        path.read_text(errors="replace")
        for path in paths
        if path.is_file() and path.stat().st_size < _LARGEST_SOURCE
    ]
    return "\n".join([*(each.command or "" for each in (matrix.study, *matrix.study.when)), *texts])


def relevant_stack(results: StudyResults, stack: Stack, text: str) -> list[tuple[str, str]]:
    """`text` holds the program's source or its output."""
    study, loaded = results.matrix.study, set(stack.get("loaded", ()))
    used = loaded | {name.strip().lower() for names in _IMPORT.findall(text) for name in names.split(",")}
    used |= {
        re.split(r"[^\w.-]", each)[0].lower().replace("-", "_")
        for own in (study, *study.when)
        for each in own.pip
    }
    used |= {name for each in results.trials for name in each.end.packages}
    used |= {"python"} if re.search(r"\bpython", study.command) else set()
    used |= {"lammps"} if re.search(r"\blmp", study.command) else set()
    used |= {"mpi"} if any(each.trial.is_launched for each in results.trials[:1]) else set()

    def is_relevant(part: str) -> bool:
        name = part.removeprefix("package ")
        if name != part:
            return name in used and name not in _SEEN_IF_LOADED
        return part in used if part in _SEEN_IF_LOADED else part != "loaded"

    parts = sorted(filter(is_relevant, stack), key=_place)
    lines = [(part.removeprefix("package "), ", ".join(stack[part])) for part in parts]
    return [*lines[:1], *_sizes_of_nodes(results), *lines[1:]]


def _sizes_of_nodes(results: StudyResults) -> list[tuple[str, str]]:
    nodes = [node for each in results.answer.store.used_fingerprints() for node in each.nodes]
    cores = map(str, sorted({node.cores for node in nodes if node.cores}))
    memory = dict.fromkeys(map(format_bytes, sorted(node.memory for node in nodes if node.memory)))
    return [
        (name, words) for name, sizes in (("cores", cores), ("memory", memory)) if (words := ", ".join(sizes))
    ]


def _place(part: str) -> int:
    groups = (part in _MACHINE, part in (*_SEEN_IF_LOADED, "compiler"), part.startswith("package "), True)
    return groups.index(True)
