title: Collective HDF5 write over the last axis, under Open MPI
source: https://github.com/radiocosmology/caput/issues/165
command: python {repros}/hdf5_last_axis.py {scratch}/array --shape 1x4x{rows}x1024x8
matrix: {rows: [192], ranks: [4]}
conda: ../../envs/openmpi.yaml
env: {OMPI_MCA_mpi_yield_when_idle: 1}  # The ranks outnumber a laptop's cores.
limits: {time: 90s, stall: 20s, memory: 560MiB}
patterns: {wrong: ^MISMATCH, pass: ^verified}
