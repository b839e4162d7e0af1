"""One run of a study's command, before it starts."""

import hashlib
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from breakline.model.boundaries import Row
from breakline.model.records import EarlyEnd, Probe
from breakline.model.tools import Tool
from breakline.study.catalogue import name_and_value, shell_lines
from breakline.study.deck_parts import edited
from breakline.study.decks import values_in, with_values
from breakline.study.inputs import locate
from breakline.study.job_script import AXIS_OPTIONS, JobScript, shape_in, submission_in
from breakline.study.matrix import Matrix
from breakline.study.schema import Limits, Settings
from breakline.study.shape import RANK_NAMES, SHAPE_NAMES, Shape, shape_of
from breakline.study.software import Software
from breakline.study.suspects import HOSTS, names_chosen
from breakline.study.templates import deck_placeholders, filled, placeholders, render
from breakline.text import describe_row, without_comments

_CALLS_LAUNCHER = re.compile(
    r"""(?:^|[\s;&|("'`])((?:[^\s;&|("'`]*/)?(?:mpiexec|mpirun|srun)(?:\.\w+)?)(?=\s)"""
)
_COMMENT = re.compile(r"""(?<!\S)#[^'"\n]*$|^\s*#.*""", re.MULTILINE)
_TO_START_A_TOOL = 30  # seconds
# Without the assignments, a Makefile of Automake's would also write the user's `configure` again.
_MAKE_EVERYTHING = 'export MAKEFLAGS="-B $MAKEFLAGS ACLOCAL=: AUTOCONF=: AUTOHEADER=: AUTOMAKE=:"; '
_ONLY_BILLING = ("account", "qos", "reservation")
_RUN_TIME = re.compile(
    r"(OMP|OMPI_MCA|MPIR_CVAR|NCCL|UCX|FI|XLA)_\w+|\w+_NUM_THREADS|CUDA_(MODULE|VISIBLE)_\w+"
)


def digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:20]


