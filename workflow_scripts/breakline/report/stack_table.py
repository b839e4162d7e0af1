"""The machine, and the few versions that a study's program was seen to use."""

import re

from breakline.model.findings import Stack
from breakline.report.study_results import StudyResults
from breakline.units import format_bytes

_MACHINE = ("cpu", "gpu", "driver", "cuda", "kernel", "libc")
_SEEN_IF_LOADED = ("mpi", "hdf5")


def relevant_stack(results: StudyResults, stack: Stack) -> list[tuple[str, str]]:
    study = results.matrix.study
    installed = (re.split(r"[^\w.-]", each)[0] for own in (study, *study.when) for each in own.pip)
    used = {*stack.get("loaded", ()), *(name.lower().replace("-", "_") for name in installed)}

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
