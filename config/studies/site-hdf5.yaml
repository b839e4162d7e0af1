title: Collective and independent writes of parallel HDF5
fidelity: control
command: python {repros}/site_mpi.py hdf5-{mode} 1000000 {scratch}/data.h5
matrix: {mode: [collective, independent], ranks: 2}
limits: {time: 3min, stall: 60s}
budget: {node_hours: 0.3}
requires:
  parallel h5py: python -c "import h5py, sys; sys.exit(not h5py.get_config().mpi)"
env: {OPENBLAS_NUM_THREADS: 1}
patterns: {wrong: ^MISMATCH, pass: ^verified}

presets:
  slurm:
    matrix: {mode: [collective, independent], nodes: 2, ranks_per_node: 2}
