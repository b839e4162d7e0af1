"""The cause is the program's own first complaint. The logs are written in the formats of real programs."""

import random

import pytest

from breakline.model.records import End
from breakline.store.store import Store
from breakline.study.schema import Patterns
from breakline.trial.judge.diagnosis import diagnose
from breakline.trial.judge.failures import failure_of
from breakline.trial.judge.printed import shapes_in

ABORT = f"{'-' * 74}\nMPI_ABORT was invoked on rank 0 in communicator MPI_COMM_WORLD\n  Errorcode: 1\n{'-' * 74}\n"


def raised(rank, words):
    lines = [
        "Traceback (most recent call last):",
        '  File "/w/train.py", line 9, in <module>',
        "    step()",
        words,
    ]
    return "".join(f"[rank{rank}]: {line}\n" for line in lines)


AGENT = (
    'Traceback (most recent call last):\n  File "/e/api.py", line 3, in run\n    raise ChildFailedError(\n'
    "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: \n"
    "=====\ntrain.py FAILED\n  error_file: <N/A>\n=====\n"
)
QUOTED = {
    f"ERROR on proc 0: The list is full\nSee https://example.invalid/9\n{ABORT}": "ERROR on proc 0: The list is full",
    "Fatal error:\nThe box is too\nsmall.\n\nFor tips on errors, see the manual\n": "Fatal error: The box is too small.",
    "ERROR 1 [file a]:\n  No such key\n\nFatal error:\nThere was 1 error\n": "ERROR 1 [file a]: No such key",
    " *ERROR in e: a negative\n        determinant\n\n Job finished\n": "*ERROR in e: a negative determinant",
    "[ERROR] Program stopped due to fatal error\n-1- Bad atom\n####\n": "[ERROR] Program stopped due to fatal error -1- Bad atom",
    raised(0, "RuntimeError: Connection closed by peer") + raised(1, "IndexError: 9") + AGENT: "IndexError: 9",
    raised(0, "KeyError: 1") + raised(1, "OSError: late") + raised(0, "ValueError: no key"): "ValueError: no key",
    "1: error: no room\n0: step 4\n0: step 5\nsrun: error: c1: task 1: Exited with exit code 1\n": "error: no room",
    "the mesh is too large\n" + raised(0, "subprocess.CalledProcessError: 1"): "the mesh is too large",
    "ERROR: no config, going on\n" + "step 1\n" * 60 + "ERROR: lost atoms\n": "ERROR: lost atoms",
}  # fmt: skip


def judged(log, passing="", **end):
    end = End(**{"exit": 1, "limits": {"time": 9, "stall": 1}} | end)
    return diagnose(end, log, Patterns(), usual=shapes_in(passing) if passing else ())


@pytest.mark.parametrize("log", QUOTED)
def test_the_programs_own_complaint_is_quoted_whole(log):
    assert judged(log).quoted == QUOTED[log] in judged(log).cause


@pytest.mark.parametrize("seed", range(30))
def test_what_passing_runs_print_too_decides_nothing(seed):
    chance = random.Random(seed)
    usual = [
        "Network is unreachable",
        "ERROR: no file {} found",
        "SIGSEGV is trapped",
        "out of memory at {}",
        "step {}",
    ]
    passing = "\n".join(each.format(chance.randrange(1, 99)) for each in usual)
    log = chance.choice(list(QUOTED))
    before, after = ("".join(f"{each.format(7)}\n" for each in chance.sample(usual, 3)) for _ in range(2))
    found = judged(before + log + after, passing)
    assert (found.outcome, found.quoted) == ("error", QUOTED[log])


def test_a_hang_has_its_complaint():
    found = judged("On entry to PDLASRT parameter number 9 had an illegal value\n", exit=None, ended="stall")
    assert found.outcome == "hang" and "PDLASRT" in found.cause


def test_failures_are_the_same_by_their_words_and_not_by_their_banner():
    one, again, other = (
        failure_of(judged(log), frozenset(), ())
        for log in (f"ERROR: 9 atoms lost\n{ABORT}", "ERROR: 12 atoms lost\n", f"ERROR: no bond\n{ABORT}")
    )
    assert one.is_same(again) and not one.is_same(other)


def test_a_later_pass_clears_a_line_that_an_earlier_failure_was_blamed_on(quick):
    result = quick("command: echo Network is unreachable; test {n} = 1\nmatrix: {n: [2, 1]}")
    assert [each.outcome for each in Store.open(result.folder).trials()][-2:] == ["error", "pass"]
    assert set(result.column("cause")) == {"exit status 1", ""}


@pytest.mark.parametrize("redirection", ["> out", ">> out", "> ../out"])
def test_a_complaint_is_read_from_a_file_that_the_trial_wrote(quick, workflow, redirection):
    workflow.write("out", "ERROR: of last night's run\n")
    workflow.write("app.sh", "echo ERROR: the bond is missing; exit 3")
    (cause,) = quick(f"command: 'echo Loading; sh app.sh {redirection} || ! echo ERROR: it failed'").column(
        "cause"
    )
    assert cause.endswith("ERROR: the bond is missing [written to out]")


