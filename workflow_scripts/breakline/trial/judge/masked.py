"""A trial's evidence without its secrets."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from breakline.masking import Mask
from breakline.model.outcomes import Diagnosis
from breakline.model.records import End, Fingerprint
from breakline.schedulers.caller import caller_variables
from breakline.study.scripts import scripts_of
from breakline.study.trials import Trial
from breakline.trial.files.uses import INSTALLED, READ, Use, path_of
from breakline.trial.judge.known_messages import regex

_LARGEST_READ = 100_000


def masked_diagnosis(diagnosis: Diagnosis, mask: Callable[[str], str]) -> Diagnosis:
    return replace(
        diagnosis, cause=mask(diagnosis.cause), quoted=mask(diagnosis.quoted), place=mask(diagnosis.place)
    )


def masked_end(end: End, mask: Mask) -> End:
    texts = end.fault, end.returned, end.metrics, end.inner_failures, end.stacks, end.reports, end.written
    if not any(texts):
        return end
    return replace(
        end,
        fault=end.fault and masked_diagnosis(end.fault, mask),
        returned=end.returned and masked_diagnosis(end.returned, mask),
        metrics=mask.within(end.metrics),
        written=tuple((mask(name), mask(text)) for name, text in end.written),
        inner_failures=tuple(replace(each, text=mask(each.text)) for each in end.inner_failures),
        reports=tuple(
            replace(each, message=mask(each.message), source=mask(each.source)) for each in end.reports
        ),
        stacks=tuple(
            replace(each, where=mask(each.where), frames=mask.within(each.frames)) for each in end.stacks
        ),
    )


def masked_fingerprint(fingerprint: Fingerprint, mask: Mask) -> Fingerprint:
    software = fingerprint.software
    texts = {name: mask.within(getattr(software, name)) for name in ("name", "container", "environment")}
    return replace(fingerprint, software=replace(software, **texts))


class Secrets:
    """What a job knows of its trials' secrets, which no later shell may know."""

    def __init__(self) -> None:
        self.mask, self._of_variables, self._kinds = Mask(), Mask(), set[object]()
        self.mask.learn_variables(caller_variables())

    def learn(self, trial: Trial, variables: Mapping[str, str]) -> None:
        if (kind := (trial.wording, trial.software)) not in self._kinds:
            self._kinds.add(kind)
            self.mask.learn_variables(variables)
            self._of_variables.learn_variables(variables)
            for script in scripts_of(trial):
                self.mask.learn_text(script.text)

    def learn_files(self, folder: Path, uses: Iterable[Use]) -> None:
        """A module, a deck or a hidden file that a trial read may hold what its log then quotes."""
        for use in (use for use in uses if use.how == READ and use not in self._kinds):
            self._kinds.add(use)
            path = Path(path_of(folder, use.name))
            if not use.name.startswith("/") and not INSTALLED.search(use.name):
                with suppress(OSError):
                    if path.is_file() and path.stat().st_size < _LARGEST_READ:
                        self.mask.learn_text(path.read_text(errors="replace"))

    def for_storing(self, trial: Trial, end: End, log: str) -> tuple[End, str]:
        """Keep the values of secret variables off the disk, unless a pattern or a metric reads one.

        The rest of the log stays as it is, and the end says where it holds a secret.
        """
        study, masked = trial.matrix.study, self._of_variables.known_values(log)
        patterns = map(regex, (*study.patterns.every, *(each.pattern for each in study.metrics.values())))
        if masked != log and all(each.findall(masked) == each.findall(log) for each in patterns):
            log = masked
        return masked_end(replace(end, secrets=self.mask.places_in(log)), self.mask), log
