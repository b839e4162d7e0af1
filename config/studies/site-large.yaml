title: A message and a file beyond 2^31 bytes
fidelity: control
command: python {repros}/site_mpi.py {test} {size} {scratch}/large
matrix:
  test, size: [[count, 2**31 + 4096], [offset, 2**31 + 4096], [offset, 2**32 + 4096]]
  ranks: 2
limits: {time: 5min, stall: 60s, memory: 6GiB}
budget: {node_hours: 0.3}
requires:
  mpi4py: python -c "import mpi4py, numpy"
env: {OPENBLAS_NUM_THREADS: 1}
patterns: {wrong: ^MISMATCH, pass: ^verified}

presets:
  slurm:
    matrix:
      test, size: [[count, 2**31 + 4096], [offset, 2**31 + 4096], [offset, 2**32 + 4096]]
      nodes: 2
      ranks: 2
    limits: {memory: 3GiB}
