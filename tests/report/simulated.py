"""Studies whose journals are made up, so that tests of figures and pages need run no trial."""

import textwrap

from breakline.kinds.inquiry import inquiry_of
from breakline.model.outcomes import Diagnosis, Outcome
from breakline.model.records import End, Fingerprint, Node, Record, Start, Versions
from breakline.report.figures.lanes import findings_of, overview_chart
from breakline.report.study_results import StudyResults
from breakline.results.findings_file import open_answer
from breakline.store.campaigns import freeze
from breakline.store.journal import Journal
from breakline.store.store import Store
from breakline.study.load import load_study
from breakline.study.trials import trial_at
from breakline.workflow import outputs

NODE = Node("cn0417", cpu="Xeon", kernel="6.1", memory=2**34, max_mappings=65530)
FINGERPRINT = Fingerprint("stack", [NODE], Versions("", "MPICH 4.2", "", "", {"python": "3.12"}, [], {}))
SKIPPED = {"fault": Diagnosis(Outcome.SKIPPED, "needs a GPU")}
HOSTILE = [
    "<script>alert(1)</script>",
    "=SUM(A1)",
    "50%_$x$",
    "a\tb",
    "\x1b[31mred",
    "[a]|b\\c&",
    "1.10",
    "no",
    "日本",
]


def simulate(root, text, behave, name="study", campaign="c", baseline="", started=1.7e9):
    """From a trial's values, `behave` gives whether it fails, parts of its record, or None to omit it."""
    folder, path = root / "results" / campaign / name, root / f"{name}.yaml"
    root.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text))
    matrix = load_study(path)
    freeze(matrix, folder)
    store, journal = Store(matrix), Journal(folder, "run", "job")
    journal.write(FINGERPRINT)
    count = 0

    def run(values):
        nonlocal count
        if (result := behave(**values)) is None:
            return False
        count += 1
        trial, end = (
            trial_at(matrix, values),
            dict(result) if isinstance(result, dict) else {"exit": int(result)},
        )
        start = Start(f"t-{count}", trial.key, values, started + count, fingerprint="stack", inputs={})
        log = end.pop("output", "")
        if "fault" not in end:
            limits = {key: value for key, value in trial.settings.limits if value}
            usual = {"exit": 0, "seconds": 0.01, "peak_memory": 0, "peak_host": "cn0417", "limits": limits}
            end = usual | {"loaded": ("mpi", "python")} | end
        journal.write(start)
        finished = journal.finish(start, End(**end), log)
        if matrix.free_axes:
            store.add(Record("run", start, finished), trial, log)
        return "fault" not in end

    for row in matrix.rows:
        if matrix.free_axes:
            search = inquiry_of(store).row(row)
            while (values := search.wanted()) and run(values[0]):
                pass
        else:
            all(run(row) for _ in range(matrix.study.repeats))
    journal.close()
    outputs.tabulate(str(folder), baseline)
    return folder


def results_in(folder):
    return StudyResults(open_answer(folder))


def overview_of(folders, width="double"):
    every = list(map(results_in, folders))
    findings = [finding for results in every for finding in findings_of(results)]
    return overview_chart(findings, {results.name: results.stack for results in every}, width)
