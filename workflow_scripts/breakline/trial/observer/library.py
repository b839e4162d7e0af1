"""Compiles the preloaded libraries, and tells the observer what to watch."""

import hashlib
import os
import platform
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from breakline.tools import ask

VARIABLE = "BREAKLINE_OBSERVER"
SEPARATOR = "\x1f"
_SOURCES = Path(__file__).parent
_OPTIONS = ("-shared", "-fPIC", "-O1", "-foptimize-sibling-calls", "-pthread")
_MOST_OWN, _MOST_GUARDED = 3, 4  # These counts stand in observer.c too.


def compiled(name: str, results: Path) -> Path | None:
    """Return the library of this source for this kind of machine, or None without a C compiler."""
    # The loader takes a space or a colon for the end of a name.
    folder = Path.home() / ".cache/breakline" if re.search("[ :]", str(results)) else results / ".observer"
    content = b"".join(path.read_bytes() for path in sorted(_SOURCES.glob("*.[ch]")))
    system = f"{platform.machine()} {os.confstr('CS_GNU_LIBC_VERSION')}".encode()
    library = folder / f"libbreakline-{name}-{hashlib.sha256(content + system).hexdigest()[:8]}.so"
    compiler = shutil.which("gcc") or shutil.which("cc")
    if compiler and not library.exists():
        folder.mkdir(parents=True, exist_ok=True)
        partial = library.with_suffix(f".{os.urandom(4).hex()}")
        if not ask(compiler, *_OPTIONS, "-o", str(partial), str(_SOURCES / f"{name}.c"), "-ldl").status:
            partial.replace(library)
    return library if library.exists() else None


def preloading(variables: Mapping[str, str], library: Path) -> dict[str, str]:
    """Add the library after those that a site preloads, such as Darshan."""
    return {**variables, "LD_PRELOAD": ":".join(filter(None, (variables.get("LD_PRELOAD"), str(library))))}


def observed(
    variables: Mapping[str, str],
    library: Path,
    places: Sequence[object],
    own: Sequence[object],
    guarded: Sequence[object],
) -> dict[str, str]:
    """Return the variables under which a program is observed.

    `places` are the notes, the owner, the originals, the mirror and the copy. A trial changes its `own`
    folders freely. In the `guarded` ones, not even an appended line may stay.
    """
    notes, owner, originals, mirror, copy = places
    home = os.path.realpath(variables["HOME"]) if variables.get("HOME") else ""
    fields = [library, notes, owner, originals, home, mirror, copy]
    fields += [*own, *[""] * (_MOST_OWN - len(own)), *guarded[:_MOST_GUARDED]]
    added = {VARIABLE: SEPARATOR.join(map(str, fields))}
    exported = variables.get("SLURM_EXPORT_ENV", "ALL")
    if "ALL" not in exported.upper().split(","):  # srun would drop them
        listed = [] if exported.upper() in ("NONE", "NIL") else [exported]
        added["SLURM_EXPORT_ENV"] = ",".join([*listed, "LD_PRELOAD", VARIABLE])
    return preloading(variables, library) | added
