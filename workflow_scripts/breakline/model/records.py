"""The raw evidence of a trial, as a journal holds it. Field names are part of the stored format."""

import math
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Literal

from breakline.model.boundaries import Row
from breakline.model.outcomes import Diagnosis
from breakline.model.tools import Tool, ToolReport

FORMAT = 4
Number = int | float
Series = dict[str, list[Number | None]]
Limit = Literal["time", "stall", "memory"]


@dataclass(frozen=True)
class Node:
    host: str
    cpu: str = ""
    cores: int | None = None
    memory: int | None = None
    kernel: str = ""
    libc: str | None = None
    max_mappings: int | None = None
    driver: str = ""
    cuda: str = ""
    gpu: str = ""
    gpu_memory: int | None = None


@dataclass(frozen=True)
class Versions:
    name: str  # of the conda environment, modules and container
    mpi: str
    hdf5: str
    container: str
    packages: dict[str, str]
    modules: list[str]
    environment: dict[str, str]
    compiler: str = ""  # of a row with a build
    limits: dict[str, str] = field(default_factory=dict)  # These are such as `ulimit -s`.


@dataclass(frozen=True)
class Fingerprint:
    id: str
    nodes: list[Node]
    software: Versions
    loaded: tuple[str, ...] = ()  # not stored: the libraries that its trials were seen to use


@dataclass(frozen=True)
class Prior:
    """This is what a row's search expects, going by other rows or by the baseline."""

    # (passes_at, fails_at) of each boundary. Those that all fail on the same side are rival guesses
    # at one boundary, the likeliest first.
    expected: tuple[tuple[int, int], ...] = ()
    from_baseline: bool = False  # `expected` was measured on this very row
    suspects: tuple[int, ...] = ()  # values that fail if a rule or a zone carries over
    passed: tuple[int, ...] = ()  # in the baseline


class Purpose(StrEnum):
    """It says why a trial runs again."""

    CONTROL = auto()  # It has passed before, and is to show that the program still works.
    RECHECK = auto()  # It is to show whether the trials from before a change still count.
    OTHER_HOSTS = auto()  # It is to show whether its failure follows a host.
    CRASH_STACK = auto()
    EXPLANATION = auto()
    WORKAROUND = auto()


@dataclass(frozen=True)
class Probe:
    """A trial runs again for this purpose, perhaps with a variation. Only a control is evidence itself."""

    purpose: Purpose
    avoided: tuple[str, ...] = ()  # These are hosts, as are the next.
    required: tuple[str, ...] = ()
    tool: Tool | None = None
    plain_seconds: float = 0  # It took so long without the tool.
    varies: str = ""  # This is the key of the trial that runs with the next.
    settings: tuple[str, ...] = ()  # Each is such as NAME=value, `ulimit -s unlimited` or ranks=2.
    cautions: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Start:
    id: str
    key: str
    values: Row
    started: float
    slurm_job: str = ""
    prior: Prior | None = None
    fingerprint: str = ""
    inputs: dict[str, str] | None = None  # In formats 2 and 3 these are the digests of its data files.
    unplanned: bool = False  # One of those had changed since the run began.
    stamp: str = ""  # the id of the study's latest Stamp when it began
    nodes: int = 1
    gpus: int = 0  # on all of them
    held: float | None = None  # Where Slurm tells, it held so many nodes, or this share of one.
    on: str = ""  # their names, as a host list of Slurm's; empty outside a job
    probe: Probe | None = None

    @property
    def purpose(self) -> Purpose | None:
        return self.probe.purpose if self.probe else None

    @property
    def tool(self) -> Tool | None:
        return self.probe.tool if self.probe else None

    @property
    def is_control(self) -> bool:
        return self.purpose is Purpose.CONTROL

    @property
    def is_format_1(self) -> bool:
        return self.inputs is None


@dataclass(frozen=True)
class Stamp:
    """Something that trials may depend on has changed, so the earlier ones are in doubt."""

    id: str
    at: float
    changes: str  # in words
    is_other_program: bool = False  # they ran code that has changed, so no recheck can clear them
    of_side_by_side: bool = False  # In format 3, they ran at one time and wrote the files named.


@dataclass(frozen=True)
class Outdated:
    """These trials used a file which has changed since. Only a study's latest entry holds."""

    at: float = 0
    run: str = ""
    trials: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    changes: str = ""  # These are the first few of those files, in words.
    restless: str = ""  # These changed again within the run, which then left them aside.


@dataclass(frozen=True)
class Ruling:
    """It says what the rechecks under a stamp have shown of the trials before it."""

    stamp: str
    kept: tuple[str, ...] = ()  # ids
    disagreement: str = ""  # if set, none of them counts


@dataclass(frozen=True)
class Overhead:
    """A job spent this besides its trials' own seconds: on builds, and on Slurm all that it held idle."""

    node_seconds: float
    gpu_seconds: float = 0


@dataclass(frozen=True)
class Shortfall:
    """A run stopped, since its budget did not cover any further trial."""

    at: float
    budget: float  # node-hours, as is the next
    to_finish: float
    is_of_the_run: bool = False  # it was `max_node_hours`, and not the study's own


