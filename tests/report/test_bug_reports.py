"""Bug reports name nobody, and their scripts really show the failure."""

import os
import re
import shutil
import subprocess

import pytest

from breakline.model.records import StackGroup
from breakline.report.bug_reports.bug_report import write_bug_reports
from harness import BIN, Workflow, need
from report import shapes
from report.simulated import results_in, simulate

pytestmark = pytest.mark.slow

PROGRAM = """\
import os, sys, time
kind, n = sys.argv[1], int(sys.argv[2])
open(os.path.join(sys.argv[3], "out"), "w").close()
assert os.environ["FLAVOUR"] == "it's $odd"  # END_OF_FILE
if n >= 3 and not os.environ.get("FIXED"):
    if kind == "wrong":
        print("MISMATCH")
    if kind == "crash":
        os.abort()
    if kind == "oom":
        ballast = b"x" * 200_000_000
    if kind in ("oom", "timeout"):
        time.sleep(60)
"""
STUDY = """
    command: python3 app.py {kind} {n} "{scratch}"
    matrix: {kind: KIND, n: [2, 3]}
    env: {FLAVOUR: "it's $odd"}
    limits: {time: SECONDS, memory: 100MiB}
    patterns: {wrong: ^MISMATCH}
"""


def reports(folder):
    write_bug_reports(results_in(folder), folder)
    return {path.name: path.read_text() for path in (folder / "bug-reports").iterdir()}


def run(script, tmp_path, **variables):
    """In a new folder whose name needs quoting."""
    folder = tmp_path / f"up stream {len(list(tmp_path.iterdir()))}"
    folder.mkdir()
    (folder / "repro.sh").write_text(script)
    variables = {"PATH": f"{BIN}:{os.environ['PATH']}", **variables}
    done = subprocess.run(
        ["bash", "repro.sh"], cwd=folder, env=variables, capture_output=True, text=True, timeout=120
    )
    return done.returncode, done.stdout.splitlines()[-1]


@pytest.mark.parametrize("kind", ["wrong", "crash", "oom", "timeout"])
def test_the_script_reproduces_the_failure_and_sees_the_fix(tmp_path, workflow, kind):
    program = workflow.write("app.py", PROGRAM)
    study = STUDY.replace("KIND", kind).replace("SECONDS", "2" if kind == "timeout" else "30")
    found = reports(workflow.quick(study).folder)
    program.unlink()
    assert set(found) == {f"{kind}.md", f"{kind}.sh"} and found[f"{kind}.sh"] in found[f"{kind}.md"]
    status, verdict = run(found[f"{kind}.sh"], tmp_path)
    assert status == 1 and verdict.startswith("REPRODUCED")
    assert run(found[f"{kind}.sh"], tmp_path, FIXED="1") == (0, "NOT REPRODUCED: it passed")


def test_a_failure_right_at_the_memory_limit_is_reproduced(tmp_path, quick):
    study = """
        command: python -c "import time; ballast = b'x' * ({mib} << 20); time.sleep(0.4)"
        search: {mib: 184..199}
        limits: {memory: 200MiB}
    """
    assert run(reports(quick(study).folder)["oom.sh"], tmp_path)[0] == 1


def test_an_exception_on_one_rank_is_reproduced_while_the_others_wait(tmp_path, workflow):
    workflow.write("app.py", "from mpi4py import MPI\n[0][MPI.COMM_WORLD.rank]\nMPI.COMM_WORLD.Barrier()\n")
    result = workflow.quick("{command: python app.py, matrix: {ranks: [1, 2]}, limits: {stall: 2s}}")
    assert run(reports(result.folder)["error.sh"], tmp_path) == (
        1,
        "REPRODUCED: it raises IndexError on a rank, and the others wait",
    )


def test_another_failure_is_not_taken_for_the_bug(tmp_path, quick):
    study = "{command: '[ {n} = 1 ] || exit ${STATUS:-3}; exit ${ALWAYS:-0}', matrix: {n: [1, 2]}}"
    script = reports(quick(study).folder)["error.sh"]
    assert [
        run(script, tmp_path, **variables)[0] for variables in ({}, {"STATUS": "127"}, {"ALWAYS": "3"})
    ] == [1, 125, 125]


def test_a_build_and_a_hang_under_mpiexec(tmp_path, quick):
    need(shutil.which("mpiexec", path=f"{BIN}:{os.environ['PATH']}"), "mpiexec")
    study = """
        build: echo 'sleep $(( ($1 - 1) * 100 ))' > {build}/app
        command: sh -c 'sh {build}/app {ranks}'
        matrix: {ranks: [1, 2]}
        limits: {time: 4s, stall: 1s}
    """
    script = reports(quick(study).folder)["hang.sh"]
    assert "#SBATCH --ntasks-per-node=2" in script
    assert run(script, tmp_path) == (1, "REPRODUCED: it is still running at the time limit")


def test_a_program_that_changed_is_not_passed_off_as_the_measured_one(tmp_path, workflow):
    workflow.write("app.sh", "exit 1")
    folder = workflow.quick("command: sh app.sh").folder
    workflow.write("app.sh", "exit 0")
    found = reports(folder)
    assert "it has changed or gone" in found["error.md"]
    assert run(found["error.sh"], tmp_path) == (125, "COULD NOT TELL: needs app.sh")


