title: LAMMPS's neighbor list overflows
command: lmp -in in.overflow
templates: [in.overflow]
conda: ../../envs/lammps.yaml
matrix:
  one: [50, 100, 200]
search:
  cutoff: 1.0..6.0
limits: {time: 60s}
