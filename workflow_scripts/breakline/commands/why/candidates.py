"""Turns the numbers of a job into settings to shrink, each from its simplest value up to the job's own."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from breakline.study.checks import MOST_SHRUNK, is_free_name
from breakline.study.deck_values import DeckValue, shortest_name, values_in
from breakline.study.decks import read_deck
from breakline.study.inputs import is_source
from breakline.study.job_script import submission_in
from breakline.study.publishing import is_a_table
from breakline.study.shell import commands, starts_ranks
from breakline.study.trials import Trial

_LONGEST_DECK = 2000  # A file of more lines holds data.
_FIXED_OPTIONS = ("ntasks-per-core", "ntasks-per-socket", "ntasks-per-gpu", "gpus", "nodelist")
_SCRIPTS = (".sh", ".bash", ".sbatch", ".slurm", ".job")
_OF_THE_SHELL = re.compile(
    r"set|trap|seq|head|tail|cut|kill|nice|timeout|ulimit|prlimit|module|echo|printf|return"
)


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


def _is_worth_trying(value: DeckValue) -> bool:
    return value.may_be_a_size and (value.number != 1 or isinstance(value.number, float))


def _with_shape(hunt: Hunt, trial: Trial) -> None:
    """Options before the script override its #SBATCH lines. No node gets more ranks than it had."""
    call, shape = submission_in(hunt.command), trial.shape
    if not (call and trial.job) or not trial.job.request.keys().isdisjoint(_FIXED_OPTIONS):
        return
    options = []
    if shape.ranks > 1:
        hunt.shape["ranks"] = f"1..{shape.ranks}"
        options.append("--ntasks={ranks}")
        if shape.nodes > 1 or "ntasks-per-node" in trial.job.request:
            hunt.shape = {"nodes": f"1..{shape.nodes}"} if shape.nodes > 1 else {}
            hunt.shape |= {"ranks_per_node": f"1..{shape.ranks_per_node}"} if shape.ranks_per_node > 1 else {}
            options = [f"--{name.replace('ranks_per_', 'ntasks-per-')}={{{name}}}" for name in hunt.shape]
            if "ntasks" in trial.job.request:
                product = " * ".join(hunt.shape)
                hunt.quantities["ranks"] = f"min({product}, {shape.ranks})"
                options.append("--ntasks={ranks}")
    if shape.threads > 1:
        hunt.shape["threads"] = f"1..{shape.threads}"
        options.append("--cpus-per-task={threads}")
    words = commands(hunt.command)[-1]
    wraps = (word for word in words if word.text.startswith("--wrap"))
    script = next(wraps, None) or words[-1 - len(commands(f"x {call.arguments}")[0][1:])]
    hunt.command = " ".join([hunt.command[: script.start].rstrip(), *options, hunt.command[script.start :]])


def _with_arguments(hunt: Hunt) -> None:
    """Each number on the command line becomes a placeholder, named after its option."""
    call, found = submission_in(hunt.command), list[tuple[DeckValue, str]]()
    first = len(hunt.command) - len(call.arguments) if call else 0
    launches = [each for each in commands(hunt.command) if starts_ranks([word.text for word in each])]
    for value in values_in(hunt.command, "command.sh"):
        if value.start < first or not _is_worth_trying(value) or _OF_THE_SHELL.fullmatch(value.name):
            continue
        if launches and value.name in ("n", "np", "ntasks") and "ranks" not in hunt.shape:
            hunt.shape[name := "ranks"] = f"1..{value.number}"
        else:
            is_an_option = value.is_first and "." not in value.name and "/" not in value.name
            name = re.sub(r"\W", "_", value.name) if is_an_option else f"argument{value.ordinal}"
            while name in (each for _, each in found) or not is_free_name(name):
                name += "_"
            hunt.settings.append(Candidate(name, value.number or 0, is_named=True))
        found.append((value, name))
    for value, name in reversed(found):
        unit = re.sub(r"^[\d._]+(?=[A-Za-z]+$)|.*", "", value.text, count=1)
        hunt.command = (
            f"{hunt.command[: value.start]}{{{name}}}{unit}{hunt.command[value.start + len(value.text) :]}"
        )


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


def _values_of(name: str, text: str, *, has_arguments: bool) -> Iterator[Candidate]:
    """Of a program's source only the constants at its top level count, and of a deck all whole numbers."""
    is_script = name.endswith(_SCRIPTS) or bool(re.match(r"#!.*sh\b", text))
    lines = text.split("\n")
    for value in filter(_is_worth_trying, values_in(text, name)):
        line = lines[value.line - 1]
        if is_script:
            is_redirection = text[value.start + len(value.text) :][:1] in "<>" and value.start + len(
                value.text
            ) < len(text)
            is_overridden = has_arguments and re.match(r"\$\{\d", value.text)
            counts = not (is_redirection or is_overridden or _OF_THE_SHELL.fullmatch(line.split()[0]))
        elif is_source(name):
            counts = (
                bool(re.fullmatch(r"\w+ *= *[^=(\[,]+", line.partition("#")[0].strip("\r")))
                and value.is_first
            )
        else:
            counts = value.is_assigned or isinstance(value.number, int)
        if counts and value.number:
            yield Candidate(shortest_name(text, name, value), value.number, value.is_assigned or is_script)


def hunt_for(command: str, trial: Trial, files_read: list[str]) -> Hunt:
    hunt, folder = Hunt(command), trial.matrix.folder
    _with_arguments(hunt)
    _with_shape(hunt, trial)
    script = trial.job.submission.script if trial.job else ""
    has_arguments = bool(trial.job.submission.arguments) if trial.job else len(command.split()) > 2
    names = [
        name for name in dict.fromkeys([script, *files_read]) if name and not name.startswith(("/", ".", "{"))
    ]
    # Trials find their decks by their names alone, so two of one name cannot both change.
    for name in {Path(name).name: name for name in reversed(names)}.values():
        if not re.search(r"[:=,`*<>(){} ]", name) and (text := _deck_text(folder, name)):
            hunt.settings += _values_of(name, text, has_arguments=has_arguments)
            is_code = is_source(name) or name == script or name.endswith(_SCRIPTS) or text.startswith("#!")
            hunt.decks += [] if is_code else [name]
    # The largest go first, since they mostly decide what a run costs.
    likeliest = sorted(hunt.settings, key=lambda each: (not each.is_named, -each.number))
    room = MOST_SHRUNK - len(hunt.shape)
    hunt.left_out = max(len(likeliest) - room, 0)
    hunt.settings = sorted(likeliest[:room], key=lambda each: -each.number)
    return hunt
