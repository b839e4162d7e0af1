"""Checks of a site's MPI and parallel HDF5. Usage: site_mpi.py TEST SIZE [FILE]"""

import contextlib
import sys
import time
from collections.abc import Callable

import numpy as np
from mpi4py import MPI

WORLD = MPI.COMM_WORLD
RANK, RANKS = WORLD.rank, WORLD.size


def best_seconds(action: Callable[[], object]) -> float:
    """Repeat it for about a third of a second. The quickest round is the least disturbed."""
    rounds, began = list[float](), time.perf_counter()
    while len(rounds) < 3 or WORLD.bcast(time.perf_counter() - began < 0.3):
        WORLD.Barrier()
        start = time.perf_counter()
        action()
        rounds.append(WORLD.allreduce(time.perf_counter() - start, MPI.MAX))
    return min(rounds)


def pingpong(size: int) -> bool:
    """The first and the last rank exchange this many bytes."""
    sent = (np.arange(size) % 251).astype("u1")
    received = np.zeros_like(sent)

    def exchange() -> None:
        if RANK == 0:
            WORLD.Send(sent, RANKS - 1)
            WORLD.Recv(received, RANKS - 1)
        elif RANK == RANKS - 1:
            WORLD.Recv(received, 0)
            WORLD.Send(received, 0)

    seconds = best_seconds(exchange) / 2
    if RANK == 0:
        print(f"latency={seconds * 1e6:.4g} us bandwidth={size / seconds / 1e6:.4g} MB/s")
    return RANK != 0 or np.array_equal(sent, received)


def collectives(size: int) -> bool:
    """All values are whole, so every order of summing gives the same."""
    every = [np.arange(size, dtype="f8") % 1009 + 7 * rank for rank in range(RANKS)]
    total, copy, gathered, swapped = np.empty(size), every[RANK].copy(), *np.empty((2, RANKS, size))
    WORLD.Allreduce(every[RANK], total)
    WORLD.Bcast(copy, RANKS - 1)
    WORLD.Allgather(every[RANK], gathered)
    WORLD.Alltoall(np.array([every[RANK] + 10_000 * peer for peer in range(RANKS)]), swapped)
    results = {
        "Allreduce": (total, sum(every)),
        "Bcast": (copy, every[-1]),
        "Allgather": (gathered, every),
        "Alltoall": (swapped, np.array(every) + 10_000 * RANK),
    }
    wrong = [name for name, (got, wanted) in results.items() if not np.array_equal(got, wanted)]
    if wrong:
        print(f"MISMATCH in {' and '.join(wrong)}")
    return not wrong


def count(size: int) -> bool:
    """One message has this many bytes, or eight times fewer doubles where MPI has no large counts."""
    data = np.zeros(size, "u1")
    data[:: 2**12 - 1] = RANK == 0
    WORLD.Bcast(data if MPI.Get_version() >= (4, 0) else data.view("f8"))
    return bool(data[:: 2**12 - 1].all())


def offset(size: int, path: str) -> bool:
    """Each rank writes beyond this offset of a sparse file, and reads its neighbour's part."""
    file = MPI.File.Open(WORLD, path, MPI.MODE_CREATE | MPI.MODE_RDWR)
    file.Write_at_all(size + 8000 * RANK, np.full(1000, RANK + 1.0))
    file.Sync()
    WORLD.Barrier()
    file.Sync()
    neighbour, read = (RANK + 1) % RANKS, np.zeros(1000)
    file.Read_at_all(size + 8000 * neighbour, read)
    file.Close()
    return bool(np.all(read == neighbour + 1))


def hdf5(size: int, path: str, *, is_collective: bool) -> bool:
    import h5py

    with h5py.File(path, "w", driver="mpio", comm=WORLD) as file:
        dataset = file.create_dataset("data", (RANKS, size), "f8")
        with dataset.collective if is_collective else contextlib.nullcontext():
            dataset[RANK] = np.arange(size) + RANK
    with h5py.File(path, "r", driver="mpio", comm=WORLD) as file:
        neighbour = (RANK + 1) % RANKS
        return bool(np.array_equal(file["data"][neighbour], np.arange(size) + neighbour))


def main(test: str, size: str, path: str = "") -> None:
    if test.startswith("hdf5"):
        is_right = hdf5(int(size), path, is_collective=test == "hdf5-collective")
    elif test == "offset":
        is_right = offset(int(size), path)
    else:
        is_right = {"pingpong": pingpong, "collectives": collectives, "count": count}[test](int(size))
    is_right = WORLD.allreduce(is_right, MPI.LAND)
    if RANK == 0:
        print("verified" if is_right else f"MISMATCH in {test}")


if __name__ == "__main__":
    main(*sys.argv[1:])
