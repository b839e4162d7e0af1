"""Every claim in a headline, a caption and a bug report holds for every trial."""

import random
import re

import pytest

from breakline.paths import BUILT_IN_STUDIES
from breakline.report.bug_reports.bug_report import ruled_out_quantities, write_bug_reports
from breakline.report.bug_reports.examples import failing_examples
from breakline.report.figures.lanes import note_on
from breakline.report.figures.studies import study_charts
from breakline.report.words.summary import headline_of
from breakline.report.words.wording import VERBS
from breakline.study.expressions import expression, read_number
from breakline.study.load import load_study
from report.simulated import SKIPPED, results_in, simulate

NUMBER = r"(?:2\^\d+(?: [+-] 1)?|[\d,.]*\d)"
VERB = f"(?P<verb>{'|'.join(VERBS.values())})"


def number(text):
    return read_number(text.replace(",", ""))


def rule_of(words):
    """From a trial's values to whether the words say that it fails; None where they do not say."""
    if found := re.fullmatch(
        rf"when (.+?) is (above|below) ({NUMBER})(?:, and passes again from ({NUMBER}))?", words
    ):
        quantity, sign, limit = expression(found[1]), 1 if found[2] == "above" else -1, number(found[3])
        end = number(found[4]) if found[4] else float("inf")
        return lambda at: sign * quantity(at) > sign * limit and quantity(at) < end
    if found := re.fullmatch(rf"when (.+?) is (above|below) about ({NUMBER})", words):
        sharp, limit = rule_of(f"when {found[1]} is {found[2]} {found[3]}"), number(found[3])
        return lambda at: None if expression(found[1])(at) == limit else sharp(at)
    if found := re.fullmatch(rf"when (.+?) is ({NUMBER}) or (above|below)", words):
        return lambda at: (
            (expression(found[1])(at) - number(found[2])) * (1 if found[3] == "above" else -1) >= 0
        )
    if found := re.fullmatch(rf"at (.+?) = ({NUMBER}) and (above|below), and passes at {NUMBER}", words):
        return rule_of(f"when {found[1]} is {found[2]} or {found[3]}")
    if found := re.fullmatch(
        rf"from somewhere between (.+?) = ({NUMBER}) and ({NUMBER}), where some pass", words
    ):
        low, high = number(found[2]), number(found[3])
        return lambda at: None if low < (value := expression(found[1])(at)) < high else value >= high
    if found := re.fullmatch(r"when n is ((?:from|up to) .*)", words):
        spans = [
            re.fullmatch(rf"(?:from ({NUMBER})|up)(?: to ({NUMBER})| up)", each)
            for each in found[1].split(" and ")
        ]
        return lambda at: any(
            number(each[1] or "0") <= at["n"] <= number(each[2] or "1e30") for each in spans
        )
    if found := re.fullmatch(
        r"when n is (?:(\d+) more than a multiple of|divisible by|a multiple of) (\w+)", words
    ):
        return lambda at: at["n"] % expression(found[2])(at) == int(found[1] or 0)
    if found := re.fullmatch(
        rf"(above|below) a limit that depends on .*: first at n=({NUMBER}) to ({NUMBER})", words
    ):
        low, high = number(found[2]), number(found[3])
        return lambda at: False if at["n"] < low else True if at["n"] >= high else None
    if found := re.fullmatch(rf"irregularly from n=({NUMBER}) to ({NUMBER})", words):
        return lambda at: False if at["n"] < number(found[1]) else None
    pytest.fail(f"this test cannot read: {words}")


def check(sentence, trials):
    sentence = re.sub(r"^with (.*?), (?=fails)(.*)", r"\2, with \1", sentence)
    words, _, scope = re.sub(r", whatever the .*", "", sentence).partition(", with ")
    for axis, values in (each.split("=") for each in scope.split(" and ") if each):
        trials = [each for each in trials if str(each.values[axis]) in values.replace(",", "").split(" or ")]
    assert trials
    if "; " in words:  # the boundaries of a grid
        for part in words.split("; "):
            check(part, trials)
        return
    if found := re.fullmatch(rf"passes at n=({NUMBER}), {VERB} at n=({NUMBER})", words):
        verb, says = found["verb"], lambda at: {number(found[1]): False, number(found[3]): True}.get(at["n"])
    else:
        found = re.fullmatch(f"{VERB} (.*)", words)
        verb, says = found["verb"], rule_of(found[2])
    for trial in trials:
        claim = says(trial.trial.names)
        assert claim in (None, VERBS.get(trial.outcome) == verb), (sentence, trial.values, trial.outcome)


