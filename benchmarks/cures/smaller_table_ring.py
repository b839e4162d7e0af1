"""Each rank sends its table before it receives one, and the table has a row for each rank."""

import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD
table = np.ones((world.size, 160))
world.Send(table, (world.rank + 1) % world.size)
world.Recv(table, (world.rank - 1) % world.size)
print("exchanged", table.size)
