"""Ring exchange in which every rank sends before it receives. usage: COUNT"""

import sys

import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD
halo = np.ones(int(sys.argv[1]))
ghost = np.empty_like(halo)
world.Send(halo, (world.rank + 1) % world.size)
world.Recv(ghost, (world.rank - 1) % world.size)
print("rank", world.rank, "exchanged", ghost.size)
