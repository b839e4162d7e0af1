import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from breakline import columns
from breakline.errors import UserError
from breakline.paths import BUILT_IN_STUDIES, WORKFLOW
from breakline.store.campaigns import freeze, thaw
from breakline.study.checks import likely_typos
from breakline.study.load import load_config, load_study
from breakline.study.matrix import FOLDER_NAMES
from breakline.study.trials import digest, extreme_trials, trial_at
from breakline.units import format_count, read_duration, read_size


@pytest.fixture
def load(tmp_path):
    def load(text, preset=None):
        (tmp_path / "s.yaml").write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        return load_study(tmp_path / "s.yaml", preset)

    return load


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        ("2**31", 2**31), ("2^31", 2**31), ("2^31 - 1", 2**31 - 1), ("3*2^10", 3072), ("1e6", 10**6),
        ("2.5e3", 2500), ("1_000", 1000), ("4GiB", 2**32), ("4G", 2**32), ("4 GB", 4 * 10**9), ("1.5K", 1536),
        ("90s", 90), ("01:30:00", 5400), ("-3", -3), ("1.10", "1.10"), ("no", "no"), ("null", "null"),
        ("007", "007"), ("1e-3", "1e-3"), ("0.4.31", "0.4.31"), ("2024-10-1", "2024-10-1"), ("4-7", "4-7"),
        ("'4G'", "4G"), ("2x2", "2x2"), ("3d", "3d"), ("16e1234", "16e1234"),
    ],
)  # fmt: skip
def test_values_are_read_as_people_type_them(load, typed, value):
    assert load(f"command: x\nmatrix:\n  n:\n    - {typed}").rows == [{"n": value}]


@pytest.mark.parametrize(
    ("typed", "seconds"),
    [("90", 90), ("90s", 90), ("1.5 min", 90), ("5m", 300), ("01:30:00", 5400), ("1:30", 90), ("1h30m", 5400),
     ("2-00:00:00", 172800), ("500ms", 0.5)],
)  # fmt: skip
def test_times(load, typed, seconds):
    assert load(f"command: x\nlimits:\n  time: {typed}").study.limits.time == seconds


@settings(derandomize=True)
@given(st.integers(1, 10**6))
def test_units_agree_with_arithmetic(number):
    assert read_size(f"{number}MiB") == read_size(f"{number * 1024} k") == number << 20
    assert read_duration(f"{number // 3600}:{number // 60 % 60:02}:{number % 60:02}") == number
    assert eval(format_count(number).replace("^", "**").replace(",", "")) == number


@pytest.mark.parametrize(
    ("axis", "values"),
    [
        ("{min: 1, max: 7, step: 3}", [1, 4, 7]),
        ("{min: 1, max: 1000, factor: 10}", [1, 10, 100, 1000]),
        ("{min: 1, max: 4, factor: 1.2}", [1, 2, 3, 4]),
        ("{min: 0.1, max: 0.3, step: 0.1}", ["0.1", "0.2", "0.3"]),
        ("2..4", [2, 3, 4]),
        ("-2..-1", [-2, -1]),
        ("../up", ["../up"]),
        ("'1...3'", ["1...3"]),
    ],
)
def test_ranges(load, axis, values):
    assert [row["n"] for row in load(f"command: x\nmatrix:\n  n: {axis}").rows] == values


def test_products_tables_exclusions_and_quantities(load):
    matrix = load("""
        command: run {bytes} {ranks}
        matrix:
          dtype, count: [[float32, 8], [float64, 2]]
          nodes: [1, 2]
          ranks_per_node: 3
        exclude: [ranks == 6 and bytes > 16B]
        quantities: {bytes: count * itemsize(dtype)}
    """)
    commands = [trial_at(matrix, row).shell(matrix.study.command) for row in matrix.rows]
    assert commands == ["run 32 3", "run 16 3", "run 16 6"]


