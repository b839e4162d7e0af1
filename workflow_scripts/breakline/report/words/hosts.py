"""Whether a boundary might be a bad host's doing."""

from collections.abc import Iterator

from breakline.engine.answers.answer import Answer
from breakline.hostlists import fold_hosts
from breakline.report.words.wording import VERBS, case_words


def bad_host_words(answer: Answer) -> str:
    if not (found := answer.store.bad_hosts):
        return ""
    hosts = fold_hosts(each.name for each in found)
    return f"{VERBS[found[0].outcome]} on host {hosts}, and not on others; without {hosts}"


def bad_host_details(answer: Answer) -> Iterator[str]:
    for host in answer.store.bad_hosts:
        there, elsewhere = (
            f"{failures} of {runs} runs" for failures, runs in (host.with_it, host.without_it)
        )
        yield (
            f"At {case_words(host.at)} it {VERBS[host.outcome]} in {there} with {host.name}, "
            f"and in {elsewhere} without. Trials that ran there are in set_aside.tsv. "
            f"To keep off it: --exclude={host.name}"
        )


def host_caveats(answer: Answer) -> Iterator[str]:
    if doubts := answer.host_doubts:
        hosts = fold_hosts(host for each in doubts for host in each.common)
        if any(each.passed_elsewhere for each in doubts):
            yield f"it failed only with {hosts}, and has passed elsewhere, so a host may be at fault"
        else:
            yield f"seen only with {hosts}, so the boundary cannot be told apart from a bad host"
