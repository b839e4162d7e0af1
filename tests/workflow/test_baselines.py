from xml.etree import ElementTree

import gate
import pytest

SEARCH = """
    command: test {n} -le $LIMIT
    search: {n: 1..100000}
    requires: {the library: test -z "$GONE"}
"""


@pytest.fixture
def upgrade(quick, monkeypatch):
    """Runs a study as `old` with one set of variables, and as `new` against it with another."""

    def run(study, before, after, **config):
        for campaign, variables, more in (("old", before, {}), ("new", after, {"baseline": "old", **config})):
            for name, value in variables.items():
                monkeypatch.setenv(name, str(value))
            result = quick(study, campaign=campaign, **more)
        return result

    return run


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [(777, 777, "unchanged"), (777, 776, "regressed"), (777, 5000, "improved"), (777, 10**6, "fixed"),
     (10**6, 777, "regressed"), (10**6, 10**6, "unchanged"), (777, 0, "regressed")],
)  # fmt: skip
def test_a_threshold_that_moves(upgrade, before, after, verdict):
    result = upgrade(SEARCH, {"LIMIT": before}, {"LIMIT": after})
    assert result.column("verdict", "verdicts") == [verdict]
    assert result.returncode == (verdict == "regressed")


def test_a_quick_recheck_runs_the_ends_and_the_boundary(upgrade):
    result = upgrade(SEARCH + "    effort: quick", {"LIMIT": 777}, {})
    assert sorted(map(int, result.column("n"))) == [1, 777, 778, 100000]
    assert (result.column("status", "thresholds"), result.returncode) == (["found"], 0)
    assert "4 values tried, from 1 to 100,000" in result.output
    assert "from 1 to 777 among the passes" in result.column("note", "thresholds")[0]


@pytest.mark.parametrize("effort", ["quick", "normal"])
def test_a_new_window_below_the_old_threshold_is_a_regression(quick, monkeypatch, effort):
    study = (
        "command: test {n} -le 500000 -a \\( {n} -lt 1000 -o {n} -gt ${WINDOW:-0} \\)\nsearch: {n: 1..2**32}"
    )
    quick(f"{study}\neffort: {effort}", campaign="old")
    monkeypatch.setenv("WINDOW", "400000")
    result = quick(study, campaign="new", baseline="old")
    assert (result.column("reason", "verdicts"), result.returncode) == (["fails where it passed"], 1)
    assert result.column("fails_at", "thresholds") == ["1000", "400000", "500001"]


@pytest.mark.parametrize(
    ("cost", "verdict"),
    [("100", "unchanged"), ("1000", "regressed"), ("10", "improved"), ("{n} > 700 ?300:100", "regressed"),
     ("{n} == 1 ?300:100", "regressed"), ("{n} > 5 && {n} < 600 ?1000:100", "regressed")],
)  # fmt: skip
def test_a_searched_row_compares_metrics_where_both_campaigns_ran(quick, cost, verdict):
    study = """
        command: echo cost=$(( (COST) * (97 + {n} * SEED % 7) )); test {n} -le 777
        search: {n: 1..100000}
        metrics: {cost: {pattern: 'cost=(.+)', better: lower}}
    """
    quick(study.replace("COST", "100").replace("SEED", "3"), campaign="old")
    result = quick(study.replace("COST", cost).replace("SEED", "5"), campaign="new", baseline="old")
    assert (result.column("verdict", "verdicts"), result.returncode) == ([verdict], verdict == "regressed")


def test_values_that_are_now_refused_fail_the_gate(upgrade):
    study = """
        command: if test {n} -gt $MOST; then echo unsupported; fi
        search: {n: 1..100000}
        patterns: {skipped: [unsupported]}
    """
    result = upgrade(study, {"MOST": 10**6}, {"MOST": 999})
    assert (result.column("verdict", "verdicts"), result.returncode) == (["not_comparable"], 1)


def test_a_stray_is_no_regression(quick):
    study = "command: echo >> $RAN; test {n} -le 777 -a $(wc -l < $RAN) != STRAY\nsearch: {n: 1..100000}"
    count = len(quick(study.replace("STRAY", "0"), campaign="old").table("trials"))
    result = quick(study.replace("STRAY", str(count + 3)), campaign="new", baseline="old")
    assert (result.column("verdict", "verdicts"), len(result.findings["strays"])) == (["unchanged"], 1)


