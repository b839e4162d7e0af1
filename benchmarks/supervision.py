"""What sampling costs for 8 ranks, and how soon after `limits.stall` a hang is ended.

.venv/bin/python benchmarks/supervision.py
"""

import sys
import time
from pathlib import Path

from breakline.model.records import End
from breakline.schedulers.protocol import Allocation
from breakline.study.schema import Limits
from breakline.study.software import Software
from breakline.trial.prepare.launch import reporting_exit
from breakline.trial.prepare.software import variables_for
from breakline.trial.watch.supervisor import Command, Supervisor

SECONDS = 60
STALL = 5
START = "from mpi4py import MPI; import numpy, os, time; world = MPI.COMM_WORLD; world.Barrier()\n"
WORK = "end = time.time() + {}\nwhile time.time() < end: sum(range(10**5))\n"
HANGS = {
    "idle": "os.write(1, b'stuck %f\\n' % time.time()); time.sleep(99)",
    "deadlocked": "os.write(1, b'stuck %f\\n' % time.time()); world.Recv(bytearray(1))",
}


def supervise(supervisor: Supervisor, ranks: int, program: str, limits: Limits) -> tuple[End, str]:
    variables = variables_for(Software(), None, bundled_tools=True) | {"OPENBLAS_NUM_THREADS": "1"}
    argv = ["mpiexec", "-n", str(ranks), *reporting_exit([sys.executable, "-c", START + program])]
    return supervisor.run(Command(argv, Path.cwd(), variables, limits, launched=True, ranks=ranks))[:2]


def main() -> None:
    supervisor = Supervisor(Allocation())
    before = time.process_time()
    end, _ = supervise(supervisor, 8, WORK.format(SECONDS), Limits(stall=10, memory=2**32))
    share = (time.process_time() - before) / end.seconds
    print(f"8 busy, silent ranks, with memory and stall limits: {share:.2%} of one core")
    for ranks in (2, 8):
        for name, program in HANGS.items():
            started = time.time()
            end, log = supervise(supervisor, ranks, WORK.format(3) + program, Limits(stall=STALL))
            due = max(float(line.split()[1]) for line in log.splitlines() if line.startswith("stuck")) + STALL
            verdict, gone = started + end.seconds - due, time.time() - due
            print(f"{ranks} {name} ranks: {end.ended} at +{verdict:.1f} s, gone at +{gone:.1f} s")


if __name__ == "__main__":
    main()
