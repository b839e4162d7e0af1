"""Takes secrets, user names, paths and host names out of text that is meant for a public tracker."""

import getpass
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from breakline.engine.answers.answer import Answer
from breakline.study.suspects import HOSTS

# /home/ann, /Users/ann, /gpfs/home2/ann, NERSC's /global/homes/a/ann, and root's own.
_HOME = re.compile(
    r"(?<![\w.~$}/-])(?:(?:/[\w.+-]+)*?/(?:home\w*|[Uu]sers)(?:/[a-z](?=/\w))?/(\w[\w.@-]*)|/root(?![\w.-]))"
)
_REPROS = re.compile(r"(?:/[^\s/\"':]+)*/breakline/repros\b")
_ABOVE = r"""(?<![\w.])/(?:(?:[^\s/"':;|&<>()=,]| (?![ /-]))+/)*?"""
# By their shapes, since the campaign may have been moved.
_OF_A_TRIAL = {
    "REPRO_BUILD": re.compile(_ABOVE + r"builds/[\da-f]{20}"),
    "REPRO_CHECKOUT": re.compile(_ABOVE + r"checkouts/[\da-f]{10}-\w+"),
    "REPRO_SCRATCH": re.compile(_ABOVE + r"\.scratch/tmp\w{8}"),
}
# These name nobody, and are common words in logs and programs.
_GENERIC = {
    "root",
    "user",
    "admin",
    "nobody",
    "localhost",
    "test",
    "build",
    "runner",
    "ubuntu",
    "node",
    "host",
}


def _whole_words(names: Iterable[str], ending: str = "") -> re.Pattern[str]:
    """Match the names as whole words, but not in /proc/sys/vm, even on a host called vm."""
    listed = "|".join(map(re.escape, sorted(names, key=lambda name: (-len(name), name)))) or "(?!)"
    return re.compile(rf"(?<![A-Za-z0-9])(?<!/sys/)({listed}){ending}(?![A-Za-z0-9])")


class Anonymiser:
    """Users are known by their homes: this process's, the study's, and any in the texts `seen`."""

    def __init__(self, answer: Answer, seen: Iterable[str]) -> None:
        store, stack = answer.store, answer.provenance.stack
        nodes = (node.host for each in store.used_fingerprints() for node in each.nodes)
        hosts = sorted(
            {host.partition(".")[0] for host in (*answer.provenance.hosts, *nodes)} - _GENERIC - {""}
        )
        if HOSTS in answer.matrix.suspects:  # Its report is about them, and for the site itself.
            hosts = []
        self._aliases = {host: f"HOST{place}" for place, host in enumerate(hosts, start=1)}
        self._hosts = _whole_words(hosts, r"(?:(?:\.[a-z][a-z0-9-]*){2,})?")
        folder = str(answer.matrix.folder)
        seen = [*seen, *(value for part in stack if part.startswith("variable") for value in stack[part])]
        users = {match[1] for text in (folder, *seen) for match in _HOME.finditer(text) if match[1]}
        with suppress(KeyError, OSError):  # A container's user may have no name.
            users.add(getpass.getuser())
        self._users = _whole_words(users - _GENERIC - {""})
        self._mask, root = store.mask, str(store.folder.parents[1]) if store.folder else ""
        self._folder, self._home, self._results = (
            re.compile(rf"(?<![\w.-]){re.escape(path)}(?![\w.-])" if path.count("/") > 1 else "(?!)")
            for path in (folder, str(Path.home()), root)
        )

    def __call__(self, text: str) -> str:
        text = self._mask(text)
        for name, pattern in _OF_A_TRIAL.items():
            text = pattern.sub(f"${name}", text)
        text = self._folder.sub(".", self._results.sub("results", _REPROS.sub("repros", text)))
        text = _HOME.sub("$HOME", self._home.sub("$HOME", text))
        text = self._hosts.sub(lambda match: self._aliases[match[1]], text)
        return self._users.sub("USER", text)
