"""Watching changes nothing: under the defaults, a program ends and prints as it does by hand."""

import json
import shutil
import subprocess

import pytest

from harness import Workflow

C = "#define _GNU_SOURCE\n" + "".join(
    f"#include <{name}.h>\n"
    for name in (
        "dlfcn",
        "errno",
        "fcntl",
        "pthread",
        "signal",
        "spawn",
        "stdio",
        "stdlib",
        "sys/wait",
        "unistd",
    )
)
COMPILED = {
    "first_descriptor": 'printf("%d\\n", open("data", O_RDONLY));',
    "all_descriptors": 'int n = 0; while (open("data", O_RDONLY) >= 0) n++; printf("%d %d\\n", n, errno);',
    "errno_kept": 'errno = 0; fopen("data", "r"); int a = errno; open("no/such", O_CREAT | O_WRONLY, 0600); printf("%d %d\\n", a, errno);',
    "null_path": 'char *volatile path = NULL; int got = access(path, 0); printf("%d %d\\n", got, errno);',
    "system_status": 'printf("%d %d\\n", system("exit 0"), pclose(popen("true", "r")));',
    "vfork_exec": 'if (!vfork()) execlp("echo", "echo", "child", NULL); int status; wait(&status); printf("%d\\n", status);',
    "spawn": 'pid_t p; char *w[] = {"echo", "spawned", NULL}; posix_spawnp(&p, "echo", NULL, NULL, w, NULL); siginfo_t i; waitid(P_PID, p, &i, WEXITED); printf("%d\\n", i.si_status);',
    "small_stack": 'void *run(void *x) { return fopen("made", "w"); } pthread_attr_t a; pthread_t t; pthread_attr_init(&a); pthread_attr_setstacksize(&a, 65536); void *f; pthread_create(&t, &a, run, NULL); pthread_join(t, &f); return !f;',
    "handler": 'void on(int n) { puts(open("data", O_RDONLY) > 0 ? "opened" : "not"); } signal(SIGUSR1, on); raise(SIGUSR1);',
    "own_runpath": 'puts(dlopen("libouter.so", RTLD_NOW) ? "loaded" : dlerror());',
    "aborts": 'puts("unflushed"); abort();',
    "temporary": 'char n[] = "/tmp/by-hand-XXXXXX"; int f = mkstemp(n); printf("%d %d\\n", f, unlink(n));',
}
PYTHON = [
    "import sys; print('out'); print('err', file=sys.stderr); print('out')",
    "import sys; print(sys.stdout.line_buffering, sys.stdout.write_through, len(sys.meta_path), sys.flags)",
    "import multiprocessing, os; print(multiprocessing.Pool(1).map(os.system, ['true']), os.system, os.waitpid)",
    "import subprocess, sys; child = subprocess.Popen([sys.executable, '-uc', 'print(end=\">\"); input()'], stdin=-1, stdout=-1); print(child.stdout.read(1), child.communicate(b'x'))",
    "import subprocess, sys, select; child = subprocess.Popen([sys.executable, '-c', 'print(1); input()'], stdin=-1, stdout=-1); print(select.select([child.stdout], [], [], 0.5)[0], child.communicate(b'x'))",
    "import os; print(sorted(os.listdir('/proc/self/fd')), sorted(os.listdir()), sorted(os.listdir('..')))",
    "import sys; print([each for each in sys.path if 'breakline/' in each], sys.argv)",
    "import shutil, tempfile, os; d = tempfile.mkdtemp(); shutil.copytree('lib', d + '/x'); os.rename(d + '/x', d + '/y'); print(sorted(os.listdir(d + '/y'))); shutil.rmtree(d)",
    "import sqlite3; c = sqlite3.connect('../db'); c.execute('create table t(x)'); c.commit(); print(c.execute('select * from t').fetchall()); import os; os.remove('../db')",
    "import numpy, h5py; f = h5py.File('x.h5', 'w'); f['a'] = numpy.arange(4); print(f['a'][:].sum())",
    "import ctypes; print(ctypes.CDLL('libm.so.6').ilogb(ctypes.c_double(8)))",
    "import os; print('lost'); os._exit(7)",
    "import asyncio; print(asyncio.run(asyncio.wait_for(asyncio.sleep(0, 5), 9)))",
    "raise ValueError('no')",
]
SHELL = [
    "trap -p DEBUG RETURN EXIT; shopt -po functrace; echo $-; declare -F",
    "true | false; echo ${PIPESTATUS[*]}; set -x; x=1; echo $_",
    "trap 'echo step' DEBUG; true; trap 'echo bye' EXIT",
    "set -e; false; echo not reached",
    "yes | head -n 2; seq 100000 | sort -rn | head -n 1",
    "ls -l data run.sh lib | cut -c1-10; stat -c '%Y %s %a' data; cat ../beside; basename $PWD",
    "find . -type f | sort; tar cf - lib data | tar tf - | sort",
    "ulimit -f 1; head -c 100 /dev/zero > small; ls small",
    "ulimit -n 6; cat data; ulimit -v 50000; cat data",
    "umask 077; touch ../new; mkdir ../dir; stat -c %a ../new ../dir; ls ..; rm -r ../new ../dir; ls ..",
    "set -C; echo x > data; echo x > ../beside; echo $?",
    "mkfifo pipe; cat pipe & echo through > pipe; wait; cat <(echo substituted); cat <<< here",
    "printf 'x: data ; @cp data x; echo made\\n' > Makefile; make; make",
    "git init -q repo && cd repo && git status --short --branch | cut -c1-5",
    "perl -e 'print `echo perl`; exit 4'",
    'awk \'BEGIN { system("echo awk"); while ((getline line < "data") > 0) print line }\'',
    "sh -c 'exec 3< data; cat <&3'; /usr/bin/python3 -c 'import multiprocessing as m, os; print(m.Pool(1).map(os.system, [\"true\"]))'",
    "mpiexec -n 2 sh -c 'test $PMI_RANK = 1 || echo rank; sleep 0.3'",
    "./with_asan; ./static",
    "gfortran write.f90 -o write && ./write && cat fort.17",
    "ulimit -n 50; ./all_descriptors",
]
LINES = [
    *(f"./{name}" for name in COMPILED if name != "all_descriptors"),
    *(f"python {number}.py" for number in range(len(PYTHON))),
    *(f"bash {number}.sh" for number in range(len(SHELL))),
]


