"""Culprits in words and figures."""

from collections.abc import Collection, Iterator, Sequence

from breakline.hostlists import fold_hosts
from breakline.kinds.suspects.inquiry import SuspectsInquiry
from breakline.model.accusations import Accusation, Culprit, TriedSet
from breakline.report.presenter import Claim, NamedFailure, Presenter
from breakline.report.words.wording import MOST_LINES, VERBS, listed
from breakline.study.matrix import Matrix
from breakline.study.suspects import ENV, GPUS, HOSTS, MODULES, PIP, release_in
from breakline.text import clipped, first_few
from breakline.units import plural

_LONGEST_VALUE = 60
_MOST_NAMED = 6


def _some(words: Sequence[str]) -> str:
    return first_few(words, _MOST_NAMED) if len(words) > _MOST_NAMED else listed(words)


def _apart(good: str, bad: str) -> tuple[str, str]:
    """Keep of two long lists of folders only what the other lacks."""
    sides = good.split(":"), bad.split(":")
    is_comparable = set(sides[0]) != set(sides[1]) and set(sides[0]) & set(sides[1])
    if max(len(good), len(bad)) <= _LONGEST_VALUE or not is_comparable:
        return good, bad
    own = [[part for part in one if part not in other] for one, other in (sides, sides[::-1])]
    return ":".join([*own[0], "..."]), ":".join([*own[1], "..."])


def _runs(counts: tuple[int, int]) -> str:
    return f"{counts[0]} of {plural(counts[1], 'run')}"


def _passes_of(tried: TriedSet) -> str:
    return _runs((tried.runs - tried.failures, tried.runs))


def unit_of(matrix: Matrix) -> str:
    first, *others = matrix.suspects.values()
    return "item" if others else first.unit


