"""Writes or reads a float64 array that is distributed over one axis, and verifies the data.

Over the last axis, each rank's share of the file is a great many short runs of bytes. Collective
MPI-IO keeps a list of them all, so its memory grows with the ranks though the array does not.
"""

import argparse
import contextlib
import math
import sys
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from mpi4py import MPI

WORLD = MPI.COMM_WORLD
Shape = tuple[int, ...]
Box = tuple[slice, ...]


def share(length: int, index: int, count: int) -> slice:
    return slice(length * index // count, length * (index + 1) // count)


def box_of(shape: Shape, axis: int, rank: int) -> Box:
    return tuple(
        share(length, rank, WORLD.size) if i == axis else slice(0, length) for i, length in enumerate(shape)
    )


def extent(box: Box) -> Shape:
    return tuple(part.stop - part.start for part in box)


def replaced(box: Box, axis: int, part: slice) -> Box:
    return (*box[:axis], part, *box[axis + 1 :])


def expected(shape: Shape, box: Box) -> np.ndarray:
    """Each element holds its own position in the file, so a misplaced one shows."""
    values = np.zeros(extent(box))
    for axis, positions in enumerate(np.ogrid[box]):
        values += positions * float(math.prod(shape[axis + 1 :]))
    return values


def outer_axis(shape: Shape, distributed: int, pieces: int) -> int:
    """Return the outermost other axis that can be cut into this many pieces."""
    for axis, length in enumerate(shape):
        if axis != distributed and length >= pieces:
            return axis
    sys.exit(f"no other axis of {shape} can be cut into {pieces} pieces")


def redistribute(data: np.ndarray, shape: Shape, old: int, new: int) -> np.ndarray:
    result = np.empty(extent(box_of(shape, new, WORLD.rank)))
    whole = (slice(None),) * len(shape)
    for shift in range(WORLD.size):
        target, source = (WORLD.rank + shift) % WORLD.size, (WORLD.rank - shift) % WORLD.size
        outgoing = np.ascontiguousarray(data[replaced(whole, new, share(shape[new], target, WORLD.size))])
        place = replaced(whole, old, share(shape[old], source, WORLD.size))
        incoming = np.empty(result[place].shape)
        WORLD.Sendrecv(outgoing, target, recvbuf=incoming, source=source)
        result[place] = incoming
    return result


def transfer(file: Any, shape: Shape, box: Box, data: np.ndarray, *, write: bool, collective: bool) -> None:
    """Write or read a box of the file, which is one of MPI-IO or a dataset of h5py."""
    if isinstance(file, MPI.File):
        starts = [part.start for part in box]
        layout = MPI.DOUBLE.Create_subarray(shape, extent(box), starts) if data.size else MPI.DOUBLE.Dup()
        file.Set_view(0, MPI.DOUBLE, layout.Commit())
        getattr(file, ("Write" if write else "Read") + ("_all" if collective else ""))(data)
        layout.Free()
        return
    with file.collective if collective else contextlib.nullcontext():
        if write:
            file[box] = data
        elif data.size:
            file.read_direct(data, box)


def transfer_in_parts(file: Any, options: argparse.Namespace, axis: int, data: np.ndarray) -> None:
    shape, write, collective = options.shape, options.operation == "write", options.mode == "collective"
    box, cut = box_of(shape, axis, WORLD.rank), outer_axis(shape, axis, options.parts)
    for index in range(options.parts):
        part = share(shape[cut], index, options.parts)
        local = replaced((slice(None),) * len(shape), cut, part)
        piece = np.ascontiguousarray(data[local])
        transfer(file, shape, replaced(box, cut, part), piece, write=write, collective=collective)
        if not write:
            data[local] = piece


def slabs(shape: Shape) -> Iterator[Box]:
    """Yield this rank's small, cheap pieces of the file, equally many on every rank."""
    axis = max(range(len(shape)), key=lambda i: min(shape[i], 16 * WORLD.size))
    whole = tuple(slice(0, length) for length in shape)
    for index in range(16):
        yield replaced(whole, axis, share(shape[axis], 16 * WORLD.rank + index, 16 * WORLD.size))


def write_and_check(file: Any, options: argparse.Namespace) -> tuple[float, int]:
    shape, axis = options.shape, options.axis
    data = expected(shape, box_of(shape, axis, WORLD.rank))
    WORLD.Barrier()
    start = time.perf_counter()
    if options.redistribute == "yes":
        axis = outer_axis(shape, options.axis, WORLD.size)
        data = redistribute(data, shape, options.axis, axis)
    transfer_in_parts(file, options, axis, data)
    seconds = time.perf_counter() - start
    settle(file)
    wrong = 0
    for box in slabs(shape):
        found = np.zeros(extent(box))
        transfer(file, shape, box, found, write=False, collective=False)
        wrong += int(np.count_nonzero(found != expected(shape, box)))
    return seconds, wrong


def read_and_check(file: Any, options: argparse.Namespace) -> tuple[float, int]:
    shape = options.shape
    for box in slabs(shape):
        transfer(file, shape, box, expected(shape, box), write=True, collective=False)
    settle(file)
    axis = outer_axis(shape, options.axis, WORLD.size) if options.redistribute == "yes" else options.axis
    data = np.zeros(extent(box_of(shape, axis, WORLD.rank)))
    start = time.perf_counter()
    transfer_in_parts(file, options, axis, data)
    if axis != options.axis:
        data = redistribute(data, shape, axis, options.axis)
    seconds = time.perf_counter() - start
    return seconds, int(np.count_nonzero(data != expected(shape, box_of(shape, options.axis, WORLD.rank))))


def settle(file: Any) -> None:
    """MPI-IO shows one rank's writes to another only after sync, barrier, sync."""
    sync = file.Sync if isinstance(file, MPI.File) else file.file.flush
    sync()
    WORLD.Barrier()
    sync()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument(
        "--shape", type=lambda text: tuple(map(int, text.split("x"))), default="1x4x256x1024x8"
    )
    parser.add_argument("--axis", type=int, default=4, help="the distributed axis")
    parser.add_argument("--operation", choices=["write", "read"], default="write")
    parser.add_argument("--mode", choices=["collective", "independent"], default="collective")
    parser.add_argument("--parts", type=int, default=1, help="calls into which the transfer is split")
    parser.add_argument(
        "--redistribute", choices=["no", "yes"], default="no", help="move to an outer axis first"
    )
    parser.add_argument("--backend", choices=["h5py", "mpiio"], default="h5py")
    options = parser.parse_args()
    if options.shape[options.axis] < WORLD.size:
        print("SKIPPED: more ranks than the axis is long, which is the other bug (hdf5-empty-rank)")
        sys.exit(77)
    hosts = len(set(WORLD.allgather(MPI.Get_processor_name())))
    if WORLD.rank == 0:
        print(f"world={WORLD.size} hosts={hosts}", flush=True)
    check = write_and_check if options.operation == "write" else read_and_check
    if options.backend == "h5py":
        import h5py

        file = h5py.File(options.file, "w", driver="mpio", comm=WORLD)
        seconds, wrong = check(file.create_dataset("data", options.shape, "f8"), options)
        file.close()
    else:
        file = MPI.File.Open(WORLD, options.file, MPI.MODE_CREATE | MPI.MODE_RDWR)
        seconds, wrong = check(file, options)
        file.Close()
    seconds, wrong = WORLD.allreduce(seconds, MPI.MAX), WORLD.allreduce(wrong)
    if WORLD.rank == 0:
        print(f"MISMATCH in {wrong} elements" if wrong else f"verified io_seconds={seconds:.3f}")


if __name__ == "__main__":
    main()
