title: Collective HDF5 write over the last axis
source: https://github.com/radiocosmology/caput/issues/165
command: >-
  python {repros}/hdf5_last_axis.py {scratch}/array --shape {shape} --backend {backend} --operation {operation}
  --axis {distributed_axis} --mode {mode} --parts {parts} --redistribute {redistribute}
matrix:
  backend: [h5py, mpiio]
  variant, distributed_axis, mode, parts, redistribute, operation:
    - [last axis, 4, collective, 1, no, write]
    - [third axis, 2, collective, 1, no, write]
    - [split in 4, 4, collective, 4, no, write]
    - [redistributed, 4, collective, 1, yes, write]
    - [independent, 4, independent, 1, no, write]
    - [read, 4, collective, 1, no, read]
  shape: 1x4x256x1024x8
  ranks: [1, 2, 4, 8]
exclude:
  - backend == "mpiio" and variant not in ["last axis", "third axis"]
describe:
  variant=last axis: a write over the last axis
  variant=read: a read of it
bundled_tools: true
limits: {time: 120s, stall: 30s, memory: 800MiB}
env:
  OPENBLAS_NUM_THREADS: 1
  MPIR_CVAR_ENABLE_HEAVY_YIELD: 1  # ranks outnumber a laptop's cores
requires:
  mpi4py: python -c "import mpi4py"
fidelity: mechanism
patterns: {wrong: ^MISMATCH, pass: ^verified}
metrics:
  io_seconds: {pattern: 'io_seconds=(\S+)', unit: s}
  ranks_in_world: 'world=(\d+)'
  hosts_in_world: 'hosts=(\d+)'
when:
  - if: backend == "h5py"
    requires:
      parallel h5py: python -c "import h5py, sys; sys.exit(not h5py.get_config().mpi)"

presets:
  demo:
    exclude:
      - variant not in ["last axis", "third axis", "split in 4"]
      - backend == "mpiio" and variant != "last axis"

  # Where the memory limit lies, over ranks and size.
  frontier:
    command: >-
      python {repros}/hdf5_last_axis.py {scratch}/array --shape 1x4x{rows}x1024x8 --backend h5py --operation write
      --axis 4 --mode collective --parts 1 --redistribute no
    matrix: {}
    search:
      ranks: 2..8
      rows: {min: 16, max: 1024, precision: 5%}
    exclude: []
    limits: {memory: 600MiB}
    requires:
      parallel h5py: python -c "import h5py, sys; sys.exit(not h5py.get_config().mpi)"
    when: []
    describe: {}
    figures: {labels: {ranks: MPI ranks, rows: Rows of 256 KiB}}

  # The report's step from 2 nodes to 4, on small nodes. It takes Open MPI's OMPIO.
  slurm:
    matrix:
      backend: h5py
      variant, distributed_axis, mode, parts, redistribute, operation:
        - [last axis, 4, collective, 1, no, write]
        - [third axis, 2, collective, 1, no, write]
      shape: 1x4x128x1024x16
      nodes: [1, 2, 4]
      ranks_per_node: 2
    exclude: []
    conda: ../../envs/openmpi.yaml
    limits: {time: 300s, stall: 60s, memory: 460MiB}
    env: {OMPI_MCA_io: ompio, OMPI_MCA_mpi_yield_when_idle: 1, MPIR_CVAR_ENABLE_HEAVY_YIELD: ""}

  # The report's 64 GiB array and 187.5 GiB nodes. `scratch` in the config must have room for the file.
  cluster:
    matrix:
      backend: h5py
      mpi_io: [ompio, romio]
      variant, distributed_axis, mode, parts, redistribute, operation:
        - [last axis, 4, collective, 1, no, write]
        - [third axis, 2, collective, 1, no, write]
        - [split in 2, 4, collective, 2, no, write]
        - [redistributed, 4, collective, 1, yes, write]
      shape: [1x4x1024x4096x64, 1x4x1024x4096x512]
      nodes: [1, 2, 4]
      ranks_per_node: 12
    exclude:
      - nodes == 1 and shape == "1x4x1024x4096x512"
    conda: ../../envs/openmpi.yaml
    limits: {time: 1h, stall: 5min, memory: 180GiB}
    env: {OMPI_MCA_io: ompio, MPIR_CVAR_ENABLE_HEAVY_YIELD: ""}
    when:
      - if: mpi_io == "ompio"
        fidelity: original
      - if: mpi_io == "romio"
        env: {OMPI_MCA_io: ^ompio}
