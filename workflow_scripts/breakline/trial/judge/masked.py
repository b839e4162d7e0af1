"""A trial's evidence without its secrets."""

from collections.abc import Callable
from dataclasses import replace

from breakline.masking import Mask
from breakline.model.outcomes import Diagnosis
from breakline.model.records import End, Fingerprint


def masked_diagnosis(diagnosis: Diagnosis, mask: Callable[[str], str]) -> Diagnosis:
    return replace(diagnosis, cause=mask(diagnosis.cause), quoted=mask(diagnosis.quoted))


def masked_end(end: End, mask: Mask) -> End:
    texts = end.fault, end.returned, end.metrics, end.inner_failures, end.stacks, end.reports
    if not any(texts):
        return end
    return replace(
        end,
        fault=end.fault and masked_diagnosis(end.fault, mask),
        returned=end.returned and masked_diagnosis(end.returned, mask),
        metrics=mask.within(end.metrics),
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
