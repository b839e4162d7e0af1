"""Runs a failing trial again with the settings that apply to it, to cure it and to bring it on sooner."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from breakline.engine.probes.cure_entries import Entries, entries_for, set_by_scripts
from breakline.engine.probes.cure_evidence import TO_SHOW_IT, CureEvidence, failures_to_cure
from breakline.engine.probes.probing import Probing, Sides, is_given_up
from breakline.hostlists import expand_hosts
from breakline.kinds.inquiry import Inquiry
from breakline.model.records import Probe, Purpose
from breakline.search.cures import (
    CureSearch,
    Ending,
    GivenUp,
    Lacking,
    Settings,
    SettingSearch,
    groups_of,
)
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.study.catalogue import Entry, is_of_the_shape, name_of
from breakline.study.trials import Trial, varied

_MOST_CONTROLS, _RUNS_FOR_A_PRICE = 20, 2
_MOST_ATTEMPTS = 80  # One trial never runs more often with the same settings.
_MOST_SMALLER_IN_VAIN = 2  # So many sets are tried at each smaller shape while none has worked.
_ONLY_POSTPONES = "It only raises a limit, so the failure returns at some larger size."


class _Wanted(Exception):
    def __init__(self, trial: Measured, settings: Settings, hosts: str = "") -> None:
        self.trial, self.settings, self.hosts = trial, settings, hosts


def _can_change(trial: Trial, settings: Settings) -> bool:
    """Tell whether the trial can take the shape that these settings ask for."""
    shape = tuple(filter(is_of_the_shape, settings))
    with suppress(ValueError):
        changed = varied(trial, Probe(Purpose.WORKAROUND, settings=shape))
        is_as_asked = all(
            f"{name_of(each)}={getattr(changed.shape, name_of(each))}" == each for each in shape
        )
        return is_as_asked and not changed.shape.impossible and trial.matrix.covers(changed.values)
    return False


def _lighter_shapes(trial: Trial) -> Iterator[list[str]]:
    shape = trial.shape
    for name, value, is_lighter in (
        ("ranks_per_node", shape.ranks_per_node // 2, shape.nodes > 1 and shape.ranks_per_node > 1),
        ("threads", 1, shape.threads > 1),
    ):
        if is_lighter and name not in trial.matrix.free_axes and _can_change(trial, (f"{name}={value}",)):
            yield [f"{name}={value}"]


def _smaller_shapes(trial: Trial) -> Iterator[Settings]:
    """Yield two ranks, and then a quarter of the trial's, on as few nodes as hold them."""
    for ranks in sorted({2, max(trial.shape.ranks // 4, 2)}):
        nodes = -(-ranks // max(trial.shape.ranks_per_node, 2))
        shape = (f"nodes={nodes}", f"ranks={ranks}", f"ranks_per_node={-(-ranks // nodes)}")
        if (ranks, nodes) < (trial.shape.ranks, trial.shape.nodes) and _can_change(trial, shape):
            yield shape


class _Hunt(CureEvidence):
    """It tells which runs one failure still needs."""

    def __init__(self, store: Store, sides: Sides, own: list[Entry], known: dict[str, Entries]) -> None:
        """The entries that apply are `known` by the id of the failing trial, once they are worked out."""
        super().__init__(store, sides)
        if self.failing.id not in known:
            fixed, entries = set_by_scripts(self.failing.trial), entries_for(store, self.failing, own)
            known[self.failing.id] = {name: entries[name] for name in entries if name_of(name) not in fixed}
        self.entries, self._own = known[self.failing.id], own

    def _groups(self, is_chosen: Callable[[Entry], bool]) -> list[list[str]]:
        settings = [name for name, each in self.entries.items() if is_chosen(each)]
        return groups_of(settings, lambda one, other: self.entries[one].fits(self.entries[other]))

    def _appraise(self, cure: Settings) -> None:
        """Show the failure again without the cure, and try the cure on a larger case and on a passing one."""
        controls = self.controls(cure)
        if Ending.SAME not in map(self.ending, controls) and len(controls) < _MOST_CONTROLS:
            on, runs = self.runs(self.failing, cure)[-1].start.on, self.runs(self.failing, ())
            raise _Wanted(self.failing, (), on if on != runs[-1].start.on else "")
        for trial, wanted in ((self.far, 1), (self.passing, _RUNS_FOR_A_PRICE)):
            if trial and len(self.runs(trial, cure)) < wanted and _can_change(trial.trial, cure):
                raise _Wanted(trial, cure)

    def _cure(self) -> None:
        groups = self._groups(lambda each: bool(each.cures) or (each in self._own and not each.provokes))
        groups += _lighter_shapes(self.failing.trial)
        for cure in CureSearch(self.endings, self.rate).cures(groups):
            self._appraise(cure)

    def _bring_down_to(self, shape: Settings) -> bool:
        def endings(settings: Settings) -> list[Ending]:
            return self.endings(tuple(sorted((*shape, *settings))))

        def repeat(settings: Settings, ending: Ending, runs: int) -> bool:
            if set(endings(settings)) <= {ending} and len(endings(settings)) < runs:
                raise Lacking(settings)
            return set(endings(settings)) == {ending}

        groups = self._groups(lambda each: each.provokes)
        search = SettingSearch(endings, Ending.SAME, _MOST_SMALLER_IN_VAIN)
        try:
            if groups and repeat((), Ending.PASS, 1):
                for found in filter(None, map(search.fewest_in, groups)):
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
            any(map(self._bring_down_to, _smaller_shapes(self.failing.trial)))
        except Lacking as lacking:
            return _Wanted(self.failing, lacking.settings)
        except _Wanted as wanted:
            return wanted
        return None


class Curing(Probing):
    purpose = Purpose.WORKAROUND

    def _failures(self, inquiry: Inquiry) -> list[Sides]:
        self._entries: dict[str, Entries] = {}
        return failures_to_cure(inquiry)

    def _next(self, sides: Sides) -> Trial | None:
        own = [*(self._store.matrix.study.workarounds or ()), *(self._config.workarounds or ())]
        hunt = _Hunt(self._store, sides, own, self._entries)
        if not (wanted := hunt.next_run()):
            return None
        trial, settings = wanted.trial, wanted.settings
        attempts = hunt.attempts(trial, settings)
        disturbed = (each for each in attempts if each.diagnosis.retry)
        if len(attempts) >= _MOST_ATTEMPTS or is_given_up(disturbed, self._run, self._config.retries):
            return None
        chosen = [hunt.entries[each] for each in settings if each in hunt.entries]
        cautions = tuple(each.unsafe for each in chosen if each.unsafe)
        cautions += (_ONLY_POSTPONES,) if any(each.postpones for each in chosen) else ()
        hosts = tuple(expand_hosts(wanted.hosts))
        probe = Probe(self.purpose, required=hosts, varies=trial.key, settings=settings, cautions=cautions)
        return varied(trial.trial, probe)
