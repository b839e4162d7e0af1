"""The minimiser over sets, through `find`."""

import math
import random
from collections import Counter

import pytest
from culprit_trials import CASES, by_breakline

from breakline import UserError, find
from breakline.hostlists import expand_hosts, fold_hosts
from breakline.model.records import Probe, Purpose
from breakline.search.host_doubt import HostDoubt, Sighting


def names(count):
    return [f"n{number}" for number in range(count)]


def among_flags(function, count=40, **study):
    return find(lambda flags: function(flags), suspects={"flags": names(count)}, **study)


def among_hosts(function, count=16, at_least=1, **study):
    def run(hosts):
        assert len(hosts) >= at_least
        return function(hosts)

    return find(run, suspects={"hosts": {"values": names(count), "at_least": at_least}}, **study)


def culprits(result):
    return sorted(result.findings["culprits"])


@pytest.mark.parametrize("seed", range(40))
def test_groups_of_any_size_are_named_exactly(seed):
    chance = random.Random(seed)
    count, sizes = (
        chance.randint(12, 80),
        chance.choice([(1,), (2,), (3,), (1, 1), (1, 2), (2, 2), (1, 1, 1)]),
    )
    guilty = iter(chance.sample(names(count), sum(sizes)))
    groups = [{next(guilty) for _ in range(size)} for size in sizes]

    def passes(chosen):
        return not any(group <= set(chosen) for group in groups)

    result = among_flags(passes, count) if seed % 2 else among_hosts(passes, count, chance.randint(1, 4))
    assert sorted(map(sorted, result.findings["culprits"])) == sorted(map(sorted, groups)), result.summary
    assert result.ok and "The other" in result.summary


def test_groups_that_share_an_item_are_both_named():
    result = among_flags(lambda flags: not ("n5" in flags and {"n9", "n30"} & set(flags)))
    assert culprits(result) == [["n5", "n30"], ["n5", "n9"]]


def test_items_reach_the_function_as_they_are_and_in_order():
    seen = []
    result = find(
        lambda steps: seen.append(steps) or math.sqrt not in steps, suspects={"steps": [3, math.sqrt, "a b"]}
    )
    assert seen[0] == [3, math.sqrt, "a b"] and result.findings["culprits"] == [["sqrt"]]


def test_each_side_that_is_not_as_reported_is_said():
    assert among_flags(lambda flags: False).headline.startswith("the good side gives wrong results too")
    assert among_flags(lambda flags: True).headline == "the bad side passes, in 8 of 8 runs"


@pytest.mark.parametrize(("count", "least"), [(4, 1), (4, 3), (4, 4), (32, 5), (32, 20)])
def test_a_failure_that_follows_the_number_of_hosts_accuses_none(count, least):
    result = among_hosts(lambda hosts: len(hosts) < least, count)
    assert culprits(result) == [] and f" {least} host" in result.headline and result.ok, result.summary


@pytest.mark.parametrize("bad", ["n0", "n2", "n3"])
def test_a_host_that_fails_with_any_other_is_named_alone(bad):
    assert culprits(among_hosts(lambda hosts: len(hosts) < 2 or bad not in hosts, 4)) == [[bad]]


def test_one_host_of_five_is_named_with_four_to_a_trial():
    result = among_hosts(lambda hosts: "n1" not in hosts, 5, at_least=4)
    assert culprits(result) == [["n1"]] and "--exclude=n1" in result.summary


def test_a_fault_of_the_site_is_what_is_sought_among_hosts():
    assert culprits(among_hosts(lambda hosts: "infrastructure" if "n7" in hosts else "pass")) == [["n7"]]


def test_hosts_that_cannot_be_tested_are_listed():
    result = among_hosts(lambda hosts: "skipped" if "n3" in hosts else "n9" not in hosts)
    assert culprits(result) == [["n9"]] and "(untested: n3)" in result.headline


@pytest.mark.parametrize("culprit", ["n2", "n20", "n39"])
def test_items_that_go_only_together_are_not_accused_with_the_culprit(culprit):
    def run(flags):
        return "skipped" if ("n10" in flags) != ("n25" in flags) else culprit not in flags

    assert culprits(among_flags(run)) == [[culprit]]


def test_a_culprit_that_cannot_run_alone_is_named_with_that_caveat():
    result = among_flags(
        lambda flags: "skipped" if ("n10" in flags) != ("n25" in flags) else "n10" not in flags
    )
    assert culprits(result) == [["n10", "n25"]] and "not all of these need matter" in result.summary


def test_a_mix_that_does_not_fit_together_is_no_culprit():
    def run(flags):
        if "n30" in flags and "n4" not in flags:
            raise ImportError("undefined symbol")
        return "n4" not in flags

    result = among_flags(run)
    assert culprits(result) == [["n4"]] and "untested: n30" in result.headline


def test_separate_culprits_may_fail_in_different_ways():
    result = among_flags(lambda flags: "crash" if "n30" in flags else "n4" not in flags)
    assert result.headline == "gives wrong results with n4; crashes with n30"


