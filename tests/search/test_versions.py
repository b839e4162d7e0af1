import random

import pytest

from breakline import find
from breakline.engine.answers.verdicts import verdicts
from breakline.kinds.versions.bisection import Bisection
from breakline.kinds.versions.evidence import VersionEvidence
from breakline.kinds.versions.lineage import Lineage
from breakline.model.outcomes import Outcome
from breakline.search.cases import Run, next_cases
from breakline.search.policy import Policy
from breakline.search.sameness import Failure
from breakline.search.space import Space

RELEASES = [f"1.{minor}.0" for minor in range(60)]


def bisect(program, **study):
    return find(lambda v, n: program(RELEASES.index(v), n), search={"v": RELEASES, "n": "1..10**6"}, **study)


@pytest.mark.parametrize("seed", range(15))
def test_sixty_versions_of_which_a_fifth_are_broken(seed):
    rng = random.Random(seed)
    culprit, limit, broken = rng.randrange(2, 58), rng.randrange(10, 10**6), set(rng.sample(range(1, 59), 12))
    result = bisect(lambda v, n: "skipped" if v in broken else v < culprit or n <= limit)
    (change,) = result.findings["version_changes"]
    assert RELEASES[culprit] in change["suspects"]
    assert result.findings["first_bad"] == (None if broken & {culprit, culprit - 1} else RELEASES[culprit])
    assert change["at"] == {"n": limit + 1}
    assert len(result.trials) <= 70


@pytest.mark.parametrize("parallel", [1, 4])
def test_a_bug_that_came_and_went(parallel):
    result = bisect(lambda v, n: not (20 <= v < 23 and n > 131072), parallel=parallel)
    assert (result.findings["first_bad"], result.findings["fixed_in"]) == ("1.20.0", "1.23.0")


def test_a_limit_that_only_moved():
    result = bisect(lambda v, n: n <= (1000 if v < 31 else 50_000))
    assert (result.findings["first_bad"], result.findings["fixed_in"]) == (None, "1.31.0")
    assert "the limit only moved" in result.summary


def test_versions_that_fail_in_another_way_are_gone_round():
    def program(v, n):
        if v < 9:
            raise ImportError("no such module")
        return v < 40 or n < 99

    assert bisect(program).findings["first_bad"] == "1.40.0"


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("rate", "strays"), [(0.5, 0), (1, 0.04)])
def test_chance_does_not_blame_the_wrong_version(seed, rate, strays):
    rng = random.Random(seed)
    result = bisect(lambda v, n: rng.random() >= (rate if v >= 17 and n > 5000 else strays))
    assert result.findings["first_bad"] == "1.17.0"


def test_listed_versions_in_a_matrix_name_the_change_too():
    versions = ["0.5.6", "0.6.0", "0.6.1", "1.0.8"]
    result = find(lambda v, n: v != "0.6.0" or n <= 777, matrix={"v": versions}, search={"n": "1..9999"})
    assert (result.findings["first_bad"], result.findings["fixed_in"]) == ("0.6.0", "0.6.1")


@pytest.mark.parametrize("seed", range(150))
def test_any_history_with_merges_gives_the_true_commits(seed):
    rng, parents, ancestors = random.Random(seed), [[]], [{0}]
    for version in range(1, 40):
        parents.append(rng.sample(range(max(version - 6, 0), version), min(rng.choice([1, 1, 2]), version)))
        ancestors.append({version}.union(*(ancestors[each] for each in parents[-1])))
    parents.append(sorted(set(range(40)) - {each for own in parents for each in own}))
    ancestors.append(set(range(41)))
    culprit = rng.randrange(1, 41)
    cure = rng.choice([None, *(each for each in range(culprit + 1, 41) if culprit in ancestors[each])])
    found = turns_found(
        Lineage(41, parents), lambda at: culprit in ancestors[at] and cure not in ancestors[at]
    )
    assert found == [([culprit], True), *[([cure], False)] * bool(cure)]


def turns_found(lineage, is_bad):
    runs = {}

    def proceed(request):
        Bisection(
            VersionEvidence(lineage, Space(0, 0), runs, lambda _: False), Space(0, 0), Policy(), request
        ).run()

    while cases := next_cases(proceed, 1):
        run = Run(Outcome.CRASH, Failure(Outcome.CRASH)) if is_bad(cases[0][0]) else Run(Outcome.PASS)
        runs.setdefault(cases[0], []).append(run)
    bug = VersionEvidence(lineage, Space(0, 0), runs, lambda _: False).bug
    assert bug.is_established(bug.comparison)
    return [(each.suspects, each.fails) for each in bug.comparison.turns]


@pytest.mark.parametrize(
    ("bad", "culprit"),
    [({0, 3, 4, 7, 8}, 7), ({4, 5, 6, 7, 8}, 4), ({3, 4, 5, 6, 7, 8}, 3), ({0, 3, 4, 5, 6, 7, 8}, 5)],
    ids=[
        "an old bug on the branch",
        "on the branch",
        "the branch's first",
        "the merge brings the old bug back",
    ],
)
def test_a_branch_that_left_before_the_range_began(bad, culprit):
    """0 is the fork and 1 the range's first commit; 3 and 4 are the branch, which 5 merges."""
    lineage = Lineage(9, [[], [0], [1], [0], [3], [2, 4], [5], [6], [7]], first=1)
    assert turns_found(lineage, bad.__contains__) == [([culprit], True)]


def test_a_regression_that_was_cured_beneath_a_limit_that_all_have():
    result = bisect(lambda v, n: n <= (5000 if 4 <= v < 15 else 500_000))
    assert (result.findings["first_bad"], result.findings["fixed_in"]) == ("1.4.0", "1.15.0")