@dataclass(frozen=True)
class Leftovers:
    """In format 3, trials left these files in the study's folder, where later ones may have read them."""

    at: float
    files: str  # the first few, in words


@dataclass(frozen=True)
class StackGroup:
    ranks: list[int]  # empty for a program without ranks
    where: str
    frames: list[str]  # innermost first


@dataclass(frozen=True)
class RankExit:
    rank: int
    host: str
    status: int


@dataclass(frozen=True)
class InnerFailure:
    """A process within the command failed, whatever the command's own status."""

    # A stage did work and exited with an error. A doubtful one may have done so, and fails no trial.
    of: Literal["stage", "launcher", "process", "missing", "doubtful"]
    status: int
    text: str  # its command, or the line that told of it


@dataclass(frozen=True)
class World:
    """This is what MPI says of a launch. `split` or `broken` says why it cannot be trusted."""

    size: int | None = None
    hosts: tuple[str, ...] = ()
    library: str = ""
    split: str = ""
    broken: str = ""


@dataclass(frozen=True)
class Restart:
    """This is a second run in the folder of one that failed."""

    file: str  # It read this file of the first run. Without one it has started anew.
    seconds: float
    passed: bool
    fails_alike: bool
    first_step: int | None  # The first run printed this step last, and the second the next.
    last_step: int | None
    has_skipped_steps: bool


@dataclass(frozen=True, slots=True)
class LogPlace:
    file: str
    offset: int
    bytes: int
    line: int
    crc: int | None = None


@dataclass(frozen=True)
class EarlyEnd:
    """A trial has shown enough to steer by once it has passed all of these."""

    seconds: float = math.inf
    lines: int = 0
    steps: float | None = None

    def is_reached(self, seconds: float, lines: int, steps: float | None) -> bool:
        is_beyond_the_step = self.steps is None or (steps is not None and steps > self.steps)
        return seconds >= self.seconds and lines >= self.lines and is_beyond_the_step


@dataclass(frozen=True, slots=True)
class End:
    fault: Diagnosis | None = None  # why the trial says nothing, whatever else is here
    returned: Diagnosis | None = None  # by a Python function
    metrics: dict[str, str] | None = None  # likewise
    exit: int | None = None  # None if Breakline ended it
    ended: Limit | None = None
    stalled: str = ""
    idle_for: float = 0  # seconds, where that made a hang of it without a stall limit
    ran_out_of_time: bool = False  # its job's or its budget's, and not its own
    seconds: float | None = None
    cpu: Number | None = None
    busy_threads: float = 0  # on its first node: how many ran or waited for a core, on average
    peak_memory: int | None = None
    peak_host: str = ""
    limits: dict[str, Number] = field(default_factory=dict)
    descriptor_limit: int = 0
    kernel_oom: bool = False
    steps: float | None = None
    lines: int = 0  # It printed so many before its last burst of output, such as a failure's report.
    series: Series = field(default_factory=dict)
    ranks: tuple[dict[str, Number | str], ...] = ()
    ranks_seen: int = 0
    hosts: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()
    loaded: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()  # the top folders of those that it imported from site-packages
    versions: tuple[tuple[str, str], ...] | None = None  # These are of what it was seen to run and load.
    started_once: bool = False  # It starts its own ranks, so no launcher started it.
    world: World | None = None
    first_failure: RankExit | None = None
    inner_failures: tuple[InnerFailure, ...] = ()
    raised_on: tuple[int, ...] = ()
    ranks_started: int = 0  # by their own reports
    cancelled_first: bool = False  # the scheduler said so before any rank reported a failure
    cancelled_each_time: bool = False  # likewise in further runs, so the program itself ends its step
    suspended: float = 0  # seconds, which are no part of `seconds`
    full_disk: str = ""
    mpi_flavour: str = ""
    left_early: tuple[int, ...] = ()
    stacks: tuple[StackGroup, ...] = ()
    reports: tuple[ToolReport, ...] = ()  # of a run under a tool, the earliest first
    ptrace_refused: bool = False
    changed: tuple[str, ...] = ()  # In formats 2 and 3, these data files changed while it ran.
    unobserved: str = ""  # This names a program whose files could not be seen.
    read_back: tuple[str, ...] = ()  # It read these outside files, to which trials append.
    written: tuple[tuple[str, str], ...] = ()  # Each is a file's name, and its end if that sounds alarming.
    ended_own_step: bool = False  # The trial itself signalled an srun, or called scancel.
    run_number: int = 1  # This run of the command decided, where a study asks for several.
    restart: Restart | None = None
    ended_early: bool = False  # It had run well beyond the time by which failures strike.
    left_files: bool = False  # They were put into files/TRIAL_ID.
    secrets: tuple[
        tuple[str, int, int, int], ...
    ] = ()  # Each has a name, a start and end in the log, and a CRC.
    patterns_watched: tuple[str, ...] | None = None  # set if the middle of its log was dropped
    fingerprint: str = ""  # if it ran another Python than its start says
    log: LogPlace | None = None


@dataclass(frozen=True, slots=True)
class Record:
    run: str
    start: Start
    end: End
    format: int = FORMAT


Entry = Fingerprint | Start | End | Stamp | Ruling | Outdated | Overhead | Shortfall | Leftovers