@dataclass
class Trial:
    """It holds all that is known about one run of the command before it starts."""

    matrix: Matrix
    values: Row
    quantities: dict[str, Any]
    settings: Settings
    shape: Shape
    uncomputable: str = ""  # why a quantity that the trial needs has no value here
    probe: Probe | None = None
    serves: "Trial | None" = None  # the one that waits for this as its reference
    job: JobScript | None = None  # if its command is a call of sbatch
    patience: float | None = None  # without a stall limit: the idle seconds after which it may be a hang
    seconds_allowed: float | None = None  # It takes the place of a longer time limit.
    early_end: EarlyEnd = field(default_factory=EarlyEnd)
    plain_variables: Mapping[str, str | None] | None = None  # for a report: culprits, where None is unset

    @property
    def tool(self) -> Tool | None:
        return self.probe.tool if self.probe else None

    @cached_property
    def chosen(self) -> dict[str, list[str]]:
        """Return the items of each entry of `suspects`."""
        return {axis: names_chosen(self.values[axis]) for axis in self.matrix.suspects}

    @cached_property
    def names(self) -> dict[str, Any]:
        given = self.values | self.quantities
        given |= {axis: self.matrix.suspects[axis].text(items) for axis, items in self.chosen.items()}
        shape = shape_of(given) if self.job else self.shape
        return {name: getattr(shape, name) for name in RANK_NAMES if shape.has_ranks} | given

    def texts(self, folders: Mapping[str, object] | None) -> dict[str, Any]:
        """Return what each placeholder stands for. A listed value such as 8M stays as it was typed."""
        typed, values = dict[str, object](), self.values
        for axis in self.matrix.spellings.keys() & values.keys():
            typed[axis] = self.matrix.spellings[axis].get(str(values[axis]), values[axis])
        return {**self.names, **typed, **(folders or {})}

    @property
    def time_limit(self) -> float:
        return math.inf if self.matrix.calls_a_function else self.limits.time

    @property
    def limits(self) -> Limits:
        """Return them with room for what a tool itself takes."""
        limits = self.settings.limits
        if self.seconds_allowed and self.seconds_allowed < limits.time:
            return limits.model_copy(update={"time": math.ceil(self.seconds_allowed)})
        if not (self.probe and self.tool) or self.tool.slowdown == 1:
            return limits
        # By its own time, since a tool may hide a hang.
        seconds = _TO_START_A_TOOL + self.tool.slowdown * (2 * self.probe.plain_seconds + 1)
        more = {"time": math.ceil(seconds), "memory": limits.memory and 3 * limits.memory}
        return limits.model_copy(update=more)

    def shell(self, template: str | None, folders: Mapping[str, object] | None = None) -> str:
        return render(template or "", self.texts(folders), shell=True)

    @property
    def preamble(self) -> str:
        """Return the shell lines that put a probe's settings into effect."""
        return "".join(f"{line}; " for line in shell_lines(self.probe.settings if self.probe else ()))

    def env(self, folders: Mapping[str, object] | None = None) -> dict[str, str]:
        names = self.texts(folders)
        variables = {variable: render(text, names) for variable, text in self.settings.env.items()}
        return variables | self.variables_of_sets

    @property
    def variables_of_sets(self) -> dict[str, str]:
        sets = (self.matrix.suspects[axis].variables(items) for axis, items in self.chosen.items())
        return {name: value for each in sets for name, value in each.items()}

    @property
    def required_hosts(self) -> list[str]:
        return [*(self.probe.required if self.probe else ()), *self.chosen.get(HOSTS, ())]

    @property
    def avoided_hosts(self) -> list[str]:
        return [*self.matrix.bad_hosts, *(self.probe.avoided if self.probe else ())]

    @cached_property
    def software(self) -> Software:
        own, fill = self.settings, partial(render, values=self.names)
        modules, pip = tuple(fill(" ".join(own.modules)).split()), tuple(map(fill, own.pip))
        inherited = self.job.inherited if self.job else None
        software = Software(fill(own.conda), modules, fill(own.container), own.bundled_tools, pip, inherited)
        for axis, items in self.chosen.items():
            given = self.matrix.study.suspects[axis]
            files = [str(locate(self.matrix.folder, file)) for file in (given.good, given.bad) if file]
            software = self.matrix.suspects[axis].software(software, items, files)
        return software

    @property
    def _of_listings(self) -> list[object]:
        """Return what the files of `suspects` decide."""
        digests = {axis: items.digest for axis, items in self.matrix.suspects.items() if items.digest}
        return [[digest, self.chosen[axis]] for axis, digest in digests.items()]

    def job_script(self, folders: Mapping[str, object] | None = None) -> JobScript | None:
        scripts = self.matrix.job_scripts
        if not scripts or not (submission := submission_in(self.shell(self.settings.command, folders))):
            return None
        name = submission.script.replace(str((folders or {}).get("scratch", "{scratch}")), "{scratch}")
        if name not in scripts:
            raise ValueError(f"the job script {name} was not read; its name cannot hold a searched range")
        settings = dict(map(name_and_value, self.probe.settings if self.probe else ()))
        shape = {AXIS_OPTIONS[axis]: settings[axis] for axis in AXIS_OPTIONS.keys() & settings.keys()}
        if "ntasks-per-node" in shape:
            shape.setdefault("ntasks", str(self.shape.nodes * int(shape["ntasks-per-node"])))
        submission = replace(submission, options=submission.options | shape)
        script = self._edited(name, scripts[name])
        own = [each for each in values_in(script, name) if each.is_assigned and each.name in settings]
        changes = [(each, settings[each.name]) for each in own if not settings[each.name].startswith("--")]
        text = filled(with_values(script, changes), self.texts(folders))
        return JobScript.of(submission, text, self.values | self.quantities, self.matrix.sbatch_variables)

    @property
    def placeholders(self) -> set[str]:
        """Return the names that reach the program, and the axes behind those."""
        names = set().union(
            *map(placeholders, (self.settings.command or "", *self.settings.env.values())),
            *map(deck_placeholders, self.matrix.templates.values()),
        )
        return names.union(*map(self.matrix.axes_behind, names & self.quantities.keys()))

    @property
    def wording(self) -> str:
        """Return its command, with the placeholders of numbers left in."""
        names, numeric = self.names, self.matrix.numeric
        words = {name: names[name] for name in names.keys() - numeric if isinstance(names[name], str)}
        return render(self.settings.command or "", words)

    def decks(self, folders: Mapping[str, object] | None = None) -> dict[str, str]:
        """Return the text of each, by its name in {scratch}."""
        return {Path(name).name: self.deck(name, folders) for name in self.matrix.decks}

    def _edited(self, name: str, text: str) -> str:
        return edited(text, name, self.values, is_cut=name in self.matrix.reduced)

    def deck(self, name: str, folders: Mapping[str, object] | None = None) -> str:
        text = self._edited(name, self.matrix.decks[name])
        return filled(text, self.texts(folders)) if name in self.matrix.templates else text

    @cached_property
    def reference(self) -> "Trial | None":
        """Return None also if it is its own."""
        values = self.values | self.matrix.study.reference
        return None if values == self.values else trial_at(self.matrix, values)

    @property
    def commit(self) -> str:
        return str(self.values[axis]) if (axis := self.matrix.commit_axis) else ""

    @cached_property
    def placement(self) -> dict[str, str | bool]:
        """Return those of the `slurm` keys that the study sets."""
        slurm = self.settings.slurm
        found = {name: getattr(slurm, name) for name in sorted(slurm.model_fields_set)}
        for name in (name for name in found if isinstance(found[name], str)):
            found[name] = render(found[name], self.texts(None), shell=name.endswith("extra"))
        return found

    @cached_property
    def own_launcher(self) -> str:
        """Return the `mpiexec` or `srun` that the command calls itself, or through a script, if any."""
        call = _CALLS_LAUNCHER.search(_COMMENT.sub("", self.shell(self.settings.command)))
        return call[1] if call else self.launcher_in_script

    @property
    def launcher_in_script(self) -> str:
        return self.matrix.launchers.get(self.wording, "") if self.matrix.launchers else ""

    @property
    def is_launched(self) -> bool:
        return self.shape.has_ranks or bool(self.own_launcher or self.job)

    def input_names(self) -> list[str]:
        """Return the names of the files that the study declares for this trial."""
        declared = dict.fromkeys((*self.matrix.study.inputs, self.settings.conda, self.settings.container))
        return [render(name, self.names) for name in declared if name]

    def input_digests(self) -> list[str]:
        files = self.matrix.files
        return [files[name] for name in self.input_names() if name in files] if files else []

    @property
    def build_key(self) -> str:
        """Rows that agree in this share a build. Any variable may steer one, bar those known not to."""
        software, line, env = self.software, self.settings.build, self.env()
        env = {name: env[name] for name in env if name in line or not _RUN_TIME.fullmatch(name)}
        parts: list[object] = [self.shell(line), *software[:3], env, self.input_digests()]
        parts += ["the machine's own tools"] if software.bundled_tools is False else []
        parts += filter(None, (software.pip, self.commit, self._of_listings))
        return digest([*parts, self.tool] if self.tool and self.tool.builds_again else parts)

    @cached_property
    def key(self) -> str:
        """It covers all that decides the run. Stored results are found by it, so it must never change."""
        if self.probe and self.probe.settings:
            return trial_at(self.matrix, self.values).key
        return self.key_with(self.input_digests())

    def key_with(self, digests: Sequence[str]) -> str:
        settings, software, limits = self.settings, self.software, self.settings.limits
        study = self.matrix.study
        watched = study.leaks and {name: study.metrics[name].pattern for name in study.leaks.metrics}
        return digest(
            [
                [self.shell(settings.command), self.shell(settings.build), self.env(), self.values],
                [self.shape, software.conda, software.modules, software.container, digests],
                [float(limits.time), limits.stall, limits.startup, limits.memory],
                [study.progress, watched],
                *(["the machine's own tools"] if software.bundled_tools is False else []),
                *([name, value] for name, value in self.placement.items() if name not in _ONLY_BILLING),
                *filter(None, (software.pip, self.decks(), self.job and without_comments(self.job.text))),
                *self._of_listings,
                *(["in the study's own folder"] if study.workdir == "shared" else []),
                *([["runs", study.runs]] if study.runs > 1 else []),
                *(["restart"] if study.restart else []),
                *filter(None, [self.job and self.matrix.sbatch_variables]),
            ]
        )


