"""What a campaign ran on, whether that was the same throughout, and how it differs from another's."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from breakline.model.findings import Stack, StackChange
from breakline.model.records import End, Fingerprint, Versions

NODE_PARTS = ("cpu", "kernel", "libc", "gpu", "driver", "cuda")
_SOFTWARE_PARTS = ("mpi", "hdf5", "container", "compiler")


def _software_parts(software: Versions) -> dict[str, str]:
    return {
        **{part: version for part in _SOFTWARE_PARTS if (version := getattr(software, part))},
        **({"modules": " ".join(software.modules)} if software.modules else {}),
        **{f"package {name}": version for name, version in software.packages.items()},
        **{f"limit {name}": value for name, value in software.limits.items()},
        **{f"variable {name}": value for name, value in software.environment.items()},
    }


def as_used(stored: Fingerprint, ends: Sequence[End], own_variables: Collection[str]) -> Fingerprint:
    """Put what trials loaded in place of what was merely installed, and drop the study's own variables."""
    inherited = {
        name: value for name, value in stored.software.environment.items() if name not in own_variables
    }
    software = replace(stored.software, environment=inherited)
    loaded = {name for end in ends for name in (*end.loaded, *end.packages)}
    if observed := [end.versions for end in ends if end.versions is not None]:
        pairs = sorted({pair for versions in observed for pair in versions})
        seen = {name: "/".join(version for each, version in pairs if each == name) for name, _ in pairs}
        loaded |= seen.keys()
        mpi, hdf5 = seen.pop("mpi", ""), seen.pop("hdf5", "")
        software = replace(software, mpi=mpi, hdf5=hdf5, packages=software.packages | seen)
    return replace(stored, software=software, loaded=tuple(sorted(loaded)))


def stack_of(fingerprints: Iterable[Fingerprint]) -> Stack:
    values: dict[str, set[str]] = {}
    for each in fingerprints:
        nodes = (
            (part, value) for node in each.nodes for part in NODE_PARTS if (value := getattr(node, part))
        )
        loaded = (("loaded", name) for name in each.loaded)
        for part, value in (*nodes, *loaded, *_software_parts(each.software).items()):
            values.setdefault(part, set()).add(value)
    return {part: sorted(found) for part, found in values.items()}


def is_loaded(part: str, loaded: Collection[str]) -> bool:
    """A package such as scikit-learn or nvidia-cudnn-cu12 is imported under another name."""
    name = part.removeprefix("package ").lower()
    words = {
        name,
        name.replace("-", "_"),
        name.removeprefix("py"),
        name.replace("scikit-", "sk"),
        name.partition("-")[0],
    }
    return not words.isdisjoint(loaded)


def differences(before: Stack, after: Stack) -> list[StackChange]:
    """Return the changes: threads first, then drivers and libraries, and last what only came or went."""
    changed = [
        StackChange(part, ", ".join(before.get(part, ["none"])), ", ".join(after.get(part, ["none"])))
        for part in {**before, **after}
        if before.get(part) != after.get(part)
        and part not in ("loaded", "variable CUDA_VISIBLE_DEVICES")
        and (part in before or not part.startswith(("compiler", "limit")))  # Earlier formats lack these.
        and (part not in ("mpi", "hdf5") or part in after)  # They stored these even if they were not loaded.
    ]
    return sorted(changed, key=_rank)


def _rank(change: StackChange) -> tuple[bool, bool, bool, str]:
    came_or_went = "none" in (change.was, change.now)
    return not change.part.endswith("_NUM_THREADS"), " " in change.part, came_or_went, change.part