@pytest.mark.parametrize(
    ("condition", "left"),
    [
        ("v == 1.10", ["1.1", "1.9"]),
        ("v == '1.1'", ["1.9", "1.10"]),
        ("v >= 1.9", ["1.1"]),
        ("v in [1.10]", ["1.1", "1.9"]),
    ],
)
def test_versions_are_not_decimals(load, condition, left):
    matrix = load(f"command: x\nmatrix: {{v: [1.1, 1.9, 1.10]}}\nexclude:\n  - {condition}")
    assert [row["v"] for row in matrix.rows] == left


@pytest.mark.parametrize(
    ("values", "numeric"),
    [
        ("3.12, 3.11, 3.10, 3.9", False),
        ("0.1, 0.5, 0.25", True),
        ("0.9, 0.10", True),
        ("0.8, 0.9, 0.10", False),
    ],
)
def test_decimals_are_told_from_versions(load, values, numeric):
    assert ("v" in load(f"command: x\nmatrix: {{v: [{values}]}}").numeric) == numeric


def test_settings_depend_on_axes_and_presets(load):
    text = """
        command: x
        matrix: {v: [1.10, 2.0]}
        env: {A: {v}, B: b}
        modules: lib/{v}
        container: image-{v}.sif
        limits: {time: 5s, memory: 1G}
        when: [{if: v == 2.0, conda: new, env: {B: c}, limits: {time: 9s}}]
        presets: {big: {limits: {memory: 2G}}}
    """
    matrix = load(text, "big")
    old, new = (trial_at(matrix, row) for row in matrix.rows)
    assert (old.env(), new.env()) == ({"A": "1.10", "B": "b"}, {"A": "2.0", "B": "c"})
    assert new.software[:3] == ("new", ("lib/2.0",), "image-2.0.sif")
    assert (new.settings.limits.time, new.settings.limits.memory) == (9, 2**31)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("command: x\nmatirx: {n: 1}", "s.yaml:2:1: matirx: unknown key 'matirx'; did you mean 'matrix'?"),
        ("command: x\nlimits:\n  memroy: 1G", "s.yaml:3:3: limits.memroy: unknown key 'memroy'; did you mean 'memory'?"),
        ("command: x\nmatrix:\n  n: {min: 1, mxa: 2}", "s.yaml:3:15: matrix.n.mxa: unknown key 'mxa'; did you mean 'max'?"),
        ("command: x\npresets:\n  big:\n    repaets: 2", "s.yaml:4:5: repaets: unknown key 'repaets'"),
        ("command: x\nmatrix:\n  n: 1\n  n: 2", "s.yaml:4:3: duplicate key 'n' (first on line 3)"),
        ("matrix: {count: 1}\ncommand: x {cuont}", "s.yaml:2:1: command: unknown placeholder {cuont}; did you mean 'count'?"),
        ("command: x\nmatrix: {count: 1}\nexclude: [cuont > 1]", "unknown name 'cuont'; did you mean 'count'?"),
        ("command: x\nmatrix: {n: 1}\nexclude: [n = 1]", "compare with =="),
        ("command: x\nmatrix: {n: 1}\nexclude: [n == 1]", "every row is excluded"),
        ("command: x\nmatrix: {n: [9**9**9]}", "too large"),
        ("command: x\nmatrix: {n: 9}\nquantities: {q: n**n**n}", "s.yaml:3:14: quantities.q: cannot compute"),
        ("command: x\nmatrix: {n: 1..2**40}", "more than 1,000,000 values"),
        ("command: x\nmatrix: {a: 1..1000, b: 1..1000}\nrepeats: 2", "2,000,000 trials"),
        ("command: x $n\nsearch: {n: 1..9}", "does not use the axis 'n'; write {n}"),
        ("command: x {n}\nsearch: {n: 1-9}", "cannot search '1-9'"),
        ("command: x {n}\nsearch: {n: [1..9, 20]}", "a range has two dots and stands alone"),
        ("command: x\nmatrix: {n: 1...9}", "a range has two dots"),
        ("command: x\nmatrix: {n: [1..9, 20]}", "stands alone"),
        ("command: x\nmatrix: {n: [1,000]}", "write 1_000"),
        ("command: x\nmatrix:\n  n: 1, 2", "write a list as [1, 2]"),
        ("command: x\nmatrix: {n: [1024, 1K]}", "listed twice"),
        ("command: x\nmatrix:\n  a, b: [[1, 2], [3]]", "expected 2 value(s)"),
        ("command: x\nmatrix: {outcome: 1}", "uses the name 'outcome'"),
        ("command: x\nmatrix: {ranks: 0}", "ranks must be a whole number of at least 1"),
        ("command: x\nmatrix: {t: [word]}\nquantities: {q: t * 9}", "'word' is not a number"),
        ("command: x\nlimits: {memory: 512}", "add a unit"),
        ("command: x\nlimits: {time: 4GiB}", "is a size"),
        ("command: x\npatterns: {wrong: '('}", "not a regular expression"),
        ("command: x\ninputs: [gone.dat]", "no file matches 'gone.dat'"),
        ("command: x\nsearch: {a: 1..9, b: 1..9, c: 1..9, d: 1..9}", "up to three axes"),
        ("command: x\nmatrix:\n\tn: 1", "indent with spaces"),
        ("command: {repros}/x", "in single quotes"),
        ("command: x\nlimits:\n\xa0\xa0time: 1s", "no-break spaces"),
        ("command:\xa0x\nlimits: {}", "no-break spaces"),
        ("```yaml\ncommand: x\n```", "remove the ``` lines"),
        ("command: x\nmatrix: {commit: 12345e1}", "could be a hash or a number"),
        ("command: x {c}\nsearch: {c: [1234567, 123e456]}", "could be a hash or a number"),
        ("command: x\npatterns:\n  wrong: \u201c^MISMATCH\u201d", "s.yaml:3:3: curly quotes"),
        ("command: x\npatterns: {wrong: [\u2018a, b\u2019]}", "curly quotes"),
        ("command: x\nprogress: \u201estep: (.*)\u201c", "curly quotes"),
        ("command: \u201cecho 1 # one\u201d", "curly quotes"),
        ("", "command: this key is required"),
        (b"command: caf\xe9", "not UTF-8"),
        ("a: &a [1,1,1,1,1,1,1,1]\n" + "".join(f"{b}: &{b} [{f'*{a},' * 8}]\n" for a, b in zip("abcdefgh", "bcdefghi", strict=True)), "expands to more than"),
    ],
)  # fmt: skip
def test_mistakes_get_a_place_and_a_remedy(load, text, message):
    with pytest.raises(UserError) as refusal:
        load(text)
    assert message in str(refusal.value)


