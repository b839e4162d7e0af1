"""What it costs to cut a deck, beside picire and Shrink Ray, which get a script that checks the message.

.venv/bin/python benchmarks/decks.py DECK 'lmp -in DECK' MESSAGE [--tools picire,shrinkray] [--cap 60]

The peers must be on the PATH. Each tool runs one trial at a time, in a copy of the deck's folder.
"""

import argparse
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

# Every tool's trials run this, so that all are timed alike.
TIMED = """#!/bin/bash
TIMEFORMAT='%U %S'
{{ time timeout 20 {command} >{output} 2>&1 </dev/null; }} 2>>{times}
status=$?
grep -qF -- {message} {output} && cp {deck} {last}
cat {output}
exit $status
"""
CHECK = """#!/bin/bash
[ "$1" -ef {deck} ] || cp "$1" {deck}
{timed} | grep -cF -- {message}
"""


def command_of(tool, deck, timed, check):
    breakline = Path(sys.executable).with_name("breakline")
    return {
        "breakline": [breakline, "shrink", "--cores", "1", "--file", deck, "--", timed],
        "picire": ["picire", "--input", deck, "--test", check, "--atom", "line", "--quiet"],
        "shrinkray": ["shrinkray", "--parallelism=1", "--ui=basic", "--no-llm", "--in-place", check, deck],
    }[tool]


def measure(tool, deck, command, message, cap):
    """Return the trials, their core-seconds, the lines left, and whether the cap ended it."""
    with tempfile.TemporaryDirectory() as name:
        work = shutil.copytree(deck.parent, Path(name, "work"))
        paths = {each: Path(name, each) for each in ("times", "output", "last", "timed", "check")}
        words = {"command": command, "message": shlex.quote(message), "deck": deck.name}
        for script, text in (("timed", TIMED), ("check", CHECK)):
            paths[script].write_text(text.format(**paths, **words))
            paths[script].chmod(0o755)
        limit = [] if tool == "breakline" else ["timeout", "--kill-after=5", str(cap)]
        line = [*limit, *command_of(tool, deck.name, paths["timed"], paths["check"])]
        status = subprocess.run(line, cwd=work, capture_output=True, check=False).returncode
        times = [
            sum(map(float, each.split()))
            for each in paths["times"].read_text().splitlines()
            if each[0].isdigit()
        ]
        result = next(work.glob(f"results/*/*/reduced/{deck.name}"), paths["last"])
        lines = [each for each in result.read_bytes().splitlines() if each.strip()]
        return len(times), sum(times), len(lines), status in (124, 137, -9)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("deck", type=Path)
    parser.add_argument("command")
    parser.add_argument("message")
    parser.add_argument("--tools", default="breakline,picire,shrinkray")
    parser.add_argument("--cap", type=int, default=60, help="seconds for each peer")
    given = parser.parse_args()
    for tool in given.tools.split(","):
        trials, seconds, lines, is_capped = measure(tool, given.deck, given.command, given.message, given.cap)
        ending = ", and was stopped" if is_capped else ""
        cost = f"{trials} trials and {seconds:.1f} core-seconds"
        print(f"{given.deck.name}: {tool} left {lines} lines after {cost}{ending}", flush=True)


if __name__ == "__main__":
    main()
