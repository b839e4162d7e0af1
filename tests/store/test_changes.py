"""No stored answer outlives a change to what its trials depend on, and an idle change costs few trials."""

import os
import random
import resource
import shutil
import subprocess
from contextlib import contextmanager
from dataclasses import replace

import pytest

from breakline.model.records import Ruling, Stamp, Start
from breakline.store.standing import Stamps, Standing
from harness import BIN, Workflow, meanwhile
from workflow.counting import ran

SEARCH = "command: echo {n} >> $RAN; COMMAND\nsearch: {n: 1..1000}\n"
SOURCED = SEARCH.replace("COMMAND", "sh app.sh {n}")


def limit(result):
    return result.column("passes_at", "thresholds")


class Remembering(Workflow):
    def quick(self, *arguments, **named):
        """A result is read from its folder, which the next run writes anew."""
        result = super().quick(*arguments, **named)
        return replace(result, folder=shutil.copytree(result.folder, self.folder.parent / f"run{self._runs}"))


@pytest.fixture
def workflow(tmp_path):
    """Its folder has neighbours."""
    (tmp_path / "study").mkdir()
    found = Remembering(tmp_path / "study")
    found.write("app.sh", ". ./lim.sh; test $1 -le $LIMIT")
    found.write("lim.sh", "LIMIT=$(cat conf/lim*)")
    found.write("conf/limit", "100")
    return found


def cost(workflow, study, **config):
    before = len(ran())
    result = workflow.quick(study, **config)
    return result, len(ran()) - before


def compile_library(workflow, value):
    workflow.write("../lib/lim.c", f"int limit(void) {{ return {value}; }}")
    subprocess.run(
        ["cc", "-shared", "-fPIC", "lim.c", "-o", "liblim.so"], cwd=workflow.folder.parent / "lib", check=True
    )


@pytest.mark.parametrize(
    ("command", "file", "text"),
    [
        ("sh app.sh {n}", "lim.sh", "LIMIT=VALUE"),
        ("sh app.sh {n}", "conf/limit", "VALUE"),
        ("bash indirect.sh {n}", "../site/env.sh", "LIMIT=VALUE"),
        ("python -B app.py {n}", "../elsewhere/lim.py", "LIMIT = VALUE"),
        ("python -B read.py {n}", "../elsewhere/limit.out", "VALUE"),
        ("tool {n}", "../bin/tool", "#!/bin/sh\ntest $1 -le VALUE"),
        (
            "'{build}/app' {n}\nbuild: cc -I../include app.c -o {build}/app",
            "../include/lim.h",
            "#define LIMIT VALUE",
        ),
    ],
)
def test_a_fix_is_seen_wherever_it_is(quick, workflow, monkeypatch, command, file, text):
    workflow.write(
        "read.py", "import sys; assert int(sys.argv[1]) <= int(open('../elsewhere/limit.out').read())"
    )
    workflow.write("indirect.sh", "for each in ../sit?/*; do . $each; done; test $1 -le $LIMIT")
    workflow.write(
        "app.py",
        "import sys; sys.path.append('../elsewhere'); import lim; assert int(sys.argv[1]) <= lim.LIMIT",
    )
    workflow.write(
        "app.c",
        '#include <stdlib.h>\n#include "lim.h"\nint main(int c, char **v) { return atoi(v[1]) > LIMIT; }',
    )
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{workflow.folder.parent}/bin")
    study = SEARCH.replace("COMMAND", command) + "effort: quick"
    workflow.write(file, text.replace("VALUE", "100")).chmod(0o755)
    first = quick(study)
    assert limit(first) == ["100"] and cost(workflow, study)[1] == 0
    workflow.write(file, text.replace("VALUE", "700"))
    second = quick(study)
    assert limit(second) == ["700"] and "Set aside" in second.output
    assert set(first.column("trial_id")) == set(second.column("trial_id", "set_aside"))
    assert cost(workflow, study)[1] == 0


@contextmanager
def rewriting(folder, name, every):
    writer = subprocess.Popen(["sh", "-c", f"while :; do date +%N > {name}; sleep {every}; done"], cwd=folder)
    try:
        yield
    finally:
        writer.kill()
        writer.wait()


def test_an_upgraded_library_is_noticed_within_one_campaign(quick, workflow):
    compile_library(workflow, 100)
    workflow.write(
        "app.c",
        "#include <stdlib.h>\nint limit(void);\nint main(int c, char **v) { return atoi(v[1]) > limit(); }",
    )
    library = workflow.folder.parent / "lib"
    subprocess.run(
        ["cc", "app.c", f"-L{library}", f"-Wl,-rpath,{library}", "-llim", "-o", "app"],
        cwd=workflow.folder,
        check=True,
    )
    study = SEARCH.replace("COMMAND", "./app {n}")
    assert limit(quick(study)) == ["100"]
    compile_library(workflow, 50)
    result = quick(study)
    assert limit(result) == ["50"] and "liblim.so changed" in result.output


