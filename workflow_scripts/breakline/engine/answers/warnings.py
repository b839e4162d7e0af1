"""What may make a study's answer misleading."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from breakline.analysis.significance import fisher_greater
from breakline.analysis.stack_changes import NODE_PARTS, stack_of
from breakline.kinds.metrics import unreadable_metrics
from breakline.model.outcomes import Outcome
from breakline.model.records import Fingerprint
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.study.checks import likely_typos
from breakline.trial.judge.diagnosis import hidden_failure

_SUSPICION = 0.01


def mixtures(fingerprints: Sequence[Fingerprint]) -> list[str]:
    """Name the parts that differed between nodes, or between jobs that named the same software."""
    found = []
    nodes = [node for fingerprint in fingerprints for node in fingerprint.nodes]
    for part in NODE_PARTS:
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
    """Return the hosts that took part in every failure, given each trial's hosts and whether it failed.

    Only trials on equally many nodes are compared: the fourth node takes part in every four-node failure.
    """
    by_size: dict[int, Counter[tuple[frozenset[str], bool]]] = {}
    for hosts, failed in trials:
        by_size.setdefault(len(hosts), Counter())[frozenset(hosts), failed] += 1
    found = []
    for counts in by_size.values():
        failing = [hosts for hosts, failed in counts if failed]
        if not failing:
            continue
        failures = sum(counts[hosts, True] for hosts in failing)
        for host in sorted(frozenset.intersection(*failing)):
            there = sum(count for (hosts, _), count in counts.items() if host in hosts)
            elsewhere = counts.total() - there
            if elsewhere and fisher_greater(failures, there, 0, elsewhere) < _SUSPICION:
                found.append(
                    f"failures follow host {host}: {failures} of {there} trials there, "
                    f"none of {elsewhere} elsewhere"
                )
    return found


def warnings_of(store: Store, evidence: Sequence[Measured]) -> Iterator[str]:
    yield from store.damage
    for outage in store.outages:
        advice = "Look for a lock or an output file that was left behind, or a licence that ran out"
        yield f"{outage}. Those runs do not count. {advice}"
    for mix in mixtures(store.used_fingerprints()):
        yield f"the stack was not the same throughout: {mix}"
    if not store.matrix.fewest_places:
        yield from suspect_hosts((each.hosts, each.outcome.is_failure) for each in evidence)
    yield from likely_typos(store.matrix)
    for name, text in unreadable_metrics(store.matrix, evidence).items():
        yield f"{name} is '{text}', which is no number; let its pattern capture the number alone"
    # A program that leaks has at least run to its end.
    has_passed = any(each.outcome in (Outcome.PASS, Outcome.LEAK) for each in evidence)
    if evidence and not has_passed and store.matrix.study.workarounds is None:
        yield f"no trial passed. The first ended with: {evidence[0].diagnosis.cause}"
        if hidden_failure(evidence[0].end, store.matrix.study.expected_failures):
            yield "if that failure inside the command is no fault, name it under `expected_failures`"
    if store.matrix.study.leaks is not None and not store.matrix.free_axes:
        from breakline.analysis.leaks import still_rising  # NumPy is slow to import.

        for each in (each for each in evidence if each.outcome is Outcome.PASS):
            for resource in still_rising(each.end.series):
                what = store.matrix.prefix(each.values) + resource.replace("_", " ")
                yield f"{what} still rose late in the run, too unevenly to call it a leak; run it for longer"
