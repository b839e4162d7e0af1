"""Pairs the files of two runs and the fields in them, and measures each pair."""

import filecmp
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path

import numpy as np

from breakline.comparing import names
from breakline.comparing.arrays import fields_of_binary
from breakline.comparing.fields import Field, Step
from breakline.comparing.measuring import Gap, gaps_between
from breakline.comparing.rows import Rows, in_the_same_order
from breakline.comparing.texts import Text, read_large_table, read_text, verdicts_in
from breakline.model.divergence import Difference, Key, Likeness, Reason

LOG = "the log"
_LARGEST_TEXT, _LARGEST_TABLE = 2**23, 2**30
_LEAVE_IT_OPEN = (Reason.UNREADABLE, Reason.ONE_FOR_EACH_RANK, Reason.PRINTED_COUNT, Reason.PRINTED_RESULT)
_BEYOND_ROUND_OFF = 1e-4  # This share holds in single precision too.


@dataclass
class Output:
    """This is what one run left."""

    folder: Path
    log: str
    ranks: int = 1
    settings: Mapping[str, float] = field(default_factory=dict)  # These are its axes of numbers.

    def names(self, globs: Sequence[str]) -> set[str]:
        paths = (path.relative_to(self.folder) for path in self.folder.rglob("*") if path.is_file())
        return {str(path) for path in paths if not globs or any(_fits(path, each) for each in globs)}


def _fits(path: Path, glob: str) -> bool:
    return fnmatch(str(path), glob) or fnmatch(path.name, glob)


def _by_name(fields: Iterable[Field]) -> dict[tuple[str, Step, int], Field]:
    """Fields of one name and step are told apart by their order."""
    counts, found = Counter[tuple[str, Step]](), {}
    for each in fields:
        counts[each.name, each.step] += 1
        found[each.name, each.step, counts[each.name, each.step]] = each
    return found


def _shared_results(texts: list[Text], kinds: str) -> list[tuple[Field, Field]]:
    """Pair the numbers in the sentences of two texts, if they are of these kinds and equally many."""
    ones, others = (_by_name(each.results) for each in texts)
    pairs = [(one, others[key]) for key, one in ones.items() if key in others]
    pairs = [(one, other) for one, other in pairs if one.data.shape == other.data.shape]
    return [(one, other) for one, other in pairs if np.result_type(one.data, other.data).kind in kinds]


def _words(text: Text) -> set[str]:
    """Return the words of a text, less those with digits and those in lines that may name hosts."""
    lines = (each for each in text.lines if not names.OF_THE_LAYOUT.search(each.text))
    return {word for line in lines for word in line.words if word.isalpha()}


