"""Ranks with different numbers of batches make different numbers of reductions. usage: BATCHES"""

import sys

import numpy as np
from mpi4py import MPI

world, gradient = MPI.COMM_WORLD, np.ones(8)
for _ in range(world.rank, int(sys.argv[1]), world.size):
    world.Allreduce(MPI.IN_PLACE, gradient)
world.Barrier()
print("trained", gradient[0])
