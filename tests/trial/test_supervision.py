import os
import shutil
import subprocess
from pathlib import Path

import pytest

from breakline.files import read_json
from harness import is_running, need, need_conda
from workflow.counting import ran

MIB = 2**20


def test_each_way_of_ending_gets_its_outcome(quick):
    result = quick("""
        command: eval {line}
        matrix:
          line:
            - echo error, out of memory, Segmentation fault
            - echo MISMATCH
            - printf '\\033[31mMISMATCH\\033[0m\\r\\n'
            - echo bad size >&2; exit 3
            - kill -SEGV $$
            - no-such-program
            - "echo 'SKIPPED: no card'; exit 77"
            - sleep 30
            - python -c 'import time; x = b"x" * (300 << 20); time.sleep(30)'
        limits: {time: 3s, memory: 200MiB}
        patterns: {wrong: ^MISMATCH$}
    """)
    expected = ["pass", "wrong", "wrong", "error", "crash", "infrastructure", "skipped", "timeout", "oom"]
    assert result.column("outcome") == expected
    error = result.table("trials")[3]
    assert error["cause"] == "exit status 3: bad size"
    assert (result.folder / error["log"]).read_text().split("\n")[
        int(error["evidence_line"]) - 1
    ] == "bad size"
    assert result.returncode == 1
    assert "no-such-program" in result.output


def test_no_process_is_left_behind_and_strangers_are_spared(quick, tmp_path):
    with subprocess.Popen(["sleep", "60"]) as stranger:
        result = quick("""
            command: |
              env -i setsid -f /bin/sh -c 'trap "" TERM; echo $$ >> $0; exec /bin/sleep 60' $RAN
              trap '' TERM; echo $$ >> $RAN; sleep {nap}
            matrix: {nap: [0.3, 60]}
            limits: {time: 1s}
        """)
        assert stranger.poll() is None
        stranger.kill()
    assert result.column("outcome") == ["pass", "timeout"]
    pids = ran()
    assert len(pids) == 6  # the row that passed runs once more, as a control
    assert not any(map(is_running, pids))


def test_a_flood_is_capped_with_its_head_tail_and_matching_lines(quick):
    result = quick("""
        command: |
          echo first; yes filler | head -c 20M; printf '\\nMISMATCH\\nt=7\\n'; head -c 2M /dev/urandom
          head -c 9M /dev/zero; echo; echo last
        patterns: {wrong: ^MISMATCH}
        metrics: {t: '^t=(\\d+)$'}
    """)
    log = result.log(result.trial)
    assert (result.trial["outcome"], result.trial["t"]) == ("wrong", "7")
    assert log.startswith("first\n")
    assert log.endswith("last\n")
    assert len(log) < MIB


def test_only_the_trials_own_shared_memory_is_removed(quick, tmp_path):
    name = f"breakline-test-{os.getpid()}"
    older, ours = Path("/dev/shm", f"{name}-older"), Path("/dev/shm", f"{name}-ours")
    older.touch()
    try:
        result = quick(f"command: exec 3<{older} 4>{ours}; sleep 9\nlimits: {{time: 0.5s}}")
        assert (result.trial["outcome"], older.exists(), ours.exists()) == ("timeout", True, False)
    finally:
        older.unlink()


def test_a_short_peak_is_not_missed(quick):
    result = quick("""
        command: python -c 'import time; time.sleep({before}); b"x" * (150 << 20); time.sleep({after})'
        matrix: {"before, after": [[0, 0], [1, 0], [1, 1]]}
    """)
    assert all(150 * MIB < int(peak) < 190 * MIB for peak in result.column("peak_memory"))


def test_a_short_peak_below_the_size_of_the_supervisor_is_not_missed(quick):
    result = quick("""
        command: dd if=/dev/zero of=/dev/null bs={mib}M count=1
        matrix: {mib: [6, 12, 20]}
    """)
    beyond = [
        int(peak) / MIB - mib for peak, mib in zip(result.column("peak_memory"), (6, 12, 20), strict=True)
    ]
    assert all(0 <= each < 5 for each in beyond), beyond


def test_shared_pages_count_once_and_private_ones_each(quick, workflow):
    workflow.write(
        "forks.py",
        """
        import os, sys, time
        held = b"x" * (100 << 20) if sys.argv[1] == "shared" else None
        os.fork(), os.fork()
        held = held or b"x" * (100 << 20)
        time.sleep(2)
    """,
    )
    result = quick(
        "command: python forks.py {pages}\nmatrix: {pages: [shared, private]}\nlimits: {memory: 250MiB}"
    )
    assert result.column("outcome") == ["pass", "oom"]
    assert int(result.column("peak_memory")[0]) < 160 * MIB


