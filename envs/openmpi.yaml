# Open MPI, whose two MPI-IO layers the cluster preset of hdf5-last-axis compares.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - openmpi=5.0.11
  - mpi4py=4.1.2
  - h5py=3.16.0=mpi_openmpi_*
  - hdf5=1.14.6
  - numpy=2.5.4
