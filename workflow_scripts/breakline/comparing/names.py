"""What the names of files and fields tell."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from pathlib import Path

from breakline.comparing.fields import Step

_DIGITS = re.compile(r"\d+")
# A number in a name is a step after the first of these, and never one after the second.
_BEFORE_A_STEP = re.compile(r"(?i)(step|iter[a-z]*|cycle|epoch)\W?_?$")
_BEFORE_A_PART = re.compile(r"(?i)(rank|proc|layer|part|block|level)s?\W?_?$")
_A_LOG = re.compile(r"(?i)(^|[\W_])log($|[\W_\d])|^slurm-|\.(err|[oe]\d+)$")
_WORD = r"(?i)(?<![a-z])({})(?![a-z])".format
# These tell of the run and not of its result: in any field, in a single number, and in whole numbers.
A_TIMING = re.compile(_WORD(r"cpu\w*|elapsed|wall\W?_?(time|clock)|sec(ond)?s|tim(ing|er|estamp)s?|runtime"))
A_COST = re.compile(
    _WORD(
        r"time|wall|[mu]s|sec|in (s|[kmg]i?b|\S+/s)\)|took|memory|performance|throughput|speed.?up"
        r"|(parallel|scaling).efficiency|load.imbalance|overhead|comm(unication)?|gpu.utili[sz]ation"
    )
)
OF_THE_LAYOUT = re.compile(_WORD("n?(rank|proc|thread|task)s?|process(es|ors?)|host(name)?s?|pid|job|date"))
A_RESULT = re.compile(_WORD(r"final|result|checksum|energy|loss|accuracy"))
# Such a count may be one rank's part of a size.
A_SHARE = re.compile(_WORD("local|chunk|subdomain|(each|per).(process|core|node|gpu|worker)"))


def is_a_log(name: str) -> bool:
    return bool(_A_LOG.search(Path(name).name))


def starred(name: str) -> dict[str, int]:
    """Return each number of a name, under the name that has a star in its place."""
    return {f"{name[: each.start()]}*{name[each.end() :]}": int(each[0]) for each in _DIGITS.finditer(name)}


def families_of(names: Collection[str]) -> dict[str, tuple[str, Step]]:
    """Names that differ only in one number belong together, and that number is the step."""
    numbers, found = defaultdict[str, set[int]](set), dict[str, tuple[str, Step]]()
    for family, number in (each for name in names for each in starred(name).items()):
        numbers[family].add(number)
    for name in names:
        found[name] = name, None
        for family, number in starred(name).items():
            before, own = family.rpartition("*")[0], numbers[family]
            if _BEFORE_A_STEP.search(before):
                found[name] = family, number
                break
            if len(own) > 1 and max(own) > 3 and not _BEFORE_A_PART.search(before):
                found[name] = family, number if max(own) - min(own) >= len(own) else float(number)
    return found


def families_by_rank(ones: set[str], others: set[str], ranks: list[int]) -> list[str]:
    """Return the families that have a file for each rank, if the runs have different counts of those."""
    counts = [Counter(family for name in side for family in starred(name)) for side in (ones, others)]
    return sorted(each for each in counts[0] if [side[each] for side in counts] == ranks != ranks[::-1])


def renamed(ones: set[str], others: set[str]) -> dict[str, str]:
    """Pair files whose names differ only by a job's id, a date or the count of ranks."""
    by_letters = defaultdict[str, tuple[list[str], list[str]]](lambda: ([], []))
    for side, names in enumerate((ones - others, others - ones)):
        for name in sorted(names):
            by_letters[_DIGITS.sub("*", name)][side].append(name)
    shared = {_DIGITS.sub("*", name) for name in ones & others}
    groups = (each for key, each in by_letters.items() if key not in shared and len(each[0]) == len(each[1]))
    return {one: other for group in groups for one, other in zip(*group, strict=True)}
