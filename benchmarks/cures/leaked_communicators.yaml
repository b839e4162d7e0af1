title: MPICH runs out of communicators
source: https://github.com/Nek5000/Nek5000/issues/836
command: python -m mpi4py leaked_communicators.py {files}
matrix: {files: [3000], ranks: [1]}
limits: {time: 30s, stall: 5s}
patterns: {pass: ^opened}
