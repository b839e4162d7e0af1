"""Times each node of one job on a few tests, prints a table, and names the outliers. Run one rank a node."""

import socket
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np
from mpi4py import MPI

WORLD = MPI.COMM_WORLD
OUTLIER = 1.5  # A node takes so many times as long as the median.
ROUNDS, ATTEMPTS = 40, 3


def quickest(action: Callable[[], object]) -> float:
    """Short rounds with pauses between them show what a node can do when nothing disturbs it."""
    seconds = []
    for _ in range(ROUNDS):
        time.sleep(0.005)
        start = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def measure() -> dict[str, float]:
    matrix, block = np.ones((256, 256)), np.ones(2**21)
    target = np.empty_like(block)
    with tempfile.TemporaryFile(buffering=0) as file:
        tests: dict[str, Callable[[], object]] = {
            "matmul": lambda: np.matmul(matrix, matrix),
            "memory_copy": lambda: np.copyto(target, block),
            "interpreter": lambda: sum(range(50_000)),
            "local_write": lambda: (file.seek(0), file.write(block[: 2**17].data)),
        }
        return {name: quickest(action) for name, action in tests.items()}


def outliers(table: list[dict[str, float]]) -> list[tuple[int, str, float]]:
    usual = {test: median(row[test] for row in table) for test in table[0]}
    factors = ((rank, test, row[test] / usual[test]) for rank, row in enumerate(table) for test in row)
    return [each for each in factors if each[2] > OUTLIER]


def main() -> None:
    own, hosts = measure(), WORLD.allgather(socket.gethostname())
    # A node counts as slow only if it stays so.
    for _ in range(ATTEMPTS - 1):
        if outliers(WORLD.allgather(own)):
            own = {test: min(seconds, own[test]) for test, seconds in measure().items()}
    table = WORLD.allgather(own)
    if WORLD.rank:
        return
    found = outliers(table)
    lines = [["node", *(f"{test}_ms" for test in own), "outlier_in"]]
    for rank, (host, row) in enumerate(zip(hosts, table, strict=True)):
        slow_in = ",".join(test for at, test, _ in found if at == rank)
        lines.append([host, *(f"{1000 * seconds:.4g}" for seconds in row.values()), slow_in])
    text = "".join("\t".join(line) + "\n" for line in lines)
    Path("nodes.tsv").write_text(text)
    slow = "; ".join(
        f"{hosts[rank]} takes {factor:.2g} times as long for {test}" for rank, test, factor in found
    )
    print(text + (f"OUTLIER: {slow}" if found else "no outlier"))


if __name__ == "__main__":
    main()
