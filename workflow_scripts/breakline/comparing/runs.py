"""Pairs the files and fields of two runs, and says where they first differ."""

import filecmp
import math
import re
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from pathlib import Path

import numpy as np

from breakline.comparing.arrays import fields_of_binary
from breakline.comparing.fields import Field
from breakline.comparing.measuring import Gap, gaps_between, in_the_same_order, lie_on_edges, places_of
from breakline.comparing.onset import beyond_tolerance, onset
from breakline.comparing.texts import fields_of_text
from breakline.model.divergence import Difference, Divergence, Likeness, Reason

LOG = "the log"
Key = tuple[str, str]  # It has the file and the field, with a star in place of any step.
_OF_THE_RUN = re.compile(
    r"(?i)(?<![a-z])(n?ranks?|n?procs?|processes|processors?|tasks|n?threads?|nodes|hosts?|pid|date|cpu\w*|wall\w*|elapsed"
    r"|sec(ond)?s?|ms|perf\w*|speed\w*|throughput|memory|mbytes|timing|timers?|timestamp|runtime|took|created)(?![a-z])"
)
_MAY_BE_A_TIMING = re.compile(r"(?i)time|rate|/s|flop|^t$|dur")
_IS_A_LOG = re.compile(r"(?i)(^|[\W_])log($|[\W_\d])|^slurm-|\.(err|[oe]\d+)$")
_IS_A_RESTART = re.compile(r"(?i)restart|checkpoint|ckpt|\.(cpt|rst|chk|pyc|o|mod)\b")
_TOLERANCE = re.compile(r"(?i)(?:\b[ar]?tol\w*|resid\w*|converged)\D{0,20}?(\d\.?\d*e-\d+)")
_LARGEST_TEXT, _MOST_POINTS = 2**26, 200
_ELSEWHERE = 30  # Round-off may show so much larger in one field than in another, beyond a leap.
_FULLY_GROWN = 1e-5


@dataclass
class Output:
    """What one run left."""

    folder: Path
    log: str
    ranks: int = 1

    def names(self, globs: Sequence[str]) -> set[str]:
        names = (str(path.relative_to(self.folder)) for path in self.folder.rglob("*") if path.is_file())
        return {
            name
            for name in names
            if not globs or any(fnmatch(name, each) or fnmatch(Path(name).name, each) for each in globs)
        }


def _family(name: str, names: Collection[str]) -> tuple[str, float | None]:
    """Names that differ only in one number belong together, and that number is the step."""
    for number in reversed(list(re.finditer(r"\d+", name))):
        before, after = name[: number.start()], name[number.end() :]
        pattern = re.compile(rf"{re.escape(before)}\d+{re.escape(after)}")
        if re.search(r"(?i)(step|iter\w*|cycle)\W?_?$", before) or any(
            pattern.fullmatch(each) for each in names if each != name
        ):
            return f"{before}*{after}", float(number[0])
    return name, None


