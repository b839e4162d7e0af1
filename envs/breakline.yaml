# The base of .venv/: what pip cannot supply. `make setup` adds requirements.txt.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  # Over UCX, MPICH 5.0.0 to 5.0.2 send stray heap bytes with their address, and so may fail to start under `srun --mpi=pmi2`.
  - mpich=4.3.2
  - mpi4py=4.1.2
  - h5py=3.16.0=mpi_mpich_*
  - hdf5=1.14.6
  - numpy=2.5.4
  - pocl=7.1
  - pyopencl=2026.1.1
