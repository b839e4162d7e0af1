"""verdicts.tsv and junit.xml, and what findings.json says of the comparison."""

from collections import Counter
from collections.abc import Sequence
from typing import Any
from xml.etree import ElementTree

from breakline import columns
from breakline.analysis.stack_changes import Stack, differences, stack_of
from breakline.results.baseline import RowVerdict, baseline_store, verdicts
from breakline.results.files import one_line, write_table, write_text
from breakline.results.findings import used_fingerprints
from breakline.results.store import Store
from breakline.study.matrix import describe_row

FILES = ("verdicts.tsv", "junit.xml")
_MOST_NOTABLE = 20


def _fails_gate(verdict: RowVerdict, inconclusive: str) -> bool:
    name = verdict.change.verdict
    return verdict.lost or name == "regressed" or (name == "inconclusive" and inconclusive == "fail")


def _explanation(verdict: RowVerdict) -> str:
    change = verdict.change
    sides = f" (was: {verdict.was}; now: {verdict.now})" if verdict.was != verdict.now else ""
    settle = (
        f"; about {change.repeats_needed} repeats in both campaigns would settle it"
        if change.repeats_needed
        else ""
    )
    return one_line(f"{change.verdict}: {change.reason}{sides}{settle}")


def _junit(name: str, found: Sequence[RowVerdict], inconclusive: str) -> str:
    suite = ElementTree.Element("testsuite", name=name, tests=str(len(found)), errors="0")
    for verdict in found:
        case = ElementTree.SubElement(
            suite, "testcase", classname=name, name=one_line(describe_row(verdict.row))
        )
        if _fails_gate(verdict, inconclusive):
            ElementTree.SubElement(
                case, "failure", type=verdict.change.verdict, message=_explanation(verdict)
            )
        elif verdict.change.verdict in ("inconclusive", "not_comparable"):
            ElementTree.SubElement(case, "skipped", message=_explanation(verdict))
        else:
            ElementTree.SubElement(case, "system-out").text = _explanation(verdict)
    suite.attrib |= {
        "failures": str(len(suite.findall("*/failure"))),
        "skipped": str(len(suite.findall("*/skipped"))),
    }
    root = ElementTree.Element("testsuites")
    root.append(suite)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def write_verdicts(store: Store, stack: Stack, baseline: str, inconclusive: str) -> dict[str, Any]:
    before = baseline_store(store.folder, baseline)
    found = verdicts(before, store)
    lines = (
        {
            **vars(each.change),
            "was": each.was,
            "now": each.now,
            "fails_gate": "yes" if _fails_gate(each, inconclusive) else "no",
            "fidelity": store.matrix.settings(each.row).fidelity,
            **each.row,
        }
        for each in found
    )
    write_table(store.folder / FILES[0], [*store.matrix.row_axes, *columns.VERDICT], lines)
    write_text(store.folder / FILES[1], _junit(store.matrix.name, found, inconclusive))
    changed = [
        each
        for each in found
        if each.lost or each.reworded or each.change.verdict not in ("unchanged", "not_comparable")
    ]
    changed.sort(key=lambda each: not _fails_gate(each, inconclusive))
    return {
        "baseline": baseline,
        "inconclusive": inconclusive,
        "verdicts": dict(Counter(each.change.verdict for each in found)),
        "failing_gate": sum(_fails_gate(each, inconclusive) for each in found),
        "notable": [f"{describe_row(each.row)}: {_explanation(each)}" for each in changed[:_MOST_NOTABLE]],
        "stack_changes": differences(stack_of(used_fingerprints(before)), stack) if before else [],
    }
