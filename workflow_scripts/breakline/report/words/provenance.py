"""When and on what a study was measured, what that cost, and what became of trials from before a change."""

import re
from collections.abc import Iterator, Mapping, Sequence

from breakline.engine.answers.answer import Answer
from breakline.model.findings import Provenance, Stack
from breakline.model.records import Stamp
from breakline.store.standing import Standing
from breakline.store.store import Store
from breakline.study.trials import Trial
from breakline.text import first_few, one_line
from breakline.units import format_bytes, format_hours, plural, timestamp

_KEY_PACKAGES = ("python", "jax", "h5py", "mpi4py", "pocl")
_MACHINE = ("cpu", "gpu", "driver", "cuda", "kernel", "libc")
_SEEN_IF_LOADED = ("mpi", "hdf5")
_LEAST_SHOWN = 0.001  # This is in node-hours.


def stack_words(stack: Mapping[str, Sequence[str]]) -> str:
    """Name the parts that the trials were seen to use."""
    libraries = [("", "mpi"), ("HDF5 ", "hdf5"), *((f"{name} ", f"package {name}") for name in _KEY_PACKAGES)]
    labelled = [("", "gpu"), ("driver ", "driver"), ("CUDA ", "cuda")]
    labelled += [(label, part) for label, part in libraries if part.split()[-1] in stack.get("loaded", ())]
    labelled += [("modules ", "modules"), ("Linux ", "kernel")]
    return ", ".join(label + "/".join(stack[part]) for label, part in labelled if part in stack)


def measured_words(provenance: Provenance) -> str:
    if not provenance.span:
        return ""
    first, last = (timestamp(moment)[:16].replace("T", " ") for moment in provenance.span)
    hosts = provenance.hosts
    where = ", ".join(hosts) if len(hosts) <= 4 else plural(len(hosts), "host")
    when = last if first == last else f"{first} to {last.removeprefix(first[:11])}"
    return f"Measured {when} UTC" + (f" on {where}: {stack_words(provenance.stack)}" if hosts else "")


def relevant_stack(answer: Answer, stack: Stack) -> list[list[str]]:
    """Return the parts of the machine, and the few versions that the study's program was seen to use."""
    study, nodes = (
        answer.matrix.study,
        [node for each in answer.store.used_fingerprints() for node in each.nodes],
    )
    installed = (re.split(r"[^\w.-]", each)[0] for own in (study, *study.when) for each in own.pip)
    used = {*stack.get("loaded", ()), *(name.lower().replace("-", "_") for name in installed)}
    parts = {
        "cpu": stack.get("cpu", []),
        "cores": list(map(str, sorted({node.cores for node in nodes if node.cores}))),
        "memory": list(map(format_bytes, sorted(node.memory for node in nodes if node.memory))),
    }
    for part in sorted(stack, key=lambda part: (part not in _MACHINE, part not in _SEEN_IF_LOADED)):
        name = part.removeprefix("package ")
        if name in used or (name == part and part not in ("loaded", *_SEEN_IF_LOADED)):
            parts.setdefault(name, stack[part])
    return [[name, ", ".join(dict.fromkeys(values))] for name, values in parts.items() if values]


def spent_words(store: Store) -> str:
    spent, budget = store.spending.spent, store.matrix.study.budget.node_hours
    hours = format_hours(spent.node_hours)
    if budget:
        hours += f" of {format_hours(budget)}"
    elif spent.node_hours < _LEAST_SHOWN:
        hours = f"under {_LEAST_SHOWN}"
    words = f"Spent {hours} node-hours"
    if spent.gpu_hours:
        words += f" and {format_hours(spent.gpu_hours)} GPU-hours"
    words += f" on {plural(spent.trials, 'trial')}"
    return f"{words} in {plural(spent.jobs, 'Slurm job')}" if spent.jobs else words


