"""Builds that differ, and all write to one place."""

import subprocess

import pytest

from harness import Workflow, contents
from workflow.counting import ran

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
def test_each_set_of_flags_runs_its_own_program(quick, project, build, command):
    study = f"command: '{command}'\nbuild: '{build}'\nsuspects: {{flags: [-O2, -DA, -g, -DB]}}\nparallel: 2"
    result = quick(study, cores=2)
    assert result.findings["culprits"] == [["-DA", "-DB"]], result.output
    assert quick(study).table("trials") == result.table("trials")
    (script,) = result.bug_reports().glob("*.sh")
    replay = subprocess.run(["bash", script], cwd=project, capture_output=True, text=True, timeout=60)
    assert replay.returncode == 1, replay.stdout + replay.stderr


def test_rows_that_differ_in_a_variable_of_the_build_get_their_own(quick, project):
    result = quick(
        """
        command: ./k
        build: make
        matrix: {flags: [-DA, -DA -DB, -DB], ranks: [1, 2]}
        env: {CFLAGS: "{flags}"}
        repeats: 2
        """,
        cores=2,
    )
    outcomes = {(each["flags"], each["outcome"]) for each in result.table("trials")}
    assert outcomes == {("-DA", "pass"), ("-DA -DB", "error"), ("-DB", "pass")}, result.output


def test_flags_that_a_build_names_replace_those_of_a_build_by_hand(quick, project):
    assert quick("command: ./k\nbuild: make CFLAGS='-DA -DB'").trial["outcome"] == "error"


def test_a_build_that_all_rows_share_runs_once_as_it_is_typed(quick, project):
    result = quick("command: ./k {n}\nbuild: make --no-print-directory >> $RAN\nmatrix: {n: [1, 2, 3]}")
    assert (
        result.column("outcome") == ["pass"] * 3
        and ran()[-3:] == ["up", "to", "date."]
        and ran().count("date.") == 1
    )


@pytest.mark.slow
def test_a_makefile_that_the_build_writes_is_no_input(quick, project):
    (project / "configure").write_text("printf 'CFLAGS=%s\\nk: k.o\\n' \"$*\" > Makefile")
    study = "command: ./k\nbuild: sh configure {flags} && make\nsuspects: {flags: [-DA, -g, -DB]}"
    result = quick(study)
    assert result.findings["culprits"] == [["-DA", "-DB"]], result.output
    assert quick(study).table("trials") == result.table("trials")


CMAKE = "cmake_minimum_required(VERSION 3.10)\nproject(k C)\nadd_executable(k k.c)\ntarget_compile_definitions(k PRIVATE A ${X})\n"


@pytest.mark.parametrize(
    ("build", "command"),
    [
        ("cmake -DX={x} -B build && cmake --build build", "build/k"),
        ("cmake -DX={x} -B {build} && make -C {build}", "{build}/k"),
        ("cd FOLDER && cc -DA -D{x} k.c -o k", "./k"),
        ("cc -DA -D{x} k.c -o k", "FOLDER/k"),
        ("cc -DA -D{x} k.c -o $OUTSIDE/k", "$OUTSIDE/k"),
        ("mkdir -p $OUTSIDE/bin && cc -DA -D{x} k.c -o $OUTSIDE/bin/k", "cd $OUTSIDE/bin && ./k"),
    ],
)
@pytest.mark.parametrize("workdir", ["private", "shared"])
def test_each_build_runs_its_own_program_wherever_it_writes(quick, project, outside, build, command, workdir):
    (project / "CMakeLists.txt").write_text(CMAKE)
    if "-B build" in build:
        subprocess.run("cmake -B build && cmake --build build", shell=True, cwd=project, check=True)
    before = contents(project)
    study = f"command: '{command}'\nbuild: '{build}'\nmatrix: {{x: [C, B, D]}}\nworkdir: {workdir}"
    result = quick(study.replace("FOLDER", str(project)))
    assert result.column("outcome") == ["pass", "error", "pass"], result.output
    assert contents(project, "study.yaml") == before and contents(outside) == {}


def test_builds_whose_programs_are_not_run_give_no_verdict(quick, project):
    result = quick("command: ./k\nbuild: cc -D{x} k.c -o {build}/k\nmatrix: {x: [A, B]}")
    assert (
        result.column("outcome") == ["infrastructure"] * 2 and "nothing that its build made" in result.output
    )


def test_no_link_to_the_users_files_is_left_among_the_results(quick, project):
    result = quick("command: ./k\nbuild: make -B")
    assert [path for path in result.folder.rglob("*") if path.is_symlink()] == []


def test_explaining_leaves_a_program_beside_the_folder_as_it_was(tmp_path):
    workflow = Workflow(tmp_path / "src")
    (tmp_path / "bin").mkdir()
    workflow.write(
        "app.c", "int atoi(char *);\nint main(int c, char **v) { return 9 / (5 - atoi(v[1])) < 0; }"
    )
    workflow.write("Makefile", "../bin/app: app.c ; cc app.c -o $@")
    study = "command: ../bin/app {n}\nbuild: make\nmatrix: {n: [4, 5]}"
    workflow.quick(study)
    before = contents(tmp_path / "bin")
    assert "app.c:2: division by zero" in workflow.quick(study, explain=True).output
    assert contents(tmp_path / "bin") == before != {}
