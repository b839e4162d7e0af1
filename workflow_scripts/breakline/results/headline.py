"""The one sentence that answers a study."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from breakline.results.store import Store
from breakline.results.thresholds import Threshold
from breakline.results.wording import VERBS, law_words, verb_for
from breakline.units import plural

_MOST_LAWS = 3


def _in_scope(law: Mapping[str, Any], row: Mapping[str, Any]) -> bool:
    return all(row[axis] in values for axis, values in law["holds_for"].items() if axis in row)


def _law_sentence(store: Store, law: Mapping[str, Any], found: Sequence[Threshold]) -> str:
    matrix = store.matrix

    def is_exact(threshold: Threshold) -> bool:
        search = matrix.search(threshold.row)
        if search.values and threshold.passes_at is not None and threshold.fails_at is not None:
            ends = (threshold.passes_at, threshold.fails_at)
            if not all(isinstance(end, int) for end in ends) or abs(int(ends[0]) - int(ends[1])) > 1:
                return False  # a list says nothing about the numbers between its values
        return threshold.status != "incomplete" and not search.precision and search.step == 1

    rows = [each for each in found if _in_scope(law, each.row) and each.trials]
    quantity = law["quantities"][0]
    declared = quantity in matrix.study.quantities
    parts = matrix.axes_behind(quantity) if declared else set(quantity.replace("/", "*").split("*"))
    planned = [row for row in matrix.rows if _in_scope(law, row)]
    # An axis makes no difference only if it is no part of the law, and it broke at each of its values.
    whatever = [
        axis
        for axis in matrix.telling_axes
        if axis not in {*matrix.numeric, *parts, *matrix.unused_axes}
        and "itemsize" not in parts
        and len(broken := {each.row.get(axis) for each in rows if each.status == "found"}) > 1
        and broken >= {row[axis] for row in planned}
    ]
    outcomes = Counter(each.outcome.name for each in store.trials() if _in_scope(law, each.trial.values))
    sharp = matrix.searched in parts and all(map(is_exact, rows))
    return law_words(law, verb_for(outcomes), sharp=sharp, whatever=whatever)


def _other_rows(count: int) -> str:
    return f" (and {plural(count, 'other row')} with failures)" if count else ""


def headline(store: Store, findings: Mapping[str, Any], found: Sequence[Threshold]) -> str:
    outcomes, prefix = findings["outcomes"], store.matrix.prefix
    failures = sum(outcomes.get(kind, 0) for kind in VERBS)
    answered = failures + outcomes.get("pass", 0)
    unsharp = [each for each in found if each.status in ("band", "irregular")]
    laws = findings["laws_by_group"] or filter(None, [findings["law"]])
    laws = [law for law in laws if not any(_in_scope(law, each.row) for each in unsharp)]
    failing = sorted((each for each in found if each.outcome in VERBS), key=lambda each: each.interest)
    if not answered:
        reasons = [*findings["unanswered"], *findings["skipped"]]
        return f"nothing was measured: {reasons[0]['cause']}" if reasons else "nothing was measured"
    if not failures:
        sentence = f"no failure in {plural(answered, 'trial')}"
    elif laws:
        laws, unsharp = laws[:_MOST_LAWS], unsharp[:1]
        parts = [_law_sentence(store, law, found) for law in laws]
        sentence = "; ".join([*parts, *(f"{prefix(each.row)}{each}" for each in unsharp)])
        named = [each.row for each in unsharp]
        untold = {
            str(each.row)
            for each in failing
            if each.row not in named and not any(_in_scope(law, each.row) for law in laws)
        }
        sentence += _other_rows(len(untold))
    elif leak := next((leak for leak in findings["leaks"] if leak["forecast"]), None):
        sentence = f"{prefix(leak['row'])}leaks {leak['note']}"
    elif failures == answered or not failing:
        sentence = f"{verb_for(outcomes)} in {failures:,} of {plural(answered, 'trial')}"
    else:
        first = failing[0]
        sentence = (
            f"{prefix(first.row)}{'; '.join([str(each) for each in failing if each.row == first.row][:3])}"
        )
        sentence += _other_rows(len({str(each.row) for each in failing if each.axis == first.axis}) - 1)
    if findings["unanswered"] or any(each.status == "incomplete" and each.trials for each in found):
        sentence += "" if "incomplete" in sentence else " (incomplete)"
    return sentence
