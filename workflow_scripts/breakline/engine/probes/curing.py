"""Runs a failing trial again with the settings that apply to it, to cure it and to bring it on sooner."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice

from breakline.engine.probes.cure_evidence import TO_SHOW_IT, CureEvidence, failures_to_cure
from breakline.engine.probes.probing import Probing
from breakline.engine.probes.sides import Sides
from breakline.hostlists import expand_hosts
from breakline.kinds.inquiry import inquiry_of
from breakline.model.boundaries import Row
from breakline.model.outcomes import Outcome
from breakline.model.records import Probe, Purpose
from breakline.search.cures import CureSearch, Ending, GivenUp, Lacking, Settings, SettingSearch, groups_of
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.store.used import read_uses
from breakline.study.catalogue import Entry, applies, catalogue, is_of_the_shape, name_and_value, name_of
from breakline.study.deck_values import values_in
from breakline.study.schema import Config
from breakline.study.scripts import scripts_of
from breakline.study.trials import Trial, varied

_MOST_CONTROLS, _RUNS_FOR_A_PRICE = 20, 2
_MOST_SMALLER_IN_VAIN = 2  # So many sets are tried at each smaller shape while none has worked.
_ONLY_POSTPONES = "It only raises a limit, so the failure returns at some larger size."


class _Wanted(Exception):
    def __init__(self, trial: Measured, settings: Settings, hosts: str = "") -> None:
        self.trial, self.settings, self.hosts = trial, settings, hosts


def _would_hide(entry: Entry, failing: Measured) -> bool:
    """Another layout of the heap stops a crash or wrong results only by hiding corrupted memory."""
    return entry.library == "glibc" and failing.outcome in (Outcome.CRASH, Outcome.WRONG)


def entries_for(store: Store, failing: Measured, own: list[Entry]) -> dict[str, Entry]:
    """Return those that apply to what the trial loaded, the likeliest first. The user's own lead."""
    uses = (
        (use for ids, used in read_uses(store.folder) if failing.id in ids for use in used)
        if store.folder
        else ()
    )
    libraries = [use.name for use in uses if use.state and ".so" in use.name]
    stack = store.fingerprints.get(failing.start.fingerprint)
    packages = stack.software.packages if stack else {}
    versions = "\n".join(map(" ".join, (*(failing.end.versions or ()), *packages.items())))
    evidence = "\n".join(
        [failing.diagnosis.cause, *(frame for each in store.stacks_of(failing) for frame in each.frames)]
    )
    # A job script's own value gives way to ours, but that of any other script does not.
    scripts = scripts_of(failing.trial)[bool(failing.trial.job) :]
    overridden = {
        each.name for script in scripts for each in values_in(script.text, "script.sh") if each.is_assigned
    }

    def likelihood(entry: Entry) -> tuple[bool, ...]:
        has_signs = bool(entry.signs and re.search(entry.signs, evidence))
        return entry in own, failing.outcome in entry.cures, has_signs, not entry.unsafe

    usable = (
        each
        for each in (*own, *catalogue())
        if applies(each, libraries, versions)
        and name_of(each.set) not in overridden
        and not _would_hide(each, failing)
    )
    return {each.set: each for each in sorted(usable, key=likelihood, reverse=True)}


def _can_change(trial: Trial, shape: Settings) -> bool:
    with suppress(ValueError):
        changed = varied(trial, Probe(Purpose.WORKAROUND, settings=shape))
        is_as_asked = all(
            str(getattr(changed.shape, name)) == value for name, value in map(name_and_value, shape)
        )
        return is_as_asked and not changed.shape.impossible and trial.matrix.covers(changed.values)
    return False


def _lighter_shapes(trial: Trial) -> list[str]:
    shape, free = trial.shape, trial.matrix.free_axes
    lighter = (
        [f"ranks_per_node={shape.ranks_per_node // 2}"]
        if shape.nodes > 1 and shape.ranks_per_node > 1
        else []
    )
    lighter += ["threads=1"] if shape.threads > 1 else []
    return [each for each in lighter if name_of(each) not in free and _can_change(trial, (each,))]


