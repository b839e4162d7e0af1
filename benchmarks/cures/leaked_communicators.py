"""Duplicates a communicator for each file, and frees none. usage: FILES"""

import sys

from mpi4py import MPI

copies = [MPI.COMM_WORLD.Dup() for _ in range(int(sys.argv[1]))]
print("opened", len(copies))
