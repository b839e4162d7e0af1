"""The trials that report.html carries, packed so that the page stays small."""

from collections.abc import Sequence

from breakline.model.boundaries import Threshold, Value
from breakline.model.outcomes import Outcome
from breakline.report import logs
from breakline.report.study_results import StudyResults, spread, values_of
from breakline.report.words.provenance import software_lines
from breakline.report.words.wording import VERBS
from breakline.store.measured import Measured
from breakline.study.trials import Trial
from breakline.text import as_text, one_line
from breakline.units import format_bytes, format_seconds, plural, timestamp

_LOG_CHARACTERS = 8_000_000  # This holds for the whole page.
_MOST_STACKS = 500


def allowances(counts: list[int], left: int) -> list[int]:
    """Share out what is `left` evenly, except that nobody gets more than their count."""
    shares = {}
    for done, index in enumerate(sorted(range(len(counts)), key=counts.__getitem__)):
        shares[index] = min(counts[index], left // (len(counts) - done))
        left -= shares[index]
    return [shares[index] for index in range(len(counts))]


def threshold_trials(
    results: StudyResults, lines: Sequence[Threshold]
) -> list[tuple[Measured | None, Measured | None]]:
    """Return for each line a trial that passes at its one value, and a trial that fails at the other."""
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
    """Keep the trials at boundaries, and a share of each outcome, so that a rare one is never crowded out."""
    if len(results.trials) <= most:
        return results.trials
    kept = {
        each.id
        for pair in threshold_trials(results, results.thresholds[: most // 2])
        for each in pair
        if each
    }
    others = [
        [each.id for each in results.trials if each.outcome is kind and each.id not in kept]
        for kind in Outcome
    ]
    for own, share in zip(others, allowances(list(map(len, others)), most - len(kept)), strict=True):
        kept.update(spread(own, share))
    return [each for each in results.trials if each.id in kept]


def _setting(planned: Trial) -> str:
    """Describe what surrounds the command: launcher, variables, software and build."""
    shape = planned.shape
    lines = [f"{name}={value}" for name, value in planned.env().items()]
    if shape.has_ranks and not planned.own_launcher:
        lines.append(f"started once per rank: {shape.ranks} on {plural(shape.nodes, 'node')}")
    lines += software_lines(planned)
    if build := planned.shell(planned.settings.build):
        lines.append(f"build: {build}")
    return logs.visible("\n".join(lines))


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
        log, marked = logs.excerpt(logs.log_of(results.answer.store, each), each, room)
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

    constant = {} if results.findings.skipped else results.answer.shared
    columns, packed = list[str](), []
    for line in map(cells, trials):
        columns = columns or list(line)
        packed.append([texts.setdefault(text, len(texts)) for text in line.values()])
    return {
        "study": results.name,
        "namingAxes": [axis for axis in results.matrix.naming_axes if axis not in constant],
        "worded": [axis for axis in results.matrix.axes if axis not in results.matrix.numeric],
        "columns": columns,
        "texts": list(texts),
        "trials": packed,
    }
