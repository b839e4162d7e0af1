"""Slurm's way of writing many hosts, such as n[01-04,9],gpu1."""

import re
from collections.abc import Iterable
from itertools import groupby

MOST_HOSTS = 20_000
_ENTRY = re.compile(r"(?:[\w.-]|\[[^\[\]]*\])+")
_NUMBERED = re.compile(r"(.*?)(\d+)")


def _numbers(ranges: str) -> Iterable[str]:
    for part in ranges.split(","):
        if not (ends := re.fullmatch(r"\s*(\d+)(?:-(\d+))?\s*", part)) or int(ends[1]) > int(
            ends[2] or ends[1]
        ):
            raise ValueError(f"cannot read [{ranges}]; write a host list such as n[01-04,09]")
        yield from (
            str(each).zfill(len(ends[1])) for each in range(int(ends[1]), int(ends[2] or ends[1]) + 1)
        )


def _hosts_of(entry: str) -> Iterable[str]:
    if not (parts := re.fullmatch(r"([^\[]*)\[([^\]]*)\](.*)", entry)):
        yield entry
        return
    for number in _numbers(parts[2]):
        yield from (parts[1] + number + rest for rest in _hosts_of(parts[3]))


def expand_hosts(text: str) -> list[str]:
    if _ENTRY.sub("", text).strip(", \n\t"):
        raise ValueError(f"cannot read '{text}'; write a host list such as n[01-04,09],gpu1")
    hosts = []
    for host in (host for entry in _ENTRY.findall(text) for host in _hosts_of(entry)):
        hosts.append(host)
        if len(hosts) > MOST_HOSTS:
            raise ValueError(f"a host list may hold up to {MOST_HOSTS:,} hosts")
    return hosts


def host_order(host: str) -> tuple[str, int, str]:
    """n2 comes before n10."""
    numbered = _NUMBERED.fullmatch(host)
    return (numbered[1], len(numbered[2]), numbered[2]) if numbered else (host, 0, "")


def fold_hosts(hosts: Iterable[str]) -> str:
    entries = []
    for (stem, width), alike in groupby(sorted(map(host_order, set(hosts))), lambda each: each[:2]):
        numbers = [number for _, _, number in alike]
        if not width or len(numbers) == 1:
            entries.append(stem + numbers[0])
            continue
        ranges = []
        for _, stretch in groupby(enumerate(numbers), lambda each: int(each[1]) - each[0]):
            first, *others = (number for _, number in stretch)
            ranges.append(f"{first}-{others[-1]}" if others else first)
        entries.append(f"{stem}[{','.join(ranges)}]")
    return ",".join(entries)
