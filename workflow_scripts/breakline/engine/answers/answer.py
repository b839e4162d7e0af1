"""All that a study's trials show. Each part is worked out when it is first asked for."""

from collections import Counter
from functools import cached_property

from breakline.analysis.stack_changes import differences, is_loaded, stack_of
from breakline.engine.answers.baseline import baseline_store, nights_before, replaced_files
from breakline.engine.answers.findings import Findings
from breakline.engine.answers.large_moves import units_of
from breakline.engine.answers.scaling import Scaling, scaling_of
from breakline.engine.answers.verdicts import verdicts, verdicts_without_a_store
from breakline.engine.probes.cure_evidence import CureEvidence, failures_to_cure
from breakline.engine.probes.host_check import failures_to_check
from breakline.engine.probes.origins import explanations
from breakline.engine.probes.probing import deciding_sides
from breakline.kinds.inquiry import inquiry_of
from breakline.model.boundaries import Row, Threshold
from breakline.model.findings import Cures, Provenance, RowSummary, StackChange
from breakline.model.outcomes import Outcome, commonest_failure, failures_in
from breakline.model.tools import Explanation
from breakline.model.verdicts import Baseline, RowVerdict, Verdict
from breakline.search.host_doubt import HostDoubt
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.store.timeline import Outage


class Answer:
    def __init__(self, store: Store, baseline: Baseline | None = None) -> None:
        self.inquiry, self.matrix, self.baseline = inquiry_of(store), store.matrix, baseline

    @property
    def store(self) -> Store:
        """Return the store with every trial's final outcome."""
        return self.inquiry.as_read

    @cached_property
    def trials(self) -> list[Measured]:
        return list(self.store.trials())

    @cached_property
    def measured_rows(self) -> list[Row]:
        return [row for row in self.matrix.rows if self.store.evidence(row)]

    @cached_property
    def shared(self) -> Row:
        """Return what all rows that ran have in common."""
        first, *others = self.measured_rows or [{}]
        return {axis: value for axis, value in first.items() if all(row[axis] == value for row in others)}

    def prefix(self, values: Row) -> str:
        """Name a row that ran, at the start of a line."""
        return self.matrix.prefix({axis: value for axis, value in values.items() if axis not in self.shared})

    @property
    def thresholds(self) -> list[Threshold]:
        return self.inquiry.thresholds

    @cached_property
    def outage(self) -> Outage | None:
        """Return one that has left a row without its answer."""
        for row in self.matrix.rows:
            history = self.store.history(row)
            if history and history[-1].in_outage and not self.inquiry.row(row).is_over():
                return self.store.outages[-1]
        return None

    @cached_property
    def host_doubts(self) -> list[HostDoubt]:
        """Return those of the boundaries whose failure has always had some host in common."""
        doubts = map(self.inquiry.store.host_doubt, failures_to_check(self.inquiry))
        return [each for each in doubts if each.common]

    @cached_property
    def explanations(self) -> list[Explanation]:
        return explanations(self.inquiry)

    @cached_property
    def compared(self) -> list[Measured]:
        """Return the trials whose outputs were compared, the gravest first, and of those the boundary's."""
        if self.matrix.study.compare is None:
            return []
        deciding = {sides.failing.id for sides in deciding_sides(self.inquiry)}
        gravity = {each.id: each.divergence.verdict.gravity for each in self.trials if each.divergence}
        own = (each for each in self.trials if each.id in gravity)
        return sorted(own, key=lambda each: (-gravity[each.id], each.id not in deciding))

    @cached_property
    def cures(self) -> list[Cures]:
        return [CureEvidence(self.inquiry.store, each).findings() for each in failures_to_cure(self.inquiry)]

    @cached_property
    def findings(self) -> Findings:
        return Findings(self.inquiry)

    @cached_property
    def scaling(self) -> Scaling | None:
        return scaling_of(self.store, self.inquiry.evidence)

    @cached_property
    def rows(self) -> list[RowSummary]:
        return [self._summary(row) for row in self.matrix.rows]

    def _summary(self, row: Row) -> RowSummary:
        counts = Counter(each.outcome for each in self.store.evidence(row))
        obstacle = self.store.obstacle(row)
        outcome = obstacle.outcome if obstacle else None
        if counts:
            outcome = commonest_failure(counts) or Outcome.PASS
        fidelity = self.matrix.settings(row).fidelity or ""
        return RowSummary(row, fidelity, outcome, counts.total(), failures_in(counts))

    @cached_property
    def provenance(self) -> Provenance:
        evidence = [each for each in self.trials if each.outcome.is_evidence]
        started = [each.start.started for each in evidence]
        hosts = sorted({host for each in evidence for host in each.hosts})
        span = (min(started), max(started)) if started else None
        return Provenance(span, hosts, stack_of(self.store.used_fingerprints()))

    @cached_property
    def before(self) -> Store | None:
        """Return the same study in the baseline, if it is there."""
        return baseline_store(self.store, self.baseline.campaign) if self.baseline else None

    @cached_property
    def verdicts(self) -> list[RowVerdict]:
        if not self.baseline:
            return []
        if not self.before:
            return verdicts_without_a_store(self.store, self.baseline.campaign)
        nights = nights_before(self.store, self.baseline.campaign)
        return verdicts(self.before, self.inquiry.store, nights)

    @cached_property
    def units(self) -> dict[str, str]:
        """Return the unit in which each metric was first printed, or else declared."""
        return units_of(self.matrix, self.trials)

    def fails_gate(self, row: RowVerdict) -> bool:
        lenient = not self.baseline or self.baseline.inconclusive == "pass"
        verdict = row.change.verdict
        return row.lost or verdict is Verdict.REGRESSED or (verdict is Verdict.INCONCLUSIVE and not lenient)

    @cached_property
    def _stack_changes(self) -> tuple[list[StackChange], list[StackChange]]:
        """Return the changes among what trials used, and those of packages that no trial loaded."""
        if not self.before:
            return [], []
        old, new = stack_of(self.before.used_fingerprints()), self.provenance.stack
        every = differences(old, new) if new else []  # It is empty if nothing has run.
        loaded = {name.lower() for each in (old, new) for name in each.get("loaded", ())}
        was_observed = any(each.end.versions is not None for each in self.trials)
        packages = (each for each in every if each.part.startswith("package "))
        unused = [each for each in packages if was_observed and not is_loaded(each.part, loaded)]
        used = [each for each in every if each not in unused]
        return [*used, *replaced_files(self.before, self.store)], unused

    @property
    def stack_changes(self) -> list[StackChange]:
        return self._stack_changes[0]

    @property
    def unused_changes(self) -> list[StackChange]:
        return self._stack_changes[1]
