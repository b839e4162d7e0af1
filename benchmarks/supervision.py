"""What sampling costs for 8 ranks, and how soon after `limits.stall` a hang is ended.

.venv/bin/python benchmarks/supervision.py
"""

import os
import sys
import time
from pathlib import Path

from breakline.study.schema import Limits
from breakline.study.software import Software
from breakline.trial.allocation import Allocation
from breakline.trial.launch import reporting_exit
from breakline.trial.output import Output
from breakline.trial.software import variables_for
from breakline.trial.supervisor import Command, Supervisor

SECONDS = 40
STALL = 3
START = "from mpi4py import MPI; import numpy, time; world = MPI.COMM_WORLD; world.Barrier(); "
HANGS = {
    "idle": "print('stuck', time.time(), flush=True); time.sleep(99)",
    "deadlocked": "print('stuck', time.time(), flush=True); world.Recv(bytearray(1))",
}


def supervise(supervisor: Supervisor, ranks: int, program: str, limits: Limits) -> tuple[dict, str]:
    variables = variables_for(Software(), None, bundled_tools=True) | {"OPENBLAS_NUM_THREADS": "1"}
    argv = ["mpiexec", "-n", str(ranks), *reporting_exit([sys.executable, "-c", START + program])]
    output = Output([], None, {})
    return supervisor.run(Command(argv, Path.cwd(), variables, limits, launched=True), output), output.text()


def main() -> None:
    supervisor = Supervisor(Allocation([os.uname().nodename]))
    work = f"end = time.time() + {SECONDS}\nwhile time.time() < end: sum(range(10**5))"
    for stall in (None, 10):
        before = time.process_time()
        record, _ = supervise(supervisor, 8, work, Limits(stall=stall, memory=2**32))
        share = (time.process_time() - before) / record["seconds"]
        print(f"8 busy, silent ranks, {'with' if stall else 'no'} stall limit: {share:.2%} of one core")
    for ranks in (2, 8):
        for name, program in HANGS.items():
            started = time.time()
            record, log = supervise(supervisor, ranks, program, Limits(stall=STALL))
            due = max(float(line.split()[1]) for line in log.splitlines() if line.startswith("stuck")) + STALL
            verdict, gone = started + record["seconds"] - due, time.time() - due
            print(f"{ranks} {name} ranks: {record['ended']} at +{verdict:.1f} s, gone at +{gone:.1f} s")


if __name__ == "__main__":
    main()
