import os

from mpi4py import MPI

world, own, total = MPI.COMM_WORLD, bytearray(1), bytearray(1)
for step in range(1, 9999):
    world.Allreduce([own, MPI.UINT8_T], [total, MPI.UINT8_T])
    if world.rank == 0:
        print(f"step {step} residual {1 / step:g}", flush=True)
    if (step, str(world.rank), "exception") == (12, os.environ["VICTIM"], os.environ["FAULT"]):
        raise ValueError("negative density in cell 4711")