@pytest.mark.parametrize("axis", ["matrix: {c: LIST}", "search: {c: LIST}", "search: {c: {values: LIST}}"])
def test_beside_other_hashes_one_that_spells_a_number_stays_a_hash(load, axis):
    matrix = load(f"command: x {{c}}\n{axis.replace('LIST', '[9fceb02, 12345e1, 123e456, 1e6]')}")
    assert matrix.columns["c"] == ["9fceb02", "12345e1", "123e456", 10**6]


def test_curly_quotes_that_are_meant_stay(load):
    left, right = "\u2018\u2019"
    matrix = load(f"""
        title: {left}Hangs{right}
        command: echo {left}a b{right}
        patterns: {{error: [{left}n{right} undeclared, "{left}m{right}"]}}
    """)
    assert matrix.study.patterns.error == [f"{left}n{right} undeclared", f"{left}m{right}"]
    assert "the shell knows only straight ones" in next(likely_typos(matrix))


def test_no_name_that_a_release_allowed_becomes_illegal():
    released = [
        "82cb2c70982c65e11ecb",
        "257eaa87287f84d47293",
        "cbe1471a75c83be71742",
        "15e9fc7c477d156d9d69",
    ]
    reserved = (columns.NOT_FOR_AXES, columns.NOT_FOR_METRICS, columns.NOT_FOR_QUANTITIES, FOLDER_NAMES)
    assert [digest(sorted(names)) for names in reserved] == released, "put new columns in results/"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_alike(load, encoding):
    text = "command: >-\n  run {n}\n  --é\nmatrix:\n  n: [1, 2]  \n"
    assert load(text.replace("\n", "\r\n").encode(encoding)).study == load(text).study