@pytest.mark.parametrize("seed", range(6))
def test_a_flaky_host_is_named_and_chance_alone_names_none(seed):
    chance = random.Random(seed)
    assert culprits(among_hosts(lambda hosts: "n11" not in hosts or chance.random() < 0.5)) == [["n11"]]
    assert culprits(among_hosts(lambda hosts: chance.random() < 0.5, 8)) == []


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("study", [{"cliff": "rate"}, {}])
def test_a_straggler_is_slow_beside_as_many_hosts(seed, study):
    chance = random.Random(seed)

    def run(hosts):
        return {"rate": len(hosts) * (60 if "n6" in hosts else 100) * chance.gauss(1, 0.03)}

    result = among_hosts(run, at_least=1 + seed % 3, metrics={"rate": {"better": "higher"}}, **study)
    assert culprits(result) == [["n6"]] and result.headline.startswith("is slow on host n6")


def test_a_flag_is_slow_beside_the_good_side():
    result = among_flags(lambda flags: {"seconds": 30 if "n8" in flags else 10}, cliff="seconds")
    assert result.headline == "is slow with n8"


@pytest.mark.parametrize("trials", range(1, 14))
def test_an_inquiry_that_is_cut_short_accuses_none(trials):
    result = among_flags(lambda flags: "n77" not in flags, 200, budget={"trials": trials})
    assert culprits(result) == [] and "incomplete" in result.headline


def test_sets_of_hosts_that_run_side_by_side_give_the_same_answer():
    assert culprits(among_hosts(lambda hosts: not {"n3", "n40"} & set(hosts), 64, 2, parallel=4)) == [
        ["n3"],
        ["n40"],
    ]


@pytest.mark.parametrize(
    ("suspects", "message"),
    [
        ({"flags": ["a", "a"]}, "a is listed twice"),
        ({"flags": "a"}, "write a list"),
        ({"hosts": "n[4-1]"}, "cannot read"),
        ({"hosts": "n[1-99999999]"}, "up to 20,000"),
        ({"hosts": {"values": "n[1-2]", "at_least": 2}}, "at least 3 hosts"),
        ({"flags": {"values": ["a"], "at_least": 2}}, "belongs to"),
        ({"hosts": "n[1-4]", "flags": ["a"]}, "a study of their own"),
    ],
)
def test_bad_suspects_are_refused(suspects, message):
    with pytest.raises(UserError, match=message):
        find(lambda **_: True, suspects=suspects)


@pytest.mark.parametrize("seed", range(20))
def test_host_lists_fold_and_expand(seed):
    chance = random.Random(seed)
    every = [
        f"{stem}{number:0{width}}"
        for stem, width in (("n", 1), ("gpu-", 3), ("r1c", 2))
        for number in range(14)
    ]
    hosts = [*chance.sample(every, chance.randint(1, 30)), "login"]
    assert sorted(expand_hosts(fold_hosts(hosts))) == sorted(hosts)
    assert fold_hosts(["n3", "n1", "n2", "n7"]) == "n[1-3,7]"


@pytest.mark.parametrize(
    ("site", "nodes", "bad"), [(4, 3, "n2"), (4, 3, "n0"), (64, 16, "n5"), (4, 1, "n0"), (64, 16, None)]
)
def test_a_failure_runs_elsewhere_until_it_is_cleared_or_its_host_is_known(site, nodes, bad):
    def run(place):
        free = [host for host in names(site) if host not in (*place.avoided, *place.required)]
        hosts = frozenset([*place.required, *free][:nodes])
        return Sighting(hosts, not bad or bad in hosts)

    runs = [
        run(
            Probe(
                Purpose.OTHER_HOSTS,
            )
        )
    ] * 2
    while place := HostDoubt(runs).next_place(site - nodes):
        runs.append(run(place))
        assert len(runs) < 20
    assert HostDoubt(runs).culprit == bad and (bad or len(runs) == 3)


def test_every_item_of_a_large_culprit_is_named():
    needed = [f"n{number}" for number in range(10, 19)]
    headline = among_flags(lambda flags: not set(needed) <= set(flags)).headline
    assert all(name in headline for name in needed)


def test_a_flaky_host_is_not_paired_with_a_partner_that_was_lucky():
    counts = []
    for seed in range(8):
        is_right, accuses_an_innocent, trials = by_breakline(CASES["The same, two or more to a trial"], seed)
        assert is_right and not accuses_an_innocent
        counts.append(trials)
    assert max(counts) < 200


@pytest.mark.parametrize("seed", [31, 74, 77])
def test_a_flaky_host_that_has_failed_often_is_still_named(seed):
    assert by_breakline(CASES["1 host of 64, failing one run in two"], seed)[0]


def test_a_crash_by_accident_beside_the_culprits_does_not_end_the_search():
    runs = Counter()

    def program(s):
        runs[chosen := frozenset(s)] += 1
        if chosen == {"s3"} and runs[chosen] == 3:
            return "crash"
        return "oom" if {"s3", "s8"} <= chosen else None

    result = find(program, suspects={"s": [f"s{number}" for number in range(12)]})
    assert "crash" in set(result.trials["outcome"])
    assert result.headline.startswith("runs out of memory with s3 and s8 together")
