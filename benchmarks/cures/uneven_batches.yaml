title: One rank has a batch more than the other
source: https://github.com/k2-fsa/snowfall/issues/152
command: python -m mpi4py uneven_batches.py {batches}
matrix: {batches: [9], ranks: [2]}
limits: {time: 30s, stall: 2s}
patterns: {pass: ^trained}
