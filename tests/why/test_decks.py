"""Values of decks as axes, and decks that are cut down."""

import json

import pytest

from breakline.kinds.reduce.cutting import Cutter, Deck
from breakline.study.deck_parts import edited

CELLS = (
    "awk -F'[=,]' '/nx/ { if ($2 * $4 > 600) { print \"ERROR: too many cells\"; exit 1 } }' sub/my-run.nml"
)
NAMELIST = "\ufeff&grid\r\n\tnx=64, ny = 32 ! cells\r\n/\r\n"


@pytest.fixture
def with_a_namelist(workflow):
    workflow.write("sub/my-run.nml", "").write_bytes(NAMELIST.encode())
    workflow.write("job.sh", CELLS + "\n")
    yield lambda text: workflow.quick(f"command: bash job.sh\n{text}")
    assert (workflow.folder / "sub/my-run.nml").read_bytes() == NAMELIST.encode()


def test_a_value_is_searched_in_each_row_of_a_grid(with_a_namelist):
    result = with_a_namelist(
        "search: {sub/my-run.nml:nx: 1..99}\nmatrix: {sub/my-run.nml:ny: [10, 20]}\neffort: quick"
    )
    assert result.column("fails_at", "thresholds") == ["61", "31"]


def test_two_values_have_a_law(with_a_namelist):
    result = with_a_namelist("search: {sub/my-run.nml:nx: 1..999, sub/my-run.nml:ny: 1..999}\neffort: quick")
    assert "sub/my-run.nml:nx*sub/my-run.nml:ny" in result.output.replace("`", ""), result.output


def left_of(result, file):
    (reduction,) = result.findings["reduced"]
    return edited((result.folder.parents[2] / file).read_text(), file, reduction["values"], is_cut=True)


def cut(file, text, fails):
    cutter = Cutter([Deck(file, text, [])], lambda values: fails(edited(text, file, values, is_cut=True)))
    cutter.run()
    return edited(text, file, cutter.values, is_cut=True)


@pytest.mark.parametrize(
    ("file", "text", "left"),
    [
        ("in.x", "units lj\nfix a all &\n  bad\nrun 9\n", "fix a all &\n  bad\n"),
        ("in.x", "units lj\r\nfix a all &\r\n  bad\r\nrun 9\r\n", "fix a all &\r\n  bad\r\n"),
        ("a.nml", "&a\nx = 1\n/\n&b\ny = 1\nz = 'bad'\n/\n", "&b\nz = 'bad'\n/\n"),
        ("a.yaml", "a:\n  b: 1\n  c:\n  - good\n  - bad\nd: 2\n", "a:\n  c:\n  - bad\n"),
        (
            "a.json",
            '{\n "a": {\n  "b": "bad",\n  "c": 1\n },\n "d": 2\n}\n',
            '{\n "a": {\n  "b": "bad"\n }\n}\n',
        ),
        ("a.sh", "#!/bin/sh\nls\nif true; then\n  ls\n  bad\nfi\n", "#!/bin/sh\nif true; then\n  bad\nfi\n"),
    ],
)
def test_blocks_and_continuation_lines_stay_whole(file, text, left):
    def fails(deck):
        if file.endswith(".json") and deck:
            json.loads(deck)
        return "bad" in deck

    assert cut(file, text, fails) == left


def test_numbers_are_lowered_but_for_seeds():
    def fails(deck):
        values = dict(line.split() for line in deck.splitlines())
        return int(values["n"]) > 37 if len(values) == 3 else None

    assert cut("in.x", "seed 55\nn 1000\nm 20\n", fails) == "seed 55\nn 38\nm 1\n"


def test_an_included_file_is_cut_after_a_setting_and_another_failure_is_left_aside(workflow):
    workflow.write("in.main", "a\nbox\ninclude sub/in.part\nb\nrun\n")
    workflow.write("sub/in.part", "c\nbad\nd\n")
    workflow.write(
        "job.sh",
        """
        deck=$(cat in.main $(sed -n 's/^include //p' in.main))
        [[ $deck = *run* && $deck != *box* ]] && { echo "ERROR: no box"; exit 1; }
        [[ $deck = *run*bad* && $1 -gt 2 ]] && { echo "ERROR: lost atoms"; exit 1; }
        exit 0
        """,
    )
    result = workflow.quick("command: bash job.sh {n}\nshrink: {n: 1..8}\nreduce: [in.main]")
    assert left_of(result, "in.main") == "box\ninclude sub/in.part\nrun\n", result.output
    assert left_of(result, "sub/in.part") == "bad\n"
    assert result.findings["smallest"]["values"] == {"n": 3}


def test_a_failure_by_chance_keeps_its_lines(workflow):
    workflow.write("in.x", "a\none\nb\nc\ntwo\nd\n")
    workflow.write(
        "job.sh",
        """
        echo >> $RAN
        [[ $(< in.x) = *one*two* && $(( $(wc -l < $RAN) * 7 % 11 )) -lt 6 ]] && { echo "ERROR: race"; exit 1; }
        exit 0
        """,
    )
    result = workflow.quick("command: bash job.sh\nreduce: [in.x]")
    assert left_of(result, "in.x") == "one\ntwo\n", result.output
