import pytest


def boundary(line):
    return line["status"], line["passes_at"], line["fails_at"]


def test_rows_share_a_law_and_later_ones_are_cheap(quick):
    result = quick("""
        command: echo {dtype}; test {elements} -le 2147483648
        matrix: {dtype: [float32, bfloat16], length: [65536, 1000]}
        search: {batch: {min: 1, max: 2**40}}
        quantities: {elements: batch * length, bytes: elements * itemsize(dtype)}
        effort: quick
    """)
    first, *later = result.table("thresholds")
    assert boundary(first) == ("found", "32768", "32769")
    assert boundary(later[0]) == ("found", "2147483", "2147484")
    assert int(first["trials"]) <= 18
    assert all(int(line["trials"]) <= 8 for line in later)
    law = result.findings["law"]
    assert (law["quantities"], law["limit"]) == (["elements"], 2**31)
    assert (
        result.findings["headline"] == "fails with an error when elements is above 2^31, whatever the dtype"
    )


def test_a_search_out_of_budget_reports_its_bracket_and_resumes(quick):
    study = "command: test {n} -lt 777\nsearch: {n: {min: 1, max: 1e6, budget: {trials: BUDGET}}}"
    cut_short = quick(study.replace("BUDGET", "7"))
    (line,) = cut_short.table("thresholds")
    assert line["status"] == "incomplete"
    assert int(line["passes_at"]) < 777 <= int(line["fails_at"])
    first_trials = cut_short.column("trial_id")
    finished = quick(study.replace("BUDGET", "99"))
    assert boundary(finished.table("thresholds")[0]) == ("found", "776", "777")
    assert finished.column("trial_id")[:7] == first_trials


def test_a_list_of_versions_is_searched_in_its_order(quick):
    result = quick(
        "command: case {v} in 1.8|1.9) ;; *) exit 1;; esac\nsearch: {v: [1.8, 1.9, 1.10, 1.11, 2.0]}"
    )
    assert [boundary(line) for line in result.table("thresholds")] == [("found", "1.9", "1.10")]


def test_ranks_can_be_searched(quick):
    result = quick("command: test $PMI_SIZE -le 3\nsearch: {ranks: 1..6}")
    assert [boundary(line) for line in result.table("thresholds")] == [("found", "3", "4")]


def test_failure_by_remainder_is_no_threshold(quick):
    result = quick("command: test $(({rows} % {parts})) = 0\nmatrix: {parts: 3}\nsearch: {rows: 3..100}")
    assert result.column("status", "thresholds") == ["irregular"]
    assert "when rows is not" in result.findings["headline"]
    assert result.column("fails_when", "thresholds") == ["not divisible by parts"]


def test_a_row_is_named_by_the_axis_that_moves_its_threshold(quick):
    result = quick("""
        command: test {elements} -le 4096
        matrix:
          dtype, flag, width: [[float32, a, 4], [float16, b, 8]]
        search: {n: 1..2**20}
        quantities: {elements: n * width}
    """)
    assert "dtype=float16, width=8: passes at n=512," in result.output


def test_chance_gives_a_band_and_a_rate_per_step(quick, workflow):
    workflow.write(
        "dice.py",
        """
        import os, random, sys
        open(os.environ["RAN"], "a").write("x")
        dice = random.Random(os.path.getsize(os.environ["RAN"]))
        step = min(int(dice.expovariate(0.01)), 100)
        print(f"step={step}")
        sys.exit(step < 100)
    """,
    )
    result = quick("command: python -S dice.py\nrepeats: 40\nprogress: 'step=(\\d+)'")
    assert result.column("status", "thresholds") == ["band"]
    (hazard,) = result.findings["hazards"]
    assert hazard["interval"][0] < 0.01 < hazard["interval"][1]
    assert hazard["memoryless"] == "yes"


def test_memory_is_forecast_from_smaller_runs(quick):
    result = quick("""
        command: python -c 'held = b"x" * ({n} << 20)'
        matrix: {n: [25, 50, 100, 200, 300, 400]}
        limits: {memory: 1GiB}
    """)
    (forecast,) = result.findings["forecasts"]
    assert 950 < forecast["meets_limit_at"] < 1075
    assert "forecast: peak_memory" in result.output


def test_a_quantity_without_a_value_stops_only_a_trial_that_needs_it(quick):
    study = "command: test {n} -le 8 -a x != USE\nsearch: {n: 1..16}\nquantities: {q: 100 // (n - 8)}"
    assert [boundary(line) for line in quick(study).table("thresholds")] == [("found", "8", "9")]
    assert "q cannot be computed at n=8" in quick(study.replace("USE", "{q}")).output


def test_a_list_says_nothing_about_the_numbers_between_its_values(quick):
    result = quick("command: test {n} -lt 5555\nsearch: {n: [1024, 4096, 16384, 65536]}")
    assert result.findings["headline"].endswith("at n = 16,384 and above, and passes at 4096")


def test_a_boundary_beyond_floating_point_keeps_its_digits(quick):
    result = quick("command: python -c 'assert {n} < 10**18 + 7'\nsearch: {n: 1..2**70}")
    assert result.findings["headline"].endswith("at n=1,000,000,000,000,000,007")


def test_a_range_may_start_below_zero(quick):
    result = quick("command: test {n} -lt -5\nsearch: {n: -100..100}")
    assert boundary(*result.table("thresholds")) == ("found", "-6", "-5")