def test_evidence_that_vanished_fails_the_gate(upgrade):
    result = upgrade(SEARCH, {"LIMIT": 5}, {"GONE": 1})
    (line,) = result.table("verdicts")
    assert (line["verdict"], line["fails_gate"], result.returncode) == ("not_comparable", "yes", 1)
    assert "needs the library" in line["reason"]


def test_grid_rows_their_junit_and_what_changed(upgrade):
    study = """
        command: name={n}; rest=${ACT#*:"$name"=}; ${rest%%;*}
        matrix: {n: [a, b, c, "<d&>"]}
    """
    before = {"ACT": ":a=exit 0;:b=exit 1;:c=exit 1;:<d&>=exit 1", "NCCL_ALGO": "ring"}
    after = {"ACT": ":a=exit 1;:b=exit 0;:c=exit 1;:<d&>=exit 139", "NCCL_ALGO": "tree"}
    result = upgrade(study, before, after)
    assert result.column("verdict", "verdicts") == ["regressed", "fixed", "unchanged", "regressed"]
    suite = ElementTree.parse(result.folder / "junit.xml").find("testsuite")
    assert [case.get("name") for case in suite if case.find("failure") is not None] == ["n=a", "n=<d&>"]
    assert "variable NCCL_ALGO: ring -> tree" in result.output


RATE = "command: echo rate=$((RATE + STEP * $(echo >> $RAN; wc -l < $RAN) % 7))\nmetrics: {rate: {pattern: 'rate=(.+)', better: higher}}"


@pytest.mark.parametrize("repeats", ["", "\nrepeats: 1", "\nrepeats: 6"])
@pytest.mark.parametrize(("now", "verdict"), [(32, "regressed"), (2, "regressed"), (98, "unchanged")])
def test_a_worse_metric_is_run_until_it_is_settled(upgrade, repeats, now, verdict):
    result = upgrade(RATE + repeats, {"RATE": 100 * 100, "STEP": 1}, {"RATE": 100 * now})
    assert (result.column("verdict", "verdicts"), result.returncode) == ([verdict], verdict == "regressed")
    assert len(result.table("trials")) <= 6
    failures = ElementTree.parse(result.folder / "junit.xml").find("testsuite").get("failures")
    assert failures == str(result.returncode)


@pytest.mark.parametrize(("inconclusive", "status"), [("pass", 0), ("fail", 1)])
def test_a_change_within_the_noise_of_the_baseline_stays_open_and_costs_few_runs(
    upgrade, inconclusive, status
):
    result = upgrade(RATE + "\nrepeats: 1", {"RATE": 8, "STEP": 3}, {"RATE": 2}, inconclusive=inconclusive)
    (line,) = result.table("verdicts")
    assert (line["verdict"], result.returncode, len(result.table("trials"))) == ("inconclusive", status, 4)
    assert int(line["repeats_needed"]) > 1


def test_a_first_campaign_measures_the_noise_of_the_rows_that_pass(quick):
    study = "command: echo t=1; test {n} = 1\nmatrix: {n: [2, 1]}\nmetrics: {t: {pattern: 't=(.+)', better: lower}}"
    assert quick(study).column("n") == ["2", "1", "1", "1"]


def test_a_slowdown_at_the_top_value_of_a_search_is_a_regression(upgrade):
    study = """
        command: echo cost=$(( ({n} == 4096 ? TOP:1) * (97 + RANDOM % 7) ))
        search: {n: 1..4096}
        metrics: {cost: {pattern: 'cost=(.+)', better: lower}}
    """
    (line,) = upgrade(study, {"TOP": 1}, {"TOP": 10}).table("verdicts")
    assert line["verdict"] == "regressed" and "n=4096" in line["reason"]


def test_a_far_longer_wall_time_is_a_regression(upgrade):
    result = upgrade("command: sleep $NAP", {"NAP": 0}, {"NAP": 1.2})
    assert (result.column("verdict", "verdicts"), len(result.table("trials"))) == (["regressed"], 4)


@pytest.mark.parametrize("baseline", gate.BASELINES.values(), ids=gate.BASELINES)
def test_the_gate_catches_one_slow_row_of_fifty_and_spares_the_same_stack(baseline):
    assert (gate.compare(10, baseline, 2)[0], gate.compare(10, baseline, 1)[0] <= 1) == (10, True)


