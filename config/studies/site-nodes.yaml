title: Each node against each test, in one job
fidelity: control
command: python {repros}/site_nodes.py
matrix: {nodes: 1, ranks_per_node: 1}
limits: {time: 2min, stall: 60s}
budget: {node_hours: 0.3}
requires:
  mpi4py: python -c "import mpi4py, numpy"
env: {OPENBLAS_NUM_THREADS: 1}
patterns: {slow: ^OUTLIER, pass: ^no outlier}

presets:
  slurm:
    matrix: {nodes: 4, ranks_per_node: 1}
  nodes64:
    matrix: {nodes: 64, ranks_per_node: 1}
    budget: {node_hours: 5}
  nodes512:
    matrix: {nodes: 512, ranks_per_node: 1}
    budget: {node_hours: 40}
