"""The trials that report.html carries, packed so that the page stays small."""

from collections.abc import Sequence

from breakline.model.boundaries import Threshold, Value
from breakline.model.outcomes import Outcome
from breakline.report import logs
from breakline.report.study_results import StudyResults, values_of
from breakline.report.words.wording import VERBS
from breakline.store.measured import Measured
from breakline.study.trials import Trial
from breakline.text import as_text, one_line
from breakline.units import format_bytes, format_seconds, timestamp

MOST_TRIALS = 20_000
_LOG_CHARACTERS = 8_000_000  # on the whole page
_MOST_STACKS = 500


def allowances(counts: list[int]) -> list[int]:
    """Shares MOST_TRIALS between studies: small ones keep all of theirs."""
    left, shares = MOST_TRIALS, {}
    for done, index in enumerate(sorted(range(len(counts)), key=counts.__getitem__)):
        shares[index] = min(counts[index], left // (len(counts) - done))
        left -= shares[index]
    return [shares[index] for index in range(len(counts))]


def threshold_trials(
    results: StudyResults, lines: Sequence[Threshold]
) -> list[tuple[Measured | None, Measured | None]]:
    """For each, a trial that passes at its one value, and a trial that fails at the other."""
    indices: dict[tuple[str, ...], dict[tuple[object, ...], Measured]] = {}

    def trial(line: Threshold, end: Value | None, outcome: Outcome | None) -> Measured | None:
        values = line.row | ({line.axis: end} if line.axis and end is not None else {})
        if (axes := tuple(values)) not in indices:
            indices[axes] = {
                (*values_of(each.values, axes), each.outcome): each for each in reversed(results.trials)
            }
        return indices[axes].get((*values.values(), outcome)) if end is not None or not line.axis else None

    return [
        (
            trial(line, line.passes_at, Outcome.PASS) or trial(line, line.passes_at, Outcome.SLOW),
            trial(line, line.fails_at, line.outcome),
        )
        for line in lines
    ]


def _chosen(results: StudyResults, most: int) -> list[Measured]:
    """Trials at a boundary come first; then each outcome in turn, so that a rare one is never crowded out."""
    trials = results.trials
    if len(trials) <= most:
        return trials
    edges = {
        each.id for pair in threshold_trials(results, results.thresholds[:most]) for each in pair if each
    }
    by_outcome: dict[Outcome, list[int]] = {}
    for index, trial in enumerate(trials):
        by_outcome.setdefault(trial.outcome, []).append(index)
    ranks = {}
    for indices in by_outcome.values():
        stride = -(-len(indices) // most)
        for place, index in enumerate(indices):
            at_edge = trials[index].id in edges
            ranks[index] = (not at_edge, place % stride * most + place // stride)
    return [trials[index] for index in sorted(sorted(ranks, key=ranks.__getitem__)[:most])]


def _setting(planned: Trial) -> str:
    """What surrounds the command: launcher, variables, software and build."""
    shape, software = planned.shape, planned.software
    lines = [f"{name}={value}" for name, value in planned.env().items()]
    if shape.has_ranks and not planned.own_launcher:
        lines.append(f"started once per rank: {shape.ranks} on {shape.nodes} node{'s' * (shape.nodes > 1)}")
    named = {
        "conda": software.conda,
        "modules": " ".join(software.modules),
        "container": software.container,
        "build": planned.shell(planned.settings.build),
    }
    return logs.visible("\n".join([*lines, *(f"{name}: {text}" for name, text in named.items() if text)]))


def packed_trials(results: StudyResults, most: int, on_page: int) -> dict[str, object]:
    """Each trial is a list of indices into `texts`, since most of its cells repeat."""
    trials = _chosen(results, most)
    room = min(_LOG_CHARACTERS // max(on_page, 1), 4000)
    stacks_of = results.answer.store.stacks_of
    with_stacks = set([trial.id for trial in trials if stacks_of(trial)][:_MOST_STACKS])
    study, texts = results.matrix.study, dict[str, int]()

    def cells(each: Measured) -> dict[str, str]:
        end, trial = each.end, each.trial
        details = {
            **{name: each.metrics.get(name) for name in study.metrics},
            **{name: trial.quantities.get(name) for name in study.quantities},
            "Fidelity": each.fidelity,
            "Exit status": end.exit,
            "First failed rank": each.diagnosis.rank,
            "Hosts": ",".join(each.hosts),
            "Started": timestamp(each.start.started),
            "Slurm job": each.start.slurm_job,
        }
        log, marked = logs.marked_excerpt(logs.log_of(results.answer.store, each), each, room)
        unshown = "[in stacks.json]" if stacks_of(each) else ""
        return {
            "id": each.id,
            "outcome": each.outcome,
            "inWords": VERBS.get(each.outcome, "no answer" if each.outcome is Outcome.INFRASTRUCTURE else ""),
            "cause": one_line(each.diagnosis.cause),
            "time": "" if end.seconds is None else format_seconds(end.seconds),
            "memory": format_bytes(end.peak_memory) if end.peak_memory else "",
            "command": trial.shell(trial.settings.command),
            "setting": _setting(trial),
            "log": log,
            "marked": as_text(marked),
            "seconds": as_text(end.seconds),
            "bytes": as_text(end.peak_memory),
            "logFile": end.log.file if end.log else "",
            "logLine": str(end.log.line) if end.log else "",
            "stacks": logs.stacks_text(stacks_of(each)) if each.id in with_stacks else unshown,
            **{f"axis:{axis}": as_text(value) for axis, value in each.values.items()},
            **{f"detail:{name}": as_text(value) for name, value in details.items()},
        }

    columns, packed = list[str](), []
    for line in map(cells, trials):
        columns = columns or list(line)
        packed.append([texts.setdefault(text, len(texts)) for text in line.values()])
    return {
        "study": results.name,
        "namingAxes": [
            axis
            for axis in results.matrix.naming_axes
            if axis not in results.answer.shared or results.findings.skipped
        ],
        "worded": [axis for axis in results.matrix.axes if axis not in results.matrix.numeric],
        "columns": columns,
        "texts": list(texts),
        "trials": packed,
    }