def test_the_version_that_brought_a_limit_is_named_and_not_one_that_moved_it():
    assert bisect(lambda v, n: v < 5 or n <= 5000 - (v >= 14)).findings["first_bad"] == "1.5.0"
    result = bisect(lambda v, n: n <= 5000 + (v >= 14))
    assert (result.findings["fixed_in"], result.headline[:28]) == (
        None,
        "the limit rises in v 1.14.0 ",
    )


def test_a_bug_that_was_reverted_and_landed_again_is_not_called_fixed():
    result = bisect(lambda v, n: n < 9 or not (10 <= v < 20 or v >= 50))
    assert (result.findings["first_bad"], result.findings["fixed_in"]) == ("1.50.0", None)
    assert result.headline.endswith("; before that, first bad: v 1.10.0, fixed in v 1.20.0")


def test_an_old_failure_at_every_size_does_not_hide_a_regression():
    def program(v, n):
        if v < 5 or (v >= 23 and n >= 2753):
            raise RuntimeError("unknown option" if v < 5 else "buffer overflow")

    result = bisect(program)
    assert (result.findings["first_bad"], result.findings["fixed_in"]) == ("1.23.0", None)
    assert 'at n=2753: "RuntimeError: buffer overflow"' in result.headline


@pytest.mark.parametrize(("culprit", "first_bad"), [(23, "1.23.0"), (0, None)])
def test_a_limit_of_memory_that_all_have_does_not_hide_a_regression(culprit, first_bad):
    result = bisect(lambda v, n: "oom" if n > 600_000 else "crash" if v >= culprit and n >= 2753 else None)
    assert result.findings["first_bad"] == first_bad


@pytest.mark.parametrize(
    "names", [["1.0", "1.1", "1.2", "1.3"], [1.0, 1.1, 1.2, 2.0], ["cuda10", "cuda11", "cuda12", "cuda13"]]
)
def test_spelling_does_not_pick_the_method(names):
    result = find(lambda x, n: names.index(x) < 2 or n <= 777, search={"x": names, "n": "1..9999"})
    assert (result.findings["first_bad"], result.findings["frontier"]) == (str(names[2]), None)


@pytest.mark.parametrize(
    "listed",
    [[0.1, 0.25, 0.5], ["int8", "int16", "int32"], {"values": ["a1", "a2", "a3"], "versions": False}],
)
def test_a_list_of_settings_is_no_history(listed):
    names = listed["values"] if isinstance(listed, dict) else listed
    result = find(lambda x, n: x == names[0] or n <= 777, search={"x": listed, "n": "1..9999"})
    assert result.findings["first_bad"] is None and result.findings["frontier"]["status"] == "found"
    assert str(names[1]) in result.headline


@pytest.mark.parametrize("with_size", [True, False])
@pytest.mark.parametrize(
    ("added", "bad", "verdict"),
    [("1.9.0", "1.9.0", "regressed"), ("1.2.5", "1.2.5", "regressed"), ("1.2.5", "", "unchanged")],
)
def test_a_release_added_to_the_baselines_list(with_size, added, bad, verdict):
    def store(names):
        search = {"v": sorted(names), **({"n": "1..9999"} if with_size else {})}
        return find(lambda v, n=999: v != bad or n <= 777, search=search)._answer.inquiry.store

    (found,) = verdicts(store(RELEASES[:5]), store([*RELEASES[:5], added]))
    assert found.change.verdict == verdict


@pytest.mark.parametrize("bad", [(1, 2), (20, 23)])
def test_the_studys_own_failure_comes_before_an_old_releases_clash(bad):
    def program(v, n):
        if RELEASES.index(v) < 1:
            raise AttributeError("module 'numpy' has no attribute 'typeDict'")
        return {"off": bad[0] <= RELEASES.index(v) < bad[1] and n > 9}

    result = find(program, search={"v": RELEASES, "n": "1..99"}, fail_if={"wrong": "off > 0"})
    assert result.findings["fixed_in"] == RELEASES[bad[1]]
    assert {each["outcome"] for each in result.findings["version_changes"]} == {"wrong"}
    assert RELEASES[bad[0]] in result.headline


def test_a_race_in_a_few_versions_with_repeats():
    rng = random.Random(0)
    result = bisect(lambda v, n: not (v >= 57 and n > 5000 and rng.random() < 0.3), repeats=20)
    assert result.findings["first_bad"] == "1.57.0"


JAX = [f"0.4.{patch}" for patch in range(20, 40)]


def test_a_cliff_along_versions_names_the_release_and_the_factor():
    chance = random.Random(3)

    def program(jax):
        if jax < "0.4.23":
            raise ImportError("No module named 'jaxlib'")
        return {"ms": (12 if jax >= "0.4.33" else 1.2) * chance.uniform(0.95, 1.05)}

    result = find(program, search={"jax": JAX}, cliff="ms")
    (cliff,) = result.findings["cliffs"]
    assert (result.findings["first_bad"], result.findings["fixed_in"]) == ("0.4.33", None)
    assert (cliff["passes_at"], cliff["fails_at"]) == ("0.4.32", "0.4.33") and 9 < cliff["factor"] < 11
    assert "times slower than 0.4.32" in result.headline


@pytest.mark.parametrize("seed", range(10))
def test_noise_and_an_old_release_that_cannot_be_imported_are_no_bad_version(seed):
    chance = random.Random(seed)

    def program(jax):
        if jax < "0.4.23":
            raise ImportError("No module named 'jaxlib'")
        return {"ms": chance.uniform(1, 1.3) * (3 if chance.random() < 0.05 else 1)}

    result = find(program, search={"jax": JAX}, cliff="ms")
    assert result.findings["version_changes"] == [] and result.ok
