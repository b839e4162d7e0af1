"""Makes a program's output fit to search and to show."""

import re
from collections.abc import Mapping, Sequence

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")
_COMMIT = re.compile(r"[\da-f]{40}|[\da-f]{64}")
_COMMENT_LINE = re.compile(
    r"^[ \t]*(?:(?:#(?![!\w]| *(?:define|undef|include|if|el|endif|pragma))|//).*)?\n", re.M
)
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")
_VALUE_NAME = r":[A-Za-z_][\w.%/-]*(?:\(\d+\))?(?:@\d+)?(?:#\d+)?"
FILE_VALUE = re.compile(rf"[^:=,`*<>(){{}}]+{_VALUE_NAME}")  # It is the name of an axis such as in.deck:R.


def plain(text: str) -> str:
    """Remove colours and carriage returns, which would hide a line from `^` and `$`."""
    if "\x1b" in text:
        text = _ESCAPE.sub("", text)
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def one_line(text: str) -> str:
    """Make it safe for a terminal, a table cell and XML."""
    return text if text.isprintable() else _CONTROL.sub(" ", plain(text))


def as_float(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def as_number(text: str) -> int | float | None:
    """A whole number stays exact, also above 2^53."""
    return int(text) if re.fullmatch(r"\s*[+-]?\d{1,400}\s*", text) else as_float(text)


def as_text(value: object) -> str:
    """Return a value as a table spells it."""
    return "" if value is None else f"{value:.10g}" if isinstance(value, float) else one_line(str(value))


def last_line(text: str) -> str:
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    complaints = [line for line in lines if "error" in line.lower()]
    return (complaints or lines[-1:] or [""])[0][:300]


def short_hash(value: object) -> str:
    """Return a commit as people quote it, and any other value as it is."""
    return value[:10] if isinstance(value, str) and _COMMIT.fullmatch(value) else str(value)


def clipped(text: str, longest: int) -> str:
    line = one_line(text)
    if len(line) <= longest:
        return line
    words = line[: longest - 2].rpartition(" ")[0]
    return f"{(words if len(words) > longest // 2 else line[: longest - 3]).rstrip()}..."


def clipped_command(line: str, longest: int) -> str:
    """Give up the folders of its paths first, since the names of programs and files say more."""
    return clipped(re.sub(r"(?<!\S)/\S+/", ".../", line) if len(line) > longest else line, longest)


def without_comments(source: str) -> str:
    """Remove empty lines and those that are only a comment. In C, and for sbatch, `#word` is none."""
    return _COMMENT_LINE.sub("", f"{source}\n")


def assignment(name: str, value: str) -> str:
    """An empty value would read as a sentence cut short."""
    return f"{name}={value}" if value else f'{name}=""'


def describe_row(values: Mapping[str, object]) -> str:
    return ", ".join(assignment(name, short_hash(value)) for name, value in values.items()) or "the command"


def first_few(names: Sequence[str], most: int = 3) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def in_formula(name: str) -> str:
    """Return the name of an axis as it must be written beside an operator."""
    return f"`{name}`" if ":" in name and "`" not in name and FILE_VALUE.fullmatch(name) else name
