"""The trials that report.html carries, packed so that the page stays small."""

from typing import Any

from breakline.report import logs
from breakline.report.study_results import Line, StudyResults, number
from breakline.units import format_bytes, format_seconds

MOST_TRIALS = 20_000
_LOG_CHARACTERS = 8_000_000  # on the whole page
_MOST_STACKS = 500
_DETAILS = {
    "fidelity": "Fidelity",
    "exit_status": "Exit status",
    "failed_rank": "First failed rank",
    "host_names": "Hosts",
    "started_at": "Started",
    "slurm_job_id": "Slurm job",
}


def allowances(counts: list[int]) -> list[int]:
    """Shares MOST_TRIALS between studies: small ones keep all of theirs."""
    left, shares = MOST_TRIALS, {}
    for done, index in enumerate(sorted(range(len(counts)), key=counts.__getitem__)):
        shares[index] = min(counts[index], left // (len(counts) - done))
        left -= shares[index]
    return [shares[index] for index in range(len(counts))]


def _chosen(results: StudyResults, most: int) -> list[Line]:
    """Trials at a boundary come first; then each outcome in turn, so that a rare one is never crowded out."""
    trials = results.trials
    if len(trials) <= most:
        return trials
    names = [*results.matrix.telling(beside=[results.across]), results.across]
    edges = {
        (*(line.get(name) for name in names[:-1]), line[end])
        for line in results.thresholds
        for end in ("passes_at", "fails_at")
    }
    by_outcome: dict[str, list[int]] = {}
    for index, trial in enumerate(trials):
        by_outcome.setdefault(trial["outcome"], []).append(index)
    ranks = {}
    for indices in by_outcome.values():
        stride = -(-len(indices) // most)
        for place, index in enumerate(indices):
            at_edge = tuple(trials[index].get(name) for name in names) in edges
            ranks[index] = (not at_edge, place % stride * most + place // stride)
    return [trials[index] for index in sorted(sorted(ranks, key=ranks.__getitem__)[:most])]


def _setting(results: StudyResults, trial: Line) -> str:
    """What surrounds the command: launcher, variables, software and build."""
    planned = results.matrix.trial(results.values(trial))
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


def packed_trials(results: StudyResults, most: int, on_page: int) -> dict[str, Any]:
    """Each trial is a list of indices into `texts`, since most of its cells repeat."""
    trials = {trial["trial_id"]: trial for trial in _chosen(results, most)}
    room = min(_LOG_CHARACTERS // max(on_page, 1), 4000)
    excerpts, commands = {}, {}
    for record in logs.records(results.folder, trials):
        trial = trials[record["id"]]
        excerpts[record["id"]] = logs.excerpt(logs.log_of(results.folder, record), trial, room)
        planned = results.matrix.trial(record["values"])
        commands[record["id"]] = planned.shell(planned.settings.command)  # the table drops its newlines
    stacks = dict(
        list({name: results.stacks[name] for name in trials if name in results.stacks}.items())[:_MOST_STACKS]
    )
    study, texts = results.matrix.study, dict[str, int]()

    def cells(trial: Line) -> dict[str, str]:
        name, seconds, memory = trial["trial_id"], number(trial["seconds"]), number(trial["peak_memory"])
        unshown = "[in stacks.json]" if name in results.stacks else ""
        return {
            "id": name,
            "outcome": trial["outcome"],
            "cause": trial["cause"],
            "time": "" if seconds is None else format_seconds(seconds),
            "memory": format_bytes(memory) if memory else "",
            "command": commands.get(name, trial["command_line"]),
            "setting": _setting(results, trial),
            "log": excerpts.get(name, ""),
            "logFile": trial["log"],
            "logLine": trial["log_line"],
            "stacks": logs.stacks_text(stacks[name]) if name in stacks else unshown,
            **{f"axis:{axis}": trial[axis] for axis in results.matrix.axes},
            **{f"detail:{each}": trial[each] for each in (*study.metrics, *study.quantities)},
            **{f"detail:{words}": trial[column] for column, words in _DETAILS.items()},
        }

    columns, packed = list[str](), []
    for line in map(cells, trials.values()):
        columns = columns or list(line)
        packed.append([texts.setdefault(text, len(texts)) for text in line.values()])
    return {
        "study": results.name,
        "telling": results.matrix.telling_axes,
        "columns": columns,
        "texts": list(texts),
        "trials": packed,
    }