def _smaller_shapes(trial: Trial) -> Iterator[Settings]:
    """Yield two ranks, and then a quarter of the trial's, on as few nodes as hold them."""
    for ranks in sorted({2, max(trial.shape.ranks // 4, 2)}):
        nodes = -(-ranks // max(trial.shape.ranks_per_node, 2))
        shape = (f"nodes={nodes}", f"ranks={ranks}", f"ranks_per_node={-(-ranks // nodes)}")
        if (ranks, nodes) < (trial.shape.ranks, trial.shape.nodes) and _can_change(trial, shape):
            yield shape


class _Hunt:
    """The runs that one failure still needs."""

    def __init__(self, evidence: CureEvidence, entries: dict[str, Entry], own: list[Entry]) -> None:
        self._evidence, self._entries, self._own = evidence, entries, own

    def _groups(self, settings: list[str]) -> list[list[str]]:
        return groups_of(settings, lambda one, other: self._entries[one].fits(self._entries[other]))

    def _appraise(self, cure: Settings) -> None:
        """Show the failure again without the cure, and try the cure on a larger case and on a passing one."""
        evidence = self._evidence
        controls = evidence.controls(cure)
        if Ending.SAME not in map(evidence.ending, controls) and len(controls) < _MOST_CONTROLS:
            on, runs = evidence.runs(evidence.failing, cure)[-1].start.on, evidence.runs(evidence.failing, ())
            raise _Wanted(evidence.failing, (), on if on != runs[-1].start.on else "")
        for trial, wanted in ((evidence.far, 1), (evidence.passing, _RUNS_FOR_A_PRICE)):
            if trial and len(evidence.runs(trial, cure)) < wanted and _can_change_for(trial, cure):
                raise _Wanted(trial, cure)

    def _cure(self) -> None:
        evidence = self._evidence
        curing = [
            name
            for name, each in self._entries.items()
            if each.cures or (each in self._own and not each.provokes)
        ]
        lighter = [[each] for each in _lighter_shapes(evidence.failing.trial)]
        for cure in CureSearch(evidence.endings, evidence.rate).cures([*self._groups(curing), *lighter]):
            self._appraise(cure)

    def _bring_down_to(self, shape: Settings) -> bool:
        def endings(settings: Settings) -> list[Ending]:
            return self._evidence.endings(tuple(sorted((*shape, *settings))))

        def repeat(settings: Settings, ending: Ending, runs: int) -> bool:
            if set(endings(settings)) <= {ending} and len(endings(settings)) < runs:
                raise Lacking(settings)
            return set(endings(settings)) == {ending}

        groups = self._groups([name for name, each in self._entries.items() if each.provokes])
        search = SettingSearch(endings, Ending.SAME, _MOST_SMALLER_IN_VAIN)
        try:
            for group in groups if groups and repeat((), Ending.PASS, 1) else ():
                if found := search.fewest_in(group):
                    return repeat(found, Ending.SAME, TO_SHOW_IT) and repeat((), Ending.PASS, TO_SHOW_IT)
        except Lacking as lacking:
            raise Lacking(tuple(sorted((*shape, *lacking.settings)))) from None
        except GivenUp:
            pass
        return False

    def next_run(self) -> _Wanted | None:
        try:
            with suppress(GivenUp):
                self._cure()
            any(map(self._bring_down_to, _smaller_shapes(self._evidence.failing.trial)))
        except Lacking as lacking:
            return _Wanted(self._evidence.failing, lacking.settings)
        except _Wanted as wanted:
            return wanted
        return None


def _can_change_for(trial: Measured, cure: Settings) -> bool:
    return _can_change(trial.trial, tuple(filter(is_of_the_shape, cure)))


class Curing(Probing):
    purpose = Purpose.WORKAROUND

    def __init__(self, store: Store, run: str, config: Config) -> None:
        super().__init__(store, run, config)
        self._own = [*(store.matrix.study.workarounds or ()), *(config.workarounds or ())]
        self._entries: dict[str, dict[str, Entry]] = {}

    @cached_property
    def _failures(self) -> list[Sides]:
        return failures_to_cure(inquiry_of(self._store, self._run))

    def _next(self, sides: Sides) -> Trial | None:
        evidence = CureEvidence(self._store, sides)
        if evidence.failing.id not in self._entries:
            self._entries[evidence.failing.id] = entries_for(self._store, evidence.failing, self._own)
        entries = self._entries[evidence.failing.id]
        if not (wanted := _Hunt(evidence, entries, self._own).next_run()):
            return None
        if self._is_given_up(
            [each for each in evidence.attempts(wanted.trial, wanted.settings) if each.diagnosis.retry]
        ):
            return None
        chosen = [entries[each] for each in wanted.settings if each in entries]
        cautions = [each.unsafe for each in chosen if each.unsafe] + [_ONLY_POSTPONES] * any(
            each.postpones for each in chosen
        )
        hosts = tuple(expand_hosts(wanted.hosts)) if wanted.hosts else ()
        probe = Probe(
            self.purpose,
            required=hosts,
            varies=wanted.trial.start.key,
            settings=wanted.settings,
            cautions=tuple(cautions),
        )
        return varied(wanted.trial.trial, probe)

    def wanted(self, row: Row) -> list[Trial]:
        own = (
            each
            for each in self._failures
            if self._store.row_key(each.failing.values) == self._store.row_key(row)
        )
        return list(islice(filter(None, map(self._next, own)), 1))
