"""Builds that differ, and all write to the study's folder."""

import re
import subprocess
from contextlib import nullcontext

import pytest
from breakline.study.builds import builds_differ, makes_in_a_common_place, runs_from_a_common_place

from breakline.errors import UserError
from breakline.study.load import load_study
from breakline.study.trials import trial_at

SOURCE = "int main(void) {\n#if defined A && defined B\nreturn 3;\n#endif\n}\n"


@pytest.fixture
def project(tmp_path):
    (tmp_path / "k.c").write_text(SOURCE)
    (tmp_path / "Makefile").write_text("k: k.o\n")
    (tmp_path / "build.sh").write_text('make CFLAGS="$1"')
    subprocess.run(["make", "-s"], cwd=tmp_path, check=True)
    return tmp_path


@pytest.mark.parametrize(
    ("build", "command"),
    [
        ('make CFLAGS="{flags}"', "./k"),
        ('make CFLAGS="{flags}" && cp k {build}', "{build}/k"),
        ("cc {flags} k.c -o k", "./k"),
        ('sh build.sh "{flags}"', "./k"),
    ],
)
def test_each_set_of_flags_runs_its_own_program(workflow, quick, project, build, command):
    study = f"command: '{command}'\nbuild: '{build}'\nsuspects: {{flags: [-O2, -DA, -g, -DB]}}\nparallel: 2"
    result = workflow(study)
    assert result.findings["culprits"] == [["-DA", "-DB"]], result.output
    assert quick(study).table("trials") == result.table("trials")
    (script,) = (result.folder / "bug-reports").glob("*.sh")
    replay = subprocess.run(["bash", script], cwd=project, capture_output=True, text=True, timeout=60)
    assert replay.returncode == 1, replay.stdout + replay.stderr


def test_rows_that_differ_in_a_variable_of_the_build_take_turns(workflow, project):
    result = workflow(
        """
        command: ./k
        build: make
        matrix: {flags: [-DA, -DA -DB, -DB], ranks: [1, 2]}
        env: {CFLAGS: "{flags}"}
        repeats: 2
        """
    )
    outcomes = {(each["flags"], each["outcome"]) for each in result.table("trials")}
    assert outcomes == {("-DA", "pass"), ("-DA -DB", "error"), ("-DB", "pass")}, result.output


def test_flags_that_a_build_names_replace_those_of_a_build_by_hand(quick, project):
    assert quick("command: ./k\nbuild: make CFLAGS='-DA -DB'").trial["outcome"] == "error"


def test_a_build_that_all_rows_share_runs_once_as_it_is_typed(quick, project):
    made = (project / "k").stat().st_mtime_ns
    result = quick("command: ./k {n}\nbuild: make && echo >> .built\nmatrix: {n: [1, 2, 3]}")
    assert result.column("outcome") == ["pass"] * 3
    assert (project / "k").stat().st_mtime_ns == made and (project / ".built").read_text() == "\n"


@pytest.mark.parametrize(
    ("build", "command", "runs", "makes"),
    [
        ("cmake -DX={x} -B {build} && make -C {build}", "{build}/k", False, False),
        ("cd {build} && ../configure X={x} && make", "{build}/k", False, False),
        ("cc -DX={x} k.c -o {build}/k", "{build}/k", False, False),
        ("cc -DX={x} k.c -o k; touch {build}/log", "./k {build}/log", True, False),
        ("make -C ../lib X={x}", "bash run.sh", True, True),
    ],
)
def test_where_a_build_writes_is_read_from_its_line(tmp_path, build, command, runs, makes):
    (path := tmp_path / "s.yaml").write_text(f"command: '{command}'\nbuild: '{build}'\nmatrix: {{x: [1, 2]}}")
    matrix = load_study(path)
    trial = trial_at(matrix, matrix.rows[0])
    assert builds_differ(matrix)
    assert (runs_from_a_common_place(trial), makes_in_a_common_place(trial)) == (runs, makes)


@pytest.mark.slow
def test_a_makefile_that_the_build_writes_is_no_input(quick, project):
    (project / "configure").write_text("printf 'CFLAGS=%s\\nk: k.o\\n' \"$*\" > Makefile")
    study = "command: ./k\nbuild: sh configure {flags} && make\nsuspects: {flags: [-DA, -g, -DB]}"
    result = quick(study)
    assert result.findings["culprits"] == [["-DA", "-DB"]], result.output
    assert quick(study).table("trials") == result.table("trials")


@pytest.mark.parametrize(
    ("build", "command", "cure"),
    [
        ("CFLAGS={x} cmake -B build && cmake --build build", "build/k", "cmake -B {build}"),
        ("cmake -DX={x} -B {build} && make -C {build}", "./k", "which the command does not use"),
        ("cmake -DX={x} -B build-{x} && make -C build-{x}", "build-{x}/k", ""),
        ("rm -rf build; cmake -DX={x} -B build && make -C build", "build/k", ""),
        ("cmake -DX={x} -B {build} && make -C {build} install", "./k", ""),
        ("cmake -B build && make -C build", "build/k {x}", ""),
    ],
)
def test_builds_whose_programs_would_not_be_run_are_refused(tmp_path, build, command, cure):
    (path := tmp_path / "s.yaml").write_text(f"command: '{command}'\nbuild: '{build}'\nmatrix: {{x: [1, 2]}}")
    with pytest.raises(UserError, match=re.escape(cure)) if cure else nullcontext():
        assert len(load_study(path).rows) == 2
