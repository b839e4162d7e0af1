"""Starts MPI from the library named, and prints what world it finds. Runs alone, under any Python 3."""

import ctypes
import os
import socket
import sys

MPICH_COMM_WORLD = 0x44000000
STANDARD_ABI_COMM_WORLD = 0x101


def main() -> None:
    mpi = ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL)
    if hasattr(mpi, "ompi_mpi_comm_world"):
        world = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.in_dll(mpi, "ompi_mpi_comm_world")))
    else:
        world = ctypes.c_void_p(STANDARD_ABI_COMM_WORLD if "_abi" in sys.argv[1] else MPICH_COMM_WORLD)
    os.write(1, b"probe-loaded\n")
    mpi.MPI_Init(None, None)
    size, length, version = ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(8192)
    mpi.MPI_Comm_size(world, ctypes.byref(size))
    mpi.MPI_Get_library_version(version, ctypes.byref(length))
    name = b" ".join(version.value.splitlines()[0].split(b",")[0].split())
    os.write(1, b"probe-world %d %s %s\n" % (size.value, socket.gethostname().encode(), name))
    mpi.MPI_Finalize()


if __name__ == "__main__":
    main()