def trial_at(matrix: Matrix, values: Row) -> Trial:
    quantities, settings = matrix.quantities(values), matrix.settings(values)
    trial = Trial(matrix, values, quantities, settings, shape_of(values | quantities))
    for name in matrix.study.quantities:
        if name not in quantities and (name in SHAPE_NAMES or f"{{{name}}}" in repr(settings)):
            trial.uncomputable = f"the quantity {name} cannot be computed at {describe_row(values)}"
    if not trial.uncomputable and (job := trial.job_script()):
        shape = shape_in(job.request)
        trial.job = job
        trial.shape = shape._replace(gpus_per_node=shape.gpus_per_node or trial.shape.gpus_per_node)
        if job.seconds and "time" not in settings.limits.model_fields_set:
            limits = settings.limits.model_copy(update={"time": job.seconds})
            trial.settings = settings.model_copy(update={"limits": limits})
    return trial


def varied(trial: Trial, probe: Probe) -> Trial:
    """Return the trial as this probe runs it. A setting of the shape changes an axis, or sbatch's option."""
    settings = map(name_and_value, probe.settings)
    axes = {name: int(value) for name, value in settings if name in SHAPE_NAMES and name in trial.values}
    found = replace(trial_at(trial.matrix, trial.values | axes), probe=probe)
    if found.job and (job := found.job_script()):
        found.job, found.shape = job, shape_in(job.request)._replace(gpus_per_node=found.shape.gpus_per_node)
    return found


def extreme_trials(matrix: Matrix, row: Row) -> Iterator[Trial]:
    """Yield the row's trial, or those at the ends of each free axis, with the others at either end."""
    points = [row]
    if matrix.free_axes:
        ends = {name: axis.ends() for name, axis in matrix.free(row).items()}
        corners = [row | {axis: values[side] for axis, values in ends.items()} for side in (0, -1)]
        points = [corner | {axis: value} for corner in corners for axis in ends for value in ends[axis]]
    points += [each | matrix.study.reference for each in points]
    for values in {tuple(each.values()): each for each in points}.values():
        yield trial_at(matrix, values)


def builds_differ(matrix: Matrix) -> bool:
    if matrix.study.placeholders("build") - {"build", "repros"}:
        return True
    keys = (trial.build_key for row in matrix.rows for trial in extreme_trials(matrix, row))
    first = next(keys)
    return any(key != first for key in keys)


def build_line(trial: Trial) -> str:
    """Return the build's template. Make sees no changed flags, so it may have to make everything anew."""
    line, is_examined = trial.settings.build, trial.tool and trial.tool.builds_again
    has_settings = line and ("=" in line or is_examined or builds_differ(trial.matrix))
    return _MAKE_EVERYTHING + line if has_settings else line
