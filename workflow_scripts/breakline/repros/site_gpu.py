"""Checks of one GPU through JAX. Usage: site_gpu.py TEST SIZE"""

import sys
import time

import jax
import jax.numpy as jnp
import numpy as np


def matmul(size: int) -> bool:
    """Small whole numbers make the product exact."""
    left, right = np.random.default_rng(0).integers(-3, 4, (2, size, size)).astype("f4")
    on_device = jnp.asarray(left), jnp.asarray(right)
    seconds = []
    for _ in range(5):
        start = time.perf_counter()
        product = jnp.matmul(*on_device, precision="highest").block_until_ready()
        seconds.append(time.perf_counter() - start)
    print(f"rate={2 * size**3 / min(seconds) / 1e9:.4g} GFLOP/s")
    return bool(np.array_equal(product, left @ right))


def marked(size: int) -> np.ndarray:
    return np.resize(np.arange(251, dtype="u1"), size)


def copy(size: int) -> bool:
    data = marked(size)
    return bool(np.array_equal(jax.device_put(data) + 0, data))


def index(size: int) -> bool:
    places = np.array([0, size // 2, size - 2, size - 1])
    return bool(np.array_equal(jax.device_put(marked(size))[places], places % 251))


def main(test: str, size: str) -> None:
    jax.config.update("jax_enable_x64", True)
    is_right = {"matmul": matmul, "copy": copy, "index": index}[test](int(size))
    print("verified" if is_right else f"MISMATCH in {test}")


if __name__ == "__main__":
    main(*sys.argv[1:])