class Pairing:
    """It holds the gaps of each pair of fields, and what has no partner. Files stay open with the stack."""

    def __init__(self, sides: tuple[Output, Output], globs: Sequence[str], stack: ExitStack) -> None:
        self._sides, self._stack, self._ranks = sides, stack, [each.ranks for each in sides]
        theirs = sides[1].settings
        pairs = [(own, theirs[axis]) for axis, own in sides[0].settings.items() if axis in theirs]
        self._settings = [(one, other) for one, other in (self._ranks, *pairs) if one != other]
        self.gaps = dict[Key, list[Gap]]()
        self.unpaired, self.left_aside, self.same_files = list[Difference](), list[str](), 0
        self._rows = defaultdict[str, Rows](Rows)
        self._printed = list[tuple[str, list[Text]]]()
        self._add_files(*(each.names(globs) for each in sides))
        self._add_texts(LOG, None, [read_text(each.log, is_log=True) for each in sides], is_log=True)
        self._add_printed_results(is_chosen=bool(globs))

    def _note(self, reason: Reason, key: Key, step: Step = None, detail: str = "") -> None:
        verdict = Likeness.CANNOT_TELL if reason in _LEAVE_IT_OPEN else Likeness.DIFFERS
        self.unpaired.append(Difference(verdict, *key, step, reason, detail=detail))

    def _add_files(self, ones: set[str], others: set[str]) -> None:
        for family in names.families_by_rank(ones, others, self._ranks):
            ones, others = (
                {name for name in side if family not in names.starred(name)} for side in (ones, others)
            )
            if not names.is_a_log(family):
                self._note(Reason.ONE_FOR_EACH_RANK, (family, ""))
        partners = {name: name for name in ones & others} | names.renamed(ones, others)
        families = names.families_of(ones | others - set(partners.values()))
        for name, (family, step) in sorted(families.items(), key=lambda each: (each[1][0], each[1][1] or 0)):
            if name in partners:
                try:
                    self._add_file((name, partners[name]), family, step)
                except (OSError, ValueError, TypeError) as error:
                    if names.is_a_log(name):
                        self.left_aside.append(name)
                    else:
                        self._note(Reason.UNREADABLE, (name, ""), detail=str(error)[:200])
            elif not names.is_a_log(name):
                self._note(Reason.MISSING if name in ones else Reason.EXTRA, (family, ""), step, name)

    def _add_file(self, pair: tuple[str, str], family: str, step: Step) -> None:
        paths = [side.folder / name for side, name in zip(self._sides, pair, strict=True)]
        size, is_log = max(path.stat().st_size for path in paths), names.is_a_log(pair[0])
        starts = [np.fromfile(path, np.uint8, 4096).tobytes() for path in paths]
        is_text = b"\0" not in starts[0] and starts[0].decode(errors="replace").count("\ufffd") < 8
        if not is_text:
            sides = [list(fields_of_binary(*each, self._stack)) for each in zip(paths, starts, strict=True)]
            if all(sides):
                return self._add_fields(family, step, *sides)
        if (size > _LARGEST_TEXT or not is_text) and filecmp.cmp(paths[0], paths[1], shallow=False):
            self.same_files += 1
        elif not is_text:
            self._note(Reason.BYTES, (family, ""), step)
        elif size > _LARGEST_TEXT and (tables := _large_tables(paths, size)):
            self._add_fields(family, step, *tables)
        else:
            texts = [read_text(path.read_text("utf-8-sig", "replace"), is_log=is_log) for path in paths]
            self._add_texts(family, step, texts, is_log=is_log)
        return None

    def _add_texts(self, file: str, step: Step, texts: list[Text], *, is_log: bool) -> None:
        self._add_fields(file, step, *(each.fields for each in texts))
        if is_log or any(each.steps is not None for each in texts[0].fields):
            self._printed.append((file, texts))
            return
        self._add_results(file, step, texts, "fi")
        if _words(texts[0]) != _words(texts[1]):
            self._note(Reason.BYTES, (file, ""), step)
        elif _words(texts[0]) and not texts[0].fields + texts[0].results:
            self.same_files += 1

    def _add_printed_results(self, *, is_chosen: bool) -> None:
        """Beside steps, most other numbers of a log are statistics. Beside files, whole ones may be too."""
        for file, texts in self._printed:
            self._add_verdicts(file, texts)
        if any(texts[0].fields for _, texts in self._printed):
            if not is_chosen and not self._any_number_differs():
                for file, texts in self._printed:
                    self._add_named_results(file, texts)
            return
        has_files = bool(self.gaps or self.unpaired)
        for file, texts in self._printed:
            self._add_results(file, None, texts, "f" if has_files else "fi")
        # Where anything else differs, counts such as those of iterations may well differ too.
        is_decisive = not is_chosen and not self._any_number_differs()
        for file, texts in self._printed:
            if has_files:
                self._add_counts(file, texts, is_decisive=is_decisive)

    def _any_number_differs(self) -> bool:
        return any(gap.size for gaps in self.gaps.values() for gap in gaps)

    def _add_named_results(self, file: str, texts: list[Text]) -> None:
        """Identical steps do not vouch for what is computed after them, such as a final energy."""
        for one, other in _shared_results(texts, "fi"):
            if not names.A_RESULT.search(one.name):
                continue
            own, theirs = one.data[-1], other.data[-1]
            share = _BEYOND_ROUND_OFF if one.data.dtype.kind == "f" else 0
            is_same = np.isclose(
                own, theirs, share, 2 * max(one.last_digit, other.last_digit), equal_nan=True
            )
            if not is_same and not self._is_of_the_run([one, other]):
                self._note(Reason.PRINTED_RESULT, (file, one.name), detail=f"{own} and {theirs}")

    def _add_verdicts(self, file: str, texts: list[Text]) -> None:
        ones, others = map(verdicts_in, texts)
        for label in (each for each in ones if each in others):
            if ones[label].is_bad != others[label].is_bad:
                self._note(Reason.WORDS, (file, label), detail=f"{ones[label].word} and {others[label].word}")

    def _add_counts(self, file: str, texts: list[Text], *, is_decisive: bool) -> None:
        for one, other in _shared_results(texts, "i"):
            if np.array_equal(one.data, other.data):
                continue
            if is_decisive and not self._is_of_the_run([one, other]):
                at = np.argmax(one.data != other.data)
                self._note(
                    Reason.PRINTED_COUNT, (file, one.name), detail=f"{one.data[at]} and {other.data[at]}"
                )
            else:
                self.left_aside.append(one.name)

    def _add_results(self, file: str, step: Step, texts: list[Text], kinds: str) -> None:
        pairs = _shared_results(texts, kinds)
        self._add_fields(file, step, [one for one, _ in pairs], [other for _, other in pairs])

    def _follows_a_setting(self, name: str, one: float, other: float) -> bool:
        """Tell whether two numbers only repeat what sets the runs apart, or are one rank's share."""
        is_a_share = isinstance(one, int) and names.A_SHARE.search(name)
        return any(
            (one, other) == (own, theirs) or (is_a_share and abs(one * own - other * theirs) < own + theirs)
            for own, theirs in self._settings
        )

    def _is_of_the_run(self, pair: list[Field]) -> bool:
        name, data = pair[0].name, pair[0].data
        is_single, is_whole = math.prod(data.shape[pair[0].steps is not None :]) == 1, data.dtype.kind in "iu"
        if is_single and len(pair) == 2 and data.shape == pair[1].data.shape:
            ones, others = (np.unique(each.data[...]).tolist() for each in pair)
            if len(ones) == len(others) == 1 and self._follows_a_setting(name, ones[0], others[0]):
                return True
        patterns = (names.A_TIMING, True), (names.A_COST, is_single), (names.OF_THE_LAYOUT, is_whole)
        return any(applies and pattern.search(name) for pattern, applies in patterns)

    def _add_fields(self, file: str, step: Step, own: list[Field], theirs: list[Field]) -> None:
        ones, others = _by_name(own), _by_name(theirs)
        self._rows[file].match((one, others[key]) for key, one in ones.items() if key in others)
        families = names.families_of({each.name for each in own + theirs if not each.is_column})
        for key in ones | others:
            pair = [side[key] for side in (ones, others) if key in side]
            name, named_step = families.get(key[0], (key[0], None))
            pair[0].step = next((each for each in (key[1], named_step, step) if each is not None), None)
            if self._is_of_the_run(pair):
                self.left_aside.append(name)
            elif len(pair) == 2:
                self._add_pair((file, name), *pair)
            else:
                self._note(Reason.MISSING if key in ones else Reason.EXTRA, (file, name), pair[0].step)

    def _add_pair(self, key: Key, one: Field, other: Field) -> None:
        by_row = one.steps is not None
        shapes = " and ".join("x".join(map(str, each.data.shape)) or "1" for each in (one, other))
        if one.data.shape[by_row:] != other.data.shape[by_row:] or by_row != (other.steps is not None):
            self._note(Reason.SHAPE, key, one.step, shapes)
            return
        if one.steps is not None and other.steps is not None and len(one.steps) != len(other.steps):
            shorter, longer = sorted((one.steps, other.steps), key=len)
            self._note(Reason.LENGTH, key, longer[len(shorter)].item(), shapes)
        if gaps := gaps_between(*in_the_same_order(one, other)):
            self.gaps.setdefault(key, []).extend(gaps)


def _large_tables(paths: list[Path], size: int) -> list[list[Field]]:
    """Return nothing for a text that is no single table, but can still be read line by line."""
    if size > _LARGEST_TABLE:
        raise ValueError("a text of over 1 GiB is too large")
    try:
        return list(map(read_large_table, paths))
    except ValueError:
        if size > 8 * _LARGEST_TEXT:
            raise ValueError("a text of over 64 MiB is read only if it is one table") from None
        return []