def programs(rng):
    limit, gap = rng.choice([rng.randrange(3000, 60_000), 65_500, 2**16 - 1, 2**15]), rng.randrange(2, 5)
    return {
        "product": lambda n, m, v: n * m > limit,
        "one variant": lambda n, m, v: v == "b" and n > limit // 8,
        "a law for each variant": lambda n, m, v: n * m > limit * (3 if v == "a" else 1),
        "halo": lambda n, m, v: (n + 2) * (m + 2) > limit,
        "unrelated limits": lambda n, m, v: n > random.Random(f"{m}{limit}").randrange(100, 9000),
        "windows": lambda n, m, v: limit // 64 < n < limit // 16 or n > limit // gap,
        "remainder": lambda n, m, v: n % m == 1,
        "small side": lambda n, m, v: n * m < limit // 4,
    }


def studied(root, seed, title):
    rng = random.Random(f"{title} {seed}")
    sizes = [round(1.9**power) for power in range(18)]
    text = f"""
        command: run {{n}} {{m}} {{v}} {{backend}}
        matrix: {{backend: [cpu, gpu], v: [a, b], m: {sorted(rng.sample([7, 12, 50, 100, 256, 300], 4))}{f", n: {sizes}" * (seed % 3 == 2)}}}
        {"search: {n: 1..100000}" * (seed % 3 != 2)}
        quantities: {{elements: n * m}}
        fidelity: mechanism
        when: {{if: backend == "gpu", fidelity: original}}
    """
    fails = programs(rng)[title]
    return results_in(
        simulate(root, text, lambda backend, **at: SKIPPED if backend == "gpu" else fails(**at))
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("title", programs(random.Random(0)))
def test_every_answer_holds_for_every_trial(tmp_path, title, seed):
    if (title, seed % 3) == ("remainder", 2):
        seed += 1  # a grid names no rule
    results = studied(tmp_path, seed, title)
    trials, every = (
        [each for each in results.trials if each.outcome.is_evidence],
        headline_of(results.answer).answers,
    )
    for sentence in every:
        check(sentence, trials)
    assert results.headline.startswith(every[0])
    assert "backend" not in results.headline
    laws = results.answer.inquiry.law_result
    assert not {name for law in results.laws for name in law.quantities} & set(laws.ruled_out)
    write_bug_reports(results, tmp_path)
    reports = [path.read_text() for path in tmp_path.glob("bug-reports/*.md")]
    assert len({text.partition("\n")[0] for text in reports}) == len(reports) > 0
    for text in reports:
        values = dict(re.findall(r"(\w+)=(\w+)", re.search(r"^The program .* with (.*), in", text, re.M)[1]))
        assert {each.outcome for each in trials if {k: str(v) for k, v in each.values.items()} == values} == {
            "error"
        }
        assert "original" not in text.partition("## To reproduce")[0]


@pytest.mark.slow
@pytest.mark.parametrize(("title", "seed"), [("a law for each variant", 0), ("product", 2), ("windows", 1)])
def test_captions_speak_of_the_rows_that_ran(tmp_path, title, seed):
    results = studied(tmp_path, seed, title)
    first, *others = study_charts(results)
    assert all("Fidelity: mechanism." in each.caption for each in (first, *others))
    assert results.headline in first.caption
    assert "skipped rows (needs a GPU)" in first.caption
    assert {line["backend"] for line in first.data} == {"cpu"}


def test_rows_with_one_rule_get_one_answer(tmp_path):
    assert (
        studied(tmp_path, 0, "remainder").headline
        == "fails with an error when n is 1 more than a multiple of m"
    )


def test_a_study_describes_its_names_and_an_error_speaks_for_itself(tmp_path):
    text = """
        command: run {n} {v}
        matrix: {v: [a, b]}
        search: {n: 1..100}
        describe: {n: the row count, v=b: the new writer}
    """
    failure = {"exit": 1, "output": "ERROR: table is full\n"}
    folder = simulate(tmp_path, text, lambda n, v: failure if v == "b" and n > 9 else False)
    words = 'fails with an error when the row count is above 9, with the new writer: "ERROR: table is full"'
    assert results_in(folder).headline == words


def test_a_brief_peak_that_was_missed_does_not_bend_a_forecast(tmp_path):
    study = "{command: 'app {n}', matrix: {n: [25, 50, 100, 200, 300, 400]}, limits: {memory: 1GiB}}"
    results = results_in(
        simulate(tmp_path, study, lambda n: {"peak_memory": (8 if n == 25 else n + 9) << 20})
    )
    assert [round(each.meets_limit_at) for each in results.findings.forecasts] == [1015]


@pytest.mark.parametrize(("last", "note"), [(1024, "fails at 1024"), (10240, "fails from 1024 up to 10,240")])
def test_a_figure_names_a_window_by_its_ends(tmp_path, last, note):
    folder = simulate(tmp_path, "{command: 'app {n}', search: {n: 1..10**5}}", lambda n: 1024 <= n <= last)
    assert note_on(results_in(folder).thresholds) == note


def test_the_bug_report_shows_the_version_that_the_headline_blames(tmp_path):
    versions = [f"1.{minor}.0" for minor in range(60)]
    bad = {*versions[10:20], *versions[50:]}
    study = f"{{command: 'app {{v}} {{n}}', search: {{v: {versions}, n: 1..10**6}}}}"
    (example,) = failing_examples(results_in(simulate(tmp_path, study, lambda v, n: n >= 9 and v in bad)))
    assert (example.passing.values["v"], example.failing.values["v"]) == ("1.49.0", "1.50.0")


@pytest.mark.parametrize("seed", range(25))
def test_what_a_report_rules_out_is_true_of_its_own_failure(tmp_path, seed):
    chance = random.Random(seed)
    axes = {"index": ["i32", "i64"], "bound": ["real", "padded"], "mode": ["x", "y"]}
    bugs = [
        (
            {
                axis: chance.choice(values)
                for axis, values in chance.sample(sorted(axes.items()), chance.randint(0, 2))
            },
            end,
        )
        for end in ({"exit": -11}, {"exit": 1, "output": "ValueError: no"})
    ]

    def behave(n, **row):
        ends = (
            end
            for limit, (scope, end) in zip((6, 3), bugs, strict=True)
            if scope.items() <= row.items() and n > limit
        )
        return next(ends, False)

    study = f"command: run {{n}} {{index}} {{bound}} {{mode}}\nmatrix: {axes | {'n': list(range(1, 9))}}"
    results = results_in(folder := simulate(tmp_path, study, behave))
    write_bug_reports(results, folder)
    reports = list(folder.glob("bug-reports/*.md"))
    assert reports
    for path in reports:
        text, outcome = path.read_text(), path.stem.partition("-")[0]
        assert not re.search(r"-\d$", path.stem) or "-n-" in path.stem
        for axis in re.findall(r"not confined to one (\w+)", text):
            assert {each.values[axis] for each in results.trials if each.outcome == outcome} == set(
                axes[axis]
            )
        for row in re.findall(r"No failure with (.*) \(", text):
            named = dict(pair.split("=") for pair in row.split(", "))
            assert all(
                each.outcome == "pass" for each in results.trials if named.items() <= each.values.items()
            )
        assert ("No law was found" in text) == (not results.answer.inquiry.law_result.every)


def test_two_bugs_with_one_message_do_not_rule_each_other_out(tmp_path):
    def behave(n, index, bound):
        return {"exit": -11} if (index == "i32" and n >= 2**12) or (bound == "padded" and n % 8) else False

    study = """
        command: run {n} {index} {bound}
        matrix: {"index, bound": [[i32, real], [i64, padded], [i64, real]]}
        search: {n: 1..10000}
    """
    write_bug_reports(results_in(folder := simulate(tmp_path, study, behave)), folder)
    assert not [path for path in folder.glob("bug-reports/*.md") if "not confined" in path.read_text()]


def test_a_power_of_two_alone_is_no_reason_for_a_hypothesis(tmp_path):
    folder = simulate(tmp_path, "command: run {n}\nsearch: {n: 1..2**30}", lambda n: n >= 2**21)
    (law,) = results_in(folder).laws
    assert (law.limit, law.hypothesis) == (2**21, None)


def test_a_row_that_came_nowhere_near_the_limit_rules_nothing_out(tmp_path):
    study = """
        command: run {n} {index} {m}
        matrix: {"index, m": [[i32, 1000], [i32, 3000], [i32, 7000], [i64, 2], [i64, 5000]]}
        search: {n: 1..10**7}
        quantities: {elements: n * m}
    """
    folder = simulate(tmp_path, study, lambda n, index, m: index == "i32" and n * m >= 2**31)
    write_bug_reports(results_in(folder), folder)
    text = (folder / "bug-reports/error.md").read_text()
    assert re.findall(r"No failure with (.*) \(", text) == ["index=i64, m=5000"]


def test_an_axis_that_decides_by_a_rule_is_not_ruled_out(tmp_path):
    study = """
        command: run {n} {v}
        matrix: {v: [a, b]}
        search: {n: 1..1000}
        quantities: {rest: n % 8}
    """
    results = results_in(simulate(tmp_path, study, lambda n, v: v == "a" and n % 8 > 0))
    assert "n" in results.answer.inquiry.law_result.ruled_out and "n" not in ruled_out_quantities(results)


def test_a_headline_says_that_only_a_stand_in_failed(tmp_path):
    study = "{command: 'run {n} {backend}', matrix: {backend: ir}, search: {n: 1..99}, describe: {backend=ir: no kernel run}}"
    assert results_in(simulate(tmp_path, study, lambda n, backend: n > 9)).headline.endswith(
        "(with no kernel run)"
    )


def test_no_built_in_title_blames_a_value_that_only_some_rows_have():
    for path in BUILT_IN_STUDIES.glob("*.yaml"):
        matrix = load_study(path)
        words = set(re.findall(r"\w+", matrix.title))
        assert not [
            axis
            for axis in ("query", "loading", "index", "bound")
            if words & set(matrix.columns.get(axis, ()))
        ]
