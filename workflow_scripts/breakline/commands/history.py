"""`breakline history`: one table and one page over all campaigns of a results folder."""

import json
import os
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from breakline.api.launch import Launch
from breakline.errors import UserError
from breakline.files import read_json, write_table, write_text
from breakline.paths import WORK
from breakline.report.history import first_bad_words, history_page, link_to, machine_words
from breakline.results.findings_file import open_answer
from breakline.store.campaigns import require_campaign, study_folders
from breakline.store.nights import ACCEPTED, Night, is_imported, read_night
from breakline.text import one_line
from breakline.units import plural
from breakline.workflow.outputs import tabulate_answer

_OF_A_NIGHT = ("campaign", "study", "measured", "hosts")
COLUMNS = (*_OF_A_NIGHT, "row", "outcome", "verdict", "quantity", "value", "unit", "evidence")
_CACHE_FORMAT = 1


def _read(folder: Path) -> Night | None:
    """An imported campaign has only its journals, until its tables are made."""
    try:
        if not (folder / "rows.tsv").exists() and is_imported(folder.parent):
            tabulate_answer(open_answer(folder), folder)
        return read_night(folder)
    except (UserError, OSError, ValueError, KeyError):
        print(f"Left out {folder.parent.name}/{folder.name}; `breakline report` would make its tables")
        return None


def _measured(folder: Path) -> str:
    with suppress(OSError, ValueError, KeyError, TypeError):
        return str(read_json(folder / "findings.json")["measured"][0])
    return ""


def _nights(results: Path) -> Iterator[Night]:
    """Each study's tables are read once, and again only when they change."""
    path, cached, fresh = results / WORK / f"history{_CACHE_FORMAT}.json", {}, {}
    with suppress(OSError, ValueError):
        cached = read_json(path)
    campaigns = (each for each in os.scandir(results) if each.is_dir() and each.name[0] != ".")
    folders = (each.path for campaign in campaigns for each in os.scandir(campaign) if each.is_dir())
    unread = {}
    for folder in folders:
        files = {each.name: each for each in os.scandir(folder)}
        key = "/".join(folder.split("/")[-2:])
        stamp = [files[name].stat().st_mtime_ns for name in ("findings.json", ACCEPTED) if name in files]
        if key in cached and cached[key][0] == stamp:
            fresh[key] = cached[key]
        elif "study.json" in files:
            unread[key] = stamp, "rows.tsv" in files
    # A night without tables is judged against those before it, so these go in the order of their trials.
    for key in sorted(unread, key=lambda key: "" if unread[key][1] else _measured(results / key)):
        if night := _read(results / key):
            fresh[key] = unread[key][0], [getattr(night, name) for name in Night.__slots__]
    write_text(path, json.dumps(fresh))
    return (Night(*fields) for _, fields in fresh.values())


def _lines(nights: list[Night]) -> Iterator[dict[str, str]]:
    for night in nights:
        own, link = (night.campaign, night.study, night.measured, ",".join(night.hosts)), link_to(night)
        for line in night.lines:
            yield dict(zip(COLUMNS, (*own, *line, night.units.get(line[3], ""), link), strict=True))


def accept(results: Path, name: str) -> None:
    """Make a campaign, or CAMPAIGN/STUDY, the start of `--baseline history`."""
    campaign, _, study = name.strip("/").partition("/")
    require_campaign(results, campaign)
    if not (folders := [each for each in study_folders(results / campaign) if study in ("", each.name)]):
        raise UserError(f"the campaign {campaign} has no study '{study}'")
    for folder in folders:
        (folder / ACCEPTED).touch()
    print(f"From now on, `--baseline history` starts from {name}")


def show_history(results: Path) -> None:
    nights = sorted(_nights(results), key=Night.order) if results.is_dir() else []
    if not nights:
        raise UserError(f"{results} holds no campaign")
    by_study = defaultdict[str, list[Night]](list)
    for night in nights:
        by_study[night.study].append(night)
    campaigns = list(dict.fromkeys(each.campaign for each in nights if each.measured))
    write_table(results / "history.tsv", list(COLUMNS), _lines(nights))
    write_text(results / "history.html", history_page(dict(sorted(by_study.items())), campaigns))
    for name, own in sorted(by_study.items()):
        findings = list(filter(None, (first_bad_words(own), machine_words(own))))
        for words in findings or [f"{own[-1].campaign}: {own[-1].headline}"]:
            print(one_line(f"{name}: {words}"))
    print(
        f"{plural(len(campaigns), 'campaign')}: {os.path.relpath(results / 'history.html')}, and history.tsv"
    )


def history(given: Namespace) -> None:
    results = Launch.of(given).campaign.parent
    if given.accept:
        accept(results, given.accept)
    show_history(results)
