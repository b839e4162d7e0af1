"""Loaded by every Python program in a trial, of any Python 3, through PYTHONPATH.

It lets the program print its stack on a signal, for nodes that forbid ptrace, and makes it write
whole lines at once, so that a killed program loses none and ranks do not garble each other's.
It also tells which Python ran, whether it used MPI, what it imported and read, and of a child that
a signal killed.
"""

import atexit
import os
import sys

_MOST_OPENED = 20000
_opened = {""}

if sys.version_info >= (3, 7):  # noqa: UP036
    import _signal
    import faulthandler

    faulthandler.register(_signal.SIGRTMIN + 7, file=2, all_threads=True)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(line_buffering=True, write_through=False)


def _append(variable: str, text: str) -> None:
    """To the file that it names, if this node has that."""
    if os.access(os.environ.get(variable, ""), os.W_OK):
        with open(os.environ[variable], "ab") as file:  # noqa: PTH123
            file.write(os.fsencode(text))


def _note(kind: str, *entries: str) -> None:
    _append("BREAKLINE_NOTES", "".join(kind + " " + entry + "\n" for entry in entries))


class _MpiWatch:
    """Finds no module. A rank may crash before any sample has seen its MPI library."""

    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name == "mpi4py.MPI":
            _note("mpi4py", sys.executable or "")


_note("python", sys.executable or "")
_note("path", *filter(None, sys.path))
sys.meta_path.insert(0, _MpiWatch)


def _report_signal(status: int) -> int:
    """A driver may not look at how its child ended."""
    if os.WIFSIGNALED(status):
        _append("BREAKLINE_FAILURES", str(128 + os.WTERMSIG(status)) + "\x1f0 a child of Python\x1e")
    return status


def waitpid(pid: int, options: int) -> "tuple[int, int]":
    child, status = _waitpid(pid, options)
    return child, _report_signal(status)


def system(command: str) -> int:
    return _report_signal(_system(command))


_waitpid, _system = os.waitpid, os.system
vars(os).update(waitpid=waitpid, system=system)


def _report_uncaught_exception() -> None:
    """Such a rank goes on to wait in MPI_Finalize, which would look like a deadlock."""
    mpi = sys.modules.get("mpi4py.MPI")
    if hasattr(sys, "last_value") and mpi and mpi.Is_initialized() and not mpi.Is_finalized():
        os.write(2, b"\x1ebreakline-exit %d - raised\n" % mpi.COMM_WORLD.rank)


def _report_lost_reader() -> None:
    """Under `| head` Python fails with a status of its own, where other programs die of SIGPIPE."""
    import select

    output = select.poll()
    output.register(1, 0)
    is_other_error = not isinstance(getattr(sys, "last_value", BrokenPipeError()), BrokenPipeError)
    if any(events & select.POLLERR for _, events in output.poll(0)) and not is_other_error:
        _append("BREAKLINE_FAILURES", "cut off\x1e")


def _note_reading(event: str, arguments: "tuple[object, ...]") -> None:
    if event == "open" and len(_opened) < _MOST_OPENED:
        path, _, flags = arguments
        path = os.fspath(path) if isinstance(path, os.PathLike) else path
        if isinstance(path, str) and flags & os.O_ACCMODE == os.O_RDONLY and path not in _opened:  # type: ignore[operator]
            _opened.add(path)
            if not path.endswith((".py", ".pyc")):
                try:
                    _note("read", os.path.abspath(path))  # noqa: PTH100
                except (OSError, ValueError):  # the program's own call must go ahead
                    return


def _note_modules() -> None:
    # Not by attribute, which would wake a module that loads lazily.
    modules = [(name, module) for name, module in list(sys.modules.items()) if type(module) is type(sys)]
    files = ((name, vars(module).get("__file__")) for name, module in modules)
    _note("module", *(name + " " + os.path.abspath(path) for name, path in files if isinstance(path, str)))  # noqa: PTH100


atexit.register(_report_uncaught_exception)
atexit.register(_report_lost_reader)
atexit.register(_note_modules)
if hasattr(sys, "addaudithook"):
    sys.addaudithook(_note_reading)

if "BREAKLINE_EXAMINE" in os.environ and sys.version_info >= (3, 8):
    __import__("breakline_examine")

# Step aside for the sitecustomize module that this one hides, if there is one.
sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]  # noqa: PTH120
_this_module = sys.modules.pop(__name__)
try:
    __import__(__name__)
except ImportError:
    sys.modules[__name__] = _this_module
