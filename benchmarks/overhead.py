"""What Breakline itself costs, beside a bare loop and ReFrame. Run it on an idle machine.

.venv/bin/python benchmarks/overhead.py [--reframe PATH] [--skip-largest]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from breakline.paths import WORKFLOW

REFRAME_TEST = """
import reframe as rfm
import reframe.utility.sanity as sn

@rfm.simple_test
class Trivial(rfm.RunOnlyRegressionTest):
    n = parameter(range(1000))
    valid_systems = valid_prog_environs = ["*"]
    executable = "true"

    @sanity_function
    def exited_well(self):
        return sn.assert_eq(self.job.exitcode, 0)
"""


def timed(command: list[str], folder: str) -> tuple[float, int]:
    """Wall seconds, and the peak bytes of the largest process."""
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            output.seek(0)
            sys.exit(output.read()[-3000:])
    return time.perf_counter() - start, usage.ru_maxrss * 1024


def breakline(trials: int, *options: str, cores: int = 2) -> tuple[float, int, int]:
    """Also the number of files that it leaves."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "trivial.yaml").write_text(f"command: 'true'\nmatrix: {{n: 1..{trials}}}\n")
        snakemake = [
            sys.executable,
            "-m",
            "snakemake",
            "-s",
            str(WORKFLOW / "Snakefile"),
            "--cores",
            str(cores),
        ]
        cost = timed([*snakemake, *options, "--config", "studies=trivial.yaml"], folder)
        return *cost, sum(path.is_file() for path in Path(folder, "results").rglob("*"))


def median_seconds(trials: int, *options: str, cores: int = 2) -> float:
    return statistics.median(breakline(trials, *options, cores=cores)[0] for _ in range(3))


def bare_loop_seconds() -> float:
    start = time.perf_counter()
    for _ in range(3000):
        subprocess.run("true", shell=True, capture_output=True)
    return (time.perf_counter() - start) / 3000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reframe", help="the reframe program, from `pip install reframe-hpc==4.10.4`")
    parser.add_argument("--skip-largest", action="store_true", help="leave out the run of 100,000 trials")
    options = parser.parse_args()
    thousand = median_seconds(1000)
    print(f"1,000 trials to the finished report: {thousand:.1f} s")
    if options.reframe:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "trivial.py").write_text(REFRAME_TEST)
            peer, _ = timed(
                [options.reframe, "-c", "trivial.py", "-r", "--exec-policy=async", "--report-file=r.json"],
                folder,
            )
        print(f"ReFrame, async: {peer:.1f} s, {peer / thousand:.1f} times as long")
    ten_thousand, bare = breakline(10_000)[0], bare_loop_seconds()
    each = (ten_thousand - thousand) / 9000
    print(
        f"each further trial: {each * 1e3:.2f} ms, {each / bare:.1f} times a bare loop's {bare * 1e3:.2f} ms"
    )
    small, large = median_seconds(10, "--dry-run"), median_seconds(10_000, "--dry-run")
    print(f"dry run: {small:.2f} s for 10 trials, {large:.2f} s for 10,000 ({large / small:.2f} times)")
    if not options.skip_largest:
        seconds, memory, files = breakline(100_000)
        print(f"100,000 trials: {seconds:.0f} s, against {ten_thousand:.0f} s for 10,000")
        print(f"  largest process {memory / 2**20:.0f} MiB; {files} files")


if __name__ == "__main__":
    main()