def test_an_exported_variable_is_a_change_and_its_value_is_not_stored(quick, workflow, monkeypatch):
    study = SEARCH.replace("COMMAND", "test {n} -le ${MY_LIMIT%-*}")
    for value in ("100", "300"):
        monkeypatch.setenv("MY_LIMIT", f"{value}-hunter2")
        result = quick(study)
        assert limit(result) == [value]
    assert "$MY_LIMIT changed" in result.output
    assert not any(b"hunter2" in path.read_bytes() for path in result.folder.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("file", "text"),
    [("lim.sh", "# Why\n\nLIMIT=$(cat conf/lim*)"), ("app.sh", "# Why\n. ./lim.sh; test $1 -le $LIMIT")],
)  # fmt: skip
def test_an_idle_change_costs_a_few_trials(workflow, file, text):
    first, all_of_it = cost(workflow, SOURCED)
    workflow.write(file, text)
    second, rechecks = cost(workflow, SOURCED)
    assert (all_of_it > 20, rechecks) == (True, 4)
    assert second.column("trial_id") == first.column("trial_id")
    assert sorted(map(int, second.column("n", "rechecks"))) == [1, 100, 101, 1000]
    assert f"from before {file} changed" in second.output
    assert cost(workflow, SOURCED)[1] == 0


def test_a_large_grid_is_rechecked_at_its_boundaries_and_in_each_variant(workflow, monkeypatch):
    study = "command: echo {n} >> $RAN; sh app.sh {n} && test ! -e broken-{kind}\nmatrix: {kind: [a, b], n: 1..150}"
    workflow.quick(study)
    monkeypatch.setenv("UNRELATED", "1")
    assert 0 < cost(workflow, study)[1] <= 8
    workflow.write("lim.sh", "LIMIT=$(cat conf/lim*); test $1 != 7 || exit 1")
    result, again = cost(workflow, study)
    assert again >= 300 and result.table("trials")[6]["outcome"] == "error"


def test_a_new_login_and_what_trials_or_people_log_are_no_change(workflow, monkeypatch):
    study = SOURCED.replace("echo {n} >> $RAN", "echo {n} >> $RAN; date +%N > made-$(({n} % 3)).dat")
    workflow.quick(study)
    for name in ("SSH_CONNECTION", "XDG_SESSION_ID", "TMUX_PANE", "OLDPWD", "SHLVL", "DISPLAY", "TERM"):
        monkeypatch.setenv(name, "3")
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{BIN}")
    workflow.write("slurm-123.out", "a job's output")
    workflow.write("lim.sh", "LIMIT=$(cat conf/lim*)")
    workflow.write("made-1.dat", "from a run by hand")
    workflow.write("NOTES.md", "a thought")
    os.link(workflow.folder / "app.sh", workflow.folder / "another-name")
    workflow.quick(study, name="other", campaign="other")
    assert cost(workflow, study)[1] == 0


def test_a_file_that_trials_overwrite_is_no_input(workflow):
    workflow.write("result.dat", "from a run by hand")
    workflow.write("run.sh", "date +%N | dd of=result.dat; sh app.sh $1")
    study = SEARCH.replace("COMMAND", "sh run.sh {n}")
    assert limit(workflow.quick(study)) == ["100"]
    workflow.write("result.dat", "from another")
    assert cost(workflow, study)[1] == 0


@pytest.mark.parametrize(
    "edit", [("conf/limit", "900"), ("lim.sh", "LIMIT=900"), ("../site.sh", "LIMIT=900")]
)
@pytest.mark.parametrize("moment", [3, 8, 12])
def test_an_edit_while_the_search_runs_joins_no_two_programs(quick, workflow, edit, moment):
    workflow.write("conf/limit", "4")
    workflow.write("editor.sh", f"test $(wc -l < $RAN) != {moment} || $MEANWHILE")
    workflow.write("../site.sh", "")
    workflow.write("app.sh", ". ./lim.sh; . ../site.sh; test $1 -le $LIMIT")
    with meanwhile(lambda: workflow.write(*edit)):
        result = quick(SEARCH.replace("COMMAND", "sh editor.sh; sh app.sh {n}"))
    assert limit(result) == ["900"]
    assert all((int(each["n"]) <= 900) == (each["outcome"] == "pass") for each in result.table("trials"))


