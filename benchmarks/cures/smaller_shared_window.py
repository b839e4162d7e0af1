"""Allocates a shared window over all ranks, which works only while they are on one node."""

from mpi4py import MPI

world = MPI.COMM_WORLD
window = MPI.Win.Allocate_shared(8 * (world.rank == 0), comm=world)
table, _ = window.Shared_query(0)
window.Fence()
if world.rank == 0:
    table[0] = 42
window.Fence()
print("shared", table[0])
window.Free()
