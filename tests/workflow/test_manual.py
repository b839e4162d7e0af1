import os
import re
import runpy
import subprocess
import tomllib

import pytest

from breakline import columns
from breakline.paths import WORKFLOW
from breakline.study.config import Config
from breakline.study.schema import Study
from harness import BIN, follow_page

MANUAL = [WORKFLOW / "README.md", WORKFLOW / "config/README.md", *sorted(WORKFLOW.glob("docs/*.md"))]
PAGES = [*MANUAL, *(WORKFLOW / name for name in ("CHANGELOG.md", "CONTRIBUTING.md", "benchmarks/README.md"))]
# The tests of explain, suspects and Slurm follow their own pages.
FOLLOWED = ("tutorial", "why", "decks", "shrink", "metrics", "regressions", "history", "figures", "files")


@pytest.fixture
def shell(tmp_path):
    def run(lines):
        variables = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}", "COLUMNS": "120"}
        done = subprocess.run(
            ["bash", "-ec", lines], cwd=tmp_path, env=variables, capture_output=True, text=True
        )
        assert done.returncode == 0 and "Traceback" not in done.stderr, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


@pytest.mark.parametrize(
    "page",
    [
        *(pytest.param(f"docs/{name}.md", marks=pytest.mark.apps) for name in FOLLOWED),
        pytest.param("README.md", marks=pytest.mark.apps),
        pytest.param("docs/versions.md", marks=pytest.mark.install),
    ],
)
def test_a_page_gives_what_it_says(shell, page):
    follow_page(page, shell)


def test_the_reference_is_current():
    page = runpy.run_path(str(WORKFLOW / "docs/reference.py"))["page"]()
    assert (WORKFLOW / "docs/reference.md").read_text() == page, "run: python docs/reference.py"


@pytest.mark.parametrize("model", [Study, Config])
def test_every_key_has_a_description(model):
    assert [name for name, field in model.model_fields.items() if not field.description] == []


def test_every_column_is_documented():
    text = (WORKFLOW / "docs/outputs.md").read_text()
    assert [name for name in columns.NOT_FOR_AXES if f"`{name}`" not in text] == []


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_resolve():
    broken = []
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []


def sources():
    return "\n".join(path.read_text() for path in WORKFLOW.glob("workflow_scripts/**/*.py"))


def test_pages_that_the_source_names_exist():
    named = re.findall(r"docs/[\w/-]+\.md", sources() + (WORKFLOW / "pyproject.toml").read_text())
    assert [name for name in named if not (WORKFLOW / name).exists()] == []


def test_troubleshooting_quotes_real_messages():
    messages = re.findall(r"^\| `(.*?)` \|", (WORKFLOW / "docs/troubleshooting.md").read_text(), re.M)
    source = sources() + (WORKFLOW / "workflow_scripts/breakline/trial/judge/messages.toml").read_text()
    assert messages and [message for message in messages if message not in source] == []


def test_the_manual_is_short_and_has_no_private_words():
    assert sum(len(page.read_text().split()) for page in MANUAL) <= 17_000
    private = re.compile(r"(?<!`)\b(strays?|dear(er|est)?|rungs?|octaves?|broke in time)\b", re.I)
    assert [(page.name, found[0]) for page in PAGES if (found := private.search(page.read_text()))] == []


def test_the_changelog_begins_with_this_version():
    version = tomllib.loads((WORKFLOW / "pyproject.toml").read_text())["project"]["version"]
    assert re.findall(r"^## (\d.*)", (WORKFLOW / "CHANGELOG.md").read_text(), re.M)[0] == version
