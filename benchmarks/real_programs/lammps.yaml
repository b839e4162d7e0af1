title: "LAMMPS: the neighbour list overflows at a cutoff"
command: lmp -in in.lj -var cutoff {n}
search: {n: 100..1000}
conda: ../../envs/apps.yaml
