"""Suspects with real processes: variables, packages, modules, GPUs and lists."""

import os
import subprocess
from pathlib import Path

import pytest

from breakline.errors import UserError
from breakline.study.listings import modules_in, packages_in, variables_in
from harness import follow_page, need

ENV_STUDY = "command: {}\nsuspects: {{env: {{good: good.env, bad: bad.env}}}}"


def dump(path, variables, *options):
    own = {"PATH": os.environ["PATH"], **variables}
    path.write_bytes(subprocess.check_output(["env", *options], env=own))


@pytest.mark.parametrize("options", [[], ["-0"]])
def test_a_dropped_variable_and_a_changed_one_fail_together(quick, tmp_path, monkeypatch, options):
    noise = {f"V{number}": str(number) for number in range(20)}
    dump(tmp_path / "good.env", {"POOL": "512M", "MODE": "a b\nc", "SSH_TTY": "1", **noise}, *options)
    dump(tmp_path / "bad.env", {"MODE": "it's $x", "SSH_TTY": "2", "SLURM_JOB_ID": "7", "NEW": ""}, *options)
    monkeypatch.setenv("POOL", "of the shell")
    monkeypatch.setenv("ONLY_HERE", "1")
    (tmp_path / "app.sh").write_text(
        '[ -z "$ONLY_HERE$SLURM_JOB_ID" ] || exit 9\n[ "$POOL" = 512M ] || [ "$MODE" != "it\'s \\$x" ]'
    )
    result = quick(ENV_STUDY.format("bash app.sh"))
    assert result.findings["culprits"] == [["MODE", "POOL"]], result.output
    assert "MODE=it's $x (good: a b c) and POOL unset (good: 512M) together" in result.findings["headline"]
    assert "V7" not in (result.folder / "summary.txt").read_text()


def test_a_secret_reaches_the_trial_and_no_file(quick, tmp_path):
    dump(tmp_path / "good.env", {"API_TOKEN": "good-s3cr3t-value", "HF_TOKEN": "same-s3cr3t-value", "A": "1"})
    dump(tmp_path / "bad.env", {"API_TOKEN": "evil-s3cr3t-value", "HF_TOKEN": "same-s3cr3t-value", "A": "2"})
    result = quick(ENV_STUDY.format('echo $API_TOKEN $HF_TOKEN; test "${API_TOKEN:0:4}" = good'))
    assert result.findings["culprits"] == [["API_TOKEN"]]
    assert not [
        path for path in result.folder.rglob("*") if path.is_file() and b"s3cr3t" in path.read_bytes()
    ]


def test_an_edited_dump_is_measured_anew_and_a_baseline_knows_its_culprits(quick, tmp_path):
    (tmp_path / "good.env").write_text("A=1\nB=1\n")
    study = ENV_STUDY.format('test "$A" != 3 -a "$B" != 3')
    for campaign, bad, verdict in (
        ("old", "A=3\nB=2", ""),
        ("c", "A=3\nB=2", "unchanged"),
        ("c", "A=3\nB=3", "regressed"),
        ("c", "A=2\nB=2", "fixed"),
    ):
        (tmp_path / "bad.env").write_text(bad)
        result = quick(study, campaign=campaign, baseline="old" if verdict else None)
        assert not verdict or result.column("verdict", "verdicts") == [verdict], result.output
        assert result.returncode == (verdict == "regressed")


def test_items_are_words_and_steer_the_build(quick, tmp_path):
    (tmp_path / "app.c").write_text("int main() {\n#if defined(A) && defined(C)\nreturn 1;\n#endif\n}")
    result = quick("""
        build: cc {flags} -o {build}/app app.c
        command: "{build}/app"
        suspects: {flags: [-O2, -DA, "-DB=a b", --no-such-flag, -DC, -g]}
    """)
    assert result.findings["culprits"] == [["-DA", "-DC"]], result.output
    assert "untested: --no-such-flag" in result.findings["headline"]


NEEDS_ITS_PATH = {
    "PYTHONPATH": ("echo > lib/own.py", "python -c 'import own'"),
    "PATH": ("cp /bin/true lib/own-tool", "own-tool"),
    "LD_LIBRARY_PATH": (
        "echo 'int f() {return 0;}' | cc -shared -xc - -o lib/libown.so"
        " && echo 'int f(); int main() {return f();}' | cc -xc - -Llib -lown -o app",
        "./app",
    ),
}


@pytest.mark.parametrize("name", NEEDS_ITS_PATH)
def test_a_path_that_lost_a_folder_is_named(quick, tmp_path, name):
    prepare, command = NEEDS_ITS_PATH[name]
    subprocess.run(f"mkdir lib && {prepare}", shell=True, cwd=tmp_path, check=True)
    usual = os.environ.get(name, "/usr/lib")
    (tmp_path / "good.env").write_text(f"A=1\n{name}={tmp_path}/lib:{usual}\n")
    (tmp_path / "bad.env").write_text(f"A=2\nB=3\n{name}={usual}\n")
    result = quick(f"command: {command}\nsuspects: {{env: {{good: good.env, bad: bad.env}}}}")
    assert result.findings["culprits"] == [[name]], result.output


def test_a_mix_that_lacks_a_library_is_gone_round_and_accuses_nothing(quick, tmp_path):
    (tmp_path / "app.py").write_text(
        "import os, sys\n"
        "if 'new-app' in sys.argv and 'new-library' not in sys.argv: import missing\n"
        "if 'bad' in sys.argv: os.abort()\n"
    )
    result = quick("command: python app.py {parts}\nsuspects: {parts: [new-app, a, bad, b, new-library]}")
    assert result.findings["culprits"] == [["bad"]], result.output