class SuspectsPresenter(Presenter[SuspectsInquiry]):
    figures = ("cells:sets",)

    def _item(self, axis: str, name: str) -> str:
        """Name an item with its two values."""
        items = self.matrix.suspects[axis]
        good, bad = items.good.get(name), items.bad.get(name)
        if axis == ENV:
            if good is not None and bad is not None:
                good, bad = _apart(good, bad)
            good, bad = (
                each if each is None else clipped(each, _LONGEST_VALUE) or '""' for each in (good, bad)
            )
            return f"{f'{name}={bad}' if bad else f'{name} unset'} (good: {good or 'unset'})"
        if axis == PIP:
            return f"{bad or f'no {name}'} (good: {release_in(good) or 'not installed'})"
        if axis == MODULES:
            return f"{bad or f'no {name}'} (good: {good or 'not loaded'})"
        return f"{items.unit} {name}" if items.fewest else name

    def _names(self, names: Sequence[str]) -> str:
        return fold_hosts(names) if HOSTS in self.matrix.suspects else _some(names)

    def _where(self, culprit: Culprit) -> str:
        items = listed(list(map(self._item, culprit.axes, culprit.names)))
        together = " together" if len(culprit.names) > 1 else ""
        return f"{'on' if self.matrix.fewest_places else 'with'} {items}{together}"

    def _finding(self, culprit: Culprit) -> str:
        failures, runs = culprit.with_them
        how_often = f", in {_runs(culprit.with_them)}" if failures < runs else ""
        return f"{VERBS[culprit.failing.outcome]} {self._where(culprit)}{how_often}"

    def _without_a_culprit(self, sets: Sequence[TriedSet]) -> str:
        first, verb = sets[0], VERBS[sets[0].outcome]
        size = plural(len(first.names), unit_of(self.matrix))
        if not first.names:
            return f"the good side {verb} too, in {_runs((first.failures, first.runs))}"
        if len(sets) == 1:
            return f"{verb} only on all {size} together, so their number cannot be told apart from a bad link"
        return f"{verb} on each of the {len(sets)} sets of {size} tried, so none is singled out"

    def _passes(self, cleared: TriedSet, *, is_whole: bool) -> str:
        tested, passes = plural(len(cleared.names), unit_of(self.matrix)), _passes_of(cleared)
        if self.matrix.fewest_places:
            return f"no {unit_of(self.matrix)} is singled out: it passes on {tested}, in {passes}"
        if not is_whole:
            return f"the bad side cannot be tested; it passes with {tested} of it, in {passes}"
        return f"the bad side passes, in {passes}"

    def claims(self) -> Iterator[Claim]:
        for found in self.inquiry.accusations:
            rows = [found.row]
            if found.culprits:
                yield Claim("; ".join(map(self._finding, found.culprits)), rows)
            if sets := found.failing_anyway:
                opening = "the rest " if found.culprits and sets[0].names else ""
                yield Claim(opening + self._without_a_culprit(sets), rows, clipped(sets[0].cause, 120))
            for culprit in found.doubtful:
                words = f"incomplete: so far it {self._finding(culprit)}, in too few runs to accuse"
                yield Claim(words, rows, is_incomplete=True)
            if (smallest := found.smallest_so_far) and not found.doubtful:
                words = f"incomplete: the smallest set so far that {VERBS[smallest.outcome]}"
                yield Claim(f"{words} is {self._names(smallest.names) or 'empty'}", rows, is_incomplete=True)
            if found.is_finished and found.cleared and not found.culprits and not sets:
                yield Claim(self._passes(found.cleared, is_whole=not found.untested), rows)

    def claims_without_failure(self, count: str) -> list[Claim]:
        return list(self.claims()) or [Claim(count)]

    def row_lines(self, told: Collection[str]) -> Iterator[str]:
        return iter(())  # Its details name what was skipped.

    def caveats(self) -> Iterator[str]:
        if untested := {name for found in self.inquiry.accusations for name in found.untested}:
            yield f"untested: {self._names(sorted(untested))}"

    def _evidence(self, culprit: Culprit) -> Iterator[str]:
        it = "them" if len(culprit.names) > 1 else "it"
        other = "without one of them" if len(culprit.names) > 1 else "without it"
        counts = f"{_runs(culprit.with_them)} fail with {it}, and {_runs(culprit.without_them)} {other}"
        cause = f" Cause: {culprit.failing.cause}" if culprit.failing.cause else ""
        yield f"{listed(culprit.names)}: {counts}; {100 * culprit.confidence:.4g}% confidence.{cause}"
        if culprit.inseparable:
            bound = listed(culprit.inseparable)
            yield f"No mix without {bound} could be tested, so not all of these need matter"

    def _details_of(self, found: Accusation) -> Iterator[str]:
        for culprit in found.culprits[:MOST_LINES]:
            yield from self._evidence(culprit)
        if found.culprits and (rest := found.cleared):
            others = f"other {plural(len(rest.names), unit_of(self.matrix))}" if rest.names else "good side"
            yield f"The {others} {'pass' if len(rest.names) > 1 else 'passes'}, in {_passes_of(rest)}"
        for reason in dict.fromkeys(found.untested.values()):
            names = [name for name, own in found.untested.items() if own == reason]
            yield f"Untested: {self._names(names)} ({reason})"
        if found.other_failures and not found.failing_anyway:
            first = found.other_failures[0]
            example = f"{self._names(first.names) or 'the good side'}: {first.cause or first.outcome}"
            count = plural(len(found.other_failures), "set")
            yield f"Not counted: one-off or other failures in {count}, such as {example}"
        if (variables := self.matrix.suspects.get(ENV)) and not found.culprits:
            yield "If a value has several lines, use `env -0`: plain `env` does not show where it ends"
            if variables.left_alone:
                yield f"Left alone, as variables of a login or a job: {_some(variables.left_alone)}"

    def _advice(self) -> Iterator[str]:
        culprits = [each for found in self.inquiry.accusations for each in found.culprits]
        if not culprits or not self.matrix.fewest_places:
            return
        # One end is enough to keep off a bad link, but which end is at fault is unknown.
        accused = [name for each in culprits for name in each.names]
        if HOSTS in self.matrix.suspects:
            yield f"To keep off them: --exclude={fold_hosts(accused)}"
        else:
            others = [name for name in self.matrix.suspects[GPUS].names if name not in accused]
            yield f"To keep off them: CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_VISIBLE_DEVICES={','.join(others)}"
        if any(len(each.names) > 1 for each in culprits):
            yield "Those that fail together pass beside others, which points to the link between them"

    def details(self) -> Iterator[str]:
        for found in self.inquiry.accusations[:MOST_LINES]:
            yield from (self.answer.prefix(found.row) + line for line in self._details_of(found))
        yield from self._advice()

    def findings_fields(self) -> dict[str, object]:
        groups = (tuple(each.names) for found in self.inquiry.accusations for each in found.culprits)
        return {"culprits": list(dict.fromkeys(groups)), "suspects_by_row": self.inquiry.accusations}

    def named_failures(self) -> list[NamedFailure]:
        named = []
        for found in self.inquiry.accusations:
            for culprit in found.culprits:
                explanation = [f"It {self._finding(culprit)}.", *self._evidence(culprit)]
                if (rest := found.cleared) and rest.names:
                    explanation.append(f"It passes with {self._names(rest.names)}, in {_passes_of(rest)}.")
                sides = culprit.failing.trial_id, culprit.passing.values
                named.append(NamedFailure(*sides, explanation, self._where(culprit), culprit.names))
        return named
