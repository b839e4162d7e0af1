title: Pallas offsets overflow 32 bits
source: https://github.com/jax-ml/jax/issues/21282
command: >-
  python {repros}/pallas_copy.py --backend {backend} --batch {batch} --length {length} --dtype {dtype}
conda: ../../envs/jax-{jax}.yaml
fidelity: mechanism

matrix:
  backend, gpus_per_node, allocator, jax, dtype, length:
    - [lower, 0, unused, "0.4.31", float32, 65536]
    - [lower, 0, unused, "0.4.31", float32, 32768]
    - [lower, 0, unused, "0.4.31", bfloat16, 65536]
    - [lower, 0, unused, "0.12.1", float32, 65536]
    - [lower, 0, unused, "0.12.1", bfloat16, 65536]
    - [lower, 0, unused, "0.12.1", int8, 65536]
    - [interpret, 0, unused, "0.4.31", float32, 1024]
    - [gpu, 1, platform, "0.4.31", bfloat16, 65536]
    - [gpu, 1, platform, installed, bfloat16, 65536]
    - [gpu, 1, platform, installed, int8, 65536]
search:
  batch: {min: 1, max: 2**17}
effort: quick
quantities:
  elements: batch * length
  bytes: batch * length * itemsize(dtype)
describe:
  backend=lower: its addresses read from the IR, and no kernel run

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
  - if: backend == "interpret"
    fidelity: control
    search:
      batch: {min: 1, max: 4}
  - &on_gpu
    if: backend == "gpu"
    fidelity: original
    conda: ../../envs/jax-{jax}-cuda.yaml
    limits: {time: 300s, stall: 60s, memory: 8GiB}
    env: {XLA_PYTHON_CLIENT_PREALLOCATE: "false", XLA_PYTHON_CLIENT_ALLOCATOR: platform}
    search:
      batch: {min: 1, max: 65600}  # A little past the report's 2^32 elements.
  - if: backend == "gpu" and dtype == "bfloat16"
    search:
      batch: {min: 1, max: 33000}  # A little past 2^31 elements, which fits a 12 GB card.
  - if: jax == "installed"
    command: >-
      python3 {repros}/pallas_copy.py --backend {backend} --batch {batch} --length {length} --dtype {dtype}
    conda: ""
    bundled_tools: false
    requires: {JAX: python3 -c "import jax"}

presets:
  demo:
    exclude:
      - jax == "0.12.1" or backend == "interpret"
  # Which release cured it. JAX's releases go on top of the environment of 0.4.31.
  releases:
    conda: ../../envs/jax-0.4.31.yaml
    pip: ["jax=={jax}", "jaxlib=={jax}"]
    matrix: {backend: lower, dtype: float32, length: 65536}
    search:
      jax: {pypi: jax, min: 0.4.30, max: 0.6.2}
      batch: 1..2**16
    when: []

  slurm:
    exclude: [gpus_per_node > 0]
  cluster:
    effort: normal
    matrix:
      backend, gpus_per_node, allocator:
        - [lower, 0, unused]
        - [gpu, 1, platform]
        - [gpu, 1, default]
      jax: ["0.4.31", "0.12.1"]
      dtype: [float32, bfloat16, int8]
      length: [32768, 65536]
    search:
      batch: {min: 1, max: 2**18}
    when:
      - *on_gpu
      - if: backend == "gpu" and length == 32768
        search:
          batch: {min: 1, max: 131200}
      - if: allocator == "default"
        env: {XLA_PYTHON_CLIENT_PREALLOCATE: "", XLA_PYTHON_CLIENT_ALLOCATOR: ""}

  # The same rows in two releases, to compare one campaign with another.
  old-jax:
    conda: ../../envs/jax-0.4.31.yaml
    matrix: &lowering_rows
      backend: lower
      dtype, length:
        - [float32, 65536]
        - [float32, 32768]
        - [bfloat16, 65536]
    when: []
  new-jax:
    conda: ../../envs/jax-0.12.1.yaml
    matrix: *lowering_rows
    when: []
