"""Loaded by every Python program in a run under a tool. It writes to the folder $BREAKLINE_EXAMINE.

It notes the stack at a fatal signal, each warning of arithmetic, and an exception that ends the program.
"""

import atexit
import faulthandler
import json
import os
import sys
import time
import traceback
import tracemalloc
import warnings
from typing import Any

_RANK_VARIABLES = ("PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID")
_ARITHMETIC = ("overflow", "invalid value", "divide by zero")
_IN_NUMPY = "/numpy/"
_LEAST_LEAK = 100_000
_seen = {("", 0)}


def _path(kind: str) -> str:
    rank = next((os.environ[name] for name in _RANK_VARIABLES if name in os.environ), "")
    name = kind + "-" + os.uname().nodename + "-" + str(os.getpid()) + "." + rank
    return os.path.join(os.environ["BREAKLINE_EXAMINE"], name)  # noqa: PTH118


def _write(tool: str, gravity: str, message: str, places: "list[tuple[str, Any]]") -> None:
    """The innermost place comes first."""
    with open(_path("events"), "a") as file:  # noqa: PTH123
        file.write(json.dumps([time.time(), tool, gravity, message, places]) + "\n")


def _warn(warning: Any) -> None:
    message, places = str(warning.message), [(warning.filename, warning.lineno)]
    if not message.startswith(_ARITHMETIC):
        _show_warning(warning)
        return
    if _IN_NUMPY in warning.filename:
        # As for `a.sum()`. The caller's line is the one to name, and the next caller must be seen too.
        frames = list(traceback.walk_stack(sys._getframe(1)))
        callers = [(frame.f_code.co_filename, line) for frame, line in frames]
        places = [each for each in callers if _IN_NUMPY not in each[0] and each[0][0] != "<"][:1] or places
        frames[0][0].f_globals.get("__warningregistry__", {}).clear()
    if places[0] not in _seen:
        _seen.add(places[0])
        _write("NumPy", "notice", message, places)
        _show_warning(warning)


def _note_the_end() -> None:
    if error := getattr(sys, "last_value", None):
        frames = traceback.extract_tb(error.__traceback__)
        words = traceback.format_exception_only(type(error), error)[0].strip()
        _write("Python", "end", words, [(frame.filename, frame.lineno) for frame in reversed(frames)])
    sites = tracemalloc.take_snapshot().statistics("lineno") if tracemalloc.is_tracing() else []
    if sites and sites[0].size >= _LEAST_LEAK:
        site = sites[0]
        words = str(site.size) + " bytes in " + str(site.count) + " blocks are still held at the end"
        _write("tracemalloc", "end", words, [(frame.filename, frame.lineno) for frame in site.traceback])


_stack_file = open(_path("python"), "w")  # noqa: PTH123, SIM115
faulthandler.enable(_stack_file, all_threads=False)
_show_warning = vars(warnings)["_showwarnmsg"]
vars(warnings).update(_showwarnmsg=_warn)
atexit.register(_note_the_end)
