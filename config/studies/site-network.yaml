title: Latency and bandwidth, on both sides of the eager limit
fidelity: control
command: python {repros}/site_mpi.py pingpong {size}
matrix:
  size: [8, 4096, 65536, 4194304]
  ranks: 2
metrics:
  latency: {pattern: 'latency=(\S+)', unit: us, better: lower, tolerance: 50%}
  bandwidth: {pattern: 'bandwidth=(\S+)', unit: MB/s, better: higher, tolerance: 33%}
limits: {time: 2min, stall: 30s}
budget: {node_hours: 0.5}
requires:
  mpi4py: python -c "import mpi4py, numpy"
env: {OPENBLAS_NUM_THREADS: 1}
patterns: {wrong: ^MISMATCH, pass: ^verified}

presets:
  slurm:
    matrix: {size: [8, 4096, 65536, 4194304], nodes: 2, ranks: 2}
