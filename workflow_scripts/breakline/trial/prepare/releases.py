"""Whether a trial ran the releases that its row's `pip` names, and the commit that it names."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from breakline.trial.observer.notes import Notes


def imported_modules(notes: Notes) -> list[tuple[str, str]]:
    """Return the name and the file of each topmost module or package that Python found."""
    found = []
    for path in (Path(entry[1:]) for entry in notes.paths if entry.endswith(".py") and entry[0] in "rl"):
        top = path.parent if path.name == "__init__.py" else path.with_suffix("")
        if path.exists() and not top.with_name("__init__.py").exists():
            found.append((top.name, str(path)))
    return found


@cache
def _installed_files(layer: Path) -> dict[str, str]:
    """By the name of each package or module at the top of the layer, the release that it is of."""
    return {
        file.parts[0].removesuffix(".py"): f"{each.name} {each.version}"
        for each in distributions(path=[str(layer)])
        for file in each.files or ()
        if file.suffix == ".py" and (len(file.parts) == 1 or file.parts[1] == "__init__.py")
    }


def other_release(
    asked: Iterable[str], layer: Path, packages: Mapping[str, str], modules: Sequence[tuple[str, str]]
) -> str:
    """What ran in its place, if anything. `packages` are those that the trial's Python found first."""
    found = {canonicalize_name(name): version for name, version in packages.items()}
    for text in asked:
        try:
            wanted = Requirement(text)
        except InvalidRequirement:  # a folder or an address
            continue
        version = found.get(canonicalize_name(wanted.name))
        if version and not wanted.marker and not wanted.specifier.contains(version, prereleases=True):
            return f"the row asks for {text}, but its Python has {wanted.name} {version}"
        for name, file in modules:
            release = _installed_files(layer).get(name, "")
            is_asked = canonicalize_name(release.partition(" ")[0]) == canonicalize_name(wanted.name)
            if is_asked and not any(
                each == name and Path(path).resolve().is_relative_to(layer.resolve())
                for each, path in modules
            ):
                return f"the row asks for {text}, but it imported {name} from {file}"
    return ""


def other_tree(checkout: Path, searched: Iterable[str], modules: Sequence[tuple[str, str]]) -> str:
    """Of a Python that had the checkout among its `searched` folders, and imported nothing from it."""
    folders = [Path(each) for each in searched if Path(each).is_relative_to(checkout)]
    if not folders or any(Path(file).is_relative_to(checkout) for _, file in modules):
        return ""
    for name, file in modules:
        if any((each / f"{name}.py").exists() or (each / name / "__init__.py").exists() for each in folders):
            return f"it imported {name} from {file}, which hides the one in {{checkout}}"
    return ""
