title: Allreduce, Bcast, Allgather and Alltoall give the right values
fidelity: control
command: python {repros}/site_mpi.py collectives {doubles}
matrix: {doubles: [1, 1000, 300000], ranks: 3}
limits: {time: 2min, stall: 30s}
budget: {node_hours: 0.3}
requires:
  mpi4py: python -c "import mpi4py, numpy"
env: {OPENBLAS_NUM_THREADS: 1}
patterns: {wrong: ^MISMATCH, pass: ^verified}

presets:
  slurm:
    matrix: {doubles: [1, 1000, 300000], nodes: 2, ranks_per_node: 3}