def test_suspects_keep_to_the_reported_failure(quick, workflow):
    workflow.write(
        "deck.sh",
        'has() { [[ " $all " == *" $1 "* ]]; }; all=$*\n'
        "has run && ! has box && { echo 'ERROR: no box'; exit 1; }\n"
        "has run && has fix && { echo 'ERROR: bad size'; exit 1; }; exit 0",
    )
    result = quick("command: bash deck.sh {lines}\nsuspects: {lines: [units, box, mass, fix, dump, run]}")
    assert "no box" not in result.output.partition("\n")[0]
    assert [sorted(each) for each in result.findings["culprits"]] == [["box", "fix", "run"]]


def test_a_command_that_takes_its_own_count_is_started_once(quick, workflow):
    workflow.write("copies.sh", 'echo "copy of $1"')
    workflow.write("ranked.sh", 'echo "copy $PMI_RANK of $1"')
    workflow.write("late.sh", "test $1 = 2 || python -c 'from mpi4py import MPI; print(\"copy\")'")
    for name, copies in (("copies", [1, 1]), ("ranked", [2, 3]), ("late", [0, 3])):
        result = quick(f"command: sh {name}.sh {{ranks}}\nmatrix: {{ranks: [2, 3]}}", name=name)
        assert [result.log(each).count("copy") for each in result.table("trials")] == copies


@pytest.mark.slow
def test_ranks_that_all_wait_in_mpi_hang_though_no_pass_is_known(quick, workflow, impatient):
    workflow.write(
        "a.c",
        "#include <mpi.h>\nint main() { MPI_Init(0, 0);\n"
        "MPI_Recv(0, 0, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); }",
    )
    build = "MPICH_CC=gcc mpicc -g a.c -o {build}/a"
    result = quick(f"command: timeout 500 {{build}}/a\nbuild: {build}\nmatrix: {{ranks: 2}}")
    (trial,) = result.table("trials")
    assert trial["outcome"] == "hang" and float(trial["seconds"]) < 120
    assert "waits with ranks 0-1 in MPI_Recv called from main (a.c:3)\n" in result.output


@pytest.mark.parametrize(
    "template",
    [
        "Error: H5{}write failed\n",
        "RuntimeError: it failed\nin part {}\n",
        "ERROR: no cache\nstep 1\nmatrix {} is singular\n",
    ],
)
def test_two_errors_that_begin_alike_are_two_failures(template):
    one, other = (failure_of(judged(template.format(word), "step 9"), frozenset(), ()) for word in "DF")
    assert not one.is_same(other)


def test_no_row_of_a_table_that_a_trial_wrote_is_stored(quick):
    result = quick("command: printf 'Ann,not well,ERROR\\nBob,no error,x\\n' | tee a.csv > out.csv; exit 3")
    assert not any(
        "Ann" in path.read_text().partition('"end"')[2] for path in result.folder.glob("journal/*")
    )
    assert result.column("cause") == ["exit status 3"]


def test_two_signals_that_only_a_launcher_names_are_two_failures():
    one, other = (
        failure_of(judged(f"srun: error: c1: task 2: {name}", exit=143), frozenset(), ())
        for name in ("Segmentation fault", "Bus error")
    )
    assert one.outcome == other.outcome == "crash" and not one.is_same(other)


@pytest.mark.parametrize("status", [0, 137, 143])
def test_a_complaint_just_before_a_step_is_cancelled_is_the_programs_abort(status):
    said, cancelled = (
        "ERROR on proc 0: The list is full\n",
        "slurmstepd: error: *** STEP 3.1 ON n1 CANCELLED AT 12:59 ***\n",
    )
    found = judged(f"{said}srun: Job step aborted\n{cancelled}", exit=status)
    assert (found.outcome, found.quoted) == ("error", said.strip())
    assert judged(said + "step 1\n" * 9 + cancelled, exit=status).outcome == "infrastructure"
    redirected = judged(cancelled, exit=status, written=(("out", said),), cancelled_each_time=True)
    assert redirected.quoted == said.strip()


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        (
            "ERROR on proc 0: Neighbor list overflow|For more information see https://docs.lammps.org/err0036|Last input line: run 0",
            "ERROR on proc 0: Neighbor list overflow",
        ),
        (
            "rms error: 1e-9|solver: error: matrix is singular|cleaning up|Total wall time: 3 s",
            "solver: error: matrix is singular",
        ),
        ("forrtl: severe (174): bad record|Image PC Routine", "forrtl: severe (174): bad record"),
        ("cannot open the mesh|See https://example.org/help", "cannot open the mesh"),
    ],
)
def test_the_cause_is_the_telling_line(quick, output, cause):
    rank = "rank 0: " if "on proc 0" in output else ""
    assert (
        quick(f"command: |\n  echo '{output}' | tr '|' '\\n'; false").trial["cause"]
        == f"{rank}exit status 1: {cause}"
    )
