title: Both ranks send before they receive
source: https://github.com/rsmpi/rsmpi/issues/144
command: mpiexec -n 2 python mpi_send_send.py {count} {dtype}
matrix: {dtype: [float64, float32, uint8]}
search: {count: 1..1e6}
quantities: {bytes: count * itemsize(dtype)}
limits: {stall: 1s}
