"""Slurm's way of writing many hosts, such as n[01-04,9],gpu1."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain, groupby, islice

MOST_HOSTS = 20_000
_ENTRY = re.compile(r"(?:[\w.-]|\[[^\[\]]*\])+")
_NUMBERED = re.compile(r"(.*?)(\d+)")


def _numbers(ranges: str) -> Iterable[str]:
    for part in ranges.split(","):
        ends = re.fullmatch(r"\s*(\d+)(?:-(\d+))?\s*", part)
        if not ends or not (numbers := range(int(ends[1]), int(ends[2] or ends[1]) + 1)):
            raise ValueError(f"cannot read [{ranges}]; write a host list such as n[01-04,09]")
        yield from (str(each).zfill(len(ends[1])) for each in numbers)


def _hosts_of(entry: str) -> Iterable[str]:
    if not (parts := re.fullmatch(r"([^\[]*)\[([^\]]*)\](.*)", entry)):
        yield entry
        return
    for number in _numbers(parts[2]):
        yield from (parts[1] + number + rest for rest in _hosts_of(parts[3]))


def expand_hosts(text: str) -> list[str]:
    if _ENTRY.sub("", text).strip(", \n\t"):
        raise ValueError(f"cannot read '{text}'; write a host list such as n[01-04,09],gpu1")
    hosts = list(islice(chain.from_iterable(map(_hosts_of, _ENTRY.findall(text))), MOST_HOSTS + 1))
    if len(hosts) > MOST_HOSTS:
        raise ValueError(f"a host list may hold up to {MOST_HOSTS:,} hosts")
    return hosts


def host_order(host: str) -> tuple[str, int, str]:
    """Return a key that sorts n2 before n10."""
    numbered = _NUMBERED.fullmatch(host)
    return (numbered[1], len(numbered[2]), numbered[2]) if numbered else (host, 0, "")


def runs_in(numbers: Sequence[str]) -> list[str]:
    """Return such as 0-2 and 5 for these rising numbers."""
    runs = []
    for _, stretch in groupby(enumerate(numbers), lambda each: int(each[1]) - each[0]):
        first, *others = (number for _, number in stretch)
        runs.append(f"{first}-{others[-1]}" if others else first)
    return runs


def fold_hosts(hosts: Iterable[str]) -> str:
    entries = []
    for (stem, _), alike in groupby(sorted(map(host_order, set(hosts))), lambda each: each[:2]):
        numbers = [number for _, _, number in alike]
        entries.append(f"{stem}[{','.join(runs_in(numbers))}]" if len(numbers) > 1 else stem + numbers[0])
    return ",".join(entries)
