"""Provokes errors in six real applications, and counts the causes that quote the program's own message.

.venv/bin/python benchmarks/causes.py [--part tuned|aside|all]

No run passes, so nothing is known of the usual output. The expected words are model-labelled, from the logs.
Each third case was kept aside while the rules were written.
"""

import argparse
import json
import os
import shutil
import tempfile
from pathlib import Path

import breakline
from breakline.paths import WORKFLOW
from breakline.trial.prepare.installing import conda_environment

GROMPP = "gmx grompp -f pull.mdp -c pair.gro -p pair.top -o pull.tpr"
MDRUN = f"{GROMPP} && gmx mdrun -deffnm pull"
WATER = r"3\n\nO 0 0 0\nH 0.96 0 0\nH -0.24 0.93 0\n"
CONTROL = r"&control\n/\n&system\nibrav=1, celldm(1)=8, nat=1, ntyp=1, ecutwfc=10\n/\n&electrons\n/\n"
ATOMS = r"ATOMIC_SPECIES\nH 1 H.upf\nATOMIC_POSITIONS bohr\nH 0 0 0\nK_POINTS gamma\n"
TRUSS = (
    r"*NODE,NSET=N\n1,0,0,0\n2,1,0,0\n3,0,1,0\n4,0,0,1\n*ELEMENT,TYPE=C3D4,ELSET=E\n1,1,2,3,4\n"
    r"*MATERIAL,NAME=M\n*ELASTIC\n1000,0.3\n*SOLID SECTION,ELSET=E,MATERIAL=M\n"
    r"*BOUNDARY\n1,1,3\n2,1,3\n3,1,3\n*STEP\n*STATIC\n*CLOAD\n4,3,1\n*END STEP\n"
)


def lammps(*lines: str, after: str = "") -> str:
    deck = r"\n".join(["pair_style lj/cut 2.5", "pair_coeff 1 1 1 1", *lines])
    return rf"printf '{deck}\n' | cat in.start - > in.x; mpirun --oversubscribe -np 2 lmp -in in.x {after}"


def torch(line: str) -> str:
    opening = 'import os, torch, torch.distributed as d; d.init_process_group("gloo"); r = d.get_rank()'
    return rf"printf '{opening}\n{line}\nd.barrier()\n' > t.py; torchrun --standalone --nproc-per-node=2 t.py"


def xtb(molecule: str, options: str = "") -> str:
    return f"printf '{molecule}' > m.xyz; xtb m.xyz {options}"


def espresso(old: str, new: str, after: str = "") -> str:
    return f"printf '{(CONTROL + ATOMS).replace(old, new)}' > pw.in; pw.x -in pw.in {after}"


def calculix(old: str, new: str, after: str = "") -> str:
    return f"printf '{TRUSS.replace(old, new)}' > job.inp; ccx job {after}"


