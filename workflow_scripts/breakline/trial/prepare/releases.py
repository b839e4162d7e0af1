"""Whether a trial ran the releases that its row's `pip` names, and the commit that it names."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from breakline.trial.observer.notes import Note, Notes


def _imported(notes: Notes) -> list[tuple[str, Path]]:
    """Return the name and the file of each topmost module or package that Python found."""
    found = []
    for path in (Path(each) for each in notes.of(Note.READ, Note.LOOKED_AT) if each.endswith(".py")):
        top = path.parent if path.name == "__init__.py" else path.with_suffix("")
        if path.exists() and not top.with_name("__init__.py").exists():
            found.append((top.name, path))
    return found


@cache
def _modules_of(package: str, layer: Path) -> set[str]:
    """Return the names that a package has put at the top of the layer."""
    files = (file for each in distributions(name=package, path=[str(layer)]) for file in each.files or ())
    tops = (file for file in files if file.suffix == ".py" and file.parts[1:] in ((), ("__init__.py",)))
    return {file.parts[0].removesuffix(".py") for file in tops}


def other_release(asked: Iterable[str], layer: Path, packages: Mapping[str, str], notes: Notes) -> str:
    """Say what ran in its place, if anything. `packages` are those that the trial's Python found first."""
    found, imported = {canonicalize_name(name): packages[name] for name in packages}, _imported(notes)
    of_the_layer = {name for name, file in imported if file.resolve().is_relative_to(layer.resolve())}
    for text in asked:
        with suppress(InvalidRequirement):  # It is a folder or an address.
            wanted = Requirement(text)
            version = found.get(canonicalize_name(wanted.name))
            if version and not wanted.marker and not wanted.specifier.contains(version, prereleases=True):
                return f"the row asks for {text}, but its Python has {wanted.name} {version}"
            for name, file in imported:
                if name in _modules_of(wanted.name, layer) - of_the_layer:
                    return f"the row asks for {text}, but it imported {name} from {file}"
    return ""


def other_tree(checkout: Path, notes: Notes) -> str:
    """Say what a Python imported instead, if it searched the checkout and took nothing from it."""
    folders = [Path(each) for each in notes.of(Note.LISTED) if Path(each).is_relative_to(checkout)]
    imported = _imported(notes)
    if any(file.is_relative_to(checkout) for _, file in imported):
        return ""
    for name, file in imported:
        if any((each / f"{name}.py").exists() or (each / name / "__init__.py").exists() for each in folders):
            return f"it imported {name} from {file}, which hides the one in {{checkout}}"
    return ""