@pytest.mark.slow
def test_programs_end_and_print_as_by_hand(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    workflow = Workflow(tmp_path / "top" / "study")
    for name, body in COMPILED.items():
        workflow.write(f"{name}.c", f"{C}int main(void) {{ {body} return 0; }}")
    for ending, texts in (("py", PYTHON), ("sh", SHELL)):
        for number, text in enumerate(texts):
            workflow.write(f"{number}.{ending}", text)
    for name, text in {
        "data": "3\n",
        "../beside": "4\n",
        "run.sh": "",
        "write.f90": "write(17, *) 5; end",
        "lib/inner/inner.c": "",
    }.items():
        workflow.write(name, text)
    workflow.write(
        "lib/outer.c",
        f'{C}__attribute__((constructor)) void start(void) {{ puts(dlopen("libinner.so", RTLD_NOW) ? "inner" : dlerror()); }}',
    )
    builds = [f"cc -w {name}.c -o {name} -Wl,-rpath,'$ORIGIN/lib' -z execstack" for name in COMPILED]
    builds += [
        "cc -shared lib/inner/inner.c -o lib/inner/libinner.so",
        "cc -shared -fPIC lib/outer.c -o lib/libouter.so -Wl,-rpath,'$ORIGIN/inner'",
    ]
    builds += [
        "cc -fsanitize=address first_descriptor.c -o with_asan",
        "cc -static first_descriptor.c -o static",
    ]
    subprocess.run(" && ".join(builds), shell=True, cwd=workflow.folder, check=True)
    workflow.write(
        "../../study.yaml",
        json.dumps({"command": "eval {line}", "matrix": {"line": LINES}, "effort": "quick"}),
    )
    shutil.copytree(tmp_path / "top", tmp_path / "clean")
    workflow.folder, folder = tmp_path, workflow.folder
    result = workflow.quick(tmp_path / "study.yaml", study_folder=str(folder))

    assert len(LINES) >= 40
    for line, trial in zip(LINES, result.table("trials"), strict=True):
        hand = subprocess.run(
            ["bash", "-c", f"eval '{line}'"],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        printed = (
            [] if line == "./aborts" else [result.log(trial).rstrip("\n"), hand.stdout.rstrip("\n")]
        )  # Bash names its id.
        assert (int(trial["exit_status"]), printed[:1]) == (hand.returncode, printed[1:]), line
        assert (trial["outcome"] == "pass") == (hand.returncode == 0), (line, trial["cause"])
        shutil.rmtree(tmp_path / "top")
        shutil.copytree(tmp_path / "clean", tmp_path / "top")


@pytest.mark.parametrize(
    ("listed", "texts"),
    [("8M, 512M", "8M 512M"), ("4k, 01:30:00", "4k 01:30:00"), ("8MiB, 2**10", "8388608 1024")],
)
def test_a_value_whose_unit_a_program_may_read_its_own_way_arrives_as_typed(quick, listed, texts):
    study = f"command: echo got={{size}} $SIZE\nenv: {{SIZE: 'env={{size}}'}}\nmatrix: {{size: [{listed}]}}\nquantities: {{twice: 2 * size}}"
    result = quick(study + "\nmetrics: {got: 'got=(\\S+)', variable: 'env=(\\S+)'}")
    assert result.column("got") == result.column("variable") == texts.split()
    assert [2 * int(size) for size in result.column("size")] == list(map(int, result.column("twice")))
