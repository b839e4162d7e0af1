"""A collective h5py write in which some ranks may own no rows.

h5py returns at once from a write that selects nothing, so those ranks never join the collective.
"""

import argparse
import contextlib

import h5py
import numpy as np
from mpi4py import MPI

COLUMNS = 16


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--length", type=int, required=True, help="of the distributed axis")
    parser.add_argument("--mode", choices=["collective", "independent"], default="collective")
    options = parser.parse_args()
    world = MPI.COMM_WORLD
    whole = np.arange(options.length * COLUMNS, dtype="f8").reshape(options.length, COLUMNS)
    mine = slice(options.length * world.rank // world.size, options.length * (world.rank + 1) // world.size)
    with h5py.File(options.file, "w", driver="mpio", comm=world) as file:
        dataset = file.create_dataset("data", whole.shape, "f8")
        with dataset.collective if options.mode == "collective" else contextlib.nullcontext():
            dataset[mine] = whole[mine]
    if world.rank == 0:
        with h5py.File(options.file, "r") as file:
            print("verified" if np.array_equal(file["data"], whole) else "MISMATCH in the file")


if __name__ == "__main__":
    main()
