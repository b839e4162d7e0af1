"""What a reviewer or a maintainer is handed."""

import re
import subprocess
from pathlib import Path

import pytest
from matplotlib.text import Text

from breakline.report.bug_reports.bug_report import write_bug_reports
from breakline.report.figures.studies import study_charts
from harness import need
from report.simulated import results_in, simulate


@pytest.mark.slow
def test_an_export_is_measured_again_by_its_one_command(quick, tmp_path):
    (tmp_path / "limit.h").write_text("#define LIMIT 41\n")
    (tmp_path / "app.c").write_text(
        '#include "limit.h"\nint atoi(char *);\nint main(int n, char **v) { return atoi(v[1]) > LIMIT; }'
    )
    (tmp_path / "private.c").write_text("int mine;")
    quick("""
        command: "{build}/app {n}"
        build: cc app.c -o {build}/app
        search: {n: 1..100}
        env: {API_TOKEN: s3cr3t-t0ken-value}
    """)
    (far := tmp_path / "far").mkdir()
    subprocess.run(
        "breakline export far/c.tar.xz --campaign c && cd far && breakline import c.tar.xz",
        shell=True,
        cwd=tmp_path,
        check=True,
    )
    program = far / "results/c/study/program"
    assert {path.name for path in program.iterdir()} == {"study.yaml", "app.c", "limit.h", "VERSIONS.txt"}
    assert (
        "s3cr3t" not in (program / "study.yaml").read_text()
        and "compiler: " in (program / "VERSIONS.txt").read_text()
    )
    (command,) = re.findall(r"breakline run .*", (far / "results/c/README.md").read_text())
    again = subprocess.run(command, shell=True, cwd=far, capture_output=True, text=True)
    assert again.returncode == 0 and "Against c: 1 unchanged" in again.stdout, again.stdout + again.stderr


def test_a_script_finds_the_module_command_and_opens_with_the_bug(quick, tmp_path, monkeypatch):
    need(Path("/etc/profile.d/modules.sh").exists(), "environment-modules")
    (tmp_path / "mods/lib").mkdir(parents=True)
    (tmp_path / "mods/lib/1").write_text("#%Module\nsetenv LIM 2\n")
    monkeypatch.setenv("MODULEPATH", str(tmp_path / "mods"))
    monkeypatch.delenv("BASH_FUNC_module%%", raising=False)
    folder = quick("command: test {a}{b} -lt ${LIM}2\nmodules: [lib/1]\nshrink: {a: 1..2, b: 1..9}").folder
    write_bug_reports(results_in(folder), folder)
    script = folder / "bug-reports/error.sh"
    assert "#     test 22 -lt ${LIM}2" in script.read_text().splitlines()[:16]
    assert subprocess.run(["bash", script], cwd=tmp_path, capture_output=True).returncode == 1
    assert script.with_suffix(".md").read_text().splitlines()[0].endswith("at a=2, b=2")


@pytest.mark.parametrize("math", [True, False])
def test_a_figure_has_its_height_and_formulas_only_if_asked(tmp_path, math):
    study = rf"""
        command: run {{n}} {{m}}
        matrix: {{n: [1, 2, 4], m: [1, 2]}}
        figures: {{height: 2.5, math: {math}, x: n, labels: {{n: 'Size $n \log_2 n$ at 5$'}}}}
    """
    chart = next(study_charts(results_in(simulate(tmp_path, study, lambda n, m: n * m > 3))))
    (label,) = (text for text in chart.figure.findobj(Text) if text.get_text().startswith("Size"))
    assert (
        label.get_text() == r"Size $n \log_2 n$ at 5" + (r"\$" if math else "$")
        and label.get_parse_math() == math
    )
    assert chart.figure.get_figheight() == pytest.approx(2.5)
    chart.save(tmp_path)
