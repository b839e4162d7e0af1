"""The `breakline` command. It drives the same workflow."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from breakline.commands import doctor, find, overview, replay, starter
from breakline.commands.workflow import command_line, run_snakemake
from breakline.errors import UserError
from breakline.locks import drop_claims_from_elsewhere
from breakline.paths import WORK
from breakline.schedulers.caller import restore_locale
from breakline.schedulers.choice import for_profiles
from breakline.store import archive
from breakline.store.campaigns import require_campaign, study_folders
from breakline.study.load import load_config
from breakline.study.schema import Config
from breakline.text import one_line
from breakline.units import format_bytes
from breakline.workflow.gate import objections

app = typer.Typer(
    help="Find where and how a program breaks.",
    no_args_is_help=True,
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    pretty_exceptions_enable=False,
)

Studies = Annotated[
    list[str] | None,
    typer.Argument(help="Study files or built-in names; if left out, the built-in ones that fill no GPU."),
]
One = str | None
Many = list[str] | None


def _group(title: str) -> Callable[..., Any]:
    """Return a maker of the options that --help shows under this title."""
    return lambda metavar, text, *names, **more: typer.Option(
        *names, metavar=metavar, help=text, rich_help_panel=title, **more
    )


_search, _failure, _program = (
    _group("What to search"),
    _group("What counts as a failure"),
    _group("The program"),
)
_cost, _where = _group("What it may cost"), _group("Where it runs, and where results go")
_finished = _group("For why, with jobs that have ended")
Campaign = Annotated[One, _where("NAME", "The name of this set of results.")]
Results = Annotated[One, _where("FOLDER", "The folder of all campaigns.")]
Baseline = Annotated[One, _where("NAME", "The campaign to compare with, or history.")]
Preset = Annotated[One, _where("NAME", "The scale of the studies, such as cluster.")]
Cores = Annotated[int | None, _where("N", "Cores for local trials; all if left out.", min=1)]
RunBudget = Annotated[One, _cost("AMOUNT", "Node-hours for this run, as 2000nh.")]
Profiles = Annotated[Many, _where("NAME", "slurm, or a Snakemake profile of yours.", "--profile")]
Settings = Annotated[Many, _where("KEY=VALUE", "Any other config key.", "--set")]


def _overrides(settings: list[str] | None = None, **named: object) -> dict[str, str]:
    if wrong := next((entry for entry in settings or () if "=" not in entry), None):
        raise UserError(f"--set {wrong}: expected KEY=VALUE")
    given = {
        key: ",".join(value) if isinstance(value, list) else str(value)
        for key, value in named.items()
        if value
    }
    return dict(entry.split("=", 1) for entry in settings or ()) | given


def _config(**named: object) -> Config:
    return load_config(_overrides(None, **named))


def _existing(campaign: str | None, results: str | None) -> Path:
    config = _config(campaign=campaign, results=results)
    require_campaign(Path(config.results), config.campaign)
    return Path(config.results) / config.campaign


@app.command(
    "find", help="Find a threshold with no study file: breakline find n=1..2**32 -- ./app --size {n}"
)
@app.command(
    "shrink",
    help="Shrink a report to its smallest case: "
    "breakline shrink ranks=1..48 dtype=int8,float64 -- ./app {dtype}\n\n"
    "Each setting runs from its simplest value to the reported one, so free_gib=80..1 may descend.",
)
@app.command(
    "suspects",
    help="Name the culprit: breakline suspects env=good.txt,bad.txt -- ./app\n\n"
    "Likewise pip= and modules=; or hosts=n[1-64], gpus=all, or a list such as flags=-O3,-ffast-math.",
)
@app.command(
    "why",
    help="Say why a job failed, from its id or its log: breakline why 61907741\n\n"
    "Or hunt its failure down to a small reproducer: breakline why -- sbatch job.sh",
)
@app.command(
    "workaround",
    help="Find settings that cure a failure: breakline workaround -- sbatch job.sh\n\n"
    "With an axis, as for find, it also says whether a cure only moves the threshold, and what it costs.",
)
@app.command(
    "compare",
    help="Find where two runs first differ: breakline compare ranks=1,4 -- sbatch -n {ranks} job.sh\n\n"
    "The first value of each axis is the reference.",
)
def study_of_command(
    context: typer.Context,
    words: Annotated[
        list[str],
        typer.Argument(
            metavar="AXIS... -- COMMAND...",
            help="n=1..2**32, dtype=f32,f64, in.deck:R=4..12, "
            "commit=git:FOLDER:v1..main or msgpack=pypi:0.5.6..1.0.8.",
        ),
    ],
    search: Annotated[str, _search("A,B", "For find: the axes to search, if not the first range.")] = "",
    file: Annotated[Many, _search("FILE", "For shrink: a deck to cut down.")] = None,
    setting: Annotated[Many, _search("NAME=VALUE", "For workaround: a further setting to try.")] = None,
    exclude: Annotated[Many, _search("CONDITION", "Values to go round, such as 'n % 64 != 0'.")] = None,
    quantity: Annotated[Many, _search("NAME=FORMULA", "A candidate for the law, such as bytes=8*n.")] = None,
    precision: Annotated[One, _search("SHARE", "A bracket this narrow is enough, such as 1%.")] = None,
    effort: Annotated[One, _search("WORD", "quick, normal or thorough.")] = None,
    repeats: Annotated[One, _search("N", "Runs of each row of a grid.")] = None,
    at_least: Annotated[One, _search("N", "For suspects: the fewest hosts or GPUs of a trial.")] = None,
    scaling: Annotated[One, _search("WORD", "Draw strong or weak scaling.")] = None,
    time: Annotated[
        One, _failure("TIME", "A trial's limit; 10min, or a job script's own, if left out.")
    ] = None,
    stall: Annotated[str, _failure("TIME", "No progress for this long is a hang.")] = "off",
    memory: Annotated[One, _failure("SIZE", "A trial's memory limit, per node.")] = None,
    pattern: Annotated[Many, _failure("OUTCOME=REGEX", "Such as wrong=^MISMATCH.")] = None,
    metric: Annotated[Many, _failure("NAME[=REGEX]", "A number that it prints, as in NAME=1.5.")] = None,
    better: Annotated[Many, _failure("NAME=SIDE", "A metric's better side: lower or higher.")] = None,
    fail_if: Annotated[Many, _failure("OUTCOME=CONDITION", "Such as 'slow=seconds > 30'.")] = None,
    reference: Annotated[Many, _failure("AXIS=VALUE", "The run that gives reference.METRIC.")] = None,
    compare: Annotated[bool, _failure(None, "Compare what it writes with the reference's output.")] = False,
    tolerance: Annotated[One, _failure("SHARE", "The difference in output allowed; 0 for none.")] = None,
    cliff: Annotated[One, _failure("METRIC", "Find the size or version at which it jumps.")] = None,
    leaks: Annotated[bool, _failure(None, "Look for resources that grow without end.")] = False,
    progress: Annotated[One, _failure("REGEX", "A line that shows progress; its group is the step.")] = None,
    template: Annotated[Many, _program("FILE", "A deck whose placeholders are filled in.")] = None,
    build: Annotated[One, _program("LINE", "Such as 'cc app.c -o {build}/app'.")] = None,
    pip: Annotated[Many, _program("PACKAGE", "Such as 'msgpack=={msgpack}'.")] = None,
    workdir: Annotated[One, _program("WORD", "'shared' runs trials in this folder, not in copies.")] = None,
    runs: Annotated[One, _program("N", "Runs of the command in each trial's folder.")] = None,
    budget: Annotated[One, _cost("AMOUNT", "Node-hours in all, as 2000nh; or trials of each row.")] = None,
    cost: Annotated[One, _cost("SECONDS", "Your estimate for a trial, such as '2 + n / 16'.")] = None,
    parallel: Annotated[One, _cost("N", "Trials to run at a time.")] = None,
    good: Annotated[
        Many, _finished("JOB_OR_LOG", "A like job that passed; what it prints is left aside.")
    ] = None,
    as_json: Annotated[bool, _finished(None, "Print the answer as JSON.", "--json")] = False,
    save: Annotated[
        Path | None, _where("FILE", "The study's file; named after the program if left out.")
    ] = None,
    campaign: Campaign = None,
    results: Results = None,
    profiles: Profiles = None,
    cores: Cores = None,
    settings: Settings = None,
) -> None:
    name = context.info_name
    if name == "why" and "--" not in sys.argv:
        from breakline.commands.why.finished_jobs import say_why

        return say_why(words, good or [], as_json=as_json)
    if good or as_json:
        raise UserError("--good and --json belong to `breakline why JOB_OR_LOG`")
    if "--" not in sys.argv:
        raise UserError(f"put -- between the axes and the command: breakline {name} n=1..1000 -- ./app {{n}}")
    if search and name not in ("find", "workaround"):
        raise UserError("--search belongs to `breakline find`")
    for option, value, owner in (
        ("file", file, "shrink"),
        ("at-least", at_least, "suspects"),
        ("setting", setting, "workaround"),
    ):
        if value and name != owner:
            raise UserError(f"--{option} belongs to `breakline {owner}`")
    split = len(words) - len(sys.argv[sys.argv.index("--") + 1 :])
    if name == "why":
        if split:
            raise UserError("`breakline why -- COMMAND` finds its own axes; `breakline shrink` takes yours")
        sections: dict[str, Any] = {"search": {}, "shrink": {}, "matrix": {}}
    elif name == "compare":
        sections = find.compare_sections(words[:split])
    elif name == "suspects":
        sections = find.suspects_sections(words[:split], at_least)
    else:
        searched = None if name == "shrink" else list(filter(None, search.split(",")))
        sections = find.axis_sections(
            words[:split], searched, may_have_none=bool(file) or name == "workaround"
        )
    if compare and not reference and name != "compare":
        raise UserError("--compare needs a run to compare with, such as --reference ranks=1")
    time = time or (None if find.submits(words[split:]) else "10min")
    limits = {"time": time, "stall": None if stall == "off" else stall, "memory": memory}
    keys = {
        "limits": {name: value for name, value in limits.items() if value},
        "metrics": find.metrics([*(metric or []), *filter(None, [cliff])], better or []),
        "fail_if": dict(find.pairs(fail_if or [], "'slow=seconds > 30'")),
        "reference": dict(find.pairs(reference or [], "dtype=float64")) or sections.pop("reference", None),
        "compare": (compare or name == "compare") and "true",
        "tolerances": tolerance,
        "cliff": cliff,
        "leaks": leaks and "true",
        "progress": progress,
        "templates": template,
        "reduce": file,
        "workdir": workdir,
        "runs": runs,
        "pip": pip,
        "build": build,
        "workarounds": name == "workaround" and (setting or "true"),
        "repeats": repeats or (name == "workaround" and not sections["search"] and "3"),
        "figures": scaling and {"scaling": scaling},
        "exclude": exclude,
        "effort": effort,
        "parallel": parallel,
        "budget": budget and find.budget(budget),
        "cost": cost,
    }
    study = find.study_of(sections, words[split:], keys, pattern or [], quantity or [], precision)
    overrides = _overrides(settings, campaign=campaign, results=results)
    if name == "why":
        from breakline.commands.why.hunt import Hunting

        raise typer.Exit(Hunting(words, study, overrides, profiles or [], cores).run(save))
    overrides["studies"] = str(find.save_study(study, words[split:], save, name or ""))
    raise typer.Exit(run_snakemake(command_line(overrides, profiles or [], cores)))


@app.command()
def explain(
    folder: Annotated[Path, typer.Argument(metavar="results/CAMPAIGN/STUDY")],
    profiles: Profiles = None,
    cores: Cores = None,
    budget: RunBudget = None,
    settings: Settings = None,
) -> None:
    """Run both sides of each boundary under sanitizers and other tools, and name the line at fault."""
    from breakline.commands.explain import settings_to_explain

    stored, ran_on_slurm = settings_to_explain(folder)
    if ran_on_slurm and not profiles and "SLURM_JOB_ID" not in os.environ:
        profiles = ["slurm"]
    overrides = stored | _overrides(settings, max_node_hours=find.node_hours(budget))
    raise typer.Exit(run_snakemake(command_line(overrides, profiles or [], cores)))


@app.command()
def predict(
    study: Annotated[str, typer.Argument(help="Its name, or its folder results/CAMPAIGN/STUDY.")],
    values: Annotated[list[str], typer.Argument(metavar="AXIS=VALUE...")],
    campaign: Campaign = None,
    results: Results = None,
) -> None:
    """Say what a study's findings predict: breakline predict mystudy nodes=64 n=10**6

    Exits 0 for a pass, 1 for a failure, and 3 where the findings do not say.
    """
    from breakline.api.prediction import say_prediction

    folder = (
        Path(study)
        if "/" in study and Path(study).is_dir()
        else _existing(campaign, results) / Path(study).name.removesuffix(".yaml")
    )
    raise typer.Exit(say_prediction(folder, find.pairs(values, "nodes=64")))


@app.command()
def init(path: Annotated[Path, typer.Argument()] = Path("study.yaml")) -> None:
    """Write a commented study, and the JSON Schema that gives editors completion."""
    starter.write_starter(path)


@app.command()
def schema() -> None:
    """Print the JSON Schema of study files."""
    print(starter.json_schema(), end="")


@app.command()
def plan(
    studies: Studies = None,
    campaign: Campaign = None,
    results: Results = None,
    baseline: Baseline = None,
    preset: Preset = None,
    profiles: Profiles = None,
    cores: Cores = None,
    budget: RunBudget = None,
    settings: Settings = None,
) -> None:
    """Show the rows, jobs, allocations and cost. Nothing is submitted."""
    overrides = _overrides(
        settings,
        max_node_hours=find.node_hours(budget),
        studies=studies,
        campaign=campaign,
        results=results,
        baseline=baseline,
        preset=preset,
    )
    overview.show_plan(load_config(overrides), for_profiles(profiles or [], cores))


@app.command()
def run(
    studies: Studies = None,
    campaign: Campaign = None,
    results: Results = None,
    baseline: Baseline = None,
    preset: Preset = None,
    profiles: Profiles = None,
    cores: Cores = None,
    budget: RunBudget = None,
    settings: Settings = None,
    unlock: Annotated[
        bool, typer.Option(help="Take over from a run that was killed on another machine.")
    ] = False,
    verbose: Annotated[bool, typer.Option(help="Show Snakemake's own log too.")] = False,
) -> None:
    """Run studies, or resume them."""
    overrides = _overrides(
        settings,
        max_node_hours=find.node_hours(budget),
        studies=studies,
        campaign=campaign,
        results=results,
        baseline=baseline,
        preset=preset,
    )
    if unlock:
        config = load_config(overrides)
        drop_claims_from_elsewhere(Path(config.results, config.campaign, WORK))
    raise typer.Exit(run_snakemake(command_line(overrides, profiles or [], cores, verbose=verbose)))


@app.command()
def status(
    campaign: Campaign = None,
    results: Results = None,
    watch: Annotated[bool, typer.Option(help="Keep updating until interrupted.")] = False,
) -> None:
    """Show how far a campaign is, with the trials now running and the jobs in Slurm's queue."""
    overview.show_status(_existing(campaign, results), watch=watch)


