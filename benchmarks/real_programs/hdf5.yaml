title: "HDF5: a collective write over the last axis runs out of memory"
command: >-
  python {repros}/hdf5_last_axis.py {scratch}/array --shape 1x4x{n}x1024x8 --backend h5py --operation write
  --axis 4 --mode collective --parts 1 --redistribute no
matrix: {ranks: 2}
search: {n: {min: 1, max: 4096, precision: 2%}}
limits: {memory: 800MiB}
env: {OPENBLAS_NUM_THREADS: 1, MPIR_CVAR_ENABLE_HEAVY_YIELD: 1}
bundled_tools: true
