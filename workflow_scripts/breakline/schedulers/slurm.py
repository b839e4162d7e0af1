"""Asks Slurm for jobs, and says why it would refuse them."""

import getpass
import math
import os
import re
import shlex
import shutil
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache, partial
from typing import Literal

from breakline.hostlists import fold_hosts
from breakline.model.outcomes import Diagnosis, Outcome
from breakline.schedulers.protocol import (
    ALLOCATION_MARGIN,
    Allocation,
    Job,
    Needs,
    Resources,
    Scheduler,
    ScriptRequest,
)
from breakline.schedulers.slurm_allocation import current_allocation, step_memory
from breakline.schedulers.slurm_executor import correct_executor
from breakline.schedulers.slurm_site import (
    ask_slurm,
    for_want_of,
    hosts_of_partition,
    is_away,
    out_of_service,
    placement,
    sbatch_takes,
    setting,
)
from breakline.study.config import Config
from breakline.study.job_script import MEMORY_OPTIONS, as_words, megabytes_in, read_options
from breakline.study.trials import Trial
from breakline.tools import NOT_FOUND, NoAnswer, ask
from breakline.units import format_bytes

_JOB_OVERHEAD = 120
_SUPERVISOR_MEMORY = 512 * 2**20  # Snakemake's two processes and ours
# A node that is down or reserved comes back, and a full queue empties.
# Without a config we are not at the site.
_MAY_PASS = re.compile(
    r"node not available|nodes are busy|(Max|Grp)Submit"
    r"|configuration (source|file)",
    re.IGNORECASE,
)
_NO_SUCH_NODES = "Requested node configuration is not available"
_GPU_OPTIONS = ("gpus-per-node", "gres")
_NAMED = ("account", "qos", "constraint", "reservation", "partition")
_AS_TYPED = ""
Options = dict[str, int | str | bool]
_MOST_JOBS_PER_SHAPE = 4
_WORTH_A_JOB = 600  # seconds of work, at worst, below which another wait in the queue does not pay
# The options that the executor has a resource for, so that a profile can override them.
_RESOURCES = {
    "nodes": "nodes",
    "tasks": "ntasks",
    "cpus_per_task": "cpus-per-task",
    "mem_mb": "mem",
    "runtime": "time",
    "slurm_partition": "partition",
    "slurm_account": "account",
}
# With these the executor adds nothing of its own, so a job script's options go to sbatch as they are typed.
_LEFT_OPEN = {"nodes": None, "ntasks": None, "cpus-per-task": -1, "mem": 0}
# With `mpi`, even empty, the executor starts us once and leaves the nodes to our own steps.
IN_JOB_RESOURCES: Resources = {"mpi": ""}


def options_of(job: Job, config: Config) -> Options:
    """Return the options by sbatch's long names. `_AS_TYPED` holds further ones."""
    usual = _usual_options(job, config)
    if not (script := job.needs.script):
        return _with_hosts(usual, job)
    choices = [_with_hosts(each, job) for each in _choices_for_script(job, config, usual, script)]
    return next((options for options in choices if not _objection(options)), choices[-1])


def _with_hosts(options: Options, job: Job) -> Options:
    """These come last on the command line, so the hosts that the user excludes must be named again."""
    words = [f"--nodelist={fold_hosts(hosts)}"] if (hosts := job.needs.placement.required) else []
    if avoided := job.needs.placement.avoided:
        typed = read_options(_typed(options), before_script=False)[0]
        own = (options | typed).get("exclude")
        words.append(f"--exclude={fold_hosts(avoided)}{f',{own}' if own else ''}")
    return options | {_AS_TYPED: f"{options.get(_AS_TYPED, '')} {shlex.join(words)}"} if words else options


def least_minutes(job: Job) -> int:
    """Return what one trial needs. A site may well grant no more than a job script's own time."""
    seconds = job.needs.script and job.needs.script.seconds
    is_enough = seconds and seconds > job.longest - 60
    return math.ceil((seconds if seconds and is_enough else job.longest + _JOB_OVERHEAD) / 60)


def _choices_for_script(job: Job, config: Config, usual: Options, script: ScriptRequest) -> list[Options]:
    """Return requests to try in turn, from one with room for many trials down to the script's own."""
    own: Options = {
        name: os.path.expandvars(value) if isinstance(value, str) else value
        for name, value in script.options.items()
        if name != "clusters" or value != setting("ClusterName")
    }
    for name in script.directives:
        # Such a variable beats a directive, but would lose to our command line.
        variable = "SBATCH_" + {"mem": "mem-per-node"}.get(name, name).upper().replace("-", "_")
        if variable in os.environ and own.get(name, True) is not True:
            own[name] = os.environ[variable]
    left_open = set(usual) - {"nodes", "ntasks", "ntasks-per-node", "cpus-per-task", _AS_TYPED}
    if any(name.startswith(("gpus", "gres")) for name in own):
        left_open -= set(_GPU_OPTIONS)
    names_memory = job.needs.memory or config.default_memory != Config().default_memory
    if not names_memory or not own.keys().isdisjoint(MEMORY_OPTIONS):
        left_open -= {"mem"}
    extra = read_options(_typed(usual), before_script=False)[0]
    options = {name: usual[name] for name in usual if name in left_open} | extra | own
    memories: list[Options] = [{}]
    if megabytes := megabytes_in(str(own.get("mem"))):
        memories.insert(0, {"mem": megabytes + (_SUPERVISOR_MEMORY >> 20)})
    minutes = [usual["time"], math.ceil((job.longest + _JOB_OVERHEAD) / 60), least_minutes(job)]
    return [options | memory | {"time": time} for memory in memories for time in minutes]


