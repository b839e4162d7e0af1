"""The study file. Docstrings here become editors' help, through the JSON Schema."""

from collections.abc import Iterator
from itertools import product
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, WithJsonSchema, model_serializer

from breakline.study.axes import Axis, Search, StudyBudget, long_search, long_shrink
from breakline.study.catalogue import Entry, EntryList
from breakline.study.expressions import expression
from breakline.study.fields import (
    AxisValue,
    Bytes,
    Count,
    ExpressionText,
    Model,
    Number,
    OneOrMany,
    Options,
    Regex,
    Seconds,
    Share,
    Text,
    Words,
    as_list,
    short_for,
    switch,
)
from breakline.study.source import Location
from breakline.study.suspects import Suspects
from breakline.study.templates import placeholders
from breakline.study.versions import Commits, Releases

MOST_PARALLEL = 64
MEASURES = ("seconds", "peak_memory", "peak_gpu_memory")  # that need no metric
_WITH_PLACEHOLDERS = ("command", "build", "conda", "container", "modules", "pip", "slurm", "env", "requires")
SECTIONS = ("matrix", "search", "shrink")  # These keys hold axes.
Fidelity = Literal["original", "mechanism", "analogue", "control"]
Failure = Literal["wrong", "slow", "error", "crash", "oom", "hang", "timeout", "leak"]
GpuRequest = Literal["gpus-per-node", "gres", "none"]
_Free = Search | Commits | Releases | list[Any] | str
Entries = Annotated[EntryList | None, switch([], None, list[Entry | str] | dict[str, Any] | bool)]
Regexes = Annotated[list[Regex], *OneOrMany]
_Regexes = Annotated[list[Regex], BeforeValidator(as_list)]


class Limits(Model):
    time: Seconds = 600
    """A trial that is still running then is a `timeout`. A job script's `--time` replaces the default."""
    stall: Seconds | None = None
    """A trial that makes no progress for this long is a `hang`."""
    startup: Seconds | None = None
    """No trial is called a `hang` earlier than this."""
    memory: Bytes | None = None
    """Per node, summed over the trial's processes; above it a trial is `oom`."""


class Patterns(Model):
    """Regular expressions that decide the outcome, whatever the exit status."""

    skipped: Regexes = []
    infrastructure: Regexes = []
    oom: Regexes = []
    hang: Regexes = []
    timeout: Regexes = []
    crash: Regexes = []
    wrong: Regexes = []
    leak: Regexes = []
    slow: Regexes = []
    error: Regexes = []
    pass_: Regexes = Field(default=[], alias="pass")
    """A line without which a run does not pass."""

    @property
    def every(self) -> tuple[str, ...]:
        return tuple(pattern for _, listed in self for pattern in listed)


class Metric(Model):
    pattern: Regex
    """The value is the first group of the last match."""
    unit: str = ""
    """Figures print this unit."""
    better: Literal["lower", "higher"] | None = None
    """The better side, for the comparison with a baseline. A `unit` such as GB/s tells it too."""
    tolerance: Share = 0.1
    """The relative change that is still `unchanged`: 0.1 or 10%."""
    limit: Number | None = None
    """Forecasts say where the metric reaches this value. It fails no trial."""


class Leaks(Model):
    metrics: Words = []
    """Metrics to watch as well as the sampled resources."""


class Figures(Model):
    x: str | None = None
    """The axis that runs across."""
    y: str | None = None
    """The axis that runs up the outcome map."""
    labels: dict[str, str] = {}
    """What to print for an axis, quantity or metric, with its unit: `count: Message length (elements)`."""
    width: Literal["single", "double"] | None = None
    """One column of a paper, or two; chosen by the content if left out."""
    height: Annotated[Number, Field(ge=1, le=12)] | None = None
    """Of each figure, in inches; chosen by the content if left out."""
    math: bool = False
    """Whether $...$ in `labels` is a formula, as in $n \\log_2 n$."""
    font: Literal["sans-serif", "serif"] = "sans-serif"
    """The typeface."""
    font_size: Annotated[Number, Field(ge=5, le=16)] = 8
    """In points."""
    greyscale: bool = False
    """Draw without colour."""
    scaling: Literal["strong", "weak", "none"] | None = None
    """Whether the total work is fixed, or grows with the ranks, nodes or threads."""
    time: str | None = None
    """The metric of the scaling figures; by default the first that is better lower, or else `seconds`."""