@pytest.mark.parametrize("now", ["nan", "inf", "unknown"])
def test_a_metric_that_vanished_fails_the_gate(upgrade, now):
    study = "command: echo rate=$RATE\nmetrics: {rate: {pattern: 'rate=(.+)', better: higher}}"
    result = upgrade(study, {"RATE": 100}, {"RATE": now})
    assert (result.column("verdict", "verdicts"), result.returncode) == (["not_comparable"], 1)


@pytest.mark.parametrize(("now", "noted"), [("count 7 in /b/x", False), ("bad datatype", True)])
def test_an_error_with_another_message_is_pointed_out(upgrade, now, noted):
    result = upgrade("command: echo $WORDS; exit 1", {"WORDS": "count 12 in /a/x"}, {"WORDS": now})
    assert (result.column("verdict", "verdicts"), result.returncode) == (["unchanged"], 0)
    assert ("with another message" in result.output) == noted


@pytest.mark.slow
def test_a_regression_fails_the_workflow_every_time_and_keeps_its_outputs(workflow, quick, monkeypatch):
    monkeypatch.setenv("LIMIT", "9")
    quick(SEARCH, campaign="old")
    unknown = workflow(SEARCH, campaign="new", baseline="odl")
    assert unknown.returncode == 2
    assert "there are: old" in unknown.output
    assert not unknown.folder.exists()
    monkeypatch.setenv("LIMIT", "8")
    for _ in range(2):
        result = workflow(SEARCH, campaign="new", baseline="old")
        assert result.returncode == 1
        assert result.column("verdict", "verdicts") == ["regressed"]
        assert "FAILED: study: 1 row failed against old" in result.output
        assert (result.folder.parent / "report.html").exists()


def test_a_new_pattern_is_applied_to_the_baseline_too(quick):
    quick("command: echo MISMATCH", campaign="old")
    result = quick("command: echo MISMATCH\npatterns: {wrong: MISMATCH}", campaign="new", baseline="old")
    assert result.column("reason", "verdicts") == ["still wrong"]


@pytest.mark.parametrize(
    ("old", "new", "verdict"), [("[1, 2, 3]", "[1, 2, 3, 9]", "regressed"), ("1..5", "1..20", "inconclusive")]
)
def test_a_failure_beyond_the_baselines_range_is_not_unchanged(quick, old, new, verdict):
    quick(f"command: test {{n}} -lt 9\nsearch: {{n: {old}}}", campaign="old")
    result = quick(f"command: test {{n}} -lt 9\nsearch: {{n: {new}}}", campaign="new", baseline="old")
    assert result.column("verdict", "verdicts") == [verdict]


def test_a_regression_stands_though_its_search_ran_out_of_budget(upgrade):
    study = "command: test {n} -le $LIMIT\nsearch: {n: {min: 1, max: 2**40, budget: {trials: 19}}}"
    result = upgrade(study, {"LIMIT": 2**20}, {"LIMIT": 777_777})
    assert (result.column("status", "thresholds"), result.column("verdict", "verdicts")) == (
        ["incomplete"],
        ["regressed"],
    )


def test_a_run_too_short_to_show_a_leak_is_no_pass(quick):
    assert quick("command: 'true'\nleaks: true").trial["outcome"] == "skipped"


@pytest.mark.parametrize(("step", "verdict"), [(5100, "unchanged"), (900, "regressed"), (10**6, "fixed")])
def test_a_cliff_against_its_baseline(workflow, step, verdict):
    study = """
        command: echo t=$(({n} * (({n} > $(cat step)) * 300 + 100)))
        metrics: {t: 't=(\\d+)'}
        search: {n: 1..10**5}
        cliff: t
    """
    workflow.write("step", "5000")
    workflow.quick(study, campaign="old")
    workflow.write("step", str(step))
    assert workflow.quick(study, campaign="new", baseline="old").column("verdict", "verdicts") == [verdict]


def test_a_metric_is_compared_though_a_condition_holds_its_letters(quick, monkeypatch):
    study = """
        command: echo t=$T total=2
        metrics: {t: 't=(\\d)', total: 'total=(\\d)'}
        fail_if: {wrong: total > 5}
    """
    monkeypatch.setenv("T", "1")
    quick(study, campaign="before")
    monkeypatch.setenv("T", "9")
    (reason,) = quick(study, campaign="after", baseline="before").column("reason", "verdicts")
    assert reason == "t went from 1 to 9"
