# The real applications of `make test-apps`.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - gromacs=2026.3=nompi_h*
  - lammps=2025.07.22=cpu_*
  - pytorch-cpu=2.9.1
  - numpy
