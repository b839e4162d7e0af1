"""Reads a log of any size in bounded memory, and keeps the parts that may tell of a failure."""

import gzip
import re
import zlib
from collections import deque
from collections.abc import Iterator
from io import BufferedIOBase
from pathlib import Path

from breakline.errors import UserError
from breakline.text import plain

_PIECE, _LONGEST_LINE = 2**20, 2000
_LAST_LINES, _LINES_AROUND, _MOST_PLACES, _MOST_SHAPES = 500, 30, 100, 50_000
_OF_NUMBERS = b"0123456789+-. "
_ALARM = re.compile(
    rb"error|exception|fatal|fail|abort|assert|fault|signal|kill|memory|traceback|cancel|forrtl|panic|cannot"
)
_NO_TEXT = re.compile(rb"[\x01-\x06\x0e-\x1a]")


def _pieces(path: Path) -> Iterator[bytes]:
    """Yield the file in pieces of whole lines. A node that dies may leave zeros in it."""
    with path.open("rb") as raw:
        file: BufferedIOBase = gzip.GzipFile(fileobj=raw) if raw.peek().startswith(b"\x1f\x8b") else raw
        piece = file.read(_PIECE)
        if len(_NO_TEXT.findall(piece[:4096])) > 40:
            raise UserError(f"{path} is not text, so it is no job's log")
        while piece:
            yield (piece + file.readline(_PIECE)).replace(b"\0", b"").removesuffix(b"\n")
            piece = file.read(_PIECE)


def _news(shapes: list[bytes], seen: set[bytes]) -> list[int]:
    """Return where each alarming shape first stands that is not yet `seen`, and add it to those."""
    new = {each for each in set(shapes) - seen if _ALARM.search(each.lower())}
    if len(seen) < _MOST_SHAPES:
        seen.update(each for each in new if len(each) < _LONGEST_LINE)
    first = {shape: at for at, shape in reversed(list(enumerate(shapes)))} if new else {}
    return sorted(first[each] for each in new)[:_MOST_PLACES]


def _telling_lines(path: Path) -> list[bytes]:
    """Return the end, and what surrounds the first of all alarming lines that differ only in numbers."""
    places, end = deque[dict[int, bytes]](maxlen=_MOST_PLACES), deque[tuple[int, bytes]](maxlen=_LAST_LINES)
    seen, before = set[bytes](), 0
    for piece in _pieces(path):
        shapes = piece.translate(None, _OF_NUMBERS).split(b"\n")
        if news := _news(shapes, seen):
            lines = piece.split(b"\n")
            for at in news:
                around = range(max(at - _LINES_AROUND, 0), min(at + _LINES_AROUND, len(lines)))
                places.append({before + each: lines[each][-_LONGEST_LINE:] for each in around})
        before += len(shapes)
        last = [line[-_LONGEST_LINE:] for line in piece.rsplit(b"\n", _LAST_LINES)[-_LAST_LINES:]]
        end.extend(enumerate(last, before - len(last)))
    kept = {number: line for place in places for number, line in place.items()} | dict(end)
    return [kept[number] for number in sorted(kept)]


def excerpt_of(path: Path) -> str:
    try:
        return plain(b"\n".join(_telling_lines(path)).decode(errors="replace") + "\n")
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"cannot read {path}: {error}") from error
