"""Loaded by every Python program in a trial, of any Python 3, through PYTHONPATH.

It lets the program print its stack on a signal, for nodes that forbid ptrace. It also tells of a rank that
ends in an exception, and then waits in MPI_Finalize as if it were deadlocked.
"""

import atexit
import os
import sys

if sys.version_info >= (3, 7):  # noqa: UP036
    import _signal
    import faulthandler

    faulthandler.register(_signal.SIGRTMIN + 7, file=2, all_threads=True)

# A study that follows the output needs each line at once. A pipe to another of its programs is left alone.
_log = os.environ.get("BREAKLINE_FOLLOWED_PIPE")
if _log and hasattr(sys.stdout, "reconfigure"):
    _is_rank = "PMI_RANK" in os.environ or "PMIX_RANK" in os.environ or "SLURM_STEP_ID" in os.environ
    if _is_rank or str(os.fstat(1).st_ino) == _log:
        sys.stdout.reconfigure(line_buffering=True)
        del os.environ["BREAKLINE_FOLLOWED_PIPE"]


def _note_uncaught_exception() -> None:
    mpi = sys.modules.get("mpi4py.MPI")
    if hasattr(sys, "last_value") and mpi and mpi.Is_initialized() and not mpi.Is_finalized():
        os.write(2, b"\x1ebreakline-exit %d - raised\n" % mpi.COMM_WORLD.rank)


atexit.register(_note_uncaught_exception)

if "BREAKLINE_EXAMINE" in os.environ and sys.version_info >= (3, 8):
    __import__("breakline_examine")

# Step aside for the sitecustomize module that this one hides, if there is one.
sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]  # noqa: PTH120
_this_module = sys.modules.pop(__name__)
try:
    __import__(__name__)
except ImportError:
    sys.modules[__name__] = _this_module