def test_scratch_is_fresh_and_removed(quick):
    result = quick("""
        command: test -z "$(ls {scratch})" && touch {scratch}/left && echo at={scratch}
        repeats: 2
        metrics: {at: 'at=(.+)'}
    """)
    assert result.column("outcome") == ["pass", "pass"]
    assert not any(Path(folder).exists() for folder in result.column("at"))


def test_a_build_runs_once_for_each_variant(quick, tmp_path):
    study = """
        build: echo {flag} >> $RAN; test {flag} != bad && echo {flag} > {build}/made
        command: grep -x {flag} {build}/made
        matrix: {flag: [a, b, bad], n: [1, 2]}
        env: {OMP_NUM_THREADS: {n}}
    """
    result = quick(study)
    assert result.column("outcome") == ["pass"] * 4 + ["infrastructure"] * 2
    assert ran() == ["a", "b", "bad"]


def test_a_row_runs_in_the_software_it_names_or_is_skipped(quick, workflow, tmp_path, monkeypatch):
    need(Path("/etc/profile.d/modules.sh").exists(), "environment-modules")
    workflow.write("modules/lib/1.10", "#%Module\nsetenv LIB ten\n")
    workflow.write("prefix/bin/tool", "#!/bin/sh\necho got=prefix").chmod(0o755)
    monkeypatch.setenv("MODULEPATH", str(tmp_path / "modules"))
    result = quick("""
        command: echo got=$LIB
        matrix: {case: [module, no module, conda, no conda, no image, no gpu, no tool, no nodes]}
        quantities: {gpus_per_node: 64 if case == "no gpu" else 0}
        metrics: {got: 'got=(\\w+)'}
        when:
          - {if: case == "module", modules: lib/1.10}
          - {if: case == "no module", modules: lib/1.1}
          - {if: case == "conda", conda: ./prefix, command: tool}
          - {if: case == "no conda", conda: missing.yaml}
          - {if: case == "no image", container: missing.sif}
          - {if: case == "no tool", requires: {a unicorn: command -v unicorn}}
        exclude: [case == "no nodes"]
    """)
    trials = {trial["case"]: trial for trial in result.table("trials")}
    assert (trials.pop("module")["got"], trials.pop("conda")["got"]) == ("ten", "prefix")
    assert {trial["outcome"] for trial in trials.values()} == {"skipped"}
    assert trials["no tool"]["cause"] == "needs a unicorn"
    assert result.findings["stack"]["modules"] == ["lib/1.10"]
    assert result.returncode == 0


def test_a_row_runs_inside_its_container(quick, workflow, tmp_path, monkeypatch):
    need_conda()
    need(os.geteuid() == 0, "root, for a container without user namespaces")
    from breakline.trial.prepare.installing import conda_environment
    from harness import ENVIRONMENTS

    workflow.write("apptainer.yaml", "channels: [conda-forge, nodefaults]\ndependencies: [apptainer=1.4.5]\n")
    monkeypatch.setenv(
        "PATH", f"{os.environ['PATH']}:{conda_environment('apptainer.yaml', tmp_path, ENVIRONMENTS)}/bin"
    )
    image, bash = tmp_path / "image", shutil.which("bash")
    libraries = [
        word for word in subprocess.check_output(["ldd", bash], text=True).split() if word.startswith("/")
    ]
    for source, target in [(bash, "/bin/bash"), (bash, "/bin/sh"), *zip(libraries, libraries, strict=True)]:
        (image / target[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, image / target[1:])
    (image / "inside").touch()
    workflow.write("image/.singularity.d/env/90-environment.sh", "export OMP_NUM_THREADS=9 MODE=image")
    workflow.write("image/.singularity.d/env/99-base.sh", "")  # every image has it
    result = quick("""
        command: test -e /inside -a $OMP_NUM_THREADS,$MODE,${LD_LIBRARY_PATH%%:*} = 1,row,/mine && echo > {scratch}/file && test ! -e done && echo > done
        container: image
        matrix: {threads: 1}
        repeats: 2
        env: {APPTAINER_NO_PRIVS: 1, MODE: row, LD_LIBRARY_PATH: /mine}
    """)
    assert result.column("outcome") == ["pass"] * 2, result.log(result.table("trials")[-1])
    assert not (tmp_path / "done").exists() and len(list(result.folder.glob("files/*/done"))) == 2


def test_the_fingerprint_holds_the_stack_and_no_secret(quick, monkeypatch):
    for name in ("OMP_PLACES", "AWS_SECRET_ACCESS_KEY", "NCCL_AUTH_TOKEN", "MY_PASSWORD"):
        monkeypatch.setenv(name, "cores" if name == "OMP_PLACES" else "hunter2")
    result = quick("command: 'true'")
    (fingerprint,) = read_json(result.folder / "fingerprints.json").values()
    assert fingerprint["nodes"][0]["kernel"] == os.uname().release
    assert fingerprint["software"]["mpi"] == ""  # One is installed, but it was not loaded.
    assert fingerprint["software"]["packages"]["pytest"] == pytest.__version__
    assert fingerprint["software"]["environment"]["OMP_PLACES"] == "cores"
    assert not any("hunter2" in path.read_text() for path in result.folder.rglob("*") if path.is_file())


def test_gpu_memory_is_the_trials_own_and_unknown_utilisation_is_not_idle(monkeypatch):
    from types import SimpleNamespace as Fake

    import pynvml

    from breakline.trial.watch import gpu

    held = {
        "a": [Fake(pid=1, usedGpuMemory=5), Fake(pid=2, usedGpuMemory=7)],
        "b": [Fake(pid=9, usedGpuMemory=99)],
    }
    monkeypatch.setattr(gpu, "_cards", lambda: ["a", "b"])
    monkeypatch.setattr(pynvml, "nvmlDeviceGetComputeRunningProcesses", lambda card: held[card][:1])
    monkeypatch.setattr(pynvml, "nvmlDeviceGetMPSComputeRunningProcesses", lambda card: held[card][1:])
    monkeypatch.setattr(
        pynvml, "nvmlDeviceGetUtilizationRates", lambda card: Fake(gpu={"a": 3, "b": 100}[card])
    )
    assert gpu.sample({1, 2}) == (12, 3, {1: 5, 2: 7})
    assert gpu.sample({4}) == (None, 100, {})

    def unsupported(card):
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)

    monkeypatch.setattr(pynvml, "nvmlDeviceGetUtilizationRates", unsupported)
    assert gpu.sample({1}).utilisation is None


