"""Compares what a trial inherits with what the same line inherits when it is typed."""

import json

# Nothing else may differ. docs/study-files.md has the same list.
OURS = {
    "BREAKLINE_TRIAL",
    "BREAKLINE_OBSERVER",
    "LD_PRELOAD",
    "PWD",
    "PYTHONPATH",
    "SHLVL",
    "_",
    "OLDPWD",
}
PROBE = r"""
    import json, os, resource, sys
    status = dict(line.split(":", 1) for line in open(f"/proc/{os.getppid()}/status"))
    entries = open("/proc/self/environ").read().split("\0")
    json.dump({
        "variables": dict(entry.split("=", 1) for entry in entries if entry),
        "limits": {name: resource.getrlimit(getattr(resource, name)) for name in dir(resource) if name.startswith("RLIMIT")},
        "priority": os.nice(0),
        "folder": os.path.basename(os.getcwd()),
        "signals": open(sys.argv[1] + ".signals").read(),
        **{name: status[name] for name in ("Umask", "Cpus_allowed_list")},
    }, open(sys.argv[1], "w"))
"""
LINE = "grep -E 'Sig(Blk|Ign)' /proc/self/status > NAME.signals; python probe.py NAME; true"
# Tests that run in the background or under nohup inherit ignored signals; a terminal's shell has none.
TERMINAL_SHELL = ("env", "--default-signal", "bash", "-c")
SETTING = (
    "export OMP_NUM_THREADS=8 MKL_NUM_THREADS=3 HYDRA_DEBUG=0 SRUN_DEBUG=1 TMP=/tmp/. ODD='a \"b\" $c'; "
    "unset LANG LC_ALL LC_CTYPE OPENBLAS_NUM_THREADS; greet() { echo hello; }; export -f greet; "
    "umask 027; ulimit -Sn 777; ulimit -Ss 16384; "
)


def differences(folder):
    hand, trial = (
        json.loads(path.read_text())
        for path in (folder / "hand", next(folder.glob("results/*/*/files/*/trial")))
    )
    typed, inherited = hand.pop("variables"), trial.pop("variables")
    assert typed["OMP_NUM_THREADS"] == "8" and hand["Umask"].strip() == "0027"
    assert trial == hand, (trial, hand)
    return {name for name in typed.keys() | inherited.keys() if typed.get(name) != inherited.get(name)} - OURS
