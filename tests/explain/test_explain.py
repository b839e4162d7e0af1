"""Stacks of crashes, and the lines that `explain` names. Each program marks its faulty line."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from breakline.model.tools import Gravity
from breakline.trial.examine.readers import reports_in
from harness import follow_page, need

PROGRAMS = Path(__file__).with_name("programs")
RUN = 'command: "{build}/app {n}"\n'


def built(line, low, high, rest=""):
    return f"{RUN}build: {line} -o {{build}}/app\nsearch: {{n: {low}..{high}}}\n{rest}"


STUDIES = {
    "index.c": built("cc index.c", 46000, 47000),
    "size.c": built("cc size.c", 1, 10**6),
    "short_size.c": built("cc short_size.c", 60000, 70000),
    "count.c": built("MPICH_CC=gcc mpicc count.c", 1, 40000, "matrix: {ranks: 2}"),
    "buffer.c": built("gcc -fstack-protector-all buffer.c", 1, 300),
    "stack_array.c": built("cc stack_array.c", 1, 10**4).replace('"{build}', '"ulimit -s 8192; {build}'),
    "division.c": "command: ./division {n}\nbuild: make\nsearch: {n: 1..2000}",
    "shift.c": built("cc -O1 shift.c", 1, 40),
    "freed.cpp": 'command: "{build}/freed {n}"\nbuild: cmake -B {build} && make -C {build}\nsearch: {n: 1..200}',
    "collective.c": built(
        "MPICH_CC=gcc mpicc collective.c", 100, 101, "matrix: {ranks: 3}\nlimits: {stall: 2s}"
    ),
    "leak.c": 'command: "{build}/app"\nbuild: cc leak.c -o {build}/app\nleaks: true',
    "bounds.f90": built("gfortran bounds.f90", 1, 10**5),
    "total.py": "command: python total.py {n}\nsearch: {n: 46000..47000}",
}
COMMON = "\npatterns: {wrong: ^MISMATCH}\neffort: quick\n"


@pytest.fixture
def programs(tmp_path):
    for tool in ("gfortran", "cmake", "valgrind", "addr2line"):
        need(shutil.which(tool), tool)
    shutil.copytree(PROGRAMS, tmp_path, dirs_exist_ok=True)
    return tmp_path


def faulty_line(name):
    return next(
        at for at, line in enumerate((PROGRAMS / name).read_text().splitlines(), 1) if "FAULT" in line
    )


@pytest.mark.apps
@pytest.mark.parametrize("name", STUDIES)
def test_the_first_origin_is_the_faulty_line_and_none_is_harmless(quick, programs, name):
    result = quick(STUDIES[name] + COMMON, explain=True)
    origins = result.findings["origins"]
    assert [(each["file"], each["line"]) for each in origins[:1]] == [(name, faulty_line(name))], (
        result.output
    )
    assert "FAULT" in origins[0]["source"] and origins[0]["source"] in result.output
    assert all(
        each["file"] == name and "hash" not in each["source"] and "unused" not in each["source"]
        for each in origins
    )


def test_explaining_changes_no_answer_no_file_of_the_users_and_runs_once(quick, programs):
    (programs / "division").write_text("built by hand")
    before = quick(STUDIES["division.c"] + COMMON)
    trials, spent, program = (
        before.table("trials"),
        before.findings["spent"],
        (programs / "division").read_bytes(),
    )
    after = quick(STUDIES["division.c"] + COMMON, explain=True)
    assert "division.c:9: division by zero; not seen at n=1000 (UBSan)" in after.output
    assert after.table("trials") == trials and (programs / "division").read_bytes() == program
    assert (more := after.findings["spent"]["trials"]) > spent["trials"]
    assert quick(STUDIES["division.c"] + COMMON, explain=True).findings["spent"]["trials"] == more


@pytest.mark.apps
def test_without_a_build_valgrind_names_the_line(quick, programs):
    subprocess.run(["cc", "-g", "short_size.c", "-o", "app"], cwd=programs, check=True)
    result = quick("command: ./app {n}\nmatrix: {n: [65535, 65536]}", explain=True)
    first = result.findings["origins"][0]
    assert (first["line"], first["tool"]) == (faulty_line("short_size.c"), "Valgrind"), result.output


def test_a_failure_that_no_tool_sees_or_that_vanishes_is_said_to(quick, programs):
    (programs / "a.c").write_text(
        "int main(int n, char **v) {\n#ifndef __SANITIZE_ADDRESS__\nreturn *v[1] > '1';\n#endif\n}"
    )
    result = quick(built("cc a.c", 1, 2) + COMMON, explain=True)
    assert result.findings["origins"] == [] and "The failure vanishes under the sanitizers" in result.output
    assert "No line stood out" in result.output


def stack_of(result):
    stacks = json.loads((result.folder / "stacks.json").read_text())
    return next(
        stacks[each["trial_id"]]
        for each in result.table("trials")
        if each["outcome"] == "crash" and each["trial_id"] in stacks
    )


def test_a_crash_has_its_stack_and_rank_by_default_and_leaves_no_core(quick, tmp_path):
    (tmp_path / "a.c").write_text(
        "#include <mpi.h>\nvoid fail(int *p) {\n*p = 1;\n}\nint main() {\nint rank; MPI_Init(0, 0); "
        "MPI_Comm_rank(MPI_COMM_WORLD, &rank);\nif (rank == 1) fail(0);\nreturn MPI_Finalize(); }"
    )
    result = quick('command: "{build}/a"\nbuild: MPICH_CC=gcc mpicc -g a.c -o {build}/a\nmatrix: {ranks: 2}')
    (group,) = stack_of(result)
    assert (group["ranks"], group["frames"][:2]) == ([1], ["fail (a.c:3)", "main (a.c:7)"])
    assert "rank 1 in fail (a.c:3)" in result.output and len(result.table("trials")) == 1
    assert not list(tmp_path.rglob("core*")) and result.findings["origins"] == []


def test_a_crash_under_python_has_pythons_frames(quick, tmp_path):
    (tmp_path / "a b.py").write_text("import ctypes\ndef peek():\n    ctypes.string_at(8)\npeek()")
    (group,) = stack_of(quick("command: python 'a b.py'; echo done"))
    assert group["frames"][-2:] == ["peek (a b.py:3)", "<module> (a b.py:4)"] and len(group["frames"]) > 4


def test_a_stack_that_overflows_and_a_runtimes_own_handler_are_no_obstacle(quick, programs):
    (programs / "a.f90").write_text("program a\ninteger, pointer :: p => null()\np = 1\nend")
    for source, compiler, place in (
        ("a.f90", "gfortran", "a.f90:3"),
        ("stack_array.c", "cc", "stack_array.c:"),
    ):
        study = f"{RUN}build: {compiler} -g {source} -o {{build}}/app\nmatrix: {{n: 100000}}"
        assert place in stack_of(quick(study, name=compiler))[0]["where"]


def test_two_bare_assertions_differ_in_their_cause(quick, tmp_path):
    (tmp_path / "a.py").write_text("import sys\nassert sys.argv[1] != '1'\nassert sys.argv[1] != '2'")
    causes = quick("command: python a.py {n}\nmatrix: {n: 1..2}").column("cause")
    assert causes == [f"exit status 1: AssertionError (a.py:{line})" for line in (2, 3)]


def test_a_report_that_is_cut_short_takes_no_line_from_the_next():
    cut, whole = reports_in(
        "==1==ERROR: AddressSanitizer: SEGV on unknown address 0x0\n"
        "==2==ERROR: AddressSanitizer: heap-buffer-overflow on address 0x6\n"
        "READ of size 4 at 0x6\n    #0 0x5 in harmless /work/a.c:10\nSUMMARY: AddressSanitizer\n"
    )
    assert (cut.message, cut.places, whole.places) == ("SEGV", [], [("/work/a.c", 10)])


def test_a_report_of_compute_sanitizer_is_read():
    (found,) = reports_in(
        "========= COMPUTE-SANITIZER\n========= Invalid __global__ write of size 4 bytes\n"
        "=========     at scale(float *, int)+0x70 in /work/scale.cu:12\n=========     by thread (0,0,0)\n"
    )
    assert (found.places, found.gravity) == ([("/work/scale.cu", 12)], Gravity.BAD_WRITE)


@pytest.mark.apps
def test_the_page_on_explaining_holds_and_its_reports_have_the_line(tmp_path):
    def shell(lines):
        run = subprocess.run(["bash", "-ec", lines], cwd=tmp_path, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout + run.stderr
        return run.stdout

    follow_page("docs/explain.md", shell)
    for name in ("report.html", "app-n/bug-reports/crash.md"):
        assert "app.c:5: signed integer overflow" in (tmp_path / "results/default" / name).read_text()


def test_a_warning_from_inside_numpy_names_its_caller_also_after_a_harmless_one(quick, programs):
    (programs / "sums.py").write_text(
        "import sys, numpy as np\n"
        "np.full(9, 60000, 'float16').sum()\n"
        "total = np.full(int(sys.argv[1]), 40000, 'float16').sum()\n"
        "sys.exit(int(np.isinf(total)))\n"
    )
    result = quick("command: python sums.py {n}\nmatrix: {n: [1, 2]}", explain=True)
    assert [(each["file"], each["line"]) for each in result.findings["origins"]] == [("sums.py", 3)]


@pytest.mark.apps
def test_an_old_style_argument_that_stops_fortrans_checks_hides_no_later_fault(quick, programs):
    source = (programs / "bounds.f90").read_text()
    source = source.replace("  allocate (table(100))\n", "  allocate (table(100)); call legacy(table, 2)\n")
    (programs / "old.f90").write_text(f"{source}subroutine legacy(a, n)\n  real a(1)\n  a(n) = 1\nend\n")
    result = quick(built("gfortran old.f90", 1, 10**5) + COMMON, explain=True)
    lines = [each["line"] for each in result.findings["origins"]]
    assert lines[:1] == [faulty_line("bounds.f90")], result.output


@pytest.mark.parametrize(
    ("thread", "words"),
    [(0, "overflows its stack of 8 MiB; see `ulimit -s`"), (1, "overflows a thread's stack of 2 MiB")],
)
def test_a_stack_overflow_is_named_in_any_thread_with_its_limit(quick, tmp_path, thread, words):
    (tmp_path / "a.f90").write_text(
        "program a\nuse omp_lib\n!$omp parallel num_threads(2)\n"
        f"if (omp_get_thread_num() == {thread}) call fill(4000000)\n!$omp end parallel\nend\n"
        "subroutine fill(n)\nreal big(n)\nbig(n:1:-1) = 1\nprint *, sum(big)\nend\n"
    )
    build = "gfortran -g -fopenmp -fstack-arrays a.f90 -o {build}/app"
    result = quick(f'command: "ulimit -s 8192; OMP_STACKSIZE=2M {{build}}/app"\nbuild: {build}')
    assert re.search(rf"crashes in fill_? \(a.f90:\d+\), where it {re.escape(words)}", result.output), (
        result.output
    )


def test_another_fault_is_no_stack_overflow(quick, tmp_path):
    (tmp_path / "a.c").write_text("int main() { return *(volatile int *)8; }")
    assert (
        stack_of(quick('command: "{build}/a"\nbuild: cc -g a.c -o {build}/a'))[0]["where"] == "main (a.c:1)"
    )


def test_a_message_names_its_own_line(quick, tmp_path):
    (tmp_path / "said").write_text(
        "Source file: src/pulling/pull.cpp (line 528)\n\nFatal error:\nIt is too far.\n"
    )
    study = "command: test {n} = 1 || ! cat said\nmatrix: {n: [1, 2]}"
    assert "raised at pull.cpp:528" in quick(study).output
    (origin,) = quick(study, explain=True).findings["origins"]
    assert (origin["file"], origin["line"]) == ("src/pulling/pull.cpp", 528)


def test_our_own_signal_is_no_origin(quick, tmp_path):
    (tmp_path / "a.py").write_text(
        "import signal, threading\nsignal.signal(signal.SIGTERM, lambda *_: 1 / 0)\nthreading.Event().wait()\n"
    )
    origins = quick("command: python a.py\nlimits: {stall: 1s}", explain=True).findings["origins"]
    assert [(each["line"], each["tool"]) for each in origins] == [(3, "stack")]


def test_a_tool_that_cannot_start_is_said_not_to_have_run(quick, programs):
    (programs / "a.c").write_text("int main(int n, char **v) { return *v[1] > '1'; }")
    study = built("cc a.c", 1, 2).replace('"{build}', '"ulimit -v 8000000; {build}')
    output = quick(study + COMMON, explain=True).output
    assert "Not run under the sanitizers" in output and "side under the sanitizers" not in output


def test_a_line_moves_with_an_added_comment(quick, programs):
    for added in range(2):
        origins = quick(STUDIES["shift.c"] + COMMON, explain=True).findings["origins"]
        assert origins[0]["line"] == faulty_line("shift.c") + added
        (programs / "shift.c").write_text("// A note.\n" + (programs / "shift.c").read_text())


@pytest.mark.apps
def test_a_leak_in_c_under_python_is_found(quick, programs):
    (programs / "keep.c").write_text(
        "#include <stdlib.h>\n#include <string.h>\nvoid keep() { memset(malloc(99999), 1, 99999); }"
    )
    subprocess.run(["cc", "-shared", "-fPIC", "keep.c", "-o", "libkeep.so"], cwd=programs, check=True)
    (programs / "a.py").write_text(
        "import ctypes, time\nfor _ in range(400): ctypes.CDLL('./libkeep.so').keep(); time.sleep(0.005)"
    )
    origins = quick("command: python -S a.py\nleaks: true", explain=True).findings["origins"]
    assert [(each["file"], each["tool"]) for each in origins] == [("libkeep.so, in keep", "Valgrind")]


@pytest.mark.apps
def test_oclgrind_names_the_line_of_a_kernel_in_a_string(quick):
    need(shutil.which("oclgrind"), "oclgrind")
    study = """
        command: >-
          oclgrind --max-errors 5 python {repros}/opencl_knn.py --device gpu --launch tail
          --points 1000 --dimensions 2 --chunks 1 --bound {bound}
        matrix: {bound: [real, padded]}
        patterns: {crash: ^Invalid read}
    """
    result = quick(study, explain=True)
    first = result.findings["origins"][0]
    assert (first["file"], first["tool"]) == ("opencl_knn.py", "Oclgrind") and "row[other]" in first["source"]


def test_the_frames_of_a_kernel_and_of_intels_fortran_are_read():
    cuda, intel = reports_in(
        "========= Invalid __global__ read of size 4 bytes\n=========     at get()+0x70 in /cuda/thrust/a.h:12\n"
        "=========     by thread (0,0,0)\n=========         Device Frame: scale()+0x9 in /work/scale.cu:7\n"
        "forrtl: severe (408): fort: (2): Subscript #1 of the array A has value 9\n\n"
        "Image   PC                Routine   Line  Source\n"
        "app     0000000000405A1B  fill_       14  fill.f90\n"
    )
    assert (cuda.places, intel.places) == (
        [("/cuda/thrust/a.h", 12), ("/work/scale.cu", 7)],
        [("fill.f90", 14)],
    )
