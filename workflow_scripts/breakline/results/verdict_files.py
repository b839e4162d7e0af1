"""verdicts.tsv and junit.xml."""

from pathlib import Path
from xml.etree import ElementTree

from breakline import columns
from breakline.engine.answers.answer import Answer
from breakline.files import write_table, write_text
from breakline.model.verdicts import Verdict
from breakline.report.words.wording import verdict_cells, verdict_words
from breakline.results.tables import Table
from breakline.text import describe_row, one_line

VERDICT_FILES = ("verdicts.tsv", "junit.xml")


def _junit(answer: Answer) -> str:
    name, found = answer.matrix.name, answer.verdicts
    suite = ElementTree.Element("testsuite", name=name, tests=str(len(found)), errors="0")
    for verdict in found:
        case = ElementTree.SubElement(
            suite, "testcase", classname=name, name=one_line(describe_row(verdict.row))
        )
        if answer.fails_gate(verdict):
            ElementTree.SubElement(
                case, "failure", type=verdict.change.verdict, message=verdict_words(verdict)
            )
        elif verdict.change.verdict in (Verdict.INCONCLUSIVE, Verdict.NOT_COMPARABLE):
            ElementTree.SubElement(case, "skipped", message=verdict_words(verdict))
        else:
            ElementTree.SubElement(case, "system-out").text = verdict_words(verdict)
    suite.attrib |= {
        "failures": str(len(suite.findall("*/failure"))),
        "skipped": str(len(suite.findall("*/skipped"))),
    }
    root = ElementTree.Element("testsuites")
    root.append(suite)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def verdicts_table(answer: Answer) -> Table:
    lines = (verdict_cells(answer, each) for each in answer.verdicts)
    return [*answer.matrix.row_axes, *columns.VERDICT], lines


def write_verdicts(answer: Answer, folder: Path) -> None:
    if not answer.baseline:
        for name in VERDICT_FILES:
            (folder / name).unlink(missing_ok=True)
        return
    write_table(folder / VERDICT_FILES[0], *verdicts_table(answer))
    write_text(folder / VERDICT_FILES[1], _junit(answer))