def test_what_a_report_holds(tmp_path):
    text = reports(shapes.overflow(tmp_path))["error.md"]
    failing, passing = re.findall(r"```bash\n(copy .*)\n```", text)
    assert (failing, passing) == ("copy 89478486 float64 3", "copy 89478485 float64 3")
    assert "bytes decides" in text and "**mechanism**" in text and "| mpi | MPICH 4.2 |" in text
    assert re.search(r"None of these alone divides.* count", text)


def test_a_lucky_pass_is_not_offered_as_the_passing_command(tmp_path):
    text = reports(shapes.band(tmp_path))["error.md"]
    assert int(re.search(r"It differs in n=(\d+)", text)[1]) < 5000
    assert "matter of chance" in text


def test_names_are_replaced(tmp_path):
    output = (
        "cn0417.hpc.example.org: cannot open /gpfs/home/akhan/in.h5 or /scratch/akhan/out\n"
        f"akhan@cn0417 in {tmp_path}/app, /global/homes/b/bwu/lib and /root/.cache; see /proc/sys/cn0417/x\n"
    )
    stacks = (StackGroup([0], "main", ["main (/home/akhan/app.py:3)"]),)
    study = "{command: 'run /home/akhan/in --host cn0417', env: {LIB: /home/bwu/lib}}"
    found = reports(simulate(tmp_path, study, lambda: {"exit": 1, "output": output, "stacks": stacks}))
    text = "".join(found.values()).replace("/proc/sys/cn0417", "")
    assert not re.search(f"akhan|bwu|cn0417|example.org|/root|{tmp_path}", text)
    assert "HOST1: cannot open $HOME/in.h5 or /scratch/USER/out" in text and "main ($HOME/app.py:3)" in text
    assert 'export LIB="$HOME"/lib' in found["error.sh"] and "were replaced" in found["error.sh"]


def test_hostile_text_stays_text(tmp_path):
    found = reports(shapes.hostile(tmp_path))
    prose = re.sub(r"^(`{3,})\w*\n.*?\n\1$", "", found["error.md"], flags=re.DOTALL | re.MULTILINE)
    assert set(re.findall(r"<[^>]*>", prose)) == {"<details>", "</details>", "<summary>", "</summary>"}
    assert "onerror" not in prose.replace("&lt;img src=x onerror", "") and not re.search(
        "[\0\x1b]", found["error.md"]
    )
    assert subprocess.run(["bash", "-n"], input=found["error.sh"], text=True).returncode == 0


def test_a_failure_inside_a_script_is_known_by_its_message_and_each_run_starts_afresh(tmp_path, workflow):
    workflow.write("in.deck", "size {n}\nand the rest\n")
    workflow.write("limit.conf", "most 7\n")
    workflow.write("people.csv", "name,age\nFAKE Person,9\n")
    workflow.write(
        "app.sh",
        "read _ n <in.deck; read _ most <limit.conf; test $n -le $most || ! echo 'ERROR: The table is too small'",
    )
    workflow.write("job.sh", "test -e done && exit\nbash app.sh > out\ntouch done")
    found = reports(workflow.quick("command: bash job.sh\ntemplates: [in.deck]\nmatrix: {n: [7, 8]}").folder)
    assert run(found["error.sh"], tmp_path) == (1, 'REPRODUCED: it says "ERROR: The table is too small"')
    assert [found["error.md"].count(text) for text in ("and the rest", "most 7", "FAKE")] == [1, 1, 0]


def test_a_failure_of_the_second_run_is_reproduced(tmp_path, quick):
    result = quick("command: test ! -e cache -o {n} = 1 && touch cache\nmatrix: {n: [1, 2]}\nruns: 2")
    assert run(reports(result.folder)["error.sh"], tmp_path)[0] == 1


def test_the_versions_are_those_that_were_loaded(quick, tmp_path):
    folder = tmp_path / "apps/solver/4.1.2"
    (folder / "bin").mkdir(parents=True)
    (tmp_path / "h.c").write_text('const char *version = "HDF5 library version: 1.8.3";')
    (tmp_path / "a.c").write_text("extern const char *version; int main() { return *version; }")
    line = f"cc -shared -fPIC h.c -o libhdf5-a1.so.9 && cc a.c $PWD/libhdf5-a1.so.9 -o {folder}/bin/solver"
    subprocess.run(line, shell=True, cwd=tmp_path, check=True)
    result = quick(f"command: {folder}/bin/solver")
    text = reports(result.folder)["error.md"]
    assert "| hdf5 | 1.8.3 |" in text and "| solver | 4.1.2 |" in text and "MPICH" not in text + result.output


def test_the_script_works_on_copies_of_the_files_beside_its_folder(tmp_path):
    (tmp_path / "study").mkdir()
    workflow = Workflow(tmp_path / "study")
    real = workflow.write("../data/real", "REAL")
    result = workflow.quick(
        "command: grep -q REAL ../data/real || exit 9; rm ../data/real; test {n} = 1\nmatrix: {n: [1, 2]}"
    )
    assert run(reports(result.folder)["error.sh"], tmp_path)[0] == 1 and real.read_text() == "REAL"


def test_a_message_that_the_mended_program_survives_is_not_the_failure(tmp_path, quick):
    result = quick("command: echo ERROR in the tuning cache, as usual; exit ${STATUS:-3}")
    script = reports(result.folder)["error.sh"]
    assert [run(script, tmp_path, **variables)[0] for variables in ({}, {"STATUS": "0"})] == [1, 0]
