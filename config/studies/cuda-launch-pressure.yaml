title: A kernel launch under memory pressure
source: https://github.com/shankar1729/jdftx/issues/353
command: "{build}/pressure {build}/module.so {free_mib} {pool_mib} {query} {loading} 0.1"
build: >-
  cc -O2 -DMODULE -shared -fPIC -o {build}/module.so {repros}/dlopen_pressure.c &&
  cc -O2 -o {build}/pressure {repros}/dlopen_pressure.c -ldl
requires:
  a C compiler: command -v cc
fidelity: analogue

# The kernel's module needs 64 MiB and each step's buffer 4 MiB.
matrix:
  backend, gpus_per_node, query, loading, kernel, competitors:
    - [cpu, 0, unchecked, LAZY, cold, 0]
    - [cpu, 0, checked, LAZY, cold, 0]
    - [cpu, 0, unchecked, EAGER, cold, 0]
    - [gpu, 1, unchecked, LAZY, cold, 0]
    - [gpu, 1, checked, LAZY, cold, 0]
    - [gpu, 1, unchecked, EAGER, cold, 0]
    - [gpu, 1, unchecked, LAZY, cold, 2]
  pool_mib: [0, 32]
  free_mib: [48, 80, 256]
quantities:
  room_mib: free_mib - max(pool_mib, 4)  # What is left for the module.
describe:
  room_mib: the MiB left for loading the kernel
  loading=LAZY: lazy module loading
figures:
  labels: {room_mib: MiB left for the kernel}
along: [free_mib]
repeats: 3
env:
  MEMPOOL_MIB: "{pool_mib}"
  CUDA_MODULE_LOADING: "{loading}"

limits: {time: 60s, memory: 1GiB}
patterns:
  pass: ^VERIFIED
  wrong: ^MISMATCH
  oom: [cudaErrorMemoryAllocation, failed to map segment, "mmap failed: Cannot allocate memory"]
metrics:
  throughput: {pattern: 'rate=(\S+)', unit: launches/s, better: higher}
  pool_seen: {pattern: 'pool_seen=(\d+)', unit: MiB}
  left_mib: {pattern: 'left_mib=(\d+)', unit: MiB}
  loading_seen: 'loading_seen=(\S+)'
  query_status: 'query_status=(\d+)'
  device: 'device=(.+)'
  driver: 'driver=(.+)'
tabulate: [backend, query, loading, pool_mib]

when:
  - if: backend == "gpu"
    # The defect is the report's. That memory pressure made its query fail is a hypothesis.
    fidelity: mechanism
    command: "{build}/pressure {free_mib} {pool_mib} {query} {kernel} {competitors} 2"
    build: nvcc -O2 -arch=all-major -o {build}/pressure {repros}/cuda_launch_pressure.cu -ldl
    requires:
      nvcc: command -v nvcc
    limits: {memory: 4GiB}

presets:
  slurm:
    exclude: [gpus_per_node > 0]
  # The least free memory that a run needs, in place of failure rates.
  threshold:
    matrix:
      backend, gpus_per_node:
        - [cpu, 0]
        - [gpu, 1]
      query: unchecked
      loading: LAZY
      kernel: cold
      competitors: 0
      pool_mib: [0, 32]
    search:
      free_mib: {min: 40, max: 512}
    along: []
    repeats: 1
    tabulate: [backend, pool_mib]
  cluster:
    matrix:
      backend: gpu
      gpus_per_node: 1
      query, loading, kernel:
        - [unchecked, LAZY, cold]
        - [checked, LAZY, cold]
        - [unchecked, LAZY, warm]
        - [unchecked, EAGER, cold]
      competitors: [0, 2]
      pool_mib: [0, 32]
      free_mib: [48, 80, 112, 144, 1536]  # The report had about 1.5 GB of its 10 GB slice left.
    repeats: 20