def _usual_options(job: Job, config: Config) -> Options:
    needs = job.needs
    place = placement(config, needs.placement.settings, gpus=needs.gpus_per_node > 0)
    memory = step_memory(needs.memory or config.default_memory, needs.ranks_per_node) + _SUPERVISOR_MEMORY
    # Long work goes on in further jobs, but the longest trial must fit in one.
    seconds = max(min(job.seconds + _JOB_OVERHEAD, config.max_job_time), job.longest + _JOB_OVERHEAD)
    if job.share and not needs.script:
        seconds = min(seconds, job.share / needs.nodes + ALLOCATION_MARGIN)
    gpus = ":".join(filter(None, (place.gpu_type, str(needs.gpus_per_node)))) if needs.gpus_per_node else ""
    as_gres = f"gpu:{gpus}" if gpus and place.gpu_request == "gres" else ""
    options: Options = {
        "nodes": needs.nodes,
        "ntasks": needs.nodes * needs.ranks_per_node,
        "cpus-per-task": needs.threads,
        "mem": place.mem and math.ceil(memory / 2**20),
        "time": math.ceil(seconds / 60),
        "ntasks-per-node": needs.ranks_per_node,
        "gpus-per-node": place.gpu_request == "gpus-per-node" and gpus,
        "gres": ",".join(filter(None, (as_gres, place.gres))),
        **{name: getattr(place, name) for name in (*_NAMED, "exclusive")},
        # Or a site may end our supervisor along with a trial that runs out of memory.
        "oom-kill-step": sbatch_takes("--oom-kill-step") and "0",
        _AS_TYPED: place.extra,
    }
    return {name: value for name, value in options.items() if value}


def _typed(options: Options) -> list[str]:
    return shlex.split(str(options.get(_AS_TYPED, "")))


def words_of(options: Options, *without: str) -> list[str]:
    named = {name: value for name, value in options.items() if name not in (_AS_TYPED, *without)}
    return [*as_words(named), *_typed(options)]


def _submit(*words: str) -> tuple[str, str]:
    """Return what sbatch prints, and its objection if that is for good."""
    try:
        reply = ask("sbatch", *words, "--wrap=true")
    except NoAnswer:
        return "", ""
    # Without sbatch this is a dry run, away from the cluster.
    if reply.status in (0, NOT_FOUND) or is_away(reply) or _MAY_PASS.search(reply.complaint):
        return reply.text, ""
    lines = (
        re.sub("^(sbatch: error|allocation failure): ", "", line) for line in reply.complaint.splitlines()
    )
    return "", "; ".join(lines)


@cache
def _are_all_nodes_up() -> bool:
    try:
        states = ask_slurm("sinfo", "-h", "-o", "%t", patience=0).split()
    except NoAnswer:
        return False
    return all(re.fullmatch(r"(idle|alloc|mix|comp|plnd)[+-]?", state) for state in states)


@cache
def _test(*words: str) -> str:
    objection = _submit("--test-only", *words)[1]
    if _NO_SUCH_NODES not in objection or _are_all_nodes_up():
        return objection
    # A test leaves out the nodes that are drained or down. A real job counts them, and waits.
    job, objection = _submit("--parsable", "--job-name=breakline-test", "--output=/dev/null", *words)
    if job:
        ask_slurm("scancel", job.partition(";")[0])
    return objection


def _objection(options: Options, *without: str) -> str:
    return _test(*words_of(options, *without))


def _choices(name: str) -> list[str]:
    """Return what the site offers for an option."""
    own = ["sacctmgr", "-nP", "show", "associations", f"user={getpass.getuser()}", f"format={name}"]
    commands = {
        "partition": ["sinfo", "-ho", "%R"],
        "constraint": ["sinfo", "-ho", "%f"],
        "account": own,
        "qos": own,
    }
    listing = ask(*commands[name]).text if name in commands else ""
    return list(dict.fromkeys(word for word in re.split(r"[,\s]+", listing) if word not in ("", "(null)")))


