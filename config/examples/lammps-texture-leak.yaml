# Looks for the texture-object leak in a real LAMMPS. Point it at a build with Kokkos and CUDA:
#   LAMMPS_KOKKOS=/path/to/lmp snakemake --cores 2 --config studies=config/examples/lammps-texture-leak.yaml
title: LAMMPS with a neighbour rebuild at every step
source: https://github.com/lammps/lammps/issues/1473
command: lmp -nonbuf -log none -in in.bonded -var steps {steps}
inputs: [in.bonded]
fidelity: control

matrix:
  lammps, gpus_per_node:
    - [packaged, 0]
    - [own, 1]
  steps: 20000

limits: {time: 10m, stall: 60s, memory: 4GiB}
patterns:
  pass: ^Total wall time
  oom: cudaErrorMemoryAllocation
progress: '^ +(\d+) +\S+ +\S+ *$'
metrics:
  rebuilds: 'Neighbor list builds = (\d+)'
  speed: {pattern: '(\S+) timesteps/s', unit: steps/s, better: higher}
leaks:
  metrics: []

when:
  - if: lammps == "packaged"
    conda: ../../envs/lammps.yaml
  - if: lammps == "own"
    fidelity: original
    command: >-
      "${LAMMPS_KOKKOS}" -k on g 1 -sf kk -pk kokkos newton on neigh half
      -log none -in in.bonded -var steps {steps}
    requires:
      a LAMMPS executable in LAMMPS_KOKKOS: test -x "${LAMMPS_KOKKOS:-}"

presets:
  cluster:
    matrix:
      lammps: own
      gpus_per_node: 1
      steps: [100000, 15000000]
    limits: {time: 24h, memory: 16GiB}