@app.command("replay")
def replay_trial(
    trial_id: Annotated[str, typer.Argument(help="From trials.tsv or the report.")],
    campaign: Campaign = None,
    results: Results = None,
) -> None:
    """Run one stored trial again, showing its output. Nothing is recorded; exits 0 if it passes."""
    raise typer.Exit(replay.replay(_existing(campaign, results), trial_id, _config()))


@app.command()
def report(
    campaign: Campaign = None, results: Results = None, baseline: Baseline = None, settings: Settings = None
) -> None:
    """Rebuild tables, figures and the report; exits 1 on a regression or a missing answer."""
    overrides = _overrides(settings, campaign=campaign, results=results, baseline=baseline)
    status = run_snakemake(command_line(overrides, [], 1, "replot"))
    raise typer.Exit(status or int(bool(objections(study_folders(_existing(campaign, results))))))


@app.command()
def history(
    results: Results = None,
    accept: Annotated[
        One, typer.Option(metavar="CAMPAIGN[/STUDY]", help="Make this the new normal for --baseline history.")
    ] = None,
) -> None:
    """Make one table and one page of all campaigns: studies against nights or machines."""
    from breakline.commands import history

    folder = Path(_config(results=results).results)
    if accept:
        history.accept(folder, accept)
    history.show_history(folder)


