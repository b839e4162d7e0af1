# A CPU build without Kokkos: the negative control of config/examples/lammps-texture-leak.yaml.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - lammps=2025.07.22=cpu_*_nompi_*