def shortfall_words(answer: Answer) -> str:
    if not (shortfall := answer.findings.shortfall):
        return ""
    key, cure = "budget.node_hours", "raise it in the study, and run again"
    if shortfall.is_of_the_run:
        key, cure = "max_node_hours", "run again to go on"
    lacking = format_hours(float(f"{shortfall.to_finish:.2g}"))
    return (
        f"Stopped, since {key} ({format_hours(shortfall.budget)}) covers no further trial. "
        f"Finishing would take about {lacking} more node-hours; {cure}"
    )


def _of_files(store: Store) -> Iterator[str]:
    """Yield what may have carried over from one trial to the next."""
    trials = list(store.trials())
    if store.leftovers and any(each.id in store.old_trials for each in trials):
        yield (
            f"Its runs left {store.mask(store.leftovers.files)} in the study's folder. "
            "If one reads what an earlier one left, such as a checkpoint, this answer may be wrong: "
            "write that to {scratch}"
        )
    if names := sorted({name for each in trials for name in each.end.read_back}):
        yield (
            f"Its trials append to {store.mask(first_few(names))} outside the study's folder, "
            "and read that too. The lines of earlier trials stay there, so this answer may be wrong"
        )
    is_private = store.matrix.study.workdir == "private"
    if is_private and (names := sorted({each.end.unobserved for each in trials} - {""})):
        yield (
            f"The files of {store.mask(first_few(names))} could not be observed, "
            "so what it may have written outside the study's folder was not undone"
        )
    if restless := store.stamps.outdated.restless:
        yield f"{store.mask(restless)} kept changing, so trials may have read different contents"


def _since(stamp: Stamp) -> str:
    return (
        f"they ran side by side and wrote {stamp.changes}"
        if stamp.of_side_by_side
        else f"{stamp.changes} changed"
    )


def describe_changes(store: Store) -> Iterator[str]:
    """Yield what a reader must know of the trials that were measured before something changed."""
    yield from _of_files(store)
    stamps = store.stamps
    aside, doubted = (
        {each.id for each in store.not_counting[standing] if each.outcome.is_evidence}
        for standing in (Standing.SET_ASIDE, Standing.IN_DOUBT)
    )
    if edited := aside & set(stamps.outdated.trials):
        files = store.mask(stamps.outdated.changes)
        yield f"Set aside {plural(len(edited), 'earlier trial')} (see set_aside.tsv): {files} changed"
    if aside - edited and (stamp := stamps.last_break):
        cause = _since(stamp)
        if stamp.id in stamps.disagreements:
            cause += f", and {store.mask(stamps.disagreements[stamp.id])}"
        if stamp.of_side_by_side:
            cause += "; trials now take turns"
        yield f"Set aside {plural(len(aside - edited), 'earlier trial')} (see set_aside.tsv): {cause}"
    if doubted:
        since = _since(stamps.every[-1])
        yield f"Left out {plural(len(doubted), 'earlier trial')}, not rechecked since {since}"


def kept_words(store: Store) -> Iterator[str]:
    stamps, rechecks = store.stamps, store.not_counting[Standing.RECHECK]
    if kept := sum(
        each.start.stamp != stamps.current and each.outcome.is_evidence for each in store.trials()
    ):
        again, last = (
            {each.start.key for each in rechecks if each.start.stamp == stamps.current},
            stamps.every[-1],
        )
        which = f"that ran side by side and wrote {last.changes}" if last.of_side_by_side else ""
        yield (
            f"Kept {plural(kept, 'trial')} {which or f'from before {_since(last)}'}: "
            f"{plural(len(again), 'deciding trial')} ran again and agreed (see rechecks.tsv)"
        )


def software_lines(trial: Trial) -> list[str]:
    software = trial.software
    named = {
        "conda": software.conda,
        "modules": " ".join(software.modules),
        "container": software.container,
        "pip install": " ".join(software.pip),
    }
    return [f"{kind}: {one_line(name)}" for kind, name in named.items() if name]