@dataclass
class Comparison:
    reference: Output
    other: Output
    globs: Sequence[str] = ()
    tolerances: Mapping[str, float] = field(default_factory=dict)
    noisy: Collection[Key] = ()  # These differ between two runs of the reference.

    def __post_init__(self) -> None:
        self._gaps, self._results = (
            defaultdict[Key, list[Gap]](list),
            list[tuple[str, list[Field], list[Field]]](),
        )
        self._found, self._left_aside, self._same_files = list[Difference](), list[str](), 0

    def _note(
        self, verdict: Likeness, reason: Reason, key: Key, step: float | None = None, detail: str = ""
    ) -> None:
        if key not in self.noisy:
            self._found.append(Difference(verdict, *key, _plain(step), reason, detail=detail))

    def _add_pair(self, key: Key, one: Field, other: Field) -> None:
        by_row = one.steps is not None and other.steps is not None
        shapes = " and ".join("x".join(map(str, each.data.shape)) or "1" for each in (one, other))
        if one.data.shape[by_row:] != other.data.shape[by_row:] or by_row != (one.steps is not None):
            self._note(Likeness.DIFFERS, Reason.SHAPE, key, one.step, shapes)
            return
        if one.data.shape != other.data.shape and not one.may_end_sooner:
            shorter, longer = sorted((each.steps for each in (one, other) if each.steps is not None), key=len)
            self._note(Likeness.DIFFERS, Reason.SHAPE, key, longer[len(shorter)], shapes)
        self._gaps[key] += gaps_between(*in_the_same_order(one, other))

    def _add_fields(self, file: str, step: float | None, ones: list[Field], others: list[Field]) -> None:
        names, theirs = {each.name for each in ones}, {(each.name, each.step): each for each in others}
        for one, other in _with_rows_matched([(one, theirs.pop((one.name, one.step), None)) for one in ones]):
            name, own_step = (
                _family(one.name, names) if "/" in one.name or one.data.shape else (one.name, None)
            )
            is_a_column = name.startswith("column ") or one.last_digit or one.steps is not None
            name, own_step = (one.name, None) if is_a_column else (name, own_step)
            one.step = next((each for each in (one.step, own_step, step) if each is not None), None)
            if _OF_THE_RUN.search(one.name) or _holds_only(
                one, other, self.reference.ranks, self.other.ranks
            ):
                continue
            if (file, name) in self.noisy:
                self._left_aside.append(f"{name or file}")
                if not _MAY_BE_A_TIMING.search(name) and math.prod(one.data.shape) > 1:
                    self._found.append(
                        Difference(Likeness.CANNOT_TELL, file, name, reason=Reason.VARIES_BY_ITSELF)
                    )
            elif other:
                self._add_pair((file, name), one, other)
            else:
                self._note(Likeness.DIFFERS, Reason.MISSING, (file, name), one.step)
        for each in (
            each for each in theirs.values() if not _OF_THE_RUN.search(each.name) and each.steps is None
        ):
            self._note(Likeness.DIFFERS, Reason.EXTRA, (file, each.name), each.step)

    def _add_texts(self, file: str, step: float | None, texts: Sequence[str], *, is_log: bool) -> None:
        (ones, own_results), (others, their_results) = (fields_of_text(text, is_log=is_log) for text in texts)
        self._add_fields(file, step, ones, others)
        self._results.append((file, own_results, their_results))

    def _add_file(self, name: str, family: str, step: float | None, stack: ExitStack) -> None:
        paths = [side.folder / name for side in (self.reference, self.other)]
        with paths[0].open("rb") as file:
            is_text = (
                b"\0" not in (start := file.read(4096)) and start.decode(errors="replace").count("\ufffd") < 8
            )
        if is_text and paths[0].stat().st_size <= _LARGEST_TEXT:
            texts = [path.read_text(encoding="utf-8-sig", errors="replace") for path in paths]
            self._add_texts(family, step, texts, is_log=bool(_IS_A_LOG.search(Path(name).name)))
            return
        readers = [None if is_text else fields_of_binary(path, stack) for path in paths]
        if readers[0] is not None and readers[1] is not None:
            self._add_fields(family, step, list(readers[0]), list(readers[1]))
        elif filecmp.cmp(paths[0], paths[1], shallow=False):
            self._same_files += 1
        elif (family, "") in self.noisy or (_IS_A_RESTART.search(name) and not self.globs):
            self._left_aside.append(family)
        else:
            self._note(Likeness.DIFFERS, Reason.BYTES, (family, ""), step)

    def _add_files(self, stack: ExitStack) -> None:
        ones, others = (side.names(self.globs) for side in (self.reference, self.other))
        families = {name: _family(name, ones | others) for name in sorted(ones | others)}
        counts = [defaultdict[str, int](int), defaultdict[str, int](int)]
        for side, names in enumerate((ones, others)):
            for name in names:
                counts[side][families[name][0]] += 1
        for name, (family, step) in families.items():
            ranks = self.reference.ranks, self.other.ranks
            if (counts[0][family], counts[1][family]) == ranks and ranks[0] != ranks[1]:
                if not _IS_A_LOG.search(Path(name).name):
                    self._note(Likeness.CANNOT_TELL, Reason.ONE_FOR_EACH_RANK, (family, ""))
            elif name in ones and name in others:
                try:
                    self._add_file(name, family, step, stack)
                except (OSError, ValueError, TypeError) as error:
                    self._note(Likeness.CANNOT_TELL, Reason.UNREADABLE, (name, ""), detail=str(error)[:200])
            elif not _IS_A_LOG.search(Path(name).name):
                self._note(
                    Likeness.DIFFERS,
                    Reason.MISSING if name in ones else Reason.EXTRA,
                    (family, ""),
                    step,
                    name,
                )

    def _solver_tolerance(self) -> float:
        """A solver that stops at a tolerance leaves an error of about that size."""
        stated = [float(each) for each in _TOLERANCE.findall(self.reference.log)[-1:]]
        return max([*(each for each in stated if each < 1e-4), 0])

    def _verdicts(self) -> dict[Key, tuple[Likeness, Gap | None]]:
        """Round-off that has grown in one field explains what follows in the others."""
        floor = self._solver_tolerance()
        for gaps in self._gaps.values():
            gaps.sort(key=lambda gap: -math.inf if gap.step is None else gap.step)
        alone = {key: onset(gaps, lambda _: floor) for key, gaps in self._gaps.items()}
        smooth = [
            gap
            for key, gaps in self._gaps.items()
            if alone[key][0] is Likeness.ROUND_OFF
            for gap in gaps
            if gap.epsilon and gap.size > gap.noise
        ]

        def explained(step: float | None) -> float:
            size = max((gap.size for gap in smooth if step is None or (gap.step or 0) <= step), default=0)
            return 1 if size > _FULLY_GROWN else max(_ELSEWHERE * size, floor)

        found = {}
        for key, gaps in self._gaps.items():
            given = [
                each
                for pattern, each in self.tolerances.items()
                if any(fnmatch(name, pattern) for name in key)
            ]
            found[key] = alone[key]
            if given:
                found[key] = beyond_tolerance(gaps, given[-1])
            elif alone[key][1] and smooth:
                found[key] = onset(gaps, explained)
            if floor and not given and re.search(r"(?i)iter|its\b", key[1]):
                found[key] = Likeness.IDENTICAL, None
        return found

    def _difference(self, key: Key, verdict: Likeness, first: Gap | None) -> Difference:
        gaps = self._gaps[key]
        timed = [gap for gap in gaps if gap.step is not None and 0 < gap.size < math.inf]
        curve = tuple(
            (gap.step or 0, float(f"{gap.size:.3g}")) for gap in timed[:: len(timed) // _MOST_POINTS + 1]
        )
        if not first:
            return Difference(verdict, *key, size=float(max(gap.size for gap in gaps)), curve=curve)
        places, shape = places_of(first)
        ids, ranks = first.pair[0].ids, max(self.reference.ranks, self.other.ranks)
        place = f"index {', '.join(map(str, places[0]))}" if places and math.prod(shape) > 1 else ""
        place = f"id {ids[places[0][0]]:g}" if place and ids is not None else place
        is_finite = first.size < math.inf
        return Difference(
            verdict,
            *key,
            _plain(first.step),
            Reason.NUMBERS if is_finite else Reason.NOT_A_NUMBER,
            float(first.size) if is_finite else 0,
            place,
            ranks if lie_on_edges(places, shape, ranks) else 0,
            curve=curve,
        )

    def _weighed(self, found: list[Difference]) -> Iterator[Difference]:
        """Bytes of an unknown format differ after any round-off, also one that a print has hidden."""
        has_round_off = any(each.verdict is Likeness.ROUND_OFF for each in found)
        is_printed = any(gaps[0].pair[0].last_digit for gaps in self._gaps.values())
        for each in found:
            if each.reason is not Reason.BYTES or 0 in self.tolerances.values():
                yield each
            elif has_round_off:
                self._left_aside.append(each.file)
            else:
                yield replace(each, verdict=Likeness.CANNOT_TELL) if is_printed else each

    def divergence(self) -> Divergence:
        with ExitStack() as stack, warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            self._add_files(stack)
            self._add_texts(LOG, None, [self.reference.log, self.other.log], is_log=True)
            if not self._gaps and not self._found:
                for file, ones, others in self._results:
                    shared = {each.name for each in ones} & {each.name for each in others}
                    self._add_fields(
                        file,
                        None,
                        *([each for each in side if each.name in shared] for side in (ones, others)),
                    )
            self._gaps = defaultdict(list, {key: gaps for key, gaps in self._gaps.items() if gaps})
            verdicts = self._verdicts()
            changed = {key: each for key, each in verdicts.items() if each[0] is not Likeness.IDENTICAL}
            found = [*self._found, *(self._difference(key, *each) for key, each in changed.items())]
        found = sorted(dict.fromkeys(self._weighed(found)), key=_precedence)
        same = len(verdicts) - len(changed) + self._same_files
        nothing = (
            Difference(Likeness.IDENTICAL)
            if same
            else Difference(Likeness.CANNOT_TELL, reason=Reason.NOTHING)
        )
        first = found[0] if found else nothing
        return Divergence(
            **vars(replace(first, curve=())),
            fields=tuple(found),
            identical_fields=same,
            left_aside=tuple(dict.fromkeys(self._left_aside)),
        )


def _plain(step: float | None) -> int | float | None:
    return None if step is None else int(step) if float(step).is_integer() else float(step)


def _precedence(each: Difference) -> tuple[object, ...]:
    """The gravest and earliest comes first. At one step, a place tells more than a sum in the log does."""
    return -each.verdict.gravity, math.inf if each.step is None else each.step, not each.place, -each.size


def _holds_only(one: Field, other: Field | None, ranks: int, other_ranks: int) -> bool:
    """Tell whether both are just their run's count of ranks."""
    if (
        not other
        or ranks == other_ranks
        or one.data.dtype.kind not in "iu"
        or math.prod(one.data.shape) > 1000
    ):
        return False
    return bool(np.all(one.data[...] == ranks) and np.all(other.data[...] == other_ranks))


def _with_rows_matched(pairs: list[tuple[Field, Field | None]]) -> list[tuple[Field, Field | None]]:
    """Sort the rows of a printed snapshot without ids, if that brings the two much closer."""
    by_table = defaultdict[object, list[tuple[Field, Field]]](list)
    for one, other in pairs:
        if (
            other
            and one.last_digit
            and one.ids is None
            and one.steps is None
            and one.data.shape == other.data.shape
        ):
            by_table[one.step, one.data.shape].append((one, other))
    for columns in (each for each in by_table.values() if len(each) > 1):
        tables = [np.column_stack([each.data for each in side]) for side in zip(*columns, strict=True)]
        ordered = [table[np.lexsort(table.T[::-1])] for table in tables]
        if np.abs(np.subtract(*ordered)).mean() < 1e-3 * np.abs(np.subtract(*tables)).mean():
            for at, (one, other) in enumerate(columns):
                one.data, other.data = ordered[0][:, at], ordered[1][:, at]
    return pairs
