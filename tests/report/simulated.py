"""Studies whose journals are made up, so that tests of figures and pages need run no trial."""

import textwrap

from breakline.results.row_search import RowSearch
from breakline.results.store import Store, freeze
from breakline.stages import tabulate
from breakline.study.load import load_study
from breakline.trial.journal import Journal

FINGERPRINT = {
    "type": "fingerprint",
    "id": "stack",
    "nodes": [{"host": "cn0417", "cpu": "Xeon", "kernel": "6.1", "memory": 2**34, "max_mappings": 65530}],
    "software": {
        **{"name": "", "mpi": "MPICH 4.2", "hdf5": "", "container": ""},
        **{"packages": {"python": "3.12"}, "modules": [], "environment": {}},
    },
}
SKIPPED = {"fault": {"outcome": "skipped", "cause": "needs a GPU"}}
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
    store, journal = Store(folder, matrix), Journal(folder, "run", "job")
    journal.write(FINGERPRINT)
    count = 0

    def run(values):
        nonlocal count
        if (result := behave(**values)) is None:
            return False
        count += 1
        trial, end = matrix.trial(values), dict(result) if isinstance(result, dict) else {"exit": int(result)}
        start = {
            "id": f"t-{count}",
            "key": trial.key,
            "values": values,
            "started": started + count,
            "fingerprint": "stack",
        }
        log = end.pop("output", "")
        if "fault" not in end:
            limits = {key: value for key, value in trial.settings.limits if value}
            end = {
                "exit": 0,
                "seconds": 0.01,
                "peak_memory": 0,
                "peak_host": "cn0417",
                "loaded": ["mpi", "python"],
                "limits": limits,
            } | end
            end["log"] = journal.store_log(start["id"], "", log)
        journal.write({"type": "start", **start})
        journal.write({"type": "end", **end})
        if matrix.searched:
            store.add(start | end, trial, log)
        return "fault" not in end

    for row in matrix.rows:
        if matrix.searched:
            while (values := RowSearch(store, row).next_values()) and run(values):
                pass
        else:
            all(run(row) for _ in range(matrix.study.repeats))
    tabulate.main(str(folder), baseline)
    return folder
