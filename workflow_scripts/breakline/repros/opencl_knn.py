"""Find each point's nearest neighbour within its chunk with OpenCL, in batches that fit the device.

https://github.com/pwollstadt/IDTxl/issues/30 has two causes. `--index int32` overflows the offset of a
dimension, and `--bound padded` lets the padding's work items scan a chunk that does not exist.
"""

import argparse
import ctypes
import mmap
import sys
from typing import NoReturn

import numpy as np
import pyopencl as cl

KERNELS = """
#if INDEX_BITS == 32
// Signed overflow is undefined, and some compilers widen the product. This spells out the wrap.
#define OFFSET(dimension, stride) as_int((uint)(dimension) * (uint)(stride))
#else
#define OFFSET(dimension, stride) ((long)(dimension) * (stride))
#endif

kernel void nearest(global const float *data, global float *distances,
                    long stride, long points, int dimensions, long bound)
{
    long point = get_global_id(0);
    if (point >= bound) return;
    long chunk_start = point / points * points;
    float best = INFINITY;
    for (long other = chunk_start; other < chunk_start + points; other++) {
        float distance = 0;
        for (int dimension = 0; dimension < dimensions; dimension++) {
            global const float *row = data + OFFSET(dimension, stride);
            distance = fmax(distance, fabs(row[point] - row[other]));
        }
        if (other != point) best = fmin(best, distance);
    }
    distances[point - get_global_offset(0)] = best;
}

kernel void locate(global const float *data, global ulong *address) { *address = (ulong)data; }
"""
GIB = 2**30
FLOAT_BYTES = 4
GROUP_SIZE = 64
CHECKED_POINTS = 64
USABLE_MEMORY = 0.9  # The share of the card that IDTxl lets a batch fill.
MAP_NORESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000)  # Python names it from 3.13 on.
PROT_NONE = 0


def skip(reason: str) -> NoReturn:
    print(f"SKIPPED: {reason}")
    sys.exit(77)


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def find_device(kind: str) -> cl.Device:
    try:
        devices = [device for platform in cl.get_platforms() for device in platform.get_devices()]
    except cl.Error as error:
        skip(f"no OpenCL platform: {error}")
    for device in devices:
        if device.type & getattr(cl.device_type, kind.upper()):
            return device
    skip(f"no OpenCL {kind} device")


def guarded_array(count: int) -> np.ndarray:
    """Return floats that cost memory only once touched, between two regions that fault on any access."""
    before = 2**31 * FLOAT_BYTES  # As far back as a wrapped 32-bit offset reaches.
    after = GIB
    end = before + round_up(count * FLOAT_BYTES, mmap.PAGESIZE)
    try:
        region = mmap.mmap(-1, end + after, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_NORESERVE)
    except OSError as error:
        skip(f"cannot reserve {(end + after) / GIB:.0f} GiB of address space: {error}")
    region.madvise(mmap.MADV_DONTDUMP)
    start = ctypes.addressof(ctypes.c_char.from_buffer(region))
    for offset, size in ((0, before), (end, after)):
        if ctypes.CDLL(None).mprotect(ctypes.c_void_p(start + offset), ctypes.c_size_t(size), PROT_NONE):
            skip("cannot protect the guard pages")
    return np.frombuffer(region, np.float32, count, offset=end - count * FLOAT_BYTES)