def test_a_raised_limit_is_a_change(quick):
    study, (soft, hard) = (
        SEARCH.replace("COMMAND", "test {n} -le $(ulimit -n)"),
        resource.getrlimit(resource.RLIMIT_NOFILE),
    )
    try:
        for files in (300, 600):
            resource.setrlimit(resource.RLIMIT_NOFILE, (files, hard))
            assert limit(quick(study, prefix=("env",))) == [str(files)]
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def test_trials_that_no_recheck_covered_stay_in_doubt(quick, workflow):
    quick(SOURCED)
    workflow.write("conf/limit", "700")
    assert quick(SOURCED.replace("1..1000", "1..50")).column("status", "thresholds") == ["all_pass"]
    assert limit(quick(SOURCED)) == ["700"]


def test_trials_that_cannot_be_rechecked_do_not_count_and_are_not_lost(quick, workflow, monkeypatch):
    study = SOURCED + "requires: {a card: test -z $NO_CARD}"
    first = quick(study)
    monkeypatch.setenv("NO_CARD", "1")
    without = quick(study)
    assert without.column("outcome") == ["skipped"] and "Left out" in without.output
    monkeypatch.delenv("NO_CARD")
    assert set(quick(study).column("trial_id")) == set(first.column("trial_id"))


def test_a_metric_that_moved_is_a_disagreement_and_noise_is_none(quick, workflow, monkeypatch):
    study = """
        command: sh measure.sh {n}
        matrix: {n: 1..20}
        metrics: {energy: 'energy=(\\S+)', time: 'time=(\\S+)', pid: 'pid=(\\S+)'}
    """
    workflow.write("measure.sh", "echo energy=$1.$(cat conf/limit) time=1.0$(date +%N) pid=p$$")
    first = quick(study).column("trial_id")
    monkeypatch.setenv("UNRELATED", "1")
    assert quick(study).column("trial_id") == first
    workflow.write("conf/limit", "101")
    assert set(quick(study).column("energy")) == {f"{n}.101" for n in range(1, 21)}


def test_a_reference_is_rechecked_with_the_trials_that_it_judges(quick, workflow, monkeypatch):
    workflow.write("measure.sh", "test $1 = 0 && echo x=$(cat conf/limit) || echo x=$1")
    study = "command: sh measure.sh {n}\nsearch: {n: 1..1000}\nmetrics: {x: 'x=(\\S+)'}\nreference: {n: 0}\nfail_if: {wrong: x > reference.x}"
    first = quick(study)
    monkeypatch.setenv("UNRELATED", "1")
    assert quick(study).column("trial_id") == first.column("trial_id")
    workflow.write("conf/limit", "300")
    assert (limit(first), limit(quick(study))) == (["100"], ["300"])


def test_a_failure_by_chance_is_run_until_it_shows_or_is_gone(workflow, monkeypatch):
    workflow.write("flaky.sh", "test $(($(wc -l < $RAN) % $(cat conf/limit))) != 0")
    workflow.write("conf/limit", "3")
    study = "command: echo x >> $RAN; sh flaky.sh\nrepeats: 30"
    first = workflow.quick(study).column("trial_id")
    monkeypatch.setenv("UNRELATED", "1")
    result, rechecks = cost(workflow, study)
    assert result.column("trial_id") == first and rechecks <= 3
    workflow.write("conf/limit", "9999")
    assert set(workflow.quick(study).column("outcome")) == {"pass"}


@pytest.mark.parametrize(
    "inquiry",
    ["shrink: {n: 1..1000, m: 1..9}", "search: {n: 1..1000, m: 1..9}", "search: {n: 1..1000}\nparallel: 2\nmatrix: {m: [1, 2]}"],
)  # fmt: skip
def test_every_kind_of_inquiry_is_rechecked(workflow, inquiry, monkeypatch):
    study = f"command: echo x >> $RAN; sh app.sh $(({{n}} * {{m}}))\n{inquiry}"
    first, all_of_it = cost(workflow, study)
    monkeypatch.setenv("UNRELATED", "1")
    second, rechecks = cost(workflow, study)
    assert second.findings["headline"] == first.findings["headline"] and 0 < rechecks < all_of_it / 3
    workflow.write("conf/limit", "300")
    headline = workflow.quick(study).findings["headline"]
    assert (
        headline == workflow.quick(study, campaign="fresh").findings["headline"] != first.findings["headline"]
    )


@pytest.mark.slow
def test_a_run_whose_output_is_saved_beside_its_study_settles(workflow):
    workflow.write("s.yaml", SOURCED)
    line = "breakline run s.yaml 2>&1 | tee first.txt; wc -l < $RAN; breakline run s.yaml > second.txt 2>&1; wc -l < $RAN"
    run = subprocess.run(["bash", "-c", line], cwd=workflow.folder, capture_output=True, text=True)
    first, second = run.stdout.splitlines()[-2:]
    assert first == second and "reusing" in (workflow.folder / "second.txt").read_text()


