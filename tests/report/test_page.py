"""report.html, as Chromium and Firefox show it."""

import html
import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from breakline.model.records import StackGroup
from breakline.paths import PACKAGE
from breakline.workflow import outputs
from harness import need, wait_for
from report import shapes
from report.simulated import simulate

pytestmark = pytest.mark.slow

CHROMIUM = shutil.which("chromium")
FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
QUIET = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
# Goes before the page's own content, so that it also sees what that does while it loads.
PROBE = """<script>
const seen = [];
window.alert = () => seen.push("alert");
addEventListener("error", (event) => seen.push(event.message));
addEventListener("securitypolicyviolation", (event) => seen.push(event.blockedURI));
const all = (selector) => [...document.querySelectorAll(selector)];
const text = (selector) => document.querySelector(selector).textContent;
function type(id, value) {
  Object.assign(document.getElementById(id), {value}).dispatchEvent(new Event("input"));
  return text("#count");
}
function openFirst() {
  document.querySelector(".trial button").click();
  return text(".details");
}
const pause = (milliseconds) => new Promise((done) => setTimeout(done, milliseconds));
addEventListener("load", async () => parent.postMessage(JSON.stringify([await (async () => { BODY })(), seen]), "*"));
</script>"""


def in_chromium(folder):
    need(CHROMIUM, "chromium")
    options = ["--headless", *QUIET.split(), *(["--no-sandbox"] if os.geteuid() == 0 else [])]
    options += [f"--user-data-dir={folder / 'profile'}", "--virtual-time-budget=20000", "--dump-dom"]
    run = subprocess.run(
        [CHROMIUM, *options, (folder / "frame.html").as_uri()], capture_output=True, text=True, timeout=180
    )
    answer = re.search("<pre>(.+)</pre>", run.stdout, re.DOTALL)
    assert answer, run.stdout + run.stderr
    return html.unescape(answer[1])


def in_firefox(folder):
    need(FIREFOX, "firefox")
    (profile := folder / "profile").mkdir()
    settings = ["browser.dom.window.dump.enabled", "network.dns.disabled", "focusmanager.testmode"]
    (profile / "user.js").write_text(
        "".join(f'user_pref("{name}", true);\n' for name in settings) + 'user_pref("network.proxy.type", 0);'
    )
    command = [FIREFOX, "--headless", "--offline", "--profile", profile, (folder / "frame.html").as_uri()]
    with (
        (folder / "out").open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output) as firefox,
    ):
        try:
            return wait_for(lambda: re.search("ANSWER (.+)\n", (folder / "out").read_text()))[1]
        finally:
            firefox.terminate()


def browse(campaign, body, width=1200, browser=in_chromium):
    """What `body` returns in a copy of the page that lies alone in a folder, in a frame of this width."""
    folder = campaign.parent / "elsewhere"
    folder.mkdir()
    page = (campaign / "report.html").read_text()
    (folder / "page.html").write_text(page.replace("<title>", PROBE.replace("BODY", body) + "<title>", 1))
    (folder / "frame.html").write_text(
        "<pre></pre><script>onmessage = ({data}) => { document.querySelector('pre').append(data); "
        "window.dump?.(`ANSWER ${data}\\n`) }</script>"
        f"<iframe src=page.html width={width} height=800></iframe>"
    )
    result, mishaps = json.loads(browser(folder))
    assert mishaps == []
    return result


def reported(*folders):
    for folder in folders:
        outputs.draw(str(folder))
    outputs.report(str(folders[0].parent))
    return folders[0].parent


def test_ten_thousand_trials(tmp_path):
    campaign = reported(shapes.dense(tmp_path))
    found = browse(
        campaign,
        """
        const start = [text("#count"), all("*").length];
        document.getElementById("next").click();
        return [...start, text("#count"), type("outcome", "error"), type("filter", "n=70"),
                type("filter", "n=700 m=9"), openFirst()];
        """,
    )
    count, elements, *counts, details = found
    assert count == "1 to 50 of 10,000" and elements < 5000
    failures = sum(n * m > 5000 for n in range(1, 1001) for m in range(1, 11))
    assert counts == ["51 to 100 of 10,000", f"1 to 50 of {failures:,}", "No trial matches", "1 to 1 of 1"]
    assert "exit status 1" in details and "made 6300 items" in details
    assert (campaign / "report.html").stat().st_size < 5e6


