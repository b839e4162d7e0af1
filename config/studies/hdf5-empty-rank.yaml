title: Collective HDF5 write with an empty rank
source: https://github.com/h5py/h5py/issues/965
command: python {repros}/hdf5_empty_rank.py {scratch}/rows.h5 --length {length} --mode {mode}
matrix:
  mode: [collective, independent]
  length: [1, 2, 3]
  ranks: [1, 2, 3, 4]
exclude:
  - mode == "independent" and length > 1
along: ranks
quantities:
  empty_ranks: max(ranks - length, 0)
describe:
  empty_ranks: the number of empty ranks
  mode=collective: a collective write
bundled_tools: true
limits: {time: 60s, stall: 2s}
env:
  OPENBLAS_NUM_THREADS: 1
  MPIR_CVAR_ENABLE_HEAVY_YIELD: 1  # ranks outnumber a laptop's cores
requires:
  parallel h5py: python -c "import h5py, sys; sys.exit(not h5py.get_config().mpi)"
fidelity: original
patterns: {wrong: ^MISMATCH, pass: ^verified}
when:
  - if: mode == "independent"
    fidelity: control

presets:
  # From a report with 8 ranks to the smallest case.
  shrink:
    matrix: {}
    shrink:
      ranks: 1..8
      length: 1..5
      mode: [independent, collective]
    exclude: []
    along: []
    when: []
