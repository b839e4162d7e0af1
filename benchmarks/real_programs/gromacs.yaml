title: "GROMACS: a pulled pair gets too far apart"
command: >-
  d=../../tests/apps/gromacs; gmx -quiet grompp -f $d/pull.mdp -c $d/pair.gro -p $d/pair.top -o pull.tpr &&
  gmx -quiet mdrun -nt 1 -deffnm pull -nsteps {n}
search: {n: {min: 1, max: 50000}}
conda: ../../envs/apps.yaml