def test_mig_slices_count_and_a_forbidden_card_hides_no_other(monkeypatch):
    import pynvml

    from breakline.trial.watch import gpu

    def answering(answers):
        def ask(*arguments):
            if arguments not in answers:
                raise pynvml.NVMLError(pynvml.NVML_ERROR_NO_PERMISSION)
            return answers[arguments]

        return ask

    for name, answers in {
        "nvmlInit": {(): None},
        "nvmlDeviceGetCount": {(): 3},
        "nvmlDeviceGetHandleByIndex": {(1,): "whole", (2,): "sliced"},
        "nvmlDeviceGetMaxMigDeviceCount": {("sliced",): 7},
        "nvmlDeviceGetMigDeviceHandleByIndex": {("sliced", 0): "first", ("sliced", 3): "second"},
    }.items():
        monkeypatch.setattr(pynvml, name, answering(answers))
    assert gpu._cards.__wrapped__() == ["whole", "first", "second"]


def test_rows_that_ask_for_other_hardware_are_not_all_measured_here(quick):
    assert (
        quick("command: 'true'\nmatrix: {c: [a, b]}\nslurm: {constraint: '{c}'}").column("outcome")
        == ["skipped"] * 2
    )


def test_a_searched_range_may_have_an_environment_for_each_value(quick, workflow):
    for version in range(1, 7):
        workflow.write(f"env{version}/bin/tool", f"#!/bin/sh\ntest {version} -lt 4").chmod(0o755)
    assert quick("command: tool\nconda: env{v}\nsearch: {v: 1..6}").column("fails_at", "thresholds") == ["4"]


def test_a_variable_that_a_build_script_reads_gets_its_own_build(quick, workflow):
    workflow.write("build.sh", "sleep 300 & echo $BITS > $1/bits")
    result = quick(
        "build: sh build.sh {build}\ncommand: grep -x {bits} {build}/bits\nmatrix: {bits: [32, 64]}\nenv: {BITS: {bits}}"
    )
    assert result.column("outcome") == ["pass", "pass"]


def test_peaks_that_take_turns_are_not_added_up(quick, workflow):
    workflow.write(
        "turns.py",
        """
        from mpi4py import MPI
        for turn in range(4):
            if turn == MPI.COMM_WORLD.rank:
                b"x" * (turn + 100 << 20)
            MPI.COMM_WORLD.Barrier()
    """,
    )
    assert (
        quick("command: python turns.py\nmatrix: {ranks: 4}\nlimits: {memory: 330MiB}").trial["outcome"]
        == "pass"
    )


def test_a_new_pattern_reruns_a_trial_whose_log_was_cut(quick):
    study = "command: seq 200000; echo MISMATCH; seq 200000"
    assert quick(study).trial["outcome"] == "pass"
    assert quick(study + "\npatterns: {wrong: ^MISMATCH}").trial["outcome"] == "wrong"


def test_a_launcher_named_in_a_comment_launches_nothing(quick):
    result = quick(
        "command: |\n  # it's from mpirun -n 4\n  test $PMI_SIZE = 2  # or srun -n 2\nmatrix: {ranks: 2}"
    )
    assert result.trial["outcome"] == "pass"
