"""Real bugs from public reports. Each truth is worked out here, without a search."""

from pathlib import Path

import butter_cutoff
import frame_length
import last_batch_one
import pytest
import quad_tail
import savgol_window

from breakline import find
from search.test_untidy import brackets, lines


def test_a_header_that_is_wrong_for_one_length():
    result = find(frame_length.run, search={"n": "1..2**20"})
    assert brackets(result) == [("found", 65535, 65536), ("found", 65537, 65536)]
    assert result.headline == "gives wrong results at n=2^16, and passes at 2^16 - 1 and 2^16 + 1"


def test_a_last_batch_of_one():
    result = find(last_batch_one.run, search={"n": "2..2000"}, matrix={"batch": [16, 50], "features": 3})
    assert [(line["fails_at"], line["fails_when"]) for line in lines(result)] == [
        (17, "1 more than a multiple of batch"),
        (51, "1 more than a multiple of batch"),
    ]


def test_weights_that_fray_over_a_zone():
    result = find(savgol_window.run, search={"window": "1..20000"}, matrix={"order": 4})
    usage, zone = lines(result)
    assert (usage["outcome"], usage["fails_at"], usage["passes_at"]) == ("error", 4, 5)
    assert (zone["outcome"], zone["status"], zone["fails_when"]) == ("wrong", "irregular", "")
    low, high = result.findings["zones"][0]["values"]
    assert 11_000 < low < 14_000 < 15_000 < high <= 20_000  # the exact edges depend on LAPACK
    assert result.headline.startswith("gives wrong results irregularly")


def test_the_edges_of_that_zone_under_one_lapack():
    """The file has a bit for each window from 10,000 on, as OpenBLAS gave them on an AMD EPYC."""
    failures = int(Path(__file__).with_name("savgol_failures.txt").read_text().replace("\n", ""), 16)

    def run(window, order):
        if window <= order:
            raise ValueError("polyorder must be less than window_length.")
        return window < 10_000 or not failures >> (window - 10_000) & 1

    low, high = find(run, search={"window": "1..20000"}, matrix={"order": 4}).findings["zones"][0]["values"]
    assert 11_000 < low < 13_500 < 17_000 < high < 19_000


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("exclude", [None, "cutoff == 0 or cutoff >= 22000"])
def test_a_filter_that_is_unstable_at_both_ends(exclude):
    result = find(butter_cutoff.run, search={"cutoff": "0..30000"}, matrix={"order": 5}, exclude=exclude)
    low = max(cutoff for cutoff in range(1, 40) if not butter_cutoff.run(cutoff, 5))
    high = min(cutoff for cutoff in range(21_960, 22_000) if not butter_cutoff.run(cutoff, 5))
    found = [(line["outcome"], line["passes_at"], line["fails_at"]) for line in lines(result)]
    wrong = [("wrong", low + 1, low), ("wrong", high - 1, high)]
    assert found == (wrong if exclude else [("wrong", None, 1), *wrong, ("error", None, 22_000)])


def test_an_integral_that_loses_its_tail():
    result = find(quad_tail.run, search={"start": {"min": 0.0, "max": 0.002, "precision": 1e-6}})
    ((status, passes_at, fails_at),) = brackets(result)
    assert status == "found"
    assert passes_at < 0.0004618093053 < fails_at <= passes_at * (1 + 1e-6)
