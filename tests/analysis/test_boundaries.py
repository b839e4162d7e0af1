"""Lines of a grid, drawn as text: . passes, x and o fail in two ways, ~ is mixed, ? has no evidence."""

import pytest

from breakline.kinds.grid.boundaries import grid_boundaries
from breakline.model.boundaries import Observation
from breakline.model.outcomes import Outcome
from breakline.search.space import Space

OUTCOMES = {".": ["pass"], "x": ["hang"], "o": ["oom"], "~": ["pass", "hang"], "?": []}


def boundaries(line):
    seen = [Observation(at, Outcome(outcome)) for at, mark in enumerate(line) for outcome in OUTCOMES[mark]]
    return grid_boundaries(Space(0, len(line) - 1, ordinal=True), seen)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("..xx", [("found", 1, 2)]),
        ("xx..", [("found", 2, 1)]),
        (".x.", [("found", 0, 1), ("found", 2, 1)]),
        (".xxo", [("found", 0, 1), ("found", None, 3)]),
        (".xoxo", [("found", 0, 1)]),
        (".x.x", [("irregular", 0, 1)]),
        ("..xx..xx..xx", [("irregular", 1, 2)]),
        ("...", [("all_pass", 2, None)]),
        ("xx", [("all_fail", None, 0)]),
        ("..?", [("incomplete", 1, None)]),
        ("?xx", [("incomplete", None, 1)]),
        ("??", [("incomplete", None, None)]),
        (".?x", [("incomplete", 0, 2)]),
        ("..x?", [("found", 1, 2)]),
        ("..~.x~xx", [("band", 1, 6)]),
        ("xx~..", [("band", 3, 1)]),
        ("..~~", [("band", 1, 3)]),
        ("~~..", [("band", 2, 0)]),
        ("~", [("band", None, 0)]),
        ("~xx", [("band", None, 1)]),
        (".~~.", [("band", 0, 2)]),
        (".~x.", [("irregular", 0, 1)]),
        ("x~x", [("irregular", None, 0)]),
    ],
)
def test_lines(line, expected):
    assert [(b.status, b.passes_at, b.fails_at) for b in boundaries(line)] == expected


def test_a_band_has_the_rate_at_each_point():
    (band,) = boundaries("..~xx")
    assert [(rate.low, rate.failures, rate.runs) for rate in band.rates] == [(1, 0, 1), (2, 1, 2), (3, 1, 1)]


def test_holes_beyond_a_boundary_are_mentioned():
    assert "2 planned points" in boundaries(".x??")[0].note


def test_a_long_line_gives_a_short_answer():
    (band,) = boundaries("." * 10_000 + "~" * 10_000 + "x" * 10_000)
    assert (band.passes_at, band.fails_at) == (9999, 20_000)
    assert len(band.rates) <= 32