def test_only_the_chosen_gpus_are_visible(quick, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1,2,5")
    result = quick(
        "command: '[[ $CUDA_VISIBLE_DEVICES != *5* && {gpus} = $CUDA_VISIBLE_DEVICES ]]'\nsuspects: {gpus: all}"
    )
    assert result.findings["culprits"] == [["5"]] and "CUDA_VISIBLE_DEVICES=0,1,2" in result.output


def test_hosts_need_slurm(quick):
    with pytest.raises(UserError, match="hosts need Slurm"):
        quick("command: hostname\nsuspects: {hosts: 'n[1-4]'}")


def test_modules_are_mixed_and_one_that_does_not_load_is_gone_round(quick, tmp_path, monkeypatch):
    need(Path("/etc/profile.d/modules.sh").exists(), "environment-modules")
    for name, body in {
        **{
            f"{each}/{version}": f"setenv {each.upper()} {version}"
            for each in ("cc", "mpi", "io")
            for version in "12"
        },
        "mpi/2": "prereq cc/2\nsetenv MPI 2",
    }.items():
        (tmp_path / "mods" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "mods" / name).write_text(f"#%Module\n{body}\n")
    monkeypatch.setenv("MODULEPATH", str(tmp_path / "mods"))
    for side, version in (("good", 1), ("bad", 2)):
        listing = (
            f". /etc/profile.d/modules.sh; module load {{cc,mpi,io}}/{version}; module list >{side}.txt 2>&1"
        )
        subprocess.run(["bash", "-c", listing], cwd=tmp_path, check=True)
    result = quick("command: test $IO = 1\nsuspects: {modules: {good: good.txt, bad: bad.txt}}")
    assert result.findings["headline"] == "fails with an error with io/2 (good: io/1)", result.output


@pytest.mark.slow
def test_a_real_release_is_named_and_each_is_installed_once(quick, tmp_path):
    (tmp_path / "good.txt").write_text("six==1.16.0\nmsgpack==0.6.2\nidna==3.6\ntoml==0.10.2\nmdurl==0.1.2\n")
    (tmp_path / "bad.txt").write_text("six==1.17.0\nmsgpack==1.0.8\nidna==3.7\nmdurl==0.1.2\n")
    result = quick(
        """
        command: python -c 'import mdurl, msgpack; msgpack.unpackb(msgpack.packb([1]), encoding="utf8")'
        suspects: {pip: {good: good.txt, bad: bad.txt}}
        """,
        environments=str(tmp_path / "envs"),
    )
    assert result.findings["culprits"] == [["msgpack"]] and "(good: 0.6.2)" in result.output, result.output
    assert len(list((tmp_path / "envs").glob("release-*/lib/*/site-packages/mdurl"))) == 1


@pytest.mark.slow
def test_the_page_on_culprits_holds_and_its_script_sets_only_those(tmp_path):
    def shell(lines):
        run = subprocess.run(["bash", "-ec", lines], cwd=tmp_path, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout + run.stderr
        return run.stdout

    follow_page("docs/suspects.md", shell)
    (script,) = tmp_path.glob("results/default/*-env/bug-reports/*.sh")
    assert 'It differs in env="",' in script.with_suffix(".md").read_text()
    assert "PYTHONINTMAXSTRDIGITS" in script.read_text() and "OMP_PLACES" not in script.read_text()
    assert subprocess.run(["bash", script], cwd=tmp_path, capture_output=True).returncode == 1
    assert list(tmp_path.glob("results/default/*-env/figures/sets.pdf"))


def test_listings_are_read_as_tools_print_them():
    function = "BASH_FUNC_f%%=() {  a=1;\nb=2\n}"
    assert variables_in("A=1\n  \nB=> \n\t\n") == {"A": "1", "B": "> "}
    key = f"-----BEGIN KEY-----\n{'Q' * 64}\nMHcCAQEEIx==\n-----END KEY-----"
    for value in (key, f"{'Q' * 76}\nMHcCAQEEIxA="):
        assert variables_in(f"KEY={value}\nB=\n") == {"KEY": value, "B": ""}
    assert variables_in(f"A=x=y\n\n{function}\nB=\n") == {
        "A": "x=y",
        "BASH_FUNC_f%%": "() {  a=1;\nb=2\n}",
        "B": "",
    }
    table = "Package  Version\n-------- -------\nPy_YAML  6.0.1\n"
    assert packages_in(table) == packages_in("# mine\r\nPy_YAML==6.0.1\r\n") == {"py-yaml": "Py_YAML==6.0.1"}
    lmod = "\nCurrently Loaded Modules:\n  1) gcc/12.2 (H)   3) craype\n  2) cray/mpich/8.1 (m,D)\n\n  Where:\n   H:  Hidden\n"
    tcl = "Currently Loaded Modulefiles:\n 1) gcc/12.2(default) <aL>   2) cray/mpich/8.1   3) craype\n\nKey:\n(symbolic-version)"
    for text in (lmod, tcl, "gcc/12.2\ncray/mpich/8.1\ncraype\n"):
        assert list(modules_in(text).items()) == [
            ("gcc", "gcc/12.2"),
            ("cray/mpich", "cray/mpich/8.1"),
            ("craype", "craype"),
        ]


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (variables_in, 'declare -x A="1"', "env -0"),
        (variables_in, "A=1   \nB=two \nC=three\n", "end in spaces"),
        (packages_in, "-e git+https://example.org/x#egg=x", "exclude-editable"),
        (packages_in, "numpy @ file:///croot/numpy_1/work", "--format=freeze"),
        (modules_in, "", "stderr"),
        (modules_in, "bash: module: command not found", "names no module"),
    ],
)
def test_another_kind_of_listing_is_refused_with_the_cure(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)