def _cure(options: Options) -> str:
    """Return a line of config with which Slurm takes the job, found by trying."""
    if "mem" in options and not _objection(options, "mem"):
        refuses_any = _objection(options | {"mem": 64})
        return "slurm_mem: false" if refuses_any else "a lower limits.memory or default_memory"
    gpus = options.get("gpus-per-node")
    if gpus and not _objection(options | {"gres": f"gpu:{gpus}"}, "gpus-per-node"):
        return "slurm_gpu_request: gres"
    if "exclusive" not in options and not _objection(options | {"exclusive": True}):
        return "slurm_exclusive: true"
    if not _objection(options | {"time": 1}):
        return "a lower max_job_time or limits.time"
    # What was set is likelier to be wrong than what was not.
    for name in sorted(_NAMED, key=lambda name: name not in options):
        key = "slurm_gpu_partition" if name == "partition" and gpus else f"slurm_{name}"
        for choice in _choices(name)[:20]:
            if not _objection(options | {name: choice}):
                return f"{key}: {choice}"
        if name in options and not _objection(options, name):
            return f"no {key}"
    return ""


def refusal_of(job: Job, config: Config, *, with_cure: bool) -> Diagnosis | None:
    """Many sites accept a job that can never start, and leave it pending."""
    options = options_of(job, config)
    if job.needs.script and "clusters" in options:
        return Diagnosis(Outcome.INFRASTRUCTURE, "a job script cannot go to another cluster; run it there")
    if not (objection := _objection(options)):
        return None
    with_cure = with_cure and not job.needs.placement.avoided
    cure = _cure(options) if with_cure and not job.needs.script else ""  # no setting overrides a script
    advice = cure and f"; Slurm would take it with {cure}"
    words = " ".join(words_of(options, "oom-kill-step"))
    if job.needs.gpus_per_node and not _objection(options, *_GPU_OPTIONS):
        asked = " ".join(as_words({name: options[name] for name in _GPU_OPTIONS if name in options}))
        return Diagnosis(
            Outcome.SKIPPED, f"needs GPUs that this partition does not grant ({asked}){advice}", cure=cure
        )
    return Diagnosis(Outcome.INFRASTRUCTURE, f"Slurm cannot grant {words} ({objection}){advice}", cure=cure)


def queued(runs: Collection[str]) -> list[str]:
    """The executor puts a job's wildcards, and so the run's name, into its comment."""
    if not shutil.which("squeue") or not runs:
        return []
    try:
        listing = ask_slurm("squeue", "--me", "-h", "-o", "%i|%T|%R|%k", patience=0)
    except NoAnswer as silence:
        return [f"Its jobs are unknown: {silence}"]
    return [
        f"Slurm job {job}: {state.lower()} {where}"
        for job, state, where, comment in (line.split("|", 3) for line in listing.splitlines())
        if any(run in comment for run in runs)
    ]


@dataclass(frozen=True)
class Slurm(Scheduler):
    own_resources: bool = False  # a profile or flag overrides what jobs ask for, so we cannot vet it
    defaults: tuple[str, ...] = ()  # the resources for which a profile has a default
    kind: Literal["slurm"] = "slurm"
    is_remote = True

    def take_over(self, say: Callable[[str], None]) -> dict[str, int]:
        correct_executor(say)
        return {}

    def job_count(self, whole: Job) -> int:
        return min(_MOST_JOBS_PER_SHAPE, int(whole.seconds // _WORTH_A_JOB))

    def resources(self, config: Config) -> Resources:
        def value(option: str, job: Job) -> object:
            if job.needs.script and option in _LEFT_OPEN:
                return _LEFT_OPEN[option]
            return options_of(job, config).get(option, 0 if option == "mem" else None)

        def others(job: Job) -> str:
            options = options_of(job, config)
            passed = set(asked.values()) - set(_LEFT_OPEN if job.needs.script else ())
            return shlex.join(words_of(options, *passed))

        # A resource of the rule hides a profile's default, even where a job leaves it empty.
        asked = {
            name: each
            for name, each in _RESOURCES.items()
            if not (name.startswith("slurm_") and name in self.defaults)
        }
        return (
            IN_JOB_RESOURCES
            | {name: partial(value, option) for name, option in asked.items()}
            | {"slurm_extra": others, "least_runtime": least_minutes}
            | {"patience": lambda job: math.ceil(job.needs.placement.patience)}
        )

    def requests(self, job: Job, config: Config) -> dict[str, str]:
        options = options_of(job, config)
        megabytes = megabytes_in(str(options.get("mem")))
        memory = format_bytes(megabytes << 20) if megabytes else "the site's"
        if job.needs.script and not job.needs.script.options.keys().isdisjoint(MEMORY_OPTIONS):
            memory = "the script's"
        return {"memory": memory, "time": f"{options['time']} min"}

    def refusal(self, job: Job, config: Config, *, with_cure: bool = True) -> Diagnosis | None:
        if (required := job.needs.placement.required) and (lacking := out_of_service(required)):
            return for_want_of(lacking)
        return None if self.own_resources else refusal_of(job, config, with_cure=with_cure)

    def hosts(self, config: Config, trial: Trial) -> list[str]:
        of_script = trial.job and trial.job.request.get("partition")
        place = placement(config, trial.placement.items(), gpus=trial.shape.gpus_per_node > 0)
        return hosts_of_partition(str(of_script or place.partition or ""))

    def has_room(self, job: Job, trial: Trial) -> bool:
        return job.needs.cover(Needs.of(trial))

    def allocation(self, config: Config) -> Allocation:
        return current_allocation(config)
