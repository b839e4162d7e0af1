"""Reads a log of any size in bounded memory, and keeps the parts that may tell of a failure."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from breakline.trial.judge.complaints import is_routine
from breakline.trial.judge.printed import shape_of_line, without_labels

_READ_WHOLE, _PIECE = 2**17, 2**22
# Before its last piece, only the surroundings of these are read.
_SIGNS = (b"rror", b"ERROR", b"FATAL", b"Traceback (", b"MPI_Abort", b"fault", b"ssertion", b"forrtl:")
_BEFORE, _AFTER, _MOST_PLACES = 1024, 8192, 200
_MOST_ALIKE, _MOST_ROUTINE, _LONGEST_LINE = 8, 60, 2000


def _text(content: bytes) -> str:
    return content.decode(errors="replace")


def _telling_parts(path: Path) -> Iterator[str]:
    with path.open("rb") as file:
        last_piece, seen = max(path.stat().st_size - _PIECE, 0), set[int]()
        while (offset := file.tell()) < last_piece and len(seen) < _MOST_PLACES:
            piece, read_to = file.read(min(_PIECE, last_piece - offset)), 0
            for at in sorted(at for sign in _SIGNS if (at := piece.find(sign)) >= 0):
                line = piece[piece.rfind(b"\n", 0, at) + 1 : at + 200].partition(b"\n")[0]
                if at >= read_to and (shape := shape_of_line(_text(line))) not in seen:
                    seen.add(shape)
                    read_to = at + _AFTER
                    part = _text(os.pread(file.fileno(), _BEFORE + _AFTER, max(offset + at - _BEFORE, 0)))
                    yield part.partition("\n")[2].rpartition("\n")[0]
        file.seek(last_piece)
        end = _text(file.read(_PIECE))
        yield end.partition("\n")[2] if last_piece else end


def _thinned(lines: Iterator[str]) -> Iterator[str]:
    """Thousands of ranks say the same, and a long stretch of routine lines only shows that it went on."""
    counts, routine, stretch = Counter[int](), dict[int, bool](), list[str]()
    for line in lines:
        if (shape := shape_of_line(line)) not in routine:
            routine[shape] = is_routine(without_labels(line))
        counts[shape] += 1
        if routine[shape]:
            stretch.append(line)
            del stretch[_MOST_ROUTINE // 2 : -_MOST_ROUTINE // 2]
        elif counts[shape] <= _MOST_ALIKE:
            yield from (*stretch, line)
            stretch = []
    yield from stretch


def excerpt_of(path: Path) -> str:
    if path.stat().st_size <= _READ_WHOLE:
        return _text(path.read_bytes())
    lines = (line[:_LONGEST_LINE] for part in _telling_parts(path) for line in part.split("\n"))
    return "\n".join(_thinned(lines))
