"""Chooses the settings that are worth trying on a failure."""

import re

from breakline.model.outcomes import Outcome
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.store.used import uses_of
from breakline.study.catalogue import Entry, applies, catalogue
from breakline.study.decks import values_in
from breakline.study.scripts import scripts_of
from breakline.study.trials import Trial

Entries = dict[str, Entry]  # They go by their settings.


def entries_for(store: Store, failing: Measured, own: list[Entry]) -> Entries:
    """Return those that apply to what the trial loaded, the likeliest first. The user's own lead."""
    libraries = [use.name for use in uses_of(store.folder, {failing.id}) if ".so" in use.name]
    stack = store.fingerprints.get(failing.start.fingerprint)
    packages = stack.software.packages if stack else {}
    versions = "\n".join(map(" ".join, (*(failing.end.versions or ()), *packages.items())))
    frames = (frame for each in store.stacks_of(failing) for frame in each.frames)
    evidence = "\n".join([failing.diagnosis.cause, *frames])

    def is_usable(entry: Entry) -> bool:
        # Another layout of the heap stops a crash or wrong results only by hiding corrupted memory.
        would_hide = entry.library == "glibc" and failing.outcome in (Outcome.CRASH, Outcome.WRONG)
        return applies(entry, libraries, versions) and not would_hide

    def likelihood(entry: Entry) -> tuple[bool, ...]:
        has_signs = bool(entry.signs and re.search(entry.signs, evidence))
        return entry in own, failing.outcome in entry.cures, has_signs, not entry.unsafe

    usable = filter(is_usable, (*own, *catalogue()))
    return {each.set: each for each in sorted(usable, key=likelihood, reverse=True)}


def set_by_scripts(trial: Trial) -> dict[str, str]:
    """Return the variables and limits that would override ours. A job script's variables give way."""
    scripts = scripts_of(trial)
    values = (each for script in scripts[bool(trial.job) :] for each in values_in(script.text, "script.sh"))
    variables = {each.name: each.text for each in values if each.is_assigned}
    limits = (call for script in scripts for call in script.calls if call[0] == "ulimit" and call[2:])
    return variables | {f"ulimit -{call[-2][-1:]}": call[-1] for call in limits}
