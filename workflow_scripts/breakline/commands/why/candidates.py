"""Turns the numbers of a job into settings to shrink, each from its simplest value up to the job's own."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from breakline.study.checks import MOST_SHRUNK, is_free_name
from breakline.study.decks import DeckValue, read_deck, shortest_name, sizes_in
from breakline.study.inputs import is_a_table, is_source
from breakline.study.job_script import submission_in
from breakline.study.shell import commands, nodes_in, parsed, starts_ranks
from breakline.study.trials import Trial

_LONGEST_DECK = 2000  # A file of more lines holds data.
_FIXED_OPTIONS = ("ntasks-per-core", "ntasks-per-socket", "ntasks-per-gpu", "gpus", "nodelist")
_SCRIPTS = (".sh", ".bash", ".sbatch", ".slurm", ".job")
# The numbers of these commands belong to the script's own workings.
_OF_THE_SHELL = re.compile(
    r"set|trap|seq|head|tail|cut|kill|ulimit|umask|module|echo|printf|return|exit|shift|sleep|wait"
    r"|test|cd|mkdir|chmod|cp|mv|ln|rm|date|grep|sed|awk|sort|tar|gzip|ssh|scontrol|scancel"
)
_OF_A_WRAPPER = re.compile(r"timeout|nice|as|stack|nofile|cpu-list|physcpubind|membind|cpunodebind")
_CONSTANT = re.compile(r"\w+ *= *[^=(\[,]+")  # It is a whole line of source, without indentation.
_OF_AN_ARGUMENT = re.compile(r"\$\{\d")  # An argument overrides the default in ${1:-40}.
_NOT_IN_AN_AXIS = re.compile(r"[:=,`*<>(){} ]")


class Candidate(NamedTuple):
    axis: str
    number: int | float
    is_named: bool

    @property
    def span(self) -> str:
        if isinstance(self.number, int):
            return f"1..{self.number}"
        # Whole numbers mean more to a reader, and a real one that is 0 is often refused.
        return f"{Decimal(str(self.number)) / 1000:f}..{self.number!r}"


@dataclass
class Hunt:
    command: str
    shape: dict[str, str] = field(default_factory=dict)
    quantities: dict[str, str] = field(default_factory=dict)
    settings: list[Candidate] = field(default_factory=list)
    decks: list[str] = field(default_factory=list)
    left_out: int = 0

    @property
    def shrink(self) -> dict[str, str]:
        return self.shape | {each.axis: each.span for each in self.settings}


def _sizes_of_script(text: str, file: str) -> list[DeckValue]:
    """Return those of its variables, its programs' arguments and its here-documents."""
    outline = parsed(text.encode("ascii", "replace").decode())  # The parser counts bytes.
    spans = [
        range(node.start_byte, node.end_byte)
        for node in nodes_in(outline, ("command", "variable_assignment", "heredoc_body"), nested=False)
        if not _OF_THE_SHELL.fullmatch(text[node.start_byte : node.end_byte].split(" ")[0])
    ]
    sizes = (each for each in sizes_in(text, file) if not _OF_A_WRAPPER.fullmatch(each.name))
    return [each for each in sizes if any(each.start in span for span in spans)]


def _rank_options(hunt: Hunt, trial: Trial, request: Collection[str]) -> list[str]:
    """Add the axes that decide the ranks, and return their options. No node gets more ranks than it had."""
    shape = trial.shape
    if shape.nodes == 1 and "ntasks-per-node" not in request:
        hunt.shape["ranks"] = f"1..{shape.ranks}"
        return ["--ntasks={ranks}"]
    counts = {"nodes": shape.nodes, "ranks_per_node": shape.ranks_per_node}
    hunt.shape = {name: f"1..{count}" for name, count in counts.items() if count > 1}
    options = [f"--{name.replace('ranks_per_', 'ntasks-per-')}={{{name}}}" for name in hunt.shape]
    if "ntasks" not in request:
        return options
    hunt.quantities["ranks"] = f"min({' * '.join(hunt.shape)}, {shape.ranks})"
    return [*options, "--ntasks={ranks}"]