class Placement(Model):
    """What a row asks of Slurm, in place of the config's `slurm_*` keys. Text may hold placeholders."""

    account: Text = ""
    """The account to charge."""
    partition: Text = ""
    """As in `sbatch`."""
    qos: Text = ""
    """As in `sbatch`."""
    constraint: Text = ""
    """As in `sbatch`."""
    reservation: Text = ""
    """As in `sbatch`."""
    exclusive: bool = False
    """Whole nodes."""
    mem: bool = True
    """Whether to ask for memory at all."""
    gpu_type: Text = ""
    """As Slurm names it, such as a100 or {card}."""
    gpu_request: GpuRequest = "gpus-per-node"
    """The option by which GPUs are asked for."""
    gres: Text = ""
    """Further generic resources, such as nvme:100."""
    mpi: Text = ""
    """The flavour for `srun --mpi`."""
    extra: Options = ""
    """Further `sbatch` options."""
    srun_extra: Options = ""
    """Further `srun` options."""

    @model_serializer
    def _only_what_was_set(self) -> dict[str, Any]:
        """Store only what was set, since the rest comes from the site."""
        return {name: value for name, value in self if name in self.model_fields_set}


class Settings(Model):
    """How a row runs. Text here may hold placeholders."""

    command: str | None = None
    """A bash line, run in a copy of the study file's folder."""
    env: dict[str, Text] = {}
    """Environment variables. An empty value unsets one."""
    conda: Text = ""
    """A conda environment: its file, folder or name."""
    modules: Words = []
    """Environment modules to load."""
    pip: Words = []
    """Packages for the row's `python`, such as `msgpack=={msgpack}`. Not with a container."""
    container: Text = ""
    """An Apptainer or Singularity image that has bash."""
    bundled_tools: bool | None = None
    """Breakline's python and mpiexec come last on the PATH; true puts them first, false leaves them off."""
    build: Text = ""
    """A bash line that may write to `{build}`. It runs once for each distinct line and software."""
    requires: dict[str, str] = {}
    """What a row needs, and a bash line that checks for it. Without it the row is `skipped`."""
    limits: Limits = Limits()
    """When a trial is ended."""
    slurm: Placement = Placement()
    """A row's own values for the config's `slurm_*` keys."""
    fidelity: Fidelity | None = None
    """How close a row is to the reported bug."""
    search: dict[str, Annotated[Search, BeforeValidator(long_search, json_schema_input_type=_Free)]] = {}
    """The axis along which to find the threshold, or two or three between which to map the frontier."""
    shrink: dict[str, Annotated[Search, BeforeValidator(long_shrink, json_schema_input_type=_Free)]] = {}
    """The settings of a reported case, each from its simplest value to the reported one."""


class Override(Settings):
    if_: ExpressionText = Field(alias="if")
    """The rows that these settings apply to."""


