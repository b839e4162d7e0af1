# What pip cannot supply: an MPI, and an h5py built against it.
# `make setup` adds the Python packages in requirements.txt.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  - mpich=5.0
  - mpi4py=4.1.2
  - h5py=3.16.0=mpi_mpich_*
  - hdf5=1.14.6
  - pocl=7.1
  - pyopencl=2026.1
