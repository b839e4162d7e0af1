"""A leak in words, for a trial's cause and for reports."""

from breakline.model.findings import Leak
from breakline.units import format_bytes, format_count


def leak_rate(leak: Leak) -> str:
    amount = format_bytes if leak.resource.endswith("memory") else lambda number: f"{number:.3g}"
    return f"{leak.resource.replace('_', ' ')}: +{amount(leak.rate)} per {leak.per}"


def describe_leak(leak: Leak) -> str:
    growth = leak_rate(leak)
    if leak.forecast is None or leak.limit is None:
        return growth
    limit = format_bytes(leak.limit) if leak.resource.endswith("memory") else format_count(leak.limit)
    moment = f"{leak.per} {format_count(round(leak.forecast))}"
    if leak.speeding_up:
        return f"{growth}, and speeding up; forecast to reach the limit of {limit} before {moment}"
    return f"{growth}; forecast to reach the limit of {limit} at {moment}"
