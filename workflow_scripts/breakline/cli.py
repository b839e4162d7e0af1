"""The `breakline` command: its subcommands and their options. The modules of commands/ do the work."""

import sys
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Sequence
from pkgutil import resolve_name
from typing import Any, NamedTuple

from breakline.errors import UserError, suggestion
from breakline.schedulers.caller import restore_locale

# Each has its usage and its help. A usage that ends in dots may be given several times.
OPTIONS = {
    "What to search": {
        "--search A,B": "The axes to search, if not the first range.",
        "--file FILE...": "A deck to cut down.",
        "--setting NAME=VALUE...": "A further setting to try.",
        "--at-least N": "The fewest hosts or GPUs of a trial.",
        "--exclude CONDITION...": "Values to go round, such as 'n % 64 != 0'.",
        "--quantity NAME=FORMULA...": "A candidate for the law, such as bytes=8*n.",
        "--precision SHARE": "A bracket this narrow is enough, such as 1%.",
        "--effort WORD": "quick, normal or thorough.",
        "--repeats N": "Runs of each row of a grid.",
        "--scaling WORD": "Draw strong or weak scaling.",
    },
    "What counts as a failure": {
        "--time TIME": "A trial's limit; 10min, or a job script's own, if left out.",
        "--stall TIME": "No progress for this long is a hang.",
        "--memory SIZE": "A trial's memory limit, per node.",
        "--pattern OUTCOME=REGEX...": "Such as wrong=^MISMATCH.",
        "--metric NAME[=REGEX]...": "A number that it prints, as in NAME=1.5.",
        "--better NAME=SIDE...": "A metric's better side: lower or higher.",
        "--fail-if OUTCOME=CONDITION...": "Such as 'slow=seconds > 30'.",
        "--reference AXIS=VALUE...": "The run that gives reference.METRIC.",
        "--compare": "Compare what it writes with the reference's output.",
        "--tolerance SHARE": "The difference in output allowed; 0 for none.",
        "--cliff METRIC": "Find the size or version at which it jumps.",
        "--leaks": "Look for resources that grow without end.",
        "--progress REGEX": "A line that shows progress; its group is the step.",
    },
    "The program": {
        "--template FILE...": "A deck whose placeholders are filled in.",
        "--build LINE": "Such as 'cc app.c -o {build}/app'.",
        "--pip PACKAGE...": "Such as 'msgpack=={msgpack}'.",
        "--workdir WORD": "'shared' runs trials in this folder, not in copies.",
        "--runs N": "Runs of the command in each trial's folder.",
        "--module NAME...": "A module to load first, such as the site's MPI.",
        "--mpi-program PROGRAM": "An MPI program of yours, in place of mpi4py.",
    },
    "What it may cost": {
        "--budget AMOUNT": "Node-hours, as 2000nh. Before a command, a bare number is trials of each row.",
        "--cost SECONDS": "Your estimate for a trial, such as '2 + n / 16'.",
        "--parallel N": "Trials to run at a time.",
    },
    "Where it runs, and where results go": {
        "--save FILE": "The study's file; named after the program if left out.",
        "--campaign NAME": "The name of this set of results.",
        "--results FOLDER": "The folder of all campaigns.",
        "--baseline NAME": "The campaign to compare with, or history.",
        "--accept CAMPAIGN[/STUDY]": "Make this the new normal for --baseline history.",
        "--preset NAME": "The scale of the studies, such as cluster.",
        "--profile NAME...": "slurm, or a Snakemake profile of yours.",
        "--cores N": "Cores for local trials; all if left out.",
        "--set KEY=VALUE...": "Any other config key.",
        "--unlock": "Take over from a run that was killed on another machine.",
        "--verbose": "Show Snakemake's own log too.",
        "--watch": "Keep updating until interrupted.",
    },
    "For jobs that have ended": {
        "--good JOB_OR_LOG...": "A like job that passed; what it prints is left aside.",
        "--json": "Print the answer as JSON.",
    },
}
_STORED = "--campaign --results"
_RUNNING = "--profile --cores --budget --set"
_OF_FILES = f"[STUDY...] {_STORED} --baseline --preset {_RUNNING}"
OF_A_COMMAND = (
    "--exclude --quantity --precision --effort --repeats --scaling --time --stall --memory --pattern "
    "--metric --better --fail-if --reference --compare --tolerance --cliff --leaks --progress --template "
    f"--build --pip --workdir --runs --cost --parallel --save {_STORED} {_RUNNING}"
)
_AXES = f"[AXIS...] -- {OF_A_COMMAND}"


class Command(NamedTuple):
    function: str  # It stands in commands/, and is imported only when it is called.
    takes: str  # These are its arguments, the `--` before a command line, and its options.
    purpose: str
    examples: str = ""


