# Kept apart from pallas-index-overflow.yaml because it follows another law: 2^32 elements on one axis.
title: Pallas block offsets overflow on an axis above 2^32
source: https://github.com/jax-ml/jax/issues/21282
command: >-
  python {repros}/pallas_copy.py --backend {backend} --kernel blocks
  --batch {blocks} --length {block_size} --dtype {dtype}
conda: ../../envs/jax-0.12.1.yaml
fidelity: mechanism

matrix:
  backend, gpus_per_node, dtype, block_size:
    - [lower, 0, float32, 1024]
    - [lower, 0, bfloat16, 2048]
    - [gpu, 1, int8, 1024]
search:
  blocks: {min: 1, max: 2**23}
effort: quick
quantities:
  elements: blocks * block_size
  bytes: blocks * block_size * itemsize(dtype)

bundled_tools: true
limits: {time: 120s, memory: 2GiB}
patterns:
  pass: ^VERIFIED
  wrong: ^MISMATCH
  crash: CUDA_ERROR_ILLEGAL_ADDRESS
  oom: RESOURCE_EXHAUSTED
metrics:
  device: 'device=(.+)'
  jax_version: 'jax_version=(\S+)'

when:
  - &on_gpu
    if: backend == "gpu"
    fidelity: original
    conda: ../../envs/jax-0.12.1-cuda.yaml
    limits: {time: 300s, stall: 60s, memory: 8GiB}
    env: {XLA_PYTHON_CLIENT_PREALLOCATE: "false", XLA_PYTHON_CLIENT_ALLOCATOR: platform}
    search:
      blocks: {min: 1, max: 4200000}  # A little past 2^32 elements.
  - if: backend == "gpu"
    command: >-
      python3 {repros}/pallas_copy.py --backend {backend} --kernel blocks
      --batch {blocks} --length {block_size} --dtype {dtype}
    conda: ""  # the machine's own JAX
    bundled_tools: false
    requires: {JAX: python3 -c "import jax"}

presets:
  slurm:
    exclude: [gpus_per_node > 0]
  cluster:
    effort: normal
    matrix:
      backend, gpus_per_node:
        - [lower, 0]
        - [gpu, 1]
      dtype: [float32, bfloat16, int8]
      block_size: 1024
    when: [*on_gpu]