def test_hostile_text_on_a_narrow_screen(tmp_path):
    stacks = (StackGroup([0, 1, 2], "MPI_Barrier", ["<b>wait</b> (a.c:1)"]),)
    hung = simulate(tmp_path, "command: run --size 3", lambda: {"exit": 1, "stacks": stacks}, name="stacked")
    folders = [shapes.hostile(tmp_path, name="hostile"), shapes.long_labels(tmp_path, name="long"), hung]
    (shapes.one_row(tmp_path, name="unfinished") / "trials.tsv").unlink()
    found = browse(
        reported(*folders),
        """
        all("section > details").forEach((each) => each.open = true);
        const page = document.documentElement;
        return {
          hostile: [type("filter", "v==SUM(A1) n=2"), openFirst()],
          overflow: page.scrollWidth - page.clientWidth,
          stacked: [type("filter", "barrier"), openFirst()],
          answers: all("#answers > li").map((each) => each.textContent),
          images: all("img").map((each) => each.naturalWidth > 0),
          links: all("[href]").map((each) => each.getAttribute("href")),
          scripts: all("script").length,
        };
        """,
        width=360,
    )
    assert found["overflow"] == 0
    assert [answer.split(":")[0] for answer in found["answers"]] == [
        "hostile",
        "long",
        "stacked",
        "unfinished",
    ]
    assert "has no tables" in found["answers"][-1]
    assert found["images"] == [True] * 5 and found["scripts"] == 3
    assert all(link.startswith(("#", "data:")) for link in found["links"])
    assert "run '=SUM(A1)' 2" in found["hostile"][1]
    assert "</script><img src=x onerror=alert(1)><!--\n```\n{{ 7*7 }}" in found["hostile"][1]
    assert "ranks 0-2 in MPI_Barrier\n    <b>wait</b> (a.c:1)" in found["stacked"][1]


def test_a_capped_page_keeps_the_rare_failure_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr("breakline.report.page.MOST_TRIALS", 20)
    folder = simulate(tmp_path, "{command: 'run {n}', matrix: {n: {min: 1, max: 500}}}", lambda n: n == 333)
    outputs.report(str(folder.parent))
    page = (folder.parent / "report.html").read_text()
    assert "holds 20 of the 500 trials" in page
    assert all(f'"run {n}"' in page for n in (332, 333, 334))


def test_the_page_alone_loads_no_plotting_library(tmp_path):
    campaign = shapes.window(tmp_path).parent
    code = (
        "import sys; from breakline.workflow import outputs; outputs.report(sys.argv[1]); print(*sys.modules)"
    )
    modules = subprocess.check_output(
        [sys.executable, "-c", code, campaign], cwd=PACKAGE.parent, text=True
    ).split()
    assert not {"matplotlib", "pandas", "seaborn"} & set(modules)


def searched(root):
    text = """
        command: python -c "import h5py" {batch} {ranks} {v}
        matrix: {ranks: [2, 8], v: [a-rather-long-name-of-a-variant, b]}
        search: {batch: 1..2**20}
        quantities: {elements: batch * ranks}
    """
    failure = {"exit": 1, "output": "starting\nERROR: too many\nbye\n"}
    return reported(
        simulate(
            root, text, lambda batch, ranks, v: failure if batch * ranks > 2**18 else False, name="my study"
        )
    )


def test_thresholds_link_to_their_trials_and_the_address_keeps_the_state(tmp_path):
    found = browse(
        searched(tmp_path),
        """
        const follow = (link) => { location.hash = link.hash; dispatchEvent(new Event("hashchange")); return text("#count"); };
        const [failing, passing] = all(".thresholds tbody a");
        const linked = [failing.textContent, follow(failing), text("mark"), follow(passing), text(".trial button")];
        const typed = ["batch=32,769", "batch=2^17 + 1", "ranks = 8 batch=2^15", "elements=2^18, v=b", "batch>10^7"];
        const counts = typed.map((each) => type("filter", each) !== "No trial matches");
        type("filter", "");
        type("outcome", "failures");
        all("#list th button").find((each) => each.textContent === "batch").click();
        const sorted = [location.hash, text('.trial [data-label="batch"]')];
        type("filter", "nothing has this");
        const everything = follow(all("section > p > a").find((each) => each.textContent.startsWith("Its")));
        const emptied = document.getElementById("filter").value;
        document.getElementById("clear").click();
        return {linked, counts, sorted, everything, emptied, cleared: location.hash,
                saved: all("a[download]").map((each) => [each.download, each.href.slice(0, 5)]),
                study: document.getElementById(decodeURIComponent(all("#answers a")[0].hash.slice(1))).tagName,
                stack: all(".stack dt").map((each) => each.textContent)};
        """,
    )
    assert found["linked"] == ["batch=2^17 + 1", "1 to 2 of 2", "ERROR: too many", "1 to 2 of 2", "pass"]
    assert found["counts"] == [True, True, True, True, False]
    assert found["sorted"] == ["#trials?study=my+study&outcome=failures&sort=batch", "32769"]
    assert (found["everything"][:7], found["emptied"], found["cleared"]) == (
        "1 to 50",
        "",
        "#trials?study=my+study",
    )
    names = {"my study-outcomes.svg", "my study-outcomes.pdf", "my study-error.md", "my study-error.sh"}
    assert names <= {name for name, start in found["saved"] if start == "data:"}
    assert (found["study"], found["stack"]) == ("SECTION", ["cpu", "memory", "kernel", "mpi", "python"])


