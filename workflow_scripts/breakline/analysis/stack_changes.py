"""What a campaign ran on, whether that was the same throughout, and how it differs from another's."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from breakline.analysis.changes import fisher_greater
from breakline.model.findings import Stack, StackChange
from breakline.model.records import End, Fingerprint, Versions

_NODE_PARTS = ("cpu", "kernel", "libc", "gpu", "driver", "cuda")
_SOFTWARE_PARTS = ("mpi", "hdf5", "container", "compiler")
_SUSPICION = 0.01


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
            (part, value) for node in each.nodes for part in _NODE_PARTS if (value := getattr(node, part))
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
    """Threads first, then drivers and libraries, and packages that merely came or went last."""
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


def mixtures(fingerprints: Sequence[Fingerprint]) -> list[str]:
    """Parts that differed between nodes, or between jobs that named the same software."""
    found = []
    nodes = [node for fingerprint in fingerprints for node in fingerprint.nodes]
    for part in _NODE_PARTS:
        hosts: dict[str, set[str]] = {}
        for node in (node for node in nodes if getattr(node, part)):
            hosts.setdefault(getattr(node, part), set()).add(node.host)
        if len(hosts) > 1:
            found.append(
                f"{part}: "
                + "; ".join(f"{value} on {', '.join(sorted(on)[:4])}" for value, on in sorted(hosts.items()))
            )
    for name in sorted({fingerprint.software.name for fingerprint in fingerprints}):
        stack = stack_of(replace(each, nodes=[]) for each in fingerprints if each.software.name == name)
        found += [
            f"{part}: {' and '.join(values)}"
            for part, values in stack.items()
            if len(values) > 1 and not part.startswith(("variable", "limit", "loaded", "compiler"))
        ]
    return found


def suspect_hosts(trials: Iterable[tuple[Sequence[str], bool]]) -> list[str]:
    """Hosts that took part in every failure, from (hosts, failed) of each trial.

    Only trials on equally many nodes are compared: the fourth node takes part in every four-node failure.
    """
    by_size: dict[int, Counter[tuple[frozenset[str], bool]]] = {}
    for hosts, failed in trials:
        by_size.setdefault(len(hosts), Counter())[frozenset(hosts), failed] += 1
    found = []
    for counts in by_size.values():
        failing = [hosts for hosts, failed in counts if failed]
        failures = sum(counts[hosts, True] for hosts in failing)
        for host in sorted(frozenset.intersection(*failing)) if failing else ():
            there = sum(count for (hosts, _), count in counts.items() if host in hosts)
            elsewhere = counts.total() - there
            if elsewhere and fisher_greater(failures, there, 0, elsewhere) < _SUSPICION:
                found.append(
                    f"failures follow host {host}: {failures} of {there} trials there, "
                    f"none of {elsewhere} elsewhere"
                )
    return found
