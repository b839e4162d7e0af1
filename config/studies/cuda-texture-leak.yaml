title: Leaked texture objects end in "out of memory" with memory to spare
source: https://github.com/lammps/lammps/issues/1473
command: python {repros}/mapping_leak.py --variant {variant} --steps 20000 --seconds 3
fidelity: analogue

# A short run gives the forecast, and a full run shows whether it holds.
matrix:
  backend, gpus_per_node, run:
    - [cpu, 0, short]
    - [cpu, 0, full]
    - [gpu, 1, short]
  variant: [leak, destroy, reuse, plain]
describe:
  variant=leak: undestroyed objects

bundled_tools: true
limits: {time: 120s, stall: 30s, memory: 1GiB}
patterns:
  pass: ^VERIFIED
  wrong: ^MISMATCH
  oom: [cudaErrorMemoryAllocation, "mmap failed: .*Cannot allocate memory"]
progress: '\bstep=(\d+)'
metrics:
  objects: 'objects=(\d+)'
  failed_step: 'failed_step=(\d+)'
  mapping_limit: 'mapping_limit=(\d+)'
  device_bytes: {pattern: 'device_bytes=(\d+)', unit: B}
  device: 'device=(.+)'
  driver: 'driver=(.+)'
leaks:
  metrics: [objects]

when:
  - if: backend == "cpu" and run == "full"
    command: python {repros}/mapping_leak.py --variant {variant} --past-limit --seconds 3
  - if: backend == "gpu"
    fidelity: mechanism
    command: "{build}/leak {variant} 100000"
    build: nvcc -O2 -arch=all-major -o {build}/leak {repros}/cuda_texture_leak.cu
    requires:
      nvcc: command -v nvcc
    limits: {time: 10m, memory: 4GiB}
  - if: backend == "gpu" and run == "full"
    # The report's 14 million steps leak this many objects if it rebuilds every 4 steps, two at a time.
    command: "{build}/leak {variant} 7000000"
    limits: {time: 4h, memory: 16GiB}

presets:
  slurm:
    exclude: [gpus_per_node > 0]
  cluster:
    matrix:
      backend, gpus_per_node:
        - [cpu, 0]
        - [gpu, 1]
      run: [short, full]
      variant: [leak, destroy, reuse, plain]