def test_the_config_is_checked_by_the_same_schema(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "breakline.yaml").write_text("slurm_account: 0123\nmax_job_time: 02:00:00\n")
    config = load_config({"studies": "a.yaml, b.yaml"})
    assert (config.slurm_account, config.max_job_time, config.studies) == ("0123", 7200, ["a.yaml", "b.yaml"])
    with pytest.raises(UserError, match=r"--config: campain: unknown key 'campain'; did you mean 'campaign'"):
        load_config({"campain": "x"})
    (tmp_path / "breakline.yaml").write_text("\nslurm_partiton: x\n")
    with pytest.raises(UserError, match=r"breakline.yaml:2:1.*slurm_partition"):
        load_config({})


@pytest.mark.parametrize("path", sorted(BUILT_IN_STUDIES.glob("*.yaml")), ids=lambda path: path.stem)
def test_built_in_studies_state_their_fidelity_and_survive_storage(path, tmp_path):
    for preset in (None, *load_study(path).study.presets):
        matrix = load_study(path, preset)
        freeze(matrix, tmp_path)
        stored = thaw(tmp_path)
        trials = [trial for row in matrix.rows for trial in extreme_trials(matrix, row)]
        assert all(trial.settings.fidelity for trial in trials)
        assert [trial.key for row in stored.rows for trial in extreme_trials(stored, row)] == [
            trial.key for trial in trials
        ]
        for trial in trials:
            assert not trial.software.conda or (path.parent / trial.software.conda).is_relative_to(WORKFLOW)
            assert not trial.software.conda or trial.software.conda in matrix.files


@pytest.mark.parametrize("path", sorted((WORKFLOW / "config/sites").iterdir()), ids=lambda path: path.stem)
def test_the_example_sites_are_valid_and_marked(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "breakline.yaml").write_text(path.read_text())
    assert load_config({}).slurm_account and "UNTESTED" in path.read_text()


@pytest.mark.parametrize("listed", ["[0,5, 1,25]", "[0,5; 1,25]", "[0,5, 1, 2]", "[-1,5e-3, 2,0]"])
def test_decimal_commas_are_refused(workflow, listed):
    with pytest.raises(UserError, match=r"write decimals with a point"):
        load_study(workflow.write("s.yaml", f"command: echo {{x}}\nmatrix:\n  x: {listed}"))


@pytest.mark.parametrize(
    "listed", ["[0,5,1,25]", "[0, 5, 1, 25]", "[0,5,\n    1,25]", "\n    - 0\n    - 5\n    - 1\n    - 25"]
)
def test_a_list_with_one_kind_of_comma_is_read(workflow, listed):
    assert load_study(workflow.write("s.yaml", f"command: echo {{x}}\nmatrix:\n  x: {listed}")).columns[
        "x"
    ] == [0, 5, 1, 25]


@pytest.mark.parametrize(
    ("text", "m"),
    [
        ('{"command": "echo {n} {m}", "search": {"n": "1..100"}, "matrix": {"m": "1..3"}}', [1, 2, 3]),
        ("command: echo {n} {m}\nsearch: {n: '1..100'}\nmatrix: {m: '1..3'}", ["1..3"]),
    ],
)
def test_a_quoted_range_is_searched_and_in_json_it_is_listed_too(workflow, text, m):
    assert load_study(workflow.write("s.yaml", text)).columns == {"m": m, "n": [1, 100]}


@pytest.mark.parametrize("typed", ["1..", "[2**10..]", "..100"])
def test_a_range_without_an_end_is_refused(workflow, typed):
    with pytest.raises(UserError, match="both ends"):
        load_study(workflow.write("s.yaml", f"command: app {{n}}\nmatrix:\n  n: {typed}"))
