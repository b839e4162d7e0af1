"""Compares pairs of runs of real programs, and counts the errors beside those of a single tolerance.

.venv/bin/python benchmarks/output_pairs.py [--part tuned|aside|all] [--keep FOLDER]

A pair takes three runs, as in `breakline compare`: the reference twice, and the other side. Its truth follows
from how it was made, and is model-labelled. Every third pair was kept aside while the rules were written.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from breakline.comparing.pairing import Output
from breakline.comparing.runs import Comparison
from breakline.paths import WORKFLOW
from breakline.trial.prepare.installing import conda_environment

SOURCES = Path(__file__).resolve().with_suffix("")
H5DIFF = Path(sys.executable).with_name("h5diff")
TOLERANCES = [10.0**power for power in range(-15, 1)]
MPI = "mpiexec --oversubscribe --bind-to none -n"
BUILD = """
flags="-O2 -I$PREFIX/include -L$PREFIX/lib -Wl,-rpath,$PREFIX/lib -Wl,--allow-shlib-undefined"
for real in float double; do
    gcc $flags -DREAL=$real $S/stencil.c -o stencil_$real -lmpi -lnetcdf -lhdf5 -lm
done
gfortran $flags -w -fallow-argument-mismatch $S/solver.f90 -o solver -lmpi_mpifh -lmpi
gcc -O2 -fopenmp $S/deposit.c -o deposit -lm
"""


class Pair(NamedTuple):
    reference: str
    other: str
    ranks: int = 1
    field: str = ""  # A faulty pair has a pattern for the fields that its fault reaches first.
    step: int | None = None  # This is the first output that the fault reaches.


def on_ranks(ranks, command, *truth):
    return Pair(f"{MPI} 1 {command}", f"{MPI} {ranks} {command}", ranks, *truth)


def stencil(ranks, words, *truth):
    return on_ranks(ranks, f"$BUILT/stencil_{words}", *truth)


def melt(**variables):
    return "lmp -in $S/in.melt " + " ".join(f"-var {name} '{value}'" for name, value in variables.items())


def water(words, other_words, *truth, start=""):
    return Pair(f"{start} bash $S/water.sh {words}", f"{start} bash $S/water.sh {other_words}", 1, *truth)


def train(shards, words, *truth):
    return Pair(*(f"{sys.executable} $S/train.py {each} {words}" for each in (1, shards)), 1, *truth)


THERMO = "Temp|E_pair|TotEng|Press"
ENERGIES = "(?i)LJ|Coul|Potential|Kinetic|Energy|Conserved|Temperature|Pressure"
LANGEVIN = "fix 2 all langevin 1 1 1 48279"
HEALTHY = {
    "melt": on_ranks(2, melt()),
    "melt-dump": on_ranks(2, melt(dumps=100, digits=15, seed=11)),
    "melt-nvt": on_ranks(2, melt(dumps=50, digits=6, ensemble="nvt temp 1 1 0.5", seed=12)),
    "melt-4": on_ranks(4, melt(dumps=20, digits=8, before=20, after=80)),
    "melt-skin": Pair(melt(cells=5, every=5), melt(cells=5, every=5, change="neighbor 0.5 bin")),
    "melt-100": on_ranks(2, melt(every=100, digits=12, after=2900, seed=13)),
    "melt-each-step": on_ranks(2, melt(every=1, digits=15, seed=14)),
    "water": water("1 1000 10", "2 1000 10"),
    "water-pme": water("1 600 20 coulombtype=pme", "2 600 20 coulombtype=pme", start="XVG=1"),
    "water-short": water("1 50 5", "2 50 5", start="XVG=1"),
    "ring-h5": stencil(2, "double h5 60 1 0.5 none 0"),
    "ring-chaos-nc4": stencil(2, "double nc4 3000 50 8 none 0"),
    "ring-single-nc3": stencil(3, "float nc3 200 10 0.5 none 0"),
    "ring-single-chaos": stencil(2, "float h5 1500 25 8 none 0"),
    "ring-chaos-csv": stencil(2, "double csv 3000 100 8 none 0"),
    "ring-chaos-nc3": stencil(2, "double nc3 3000 250 8 none 0"),
    "solver": on_ranks(2, "$BUILT/solver 1e-8 plain"),
    "solver-blocks": on_ranks(2, "$BUILT/solver 1e-6 blocks"),
    "solver-loose": on_ranks(3, "$BUILT/solver 1e-5 blocks"),
    "deposit": Pair("$BUILT/deposit 1 99", "$BUILT/deposit 3 99"),
    "train": train(4, "0.05 none 0"),
    "train-fast": train(2, "0.3 none 0"),
    "ring-single-csv": stencil(2, "float csv 100 10 0.5 none 0"),
    "train-3": train(3, "0.2 none 0"),
}
FAULTY = {
    "melt-velocities": on_ranks(2, melt(loop="local"), THERMO, 10),
    "melt-velocities-dump": on_ranks(2, melt(loop="local", dumps=50, after=100), "v[xyz]", 0),
    "melt-langevin": on_ranks(2, melt(change=LANGEVIN, after=400), THERMO, 110),
    "melt-langevin-late": on_ranks(2, melt(change=LANGEVIN, before=600, after=400, digits=15), THERMO, 610),
    "melt-cutoff": Pair(melt(after=400), melt(after=400, cutoff=2.49), 1, THERMO, 10),
    "melt-nudge": Pair(
        melt(digits=15, dumps=10, after=200),
        melt(digits=15, dumps=10, after=200, change="displace_atoms one move 1e-6 0 0"),
        *(1, f"x|{THERMO}", 100),
    ),
    "water-seed": water("1 200 10", "2 200 10 gen-seed=2", ENERGIES, 0),
    "water-cutoff": water("1 200 10", "2 200 10 rvdw=0.68 rcoulomb=0.68", ENERGIES, 0, start="XVG=1"),
    "water-thermostat": water("1 200 10 integrator=sd", "2 200 10 integrator=sd ld-seed=2", ENERGIES, 0),
    "ring-halo": stencil(2, "double h5 40 1 0.5 halo 13", "tracer", 13),
    "ring-halo-in-chaos": stencil(2, "double nc4 3000 50 8 halo 2510", "tracer", 2550),
    "ring-narrow-halo": stencil(3, "double nc3 100 5 0.5 narrow 31", "tracer", 35),
    "ring-remainder": stencil(2, "double csv 60 10 0.5 remainder 1", "heat", 10),
    "ring-single-slight": stencil(2, "float nc3 40 1 0.5 slight 13", "tracer", 13),
    "ring-single-halo": stencil(4, "float h5 100 10 8 halo 45", "tracer", 50),
    "ring-sum": stencil(2, "double nc4 60 2 0.5 sum 21", "heat|wind|mean", 22),
    "ring-gust": stencil(2, "double h5 1000 50 8 gust 420", "wind", 450),
    "ring-slight-csv": stencil(3, "double csv 400 100 0.5 slight 1", "tracer", 100),
    "solver-halo": on_ranks(2, "$BUILT/solver 1e-8 halo", "potential", None),
    "race": Pair("$BUILT/deposit 1 5", "$BUILT/deposit 2 5", 1, "charge", 5),
    "solver-remainder": on_ranks(2, "$BUILT/solver 1e-6 remainder", "potential", None),
    "train-remainder": train(4, "0.05 remainder 0", "loss|weights", 0),
    "train-seed": train(2, "0.05 seed 33", "loss", 33),
    "train-bfloat16": train(2, "0.05 bfloat16 40", "loss|weights", 40),
}


def run_all(pairs, folder):
    prefix = conda_environment("envs/apps.yaml", WORKFLOW, WORKFLOW / ".envs")
    variables = os.environ | {
        "PATH": f"{prefix}/bin:{os.environ['PATH']}",
        "PREFIX": str(prefix),
        "S": str(SOURCES),
        "BUILT": str(folder),
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_mpi_yield_when_idle": "1",
        "OMPI_MCA_pml": "ob1",
        "OMP_WAIT_POLICY": "passive",
    }
    if not (folder / "deposit").exists():
        subprocess.run(["bash", "-ec", BUILD], cwd=folder, env=variables, check=True)
    for name, pair in pairs.items():
        for side, command in (("reference", pair.reference), ("twin", pair.reference), ("other", pair.other)):
            if (own := folder / "runs" / name / side).with_suffix(".txt").exists():
                continue
            shutil.rmtree(own, ignore_errors=True)
            own.mkdir(parents=True)
            log = subprocess.check_output(
                ["bash", "-c", f"{command} 2>&1"], cwd=own, env=variables, timeout=120
            )
            own.with_suffix(".txt").write_bytes(log)


def our_answer(folder, pair):
    reference, twin, other = (
        Output(folder / side, (folder / f"{side}.txt").read_text(), ranks)
        for side, ranks in (("reference", 1), ("twin", 1), ("other", pair.ranks))
    )
    return Comparison(reference, other, noisy=Comparison(reference, twin).divergence().noisy).divergence()


def numbers_of(path):
    """Return the numbers as numdiff would see them, after a user has cut out timings and sorted the dumps."""
    if path.suffix == ".npy":
        return np.load(path).ravel()
    if path.suffix == ".nc":
        from scipy.io import netcdf_file

        return np.concatenate(
            [each.data.ravel() for each in netcdf_file(path, mmap=False).variables.values()]
        )
    text = re.sub(r"elapsed=.*|\(.* ms\)", "", path.read_text())
    rows = re.findall(r"(?m)^(?:step|iteration)?[-+\d.,e ]*(?:(?:mean=|loss|residual)[-+\d.eE ]+)?$", text)
    rows = text.splitlines()[1:] if path.suffix in (".dat", ".gro") else rows
    table = [[float(each) for each in re.findall(r"-?\d+\.?\d*(?:[eE][-+]?\d+)?", row)] for row in rows]
    table = sorted(table, key=lambda row: row[:1]) if path.suffix == ".dump" else table
    return np.array([number for row in table for number in row])


def tolerances_exceeded(folder):
    """Return each option of h5diff, relative or absolute, under which the pair differs."""
    options, found = [(flag, size) for flag in ("-p", "-d") for size in TOLERANCES], set()
    files = [
        (path, folder / "other" / path.name)
        for path in (folder / "reference").iterdir()
        if path.suffix not in (".cpt", ".edr", ".log", ".lammps")
    ]
    for one, other in files or [(folder / "reference.txt", folder / "other.txt")]:
        if one.read_bytes().startswith(b"\x89HDF"):
            for flag, size in options:
                if subprocess.run([H5DIFF, "-q", flag, str(size), one, other], check=False).returncode:
                    found.add((flag, size))
            continue
        ones, others = numbers_of(one), numbers_of(other)
        for flag, size in options:
            allowed = size * np.abs(ones) if flag == "-p" else size
            if ones.shape != others.shape or np.any(np.abs(ones - others) > allowed):
                found.add((flag, size))
    return {option: option in found for option in options}


def grade(pair, found):
    if found.verdict == "cannot_tell":
        return "cannot tell"
    if (found.verdict == "differs") != bool(pair.field):
        return "wrong verdict"
    if pair.field and not (re.search(pair.field, found.field or found.file) and found.step == pair.step):
        return "wrong field or step"
    return "right"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=["tuned", "aside", "all"], default="all")
    parser.add_argument("--keep", type=Path, help="keeps the outputs there, and uses them again")
    options = parser.parse_args()
    pairs = {
        name: pair
        for number, (name, pair) in enumerate((HEALTHY | FAULTY).items())
        if options.part in ("all", "aside" if number % 3 == 2 else "tuned")
    }
    grades, errors = Counter(), Counter()
    with tempfile.TemporaryDirectory() as temporary:
        (folder := (options.keep or Path(temporary)).resolve()).mkdir(exist_ok=True)
        run_all(pairs, folder)
        for name, pair in pairs.items():
            found = our_answer(folder / "runs" / name, pair)
            grades["faulty" if pair.field else "healthy", grade(pair, found)] += 1
            print(f"{name:22}{grade(pair, found):21}{found.verdict} {found.file} {found.field} {found.step}")
            for option, differs in tolerances_exceeded(folder / "runs" / name).items():
                errors[option] += differs != bool(pair.field)
    for (kind, word), count in sorted(grades.items()):
        print(f"{kind}, {word}: {count}")
    flag, size = min(errors, key=errors.get)
    print(
        f"wrong verdicts of the best single tolerance ({flag} {size:g}): {errors[flag, size]} of {len(pairs)}"
    )


if __name__ == "__main__":
    main()