@pytest.mark.parametrize(
    "name", ["WINDOW_SIZE", "TEMP", "MAX_PROMPT_LEN", "HIST_BINS", "XDG_LIMIT", "CI_LIMIT"]
)
def test_a_variable_that_only_resembles_a_logins_is_a_change(quick, monkeypatch, name):
    study = f"command: test {{n}} -le ${{{name}:-7}}\nmatrix: {{n: [3, 7]}}"
    monkeypatch.delenv(name, raising=False)
    quick(study)
    monkeypatch.setenv(name, "5")
    assert quick(study).column("outcome") == ["pass", "error"]


def test_a_rebuilt_program_is_another_though_its_old_boundary_holds(quick, workflow):
    workflow.write(
        "app.c",
        "int atoi(char *); int main(int c, char **v) { int n = atoi(v[1]); return n > 900 || (n >= 100 && n <= HIGH); }",
    )
    for high, first in ((0, "900"), (800, "99")):
        subprocess.run(["cc", f"-DHIGH={high}", "app.c", "-o", "app"], cwd=workflow.folder, check=True)
        assert limit(quick(SEARCH.replace("COMMAND", "sh -c './app {n}'")))[0] == first


def test_a_plugin_that_crashes_every_trial_at_once_is_an_input(quick, workflow):
    workflow.write("app.c", '#include <dlfcn.h>\nint main(void) { return !dlopen("./plugin.so", RTLD_NOW); }')
    subprocess.run(["cc", "app.c", "-o", "app", "-ldl"], cwd=workflow.folder, check=True)
    for body, outcome in (("*(volatile int *)0 = 1;", "crash"), ("", "pass")):
        workflow.write("plugin.c", f"__attribute__((constructor)) void start(void) {{ {body} }}")
        subprocess.run(
            ["cc", "-shared", "-fPIC", "plugin.c", "-o", "plugin.so"], cwd=workflow.folder, check=True
        )
        assert quick("command: ./app").trial["outcome"] == outcome


def test_a_source_that_make_only_looked_at_is_an_input(quick, workflow):
    workflow.write("Makefile", "made: conf/limit ; cp conf/limit made")
    workflow.write("made", "100")
    study = "command: make -s && test 150 -le $(cat made)"
    assert quick(study).trial["outcome"] == "error"
    workflow.write("conf/limit", "200")
    assert quick(study).trial["outcome"] == "pass"


def test_a_new_file_that_a_glob_takes_is_a_change(quick, workflow):
    workflow.write("a.part", "true\n")
    assert quick("command: cat *.part | sh").trial["outcome"] == "pass"
    workflow.write("b.part", "false\n")
    assert quick("command: cat *.part | sh").trial["outcome"] == "error"


def test_an_input_that_never_rests_costs_one_more_round_and_is_named(quick, workflow):
    with rewriting(workflow.folder, "../state", every=0.01):
        result = quick("command: echo x >> $RAN; cat ../state; sleep 0.1")
    assert (result.trial["outcome"], len(ran())) == ("pass", 2) and "state kept changing" in result.output


def test_no_two_trials_count_that_a_disagreement_lies_between():
    chance = random.Random(1)
    for _ in range(300):
        stamps, starts, programs = Stamps([], is_grid=True), [], {}
        program = 0
        for step in range(12):
            if chance.random() < 0.5:
                starts.append(Start(str(step), "key", {}, step, stamp=stamps.current))
                programs[str(step)] = program
                continue
            differs, is_certain = chance.random() < 0.4, chance.random() < 0.3
            program += differs
            stamps = stamps.with_entry(Stamp(f"s{step}", step, "x", differs and is_certain))
            doubted = [each.id for each in starts if stamps.standing(each) is Standing.IN_DOUBT]
            if doubted and chance.random() < 0.7:  # or the run was interrupted
                agrees = all(programs[name] == program for name in doubted)
                stamps = stamps.with_entry(
                    Ruling(f"s{step}", tuple(doubted) * agrees, "differs" * (not agrees))
                )
        assert {programs[each.id] for each in starts if stamps.standing(each) is Standing.COUNTS} <= {program}


@pytest.mark.slow
def test_a_folder_that_another_job_keeps_writing_is_no_change(workflow):
    with rewriting(workflow.folder, "state.dat", every=0.05):
        result = workflow("command: echo {n}\nmatrix: {n: [1, 2]}")
    assert result.returncode == 0 and result.findings["changes"] == [], result.output
    assert "Nothing to be done" in workflow(None, studies="study.yaml").output


def test_a_new_file_is_seen_in_a_folder_that_the_script_makes_sure_of(quick, workflow):
    workflow.write("cases/a.in", "fine")
    study = "command: mkdir -p cases; ! grep -q bad cases/*.in"
    assert quick(study).column("outcome") == ["pass"]
    workflow.write("cases/b.in", "bad")
    assert quick(study).column("outcome") == ["error"]
