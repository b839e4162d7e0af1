"""Decides which kind of inquiry a study asks for. Nothing else does.

A kind's name is that of its folder under kinds/, and of its presenter under report/presenters/.
"""

import re
from collections.abc import Callable, Collection, Sequence
from itertools import pairwise

from breakline.model.boundaries import Value
from breakline.study.axes import is_numeric
from breakline.study.expressions import itemsize
from breakline.study.schema import Study

_RELEASE = re.compile(r"v?\d+(\.\d+)+\w*")
_NUMBERED_WORD = re.compile(r"\D+\d.*")
_NAMES_SOFTWARE = re.compile(
    r"(?i)(^|_)(v|ver|versions?|releases?|lib|library|driver|cuda|rocm|gcc|compiler)$"
)


def looks_like_releases(values: Sequence[Value]) -> bool:
    return all(_RELEASE.fullmatch(str(value)) for value in values)


def _is_data_type(value: Value) -> bool:
    try:
        return bool(itemsize(value))
    except ValueError:
        return False


def _counts_up_like_releases(values: Sequence[Value]) -> bool:
    """Tell whether they go like 1.0, 1.1, 1.2, 2.0, as a setting's decimals seldom do."""
    matches = [re.fullmatch(r"([1-9]\d*)(?:\.(\d+))?", str(value)) for value in values]
    pairs = [(int(match[1]), int(match[2] or 0)) for match in matches if match]
    if len(pairs) < len(values) or not any(minor for _, minor in pairs):
        return False
    return all(later in ((major, minor + 1), (major + 1, 0)) for (major, minor), later in pairwise(pairs))


def _lists_versions(study: Study, axis: str) -> bool:
    """Tell whether a searched axis holds versions. Quotes make no difference."""
    search = study.search[axis]
    if search.versions is not None or not search.values:
        return bool(search.versions and search.values)
    values = search.values
    if axis in study.placeholders("pip", "modules", "conda", "container") or _NAMES_SOFTWARE.search(axis):
        return True
    if is_numeric(values):
        return _counts_up_like_releases(values)
    if any(map(_is_data_type, values)):
        return False
    return looks_like_releases(values) or all(_NUMBERED_WORD.fullmatch(str(value)) for value in values)


def searched_versions(study: Study, histories: Collection[str]) -> list[str]:
    """Return the searched axes that hold versions. A list alone counts only for a cliff."""
    with_history = [axis for axis in study.search if axis in histories]
    if len(study.search) == 1 and study.cliff:
        return [axis for axis, each in study.search.items() if each.values and not is_numeric(each.values)]
    if with_history or len(study.search) != 2:
        return with_history
    return [axis for axis in study.search if _lists_versions(study, axis)]


# The first that applies. Each is given the study, and its axes of commits or releases.
KINDS: dict[str, Callable[[Study, Collection[str]], object]] = {
    "suspects": lambda study, _: study.suspects,
    "reduce": lambda study, _: study.reduce,
    "shrink": lambda study, _: study.shrink,
    "versions": searched_versions,
    "frontier": lambda study, _: len(study.search) > 1,
    "threshold": lambda study, _: study.search,
    "grid": lambda study, _: True,
}


def kind_of(study: Study, histories: Collection[str]) -> str:
    return next(name for name, applies in KINDS.items() if applies(study, histories))
