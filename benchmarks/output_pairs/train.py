"""Trains a small network in float32, with each batch cut into shards: train.py SHARDS RATE FAULT FROM."""

import sys
import time

import jax
import jax.numpy as jnp
import numpy as np

shards, rate, fault, start = int(sys.argv[1]), float(sys.argv[2]), sys.argv[3], int(sys.argv[4])
random = np.random.default_rng(0)
inputs = random.normal(size=(96, 8)).astype("f4")
targets = np.sin(inputs.sum(axis=1))
weights = [random.normal(size=shape).astype("f4") / 3 for shape in ((8, 32), (32,))]


@jax.jit
@jax.value_and_grad
def loss_of(weights, inputs, targets):
    return jnp.mean((jnp.tanh(inputs @ weights[0]) @ weights[1] - targets) ** 2)


def shard(number, broken):
    rows = np.array_split(np.arange(96), shards)[number]
    rows = rows[:-1] if broken == "remainder" and number == shards - 1 else rows
    noise = np.random.default_rng(number if broken == "seed" else 0).normal(size=8).astype("f4") / 20
    own = inputs[rows] + noise
    return loss_of(weights, own.astype(jnp.bfloat16) if broken == "bfloat16" else own, targets[rows])


for step in range(121):
    began = time.perf_counter()
    parts = [shard(number, fault if shards > 1 and step >= start else "") for number in range(shards)]
    loss, slopes = jax.tree.map(lambda *each: sum(map(np.asarray, each)) / np.float32(shards), *parts)
    weights = [each - np.float32(rate) * slope for each, slope in zip(weights, slopes, strict=True)]
    print(f"step {step} loss {loss:.6f} ({1000 * (time.perf_counter() - began):.2f} ms)")
    if step % 20 == 0:
        np.save(f"weights_{step:03}.npy", weights[0])
