"""Leak memory mappings until the kernel says "Cannot allocate memory" with almost none in use.

A CPU analogue of https://github.com/lammps/lammps/issues/1473: a read-only view of a buffer stands for
a texture object, and vm.max_map_count for the driver's limit on them.
"""

import argparse
import ctypes
import mmap
import os
import sys
import tempfile
import time
from pathlib import Path

MAX_STEPS = 2**21  # Each leaked mapping costs the kernel about 200 bytes.
REPORT_EVERY = 100
MAP_FAILED = ctypes.c_void_p(-1).value

# Python's mmap objects hold a descriptor each, which would run out first.
libc = ctypes.CDLL(None, use_errno=True)
libc.mmap.restype = ctypes.c_void_p
libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
libc.madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


class Reader:
    """Reads a buffer in one of the four ways, and counts the views that it holds."""

    def __init__(self, buffer: int, variant: str) -> None:
        self.buffer = buffer
        self.variant = variant
        self.view = 0
        self.objects = 0

    def read(self, size: int) -> bytes:
        if self.variant == "plain":
            return os.pread(self.buffer, size, 0)
        if self.variant != "reuse" or not self.view:
            self.view = libc.mmap(None, mmap.PAGESIZE, mmap.PROT_READ, mmap.MAP_SHARED, self.buffer, 0)
            if self.view == MAP_FAILED:
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
            self.objects += 1
        data = ctypes.string_at(self.view, size)
        if self.variant == "destroy":
            libc.munmap(self.view, mmap.PAGESIZE)
            self.objects -= 1
        elif self.variant == "leak":  # As after cudaFree, the memory goes and the handle stays.
            libc.madvise(self.view, mmap.PAGESIZE, mmap.MADV_DONTNEED)
        return data


def run(reader: Reader, steps: int, seconds: float) -> None:
    start = time.monotonic()
    for step in range(1, steps + 1):
        data = (step * 2654435761).to_bytes(8, "little")
        os.pwrite(reader.buffer, data, 0)
        try:
            seen = reader.read(len(data))
        except OSError as error:
            print(f"failed_step={step} objects={reader.objects}")
            sys.exit(f"mmap failed: {error}")
        if seen != data:
            print(f"MISMATCH: step {step} read {seen.hex()}, not {data.hex()}")
            sys.exit(1)
        if step % REPORT_EVERY == 0:
            print(f"step={step} objects={reader.objects}", flush=True)
            time.sleep(max(0, start + seconds * step / steps - time.monotonic()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--variant", choices=["leak", "destroy", "reuse", "plain"], required=True)
    length = parser.add_mutually_exclusive_group(required=True)
    length.add_argument("--steps", type=int)
    length.add_argument("--past-limit", action="store_true", help="run 1000 steps past vm.max_map_count")
    parser.add_argument("--seconds", type=float, default=0, help="spread the steps over at least this long")
    args = parser.parse_args()

    limit = int(Path("/proc/sys/vm/max_map_count").read_text())
    print(f"mapping_limit={limit}")
    steps = limit + 1000 if args.past_limit else args.steps
    if steps > MAX_STEPS:
        print(f"SKIPPED: {steps} steps exceed this program's cap of {MAX_STEPS}")
        sys.exit(77)
    with tempfile.TemporaryFile() as buffer:
        run(Reader(buffer.fileno(), args.variant), steps, args.seconds)
    print("VERIFIED")


if __name__ == "__main__":
    main()