@pytest.mark.parametrize("width", [390, 1280])
def test_nothing_is_cut_off(tmp_path, width):
    body = """
        all("details").forEach((each) => each.open = true);
        openFirst();
        const edge = document.documentElement.clientWidth;
        return all("td, th, img, li, pre").filter((each) => each.getBoundingClientRect().right > edge + 0.5).length;
    """
    assert browse(searched(tmp_path), body, width) == 0


@pytest.mark.parametrize("browser", [in_chromium, in_firefox])
def test_links_focus_filters_and_stacks_in_both_browsers(tmp_path, browser):
    stacks = tuple(
        StackGroup([rank], "MPI_Recv", [f"frame{rank}-{at}" for at in range(29)]) for rank in (0, 1)
    )
    hang = {"ended": "stall", "limits": {"stall": 1}, "seconds": 5, "stacks": stacks}
    study = "command: run {n} {variant}\nmatrix: {variant: [last axis, other], n: [1, 2]}"
    folder = simulate(tmp_path, study, lambda n, variant: hang if n > 1 else False, name="halo-exchange")
    found = browse(
        reported(folder),
        """
        await pause(50);
        const link = all(".thresholds tbody a")[0], top = () => document.getElementById("trials").getBoundingClientRect().top;
        const clicks = [];
        for (const again of [false, true]) {
          scrollTo(0, 0); link.focus(); link.click(); await pause(100);
          clicks.push([Math.abs(top()) < 5, !!document.activeElement.closest("#list"), all(".details").length]);
        }
        const hidden = all(".details pre").some((each) => each.scrollHeight > each.clientHeight);
        const sides = [text("#sides"), document.getElementById("sides").hidden];
        document.getElementById("all").click();
        const everything = text("#count");
        all("#list th button")[1].click();
        const sorting = document.activeElement.textContent;
        const counts = ["variant=last axis", "outcome=hang", "time>3", "time > 3 s", "halo-exchange"].map((each) => type("filter", each));
        const broken = all(".trial td:not(.cause)").some((cell) => {
          const range = document.createRange();
          range.selectNodeContents(cell.querySelector("button") ?? cell);
          return !cell.textContent.includes(" ") && new Set([...range.getClientRects()].map((each) => each.bottom)).size > 1;
        });
        const copy = all(".copy")[0];
        Object.defineProperty(navigator, "clipboard", {value: {writeText: async () => {}}});
        copy.click(); await pause(100);
        const copied = copy.textContent; await pause(3000);
        return {clicks, hidden, sides, everything, sorting, counts, broken, copy: [copied, copy.textContent]};
        """,
        width=768,
        browser=browser,
    )
    assert found["clicks"] == [[True, True, 2]] * 2 and not found["hidden"] and not found["broken"]
    assert found["sides"][0].startswith("The two sides") and not found["sides"][1]
    assert (found["everything"], found["sorting"]) == ("1 to 4 of 4", "variant")
    assert found["counts"] == ["1 to 2 of 2"] * 4 + ["1 to 4 of 4"] and found["copy"] == ["Copied", "Copy"]


def test_the_filter_matches_what_is_printed_or_says_what_it_did_not_understand(tmp_path):
    study = "command: run {n}\nmatrix: {n: [1, 2, 3, 2**32]}\nlimits: {memory: 800MiB}"
    ends = {
        2: {"ended": "memory", "peak_memory": 827 * 2**20 + 12345},
        3: {"ended": "stall", "limits": {"stall": 1}},
        2**32: {"exit": 139},
    }
    typed = ["out of memory", "memory=827 MiB", "outcome=Hang", "cause=SIGSEGV", "n>2³¹", "size>4", "n>many"]
    found = browse(
        reported(simulate(tmp_path, study, lambda n: ends.get(n, False))),
        f"""
        await pause(50);
        const counts = {json.dumps(typed)}.map((each) => type("filter", each));
        const link = all(".thresholds tbody a")[0];
        link.focus(); link.click(); await pause(100);
        document.getElementById("back").click(); await pause(100);
        return [...counts, document.activeElement === link];
        """,
    )
    assert found[:5] == ["1 to 1 of 1"] * 5 and found[7] is True
    assert "no column “size”" in found[5] and "needs a number" in found[6]


def test_verdicts_show_with_the_regression_first(tmp_path):
    shapes.grid(tmp_path, most=100, campaign="before")
    body = 'return all("section table").map((each) => each.tBodies[0].rows[0].textContent)'
    first_lines = browse(reported(shapes.grid(tmp_path, most=50, baseline="before")), body)
    assert any("regressed" in line and "passed before" in line for line in first_lines)


def test_a_page_of_over_20000_trials_says_so_and_has_the_one_failure(tmp_path):
    folder = simulate(tmp_path, "{command: 'run {n}', matrix: {n: 1..20500}}", lambda n: n == 20333)
    outputs.report(str(folder.parent))
    body = 'return [text("#count"), type("outcome", "error"), text("#trials .cautions")]'
    count, failing, caution = browse(folder.parent, body)
    assert (count, failing) == ("1 to 50 of 20,000", "1 to 1 of 1") and "20,500" in caution