def test_an_axis_that_reaches_no_trial_is_not_cleared_of_blame(quick):
    result = quick("command: test {n} -lt 5\nmatrix: {dtype: [f32, f64]}\nsearch: {n: 1..8}")
    assert "whatever" not in result.findings["headline"]
    assert "does not use the axis 'dtype'" in result.output


def test_a_value_that_was_skipped_is_not_cleared_of_blame(quick):
    result = quick("""
        command: 'if [ {backend} = gpu ]; then echo SKIPPED: no card; exit 77; fi; test {n} -lt 50'
        matrix: {backend: [cpu, threads, gpu]}
        search: {n: 1..100}
    """)
    assert result.findings["headline"] == "fails with an error when n is above 49"


def test_rows_with_limits_of_their_own_share_a_headline(quick):
    result = quick("""
        command: test {n} -lt $(printf %d "'{code}")
        matrix: {code: [A, K, U, e, o]}
        search: {n: 1..200}
    """)
    assert (
        result.findings["headline"]
        == "fails with an error above a limit that depends on code: first at n=65 to 111"
    )


def test_a_formula_in_braces_gets_a_warning(quick):
    assert "{n*8} reaches the program as typed" in quick("command: echo {n} {n*8}\nmatrix: {n: 1}").output


def test_when_nothing_passes_the_summary_quotes_the_cause(quick):
    result = quick("command: echo usage {n}; exit 2\nsearch: {n: 1..4}")
    assert "no trial passed. The first ended with: exit status 2: usage 1" in result.output


def test_skips_stand_once_a_search_is_done(quick):
    study = """
        command: test $(({n} % 64)) = 0 || { echo no such block; exit 1; }; test {n} -le 5000
        search: {n: 1..10**6}
        patterns: {skipped: no such block}
    """
    first = quick(study)
    assert ([boundary(line) for line in first.table("thresholds")], first.returncode) == (
        [("found", "4992", "5056")],
        0,
    )
    assert quick(study).column("trial_id") == first.column("trial_id")


@pytest.mark.parametrize(
    "check",
    ["requires: {a card: test -e card}\ncommand:", "command: test -e card || { echo SKIPPED:; exit 77; };"],
)
def test_a_row_that_was_skipped_throughout_is_tried_afresh(quick, tmp_path, check):
    study = f"search: {{n: 1..10**6}}\n{check} test {{n}} -le 5000"
    assert quick(study).column("outcome", "thresholds") == ["skipped"]
    (tmp_path / "card").touch()
    result = quick(study)
    assert [boundary(line) for line in result.table("thresholds")] == [("found", "5000", "5001")]
    assert "skipped" not in result.column("outcome")


@pytest.mark.parametrize("axes", ["search: {n: 1..1000}", "matrix: {n: [1, 2, 3, 500, 501, 900]}"])
def test_trials_lost_to_a_lock_file_run_again_once_it_is_gone(quick, tmp_path, axes):
    study = f"command: bash app.sh {{n}}\nworkdir: shared\n{axes}"
    (tmp_path / "app.sh").write_text(
        "echo >> calls; [ $(wc -l < calls) = 3 ] && touch lock; [ ! -e lock -a $1 -le 500 ]"
    )
    for _ in range(2):
        broken = quick(study)
        assert (broken.column("status", "thresholds"), broken.returncode) == (["incomplete"], 1)
        assert "stopped working" in broken.findings["headline"]
    (tmp_path / "lock").unlink()
    mended = quick(study)
    assert ([boundary(line) for line in mended.table("thresholds")], mended.returncode) == (
        [("found", "500", "501")],
        0,
    )
    assert "stopped working" not in mended.findings["headline"]


def test_a_real_axis_reaches_the_command_as_short_decimals(quick):
    study = "command: awk 'BEGIN { exit {x} > 0.123456 }'\nsearch: {x: {min: 0.0, max: 1.0, precision: PRECISION}}"
    coarse = quick(study.replace("PRECISION", "5%"))
    assert max(map(len, coarse.column("x"))) <= 8
    first_trials = set(coarse.column("trial_id"))
    fine = quick(study.replace("PRECISION", "0.01%"))
    ((status, passes_at, fails_at),) = map(boundary, fine.table("thresholds"))
    assert (status, float(passes_at) <= 0.123456 < float(fails_at) < 0.12347) == ("found", True)
    assert first_trials < set(fine.column("trial_id"))


@pytest.mark.slow
def test_jobs_share_a_search_and_it_resumes(workflow):
    workflow.options = ("--cores", "4", "--scheduler", "greedy")
    study = """
        command: touch {scratch}/x; ls -d {scratch}/../tmp* | wc -l; sleep 0.4; test {n} -le 777777
        search: {n: {min: 1, max: 2**32, budget: {trials: BUDGET}}}
        metrics: {beside: '^(\\d+)$'}
        parallel: 4
    """
    cut_short = workflow(study.replace("BUDGET", "14"))
    assert (cut_short.column("status", "thresholds"), len(cut_short.table("trials"))) == (["incomplete"], 14)
    first_trials = cut_short.column("trial_id")
    result = workflow(study.replace("BUDGET", "200"))
    assert [boundary(line) for line in result.table("thresholds")] == [("found", "777777", "777778")]
    assert result.column("trial_id")[:14] == first_trials
    assert 2 <= max(map(int, result.column("beside"))) <= 4


def test_a_rule_with_a_message_is_not_told_twice(quick):
    result = quick(
        "command: test $(({n} % 8)) = 0 || { echo fatal error in the tile size; exit 1; }\nsearch: {n: 1..200}"
    )
    assert (result.folder / "summary.txt").read_text().count("not a multiple of 8") == 1