def _with_shape(hunt: Hunt, trial: Trial) -> None:
    """Put the allocation into options before the script, which override its #SBATCH lines."""
    call, shape = submission_in(hunt.command), trial.shape
    if not (call and trial.job) or not trial.job.request.keys().isdisjoint(_FIXED_OPTIONS):
        return
    options = _rank_options(hunt, trial, trial.job.request) if shape.ranks > 1 else []
    if shape.threads > 1:
        hunt.shape["threads"] = f"1..{shape.threads}"
        options.append("--cpus-per-task={threads}")
    words = commands(hunt.command)[-1]
    wraps = (word for word in words if word.text.startswith("--wrap"))
    script = next(wraps, None) or words[-len(commands(f"script {call.arguments}")[0])]
    hunt.command = " ".join([hunt.command[: script.start].rstrip(), *options, hunt.command[script.start :]])


def _placeholder_for(value: DeckValue, taken: Collection[str]) -> str:
    is_an_option = value.is_first and "." not in value.name and "/" not in value.name
    name = re.sub(r"\W", "_", value.name) if is_an_option else f"argument{value.ordinal}"
    while name in taken or not is_free_name(name):
        name += "_"
    return name


def _with_arguments(hunt: Hunt) -> None:
    """Make a placeholder of each number on the command line, named after its option."""
    command, found = hunt.command, dict[str, DeckValue]()
    first = len(command) - len(call.arguments) if (call := submission_in(command)) else 0
    launches = any(starts_ranks([word.text for word in each]) for each in commands(command))
    for value in (each for each in _sizes_of_script(command, "command.sh") if each.start >= first):
        if launches and value.name in ("n", "np", "ntasks") and "ranks" not in hunt.shape:
            hunt.shape[name := "ranks"] = f"1..{value.number}"
        else:
            name = _placeholder_for(value, found)
            hunt.settings.append(Candidate(name, value.number or 0, is_named=True))
        found[name] = value
    for name, value in reversed(found.items()):
        command = f"{command[: value.start]}{{{name}}}{value.unit}{command[value.start + len(value.text) :]}"
    hunt.command = command


def _deck_text(folder: Path, name: str) -> str:
    """Return nothing for a file that holds data, or no text."""
    try:
        text = read_deck(folder, name, as_it_is=True)
    except ValueError:
        return ""
    lines = [line for line in text.split("\n") if line.strip()]
    is_mostly_numbers = sum(bool(re.match(r"\s*[-+.\d]", line)) for line in lines) > len(lines) / 2
    is_data = len(lines) > _LONGEST_DECK or is_mostly_numbers or (len(lines) > 20 and is_a_table(text))
    return "" if is_data else text


def candidates_in(name: str, text: str, *, has_arguments: bool = False) -> list[Candidate]:
    """Return what may be sizes: a program's top-level constants, or all whole numbers of a deck."""
    values = sizes_in(text, name)
    if is_script := name.endswith(_SCRIPTS) or bool(re.match(r"#!.*sh\b", text)):
        values = _sizes_of_script(text, name)
        values = [each for each in values if not (has_arguments and _OF_AN_ARGUMENT.match(each.text))]
    elif is_source(name):
        lines = [line.partition("#")[0] for line in text.split("\n")]
        values = [each for each in values if each.is_first and _CONSTANT.fullmatch(lines[each.line - 1])]
    else:
        values = [each for each in values if each.is_assigned or isinstance(each.number, int)]
    return [
        Candidate(shortest_name(text, name, each), each.number or 0, each.is_assigned or is_script)
        for each in values
    ]


def hunt_for(command: str, trial: Trial, files_read: list[str]) -> Hunt:
    """Return what can be shrunk and cut in a job, given its first run and the files that this read."""
    hunt, folder = Hunt(command), trial.matrix.folder
    _with_arguments(hunt)
    _with_shape(hunt, trial)
    script = trial.job.submission.script if trial.job else ""
    has_arguments = bool(trial.job.submission.arguments) if trial.job else len(command.split()) > 2
    names = [name for name in (script, *files_read) if name and not name.startswith(("/", ".", "{"))]
    # Trials find their decks by their names alone, so two of one name cannot both change.
    for name in {Path(name).name: name for name in reversed(names)}.values():
        if not _NOT_IN_AN_AXIS.search(name) and (text := _deck_text(folder, name)):
            hunt.settings += candidates_in(name, text, has_arguments=has_arguments)
            is_code = is_source(name) or name == script or name.endswith(_SCRIPTS) or text.startswith("#!")
            hunt.decks += [] if is_code else [name]
    # The largest go first, since they mostly decide what a run costs.
    likeliest = sorted(hunt.settings, key=lambda each: (not each.is_named, -each.number))
    room = MOST_SHRUNK - len(hunt.shape)
    hunt.left_out = max(len(likeliest) - room, 0)
    hunt.settings = sorted(likeliest[:room], key=lambda each: -each.number)
    return hunt