CASES = [
    (f"{MDRUN} -nt 1", "is larger than 0.49 times the box size"),
    (f"{MDRUN} -ntmpi 13 -ntomp 1", "large prime factor"),
    (f"{MDRUN} -ntmpi 2 -npme 2 2> mdrun.err", "does not use PME"),
    (f"echo 'rvdw = 40' >> pull.mdp; {GROMPP}", "rvdw"),
    (f"sed -i 2s/2/5/ pair.gro; {GROMPP}", "pair.gro"),
    ("gmx mdrun -nsteps many", "Invalid value: 'many'"),
    (lammps("neigh_modify one 10", "run 1"), "Neighbor list overflow"),
    (lammps("fix 1 all nve", "timestep 0.5", "run 500"), "Lost atoms"),
    (lammps("fix 1 all nvx"), "Unrecognized fix style 'nvx'"),
    (lammps("read_dump none.dump 0 x", after="> lmp.out 2>&1; echo done"), "Cannot open file none.dump"),
    (lammps("variable a equal sqrt(-1)", "print $a", after="-screen none"), "Sqrt of negative value"),
    (lammps("kspace_style pppm 1e-4", "run 1", after="| tee out"), "Kspace style requires atom attribute q"),
    (torch("if r: torch.ones(2, 3) @ torch.ones(2, 3)"), "shapes cannot be multiplied"),
    (torch('assert r == 0, "empty shard"'), "empty shard"),
    (torch("if r: torch.nn.Embedding(4, 2)(torch.tensor([9]))"), "index out of range in self"),
    (torch("d.all_reduce(torch.ones(4000 if r else 8))"), "op.preamble.length <= op.nbytes"),
    (torch("if r: torch.nn.Linear(2, 2).load_state_dict({})") + " --tee 3", "Missing key(s) in state_dict"),
    (
        torch("if r: list(torch.utils.data.DataLoader([[1], [1, 2]], batch_size=2, num_workers=1))"),
        "equal size",
    ),
    (xtb(WATER.replace("O", "Qq")), "Cannot map symbol to atomic number"),
    (xtb(WATER, "--iterations 1"), "did not converge"),
    (xtb(WATER, "--alpb tea"), "solvent: 'tea' is not parametrized"),
    (xtb(WATER.replace("0.96", "0")), "*very* close"),
    (xtb(WATER.replace("3", "4", 1), "> xtb.out"), "Atom number missmatch"),
    ("xtb none.xyz", "No input file given"),
    (espresso("", ""), "H.upf not found"),
    (espresso("ecutwfc", "ecutwf"), "bad line in namelist &system"),
    (espresso("nat=1", "nat=2", "> pw.out"), "wrong number of columns"),
    (espresso("gamma", "automatic"), "while reading automatic k points"),
    (espresso(r"\nH 0", r"\nX 0"), "in ATOMIC_POSITIONS is nonexistent"),
    (espresso("&control", "&control calculation=relx"), "bad line in namelist &control"),
    (calculix("MATERIAL=M", "MATERIAL=X"), "nonexistent material"),
    (calculix("1,1,2,3,4", "1,1,3,2,4"), "nonpositive jacobian"),
    (calculix("C3D4", "C3D5"), "unknown element type"),
    (calculix("1000,0.3", "1000,0.7", "> ccx.log"), "Poisson coefficient should be less than 0.5"),
    (calculix(r"\n4,3,1", r"\nTOP,3,1"), "has not yet been defined"),
    (calculix(r"*STATIC", r"*FREQUENCY\n2"), "density"),
]


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--part", choices=["tuned", "aside", "all"], default="all")
    part = parser.parse_args().part
    chosen = [at for at in range(len(CASES)) if part in ("all", "aside" if at % 3 == 2 else "tuned")]
    apps, more = (
        conda_environment(each, WORKFLOW, WORKFLOW / ".envs")
        for each in ("envs/apps.yaml", "benchmarks/causes.yaml")
    )
    os.environ |= {"PATH": f"{apps}/bin:{more}/bin:{os.environ['PATH']}", "GLOO_SOCKET_IFNAME": "lo"}
    os.environ |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    folder = Path(tempfile.mkdtemp(prefix="causes-"))
    for application in ("gromacs", "lammps"):
        shutil.copytree(WORKFLOW / "tests/apps" / application, folder, dirs_exist_ok=True)
    for at in chosen:
        (folder / f"{at}.sh").write_text(CASES[at][0] + "\n")
    study = {"command": "bash {case}.sh", "matrix": {"case": chosen}, "limits": {"time": "60s"}}
    (folder / "s.yaml").write_text(json.dumps(study))
    os.chdir(folder)
    right = 0
    for trial in breakline.run("s.yaml").trials.to_dict("records"):
        right += (is_right := CASES[int(trial["case"])][1] in str(trial["cause"]))
        print("right" if is_right else "WRONG", trial["case"], trial["outcome"], trial["cause"])
    print(f"{right} of {len(chosen)} right; the logs are in {folder}")


if __name__ == "__main__":
    main()
