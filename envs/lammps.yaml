channels:
  - conda-forge
  - nodefaults
dependencies:
  - lammps=2025.07.22=cpu_*
