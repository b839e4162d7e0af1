title: "LAMMPS: the neighbour list overflows at a cutoff"
command: lmp -in in.lj -var cutoff {n}
search: {n: {min: 100, max: 1000}}
conda: ../../envs/apps.yaml
