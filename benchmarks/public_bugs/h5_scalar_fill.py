"""Collective HDF5 fill of each rank's rows with one scalar. usage: ROWS"""

import os
import sys
import tempfile
from pathlib import Path

import h5py
from mpi4py import MPI

world, rows = MPI.COMM_WORLD, int(sys.argv[1])
path = None
if world.rank == 0:
    fd, path = tempfile.mkstemp(suffix=".h5")
    os.close(fd)
path = world.bcast(path)
lo, hi = (rows * r // world.size for r in (world.rank, world.rank + 1))
with h5py.File(path, "w", driver="mpio", comm=world) as out:
    world.Barrier()
    if world.rank == 0:
        Path(path).unlink()  # a killed run leaves no file behind
    field = out.create_dataset("field", (rows, 8), "f8")
    with field.collective:
        field[lo:hi, :] = 2.5
print("rank", world.rank, "filled", hi - lo)