class Study(Settings):
    command: str = Field(pattern=r"\S")
    """A bash line, run in a copy of the study file's folder."""
    title: str = ""
    """The report's heading."""
    source: str = ""
    """Where the bug was reported."""
    describe: dict[str, str] = {}
    """Words for an axis or a quantity, or for AXIS=VALUE, which answers use in its place."""
    matrix: dict[str, Axis] = {}
    """Every combination of these axes is a row. Axes named in one key, with commas, vary together."""
    suspects: dict[str, Annotated[Suspects, short_for("values", Suspects | list[Any] | str)]] = {}
    """Among these, find the culprits: `env`, `pip`, `modules`, `hosts`, `gpus`, or a list of your own."""
    reduce: Words = []
    """Decks to cut down to what the failure needs. The files that they include are cut too."""
    exclude: Annotated[list[ExpressionText], *OneOrMany] = []
    """Conditions under which a row, or a value of the searched axis, is left out."""
    quantities: dict[str, ExpressionText] = {}
    """Numbers derived from the axes. They serve as placeholders, and as candidates for the law."""
    repeats: Count = 1
    """Trials per row, or on each side of a boundary. A passing grid row with a `better` metric gets 3."""
    effort: Literal["quick", "normal", "thorough"] = "normal"
    """How hard a search looks beyond its boundary."""
    parallel: Annotated[Count, Field(le=MOST_PARALLEL)] = 1
    """Up to this many trials of one search run at a time."""
    budget: StudyBudget = StudyBudget()
    """What one row's search, shrink or frontier may spend, and the whole study."""
    cost: ExpressionText | None = None
    """About how many seconds a trial takes, such as 2 + n / 16. It serves until trials show better."""
    along: Words = []
    """The axes of a grid along which to report thresholds; by default all that hold numbers."""
    inputs: Words = []
    """Files (globs allowed) that count as read by each trial, and that the bug report carries."""
    patterns: Patterns = Patterns()
    """Regular expressions that decide the outcome, whatever the exit status. `pass` is a required line."""
    expected_failures: Annotated[_Regexes, switch(["^"], [], list[str] | str | bool)] = []
    """Failures inside the command that do not count: true, or regular expressions for their commands."""
    metrics: dict[str, Annotated[Metric, short_for("pattern", Metric | str)]] = {}
    """Numbers that the program prints. A regular expression alone is short for `pattern`."""
    fail_if: dict[Failure, ExpressionText] = {}
    """Outcomes decided by metrics, axes, `seconds` and `peak_memory`: `slow: seconds > 30`."""
    reference: dict[str, AxisValue] = {}
    """The run with these values gives `reference.METRIC` to `fail_if`, and its output to `compare`."""
    compare: Annotated[Words | None, switch([], None, list[str] | str | bool)] = None
    """Compare what trials write and print with their `reference`, or with the baseline: true, or globs."""
    tolerances: Annotated[dict[str, Share], short_for("*", dict[str, Share] | Share)] = {}
    """For `compare`: the relative difference allowed, for all or by field. 0 asks for identical bits."""
    cliff: str | None = None
    """A metric, `seconds` or `peak_memory`: find the size or version at which it jumps."""
    templates: Words = []
    """Files whose placeholders are filled in for each trial, under their own names and in {scratch}."""
    workdir: Literal["private", "shared"] = "private"
    """With `shared`, trials run in turn in the study's folder itself, and their writes are not undone."""
    runs: Annotated[Count, Field(le=1000)] = 1
    """How often a trial runs the command in one folder, for a bug that needs what an earlier run left."""
    workarounds: Entries = None
    """Look for settings that cure the failure: `true`, or further ones such as `MY_BUFFER=0`."""
    restart: bool = False
    """After a failure, run again from the restart files, to tell whether it follows the step."""
    progress: Regex | None = None
    """A line that shows progress. Its first group, if any, is the step."""
    leaks: Annotated[Leaks | None, switch({}, None, Leaks | bool)] = None
    """Look for resources that grow without end."""
    time_tolerance: Share = 0.2
    """How much longer a row may take than in the baseline."""
    tabulate: Words = []
    """Axes or metrics by which the summary counts outcomes."""
    figures: Figures = Figures()
    """The style of the figures."""
    when: Annotated[list[Override], *OneOrMany] = []
    """Settings for the rows that meet the condition under `if`. Later entries win."""
    presets: dict[str, Annotated[dict[str, Any], WithJsonSchema({"type": "object"})]] = {}
    """Other scales of the study, chosen with `--preset NAME`."""

    @property
    def layers(self) -> list[Settings]:
        """Return the study's own settings, and those under `when`."""
        return [self, *self.when]

    def texts(self, *keys: str) -> Iterator[tuple[Location, str]]:
        """Yield each layer's texts with their places: of these keys, or of all that take placeholders."""
        bases: list[Location] = [(), *(("when", index) for index in range(len(self.when)))]
        for (base, layer), key in product(zip(bases, self.layers, strict=True), keys or _WITH_PLACEHOLDERS):
            given = getattr(layer, key)
            if isinstance(given, dict | Placement):
                named = dict(given).items()
                yield from (((*base, key, name), text) for name, text in named if isinstance(text, str))
            elif given:
                yield from (((*base, key), text) for text in as_list(given))

    def placeholders(self, *keys: str) -> set[str]:
        return {name for _, text in self.texts(*keys) for name in placeholders(text)}

    def is_rate(self, metric: str) -> bool:
        return metric in self.metrics and self.metrics[metric].better == "higher"

    @property
    def deciding_metrics(self) -> set[str]:
        """Return the names on which an outcome depends."""
        names = (name for text in self.fail_if.values() for name in expression(text).names)
        return {*names, *filter(None, [self.cliff])}

    @property
    def compared_metrics(self) -> list[str]:
        """Return those by which a set of suspects may be slow beside its peers."""
        return [self.cliff] if self.cliff else [name for name, each in self.metrics.items() if each.better]