class Searcher:
    """It runs batches on one device. A batch is stored as `dimensions` rows of `stride` floats."""

    def __init__(self, device: cl.Device, options: argparse.Namespace) -> None:
        self.options = options
        self.context = cl.Context([device])
        self.queue = cl.CommandQueue(self.context)
        try:
            program = cl.Program(self.context, KERNELS).build([f"-DINDEX_BITS={options.index[3:]}"])
        except cl.RuntimeError as error:  # as PyPI's old PoCL does on a CPU that it does not know
            print(error, file=sys.stderr)
            skip("this OpenCL driver cannot compile the kernel")
        self.nearest, self.locate = program.nearest, program.locate
        self.random = np.random.default_rng(30)

    def wrap(self, array: np.ndarray) -> cl.Buffer:
        """Return a buffer through which kernels read the host array itself, so that its guards apply."""
        # The buffer only carries the address. Covering one page keeps it within a small device's limit.
        flags = cl.mem_flags.READ_ONLY | cl.mem_flags.USE_HOST_PTR
        buffer = cl.Buffer(self.context, flags, hostbuf=array[:1024])
        address = np.zeros(1, np.uint64)
        result = cl.Buffer(self.context, cl.mem_flags.WRITE_ONLY, address.nbytes)
        self.locate(self.queue, (1,), (1,), buffer, result)
        cl.enqueue_copy(self.queue, address, result)
        if address[0] != array.ctypes.data:
            skip("this device copies host memory, so guard pages would show nothing")
        return buffer

    def allocate(self, count: int) -> cl.Buffer:
        try:
            return cl.Buffer(self.context, cl.mem_flags.READ_WRITE, count * FLOAT_BYTES)
        except cl.LogicError as error:
            skip(f"the driver allows no buffer of {count * FLOAT_BYTES} bytes: {error}")

    def load(self, stride: int, start: int, end: int) -> tuple[cl.Buffer, np.ndarray]:
        """Give the points from `start` to `end` random values. Returns the buffer and the last chunk."""
        dimensions, points = self.options.dimensions, self.options.points
        host = guarded_array(dimensions * stride) if self.options.memory == "guarded" else None
        buffer = self.allocate(dimensions * stride) if host is None else self.wrap(host)
        last_chunk = np.empty((dimensions, points), np.float32)
        for dimension in range(dimensions):
            # Whole numbers make every distance exact on any device.
            row = self.random.integers(1, 2**20, end - start, np.int32).astype(np.float32)
            last_chunk[dimension] = row[-points:]
            offset = dimension * stride + start
            if host is None:
                cl.enqueue_copy(self.queue, buffer, row, dst_offset=offset * FLOAT_BYTES)
            else:
                host[offset : offset + row.size] = row
        return buffer, last_chunk

    def count_wrong(self, chunks: int) -> int:
        """Search one batch, and compare the distances of its last points with the host's."""
        options = self.options
        length = chunks * options.points
        stride = round_up(length, options.padding)
        checked = min(CHECKED_POINTS, options.points)
        first = length - checked if options.launch == "tail" else 0
        data, last_chunk = self.load(stride, first - first % options.points, length)

        items = round_up(stride - first, GROUP_SIZE)
        distances = self.allocate(items)
        bound = stride if options.bound == "padded" else length
        sizes = np.int64(stride), np.int64(options.points), np.int32(options.dimensions), np.int64(bound)
        self.nearest(self.queue, (items,), (GROUP_SIZE,), data, distances, *sizes, global_offset=(first,))
        found = np.empty(checked, np.float32)
        cl.enqueue_copy(self.queue, found, distances, src_offset=(length - checked - first) * FLOAT_BYTES)
        expected = [nearest_distance(last_chunk, point) for point in range(-checked, 0)]
        return int(np.count_nonzero(found != expected))


def nearest_distance(chunk: np.ndarray, point: int) -> float:
    distances = np.abs(chunk - chunk[:, point, None]).max(axis=0)
    distances[point] = np.inf
    return distances.min()


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "gpu"], required=True)
    parser.add_argument("--points", type=int, required=True, help="in each chunk")
    parser.add_argument("--dimensions", type=int, required=True)
    parser.add_argument("--chunks", type=int, required=True)
    parser.add_argument("--index", choices=["int32", "int64"], default="int64")
    parser.add_argument("--bound", choices=["padded", "real"], default="real", help="of the work items")
    parser.add_argument("--padding", type=int, default=1024, help="pad each batch to a multiple of this")
    parser.add_argument("--memory", choices=["device", "guarded"], default="device")
    parser.add_argument("--launch", choices=["all", "tail"], default="all", help="tail: the last points only")
    parser.add_argument("--card-gib", type=float, default=0, help="size batches for this card; 0: the device")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    device = find_device(options.device)
    print(f"device={device.name.strip()}\ndriver={device.platform.name} {device.driver_version}")
    print(f"device_gib={device.global_mem_size / GIB:.1f}")

    memory = options.card_gib * GIB or device.global_mem_size
    chunk_bytes = options.points * (options.dimensions + 1) * FLOAT_BYTES  # The distances are one more row.
    chunks_per_batch = int(memory * USABLE_MEMORY // chunk_bytes)
    if not chunks_per_batch:
        skip("one chunk does not fit the device")
    starts = range(0, options.chunks, chunks_per_batch)
    print(f"batches={len(starts)}", flush=True)

    searcher = Searcher(device, options)
    for batch, start in enumerate(starts):
        if wrong := searcher.count_wrong(min(chunks_per_batch, options.chunks - start)):
            print(f"MISMATCH: {wrong} of the distances checked in batch {batch} are wrong")
            sys.exit(1)
    print("VERIFIED")


if __name__ == "__main__":
    main()
