title: Both ranks send before they receive
source: https://github.com/rsmpi/rsmpi/issues/144
command: python mpi_send_send.py {count}
matrix: {count: [4000], ranks: [2]}
limits: {time: 30s, stall: 2s}
patterns: {pass: exchanged}
