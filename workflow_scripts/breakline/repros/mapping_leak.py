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


def run(buffer: int, variant: str, steps: int, seconds: float) -> None:
    """Read a buffer in one of the four ways, and count the views that are held."""
    start, view, objects = time.monotonic(), 0, 0
    for step in range(1, steps + 1):
        data = (step * 2654435761).to_bytes(8, "little")
        os.pwrite(buffer, data, 0)
        if variant in ("leak", "destroy") or (variant == "reuse" and not view):
            view = libc.mmap(None, mmap.PAGESIZE, mmap.PROT_READ, mmap.MAP_SHARED, buffer, 0)
            if view == MAP_FAILED:
                print(f"failed_step={step} objects={objects}")
                sys.exit(f"mmap failed: {os.strerror(ctypes.get_errno())}")
            objects += 1
        seen = ctypes.string_at(view, len(data)) if view else os.pread(buffer, len(data), 0)
        if variant == "destroy":
            libc.munmap(view, mmap.PAGESIZE)
            objects -= 1
        elif variant == "leak":  # As after cudaFree, the memory goes and the handle stays.
            libc.madvise(view, mmap.PAGESIZE, mmap.MADV_DONTNEED)
        if seen != data:
            print(f"MISMATCH: step {step} read {seen.hex()}, not {data.hex()}")
            sys.exit(1)
        if step % REPORT_EVERY == 0:
            print(f"step={step} objects={objects}", flush=True)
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
        run(buffer.fileno(), args.variant, steps, args.seconds)
    print("VERIFIED")


if __name__ == "__main__":
    main()
