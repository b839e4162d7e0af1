title: A matrix product, copies and indexing beyond 2^31 on a GPU
fidelity: control
command: python {repros}/site_gpu.py {test} {size}
matrix:
  test, size: [[matmul, 4096], [copy, 2**31 + 4096], [index, 2**31 + 4096]]
  gpus_per_node: 1
metrics:
  rate: {pattern: 'rate=(\S+)', unit: GFLOP/s, better: higher, tolerance: 20%}
limits: {time: 5min, stall: 2min, memory: 12GiB}
budget: {node_hours: 0.3}
requires:
  a JAX that sees the GPU: python -c "import jax; jax.devices('gpu')"
env: {XLA_PYTHON_CLIENT_PREALLOCATE: "false"}
patterns: {wrong: ^MISMATCH, pass: ^verified}
