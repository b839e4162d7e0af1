title: "MPICH: both ranks send before they receive"
command: mpiexec -n 2 python ../public_bugs/mpi_send_send.py {n} float64
search: {n: {min: 1, max: 100000}}
limits: {stall: 3s}