COMMANDS = {
    "find": Command(
        "find:find",
        f"{_AXES} --search --baseline",
        "Find a threshold with no study file.",
        "breakline find n=1..2**32 -- ./app --size {n}\n\nOther axes are such as dtype=f32,f64, "
        "in.deck:R=4..12,\ncommit=git:FOLDER:v1..main and msgpack=pypi:0.5.6..1.0.8.",
    ),
    "shrink": Command(
        "find:find",
        f"{_AXES} --file",
        "Shrink a report to its smallest case.",
        "breakline shrink ranks=1..48 dtype=int8,float64 -- ./app {dtype}\n\n"
        "Each setting runs from its simplest value to the reported one, so free_gib=80..1 may descend.",
    ),
    "suspects": Command(
        "find:find",
        f"{_AXES} --at-least",
        "Name the culprit.",
        "breakline suspects env=good.txt,bad.txt -- ./app\n\n"
        "Likewise pip= and modules=; or hosts=n[1-64], gpus=all, or a list such as flags=-O3,-ffast-math.",
    ),
    "why": Command(
        "why.hunt:why",
        f"[JOB_OR_LOG...] -- {OF_A_COMMAND} --good --json",
        "Say why a job failed, or hunt its failure down to a small reproducer.",
        "breakline why 61907741\nbreakline why -- sbatch job.sh",
    ),
    "workaround": Command(
        "find:find",
        f"{_AXES} --search --setting",
        "Find settings that cure a failure.",
        "breakline workaround -- sbatch job.sh\n\n"
        "With an axis, as for find, it also says whether a cure only moves the threshold, and what it costs.",
    ),
    "compare": Command(
        "find:find",
        _AXES,
        "Find where two runs first differ. The first value of each axis is the reference.",
        "breakline compare ranks=1,4 -- sbatch -n {ranks} job.sh",
    ),
    "run": Command(
        "campaigns:run",
        f"{_OF_FILES} --unlock --verbose",
        "Run study files or built-in studies, or resume them.",
        "Without any, it runs the built-in ones that fill no GPU.",
    ),
    "plan": Command("overview:plan", _OF_FILES, "Show the rows, jobs and cost. Nothing is submitted."),
    "status": Command("overview:status", f"{_STORED} --watch", "Show how far a campaign is, and what runs."),
    "explain": Command(
        "campaigns:explain",
        f"FOLDER {_RUNNING}",
        "Name the line at fault, by running both sides of each boundary under sanitizers and other tools.",
        "breakline explain results/CAMPAIGN/STUDY",
    ),
    "predict": Command(
        "campaigns:predict",
        f"STUDY VALUE... {_STORED}",
        "Say what the findings of a study, given by its name or its folder, predict.",
        "breakline predict mystudy nodes=64 n=10**6\n\n"
        "It exits with 0 for a pass, 1 for a failure, and 3 where the findings do not say.",
    ),
    "replay": Command("replay:replay", f"TRIAL_ID {_STORED}", "Show a trial again, and record nothing."),
    "report": Command(
        "campaigns:report",
        f"{_STORED} --baseline --set",
        "Rebuild tables, figures and the report; exits 1 on a regression or a missing answer.",
    ),
    "history": Command("history:history", "--results --accept", "Make one table and page of all campaigns."),
    "export": Command("campaigns:export", f"[FILE] {_STORED}", "Pack a campaign into CAMPAIGN.tar.xz."),
    "import": Command("campaigns:unpack", f"FILE {_STORED}", "Unpack an export, under any name."),
    "init": Command("campaigns:init", "[FILE]", "Write a commented study, and a JSON Schema for editors."),
    "schema": Command("campaigns:schema", "", "Print the JSON Schema of study files."),
    "doctor": Command(
        "doctor:doctor",
        "--module --mpi-program --profile --set",
        "Check that MPI, parallel HDF5, GPUs, shared folders and stack capture work here.",
    ),
}


def _parser(name: str) -> ArgumentParser:
    command, takes = COMMANDS[name], COMMANDS[name].takes.split()
    arguments = [word for word in takes if not word.startswith("--")]
    parser = ArgumentParser(
        f"breakline {name}",
        " ".join(["%(prog)s [OPTION...]", *arguments, "-- COMMAND..." if "--" in takes else ""]),
        f"{command.purpose}\n\n{command.examples}",
        formatter_class=RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    for word in arguments:
        count = {"...]": "*", "...": "+", "]": "?", "": None}[word[len(word.rstrip(".]")) :]]
        parser.add_argument(word.strip("[.]").lower(), nargs=count, metavar=word.strip("[.]"))
    for title, options in OPTIONS.items():
        group = parser.add_argument_group(title)
        for usage, text in options.items():
            flag, _, value = usage.removesuffix("...").partition(" ")
            how: dict[str, Any] = {"metavar": value} if value else {"action": "store_true"}
            if usage.endswith("..."):
                how |= {"action": "append", "default": []}
            if flag in takes:
                group.add_argument(flag, help=text.replace("%", "%%"), **how)
            else:  # A command that lacks an option reads it as not given.
                parser.set_defaults(**{flag[2:].replace("-", "_"): how.get("default")})
    return parser


def call(words: Sequence[str]) -> int:
    """Run the subcommand that these words name, and return its exit status."""
    name, *rest = words or [""]
    if name in ("", "-h", "--help"):
        lines = (f"  {each:11} {command.purpose}" for each, command in COMMANDS.items())
        print("Find where and how a program breaks. Each command takes --help.\n", *lines, sep="\n")
        return 0 if name else 2
    if name not in COMMANDS:
        raise UserError(f"there is no command '{name}'; {suggestion(name, COMMANDS)}")
    given = Namespace(name=name, command=None)
    if "--" in rest and "--" in COMMANDS[name].takes.split():
        rest, given.command = rest[: rest.index("--")], rest[rest.index("--") + 1 :]
    # Joined to its flag, a value may begin with a dash.
    valued = {usage.split()[0] for options in OPTIONS.values() for usage in options if " " in usage}
    left = iter(rest)
    joined = [f"{word}={next(left)}" if word in valued and word != rest[-1] else word for word in left]
    _parser(name).parse_intermixed_args(joined, given)
    return resolve_name(f"breakline.commands.{COMMANDS[name].function}")(given) or 0


def main() -> None:
    restore_locale()
    try:
        sys.exit(call(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # Its reader has seen enough.
        sys.exit(1)
    except (UserError, OSError) as error:
        print(f"breakline: {error}", file=sys.stderr)
        sys.exit(2)
