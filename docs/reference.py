"""Writes docs/reference.md from the schema and the command: .venv/bin/python docs/reference.py"""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal, get_args, get_origin

from breakline.cli import COMMANDS, OF_A_COMMAND, OPTIONS
from breakline.study.axes import Budget
from breakline.study.config import Config
from breakline.study.fields import Model
from breakline.study.schema import Override, Patterns, Placement, Study
from breakline.study.versions import Commits, Releases
from breakline.units import format_bytes, format_seconds

PAGE = Path(__file__).with_name("reference.md")
NAMES_SUFFICE = (Patterns, Placement, Budget)
UNITS = {
    **dict.fromkeys(("time", "wait", "max_job_time"), format_seconds),
    **dict.fromkeys(("default_memory", "keep_files"), format_bytes),
}


def parts(annotation) -> Iterator:
    yield annotation
    for argument in get_args(annotation):
        yield from parts(argument)


def model_in(field) -> type[Model] | None:
    return next((part for part in parts(field.annotation) if isinstance(part, type(Model))), None)


def quoted(names) -> str:
    return ", ".join(f"`{name}`" for name in names)


def remark(name, field) -> str:
    """Return a key's choices and its default, in brackets."""
    words = []
    for part in parts(field.annotation):
        if get_origin(part) is Literal:
            words.append(quoted(get_args(part)))
    if field.default and isinstance(field.default, int | float | str):
        shown = UNITS[name](field.default) if name in UNITS else str(field.default).lower()
        words.append(f"default `{shown}`")
    return f" ({'; '.join(words)})" if words else ""


def keys(model, indent="", seen=()) -> Iterator[str]:
    """List a model's keys. One with no description, or the same as the last, joins the entry before it."""
    entries = []
    for name, field in model.model_fields.items():
        if entries and not model_in(field) and field.description in (None, entries[-1][1].description):
            entries[-1][0].append(name)
        else:
            entries.append(([name], field))
    seen = {Override, *seen}
    for names, field in entries:
        line = f"{indent}- {quoted(names)}{remark(names[0], field)}: {field.description or ''}".rstrip()
        inner = model_in(field)
        if inner in NAMES_SUFFICE:
            yield f"{line} Keys: {quoted(each.alias or key for key, each in inner.model_fields.items())}."
            continue
        yield line
        if inner and inner not in seen:
            seen.add(inner)
            yield from keys(inner, indent + "  ", seen)


def commands() -> Iterator[str]:
    """List the commands with their flags, and then what each flag means."""
    for name, command in COMMANDS.items():
        words = command.takes.replace(OF_A_COMMAND, "COMMAND...").split()
        flags = [word for word in words if word.startswith("--") and word != "--"]
        usage = " ".join([name, *(word for word in words if word not in flags)])
        yield f"- **`{usage}`**: {command.purpose}" + (f" It takes {quoted(flags)}." if flags else "")
    yield from ("", f"Each that has a `COMMAND` also takes {quoted(OF_A_COMMAND.split())}.")
    for title, options in OPTIONS.items():
        yield from ("", f"### {title}", "")
        yield from (f"- `{usage}`: {text}" for usage, text in options.items())


def page() -> str:
    lines = [
        "# Keys and options",
        "",
        "`docs/reference.py` generates this page. [Study files](study-files.md) explains the syntax.",
        "",
        "## Study keys",
        "",
        *keys(Study),
        "",
        "An axis of commits or releases has these keys:",
        "",
        *keys(Commits),
        *keys(Releases),
        "",
        "## Config keys",
        "",
        *keys(Config),
        "",
        "## Commands",
        "",
        *commands(),
    ]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