@app.command("export")
def export_campaign(
    file: Annotated[Path | None, typer.Argument(help="CAMPAIGN.tar.xz if left out.")] = None,
    campaign: Campaign = None,
    results: Results = None,
) -> None:
    """Pack a campaign's journals, logs, studies and programs into one archive."""
    folder = _existing(campaign, results)
    file = file or Path(f"{folder.name}.tar.xz")
    packed = archive.export_campaign(folder, file)
    print(f"Wrote {file} ({format_bytes(file.stat().st_size)}), with the journals, the logs and these files:")
    print("\n".join(f"  {one_line(name)}" for name in packed) or "  none")


@app.command("import")
def import_campaign(file: Path, campaign: Campaign = None, results: Results = None) -> None:
    """Unpack an exported campaign, under its own name or the one given."""
    folder = archive.import_campaign(
        file, Path(_config(campaign=campaign, results=results).results), campaign
    )
    name = folder.name
    print(f"Imported {name}. Its tables and figures: breakline report --campaign {name}")
    if (readme := folder / "README.md").exists():
        print(f"To measure it again, see {os.path.relpath(readme)}")


@app.command("doctor")
def check_site(
    module: Annotated[
        list[str] | None, typer.Option(help="A module to load first, such as the site's MPI.")
    ] = None,
    mpi_program: Annotated[
        str | None, typer.Option(help="An MPI program of yours, in place of mpi4py.")
    ] = None,
    profiles: Profiles = None,
    settings: Settings = None,
) -> None:
    """Check that MPI, parallel HDF5, GPUs, shared folders and stack capture work here."""
    raise typer.Exit(doctor.examine(_overrides(settings), profiles or [], module or [], mpi_program))


def main() -> None:
    restore_locale()
    try:
        app()
    except (UserError, OSError) as error:
        print(f"breakline: {error}", file=sys.stderr)
        sys.exit(2)
