title: OpenCL neighbour search reads outside its buffer
source: https://github.com/pwollstadt/IDTxl/issues/30
command: >-
  python {repros}/opencl_knn.py --device cpu --memory guarded --launch {launch} --card-gib {card_gib}
  --points {points} --dimensions {dimensions} --chunks {chunks} --index {index} --bound {bound}
fidelity: mechanism

# card_gib is the card that batches are sized for; 0 asks the device.
matrix:
  backend, gpus_per_node, card_gib, points, dimensions, index, bound:
    # The overflow. These chunks need no padding.
    - [cpu, 0, 16, 1024, 17, int32, real]
    - [cpu, 0, 16, 1024, 33, int32, real]
    - [cpu, 0, 16, 2048, 9, int32, real]
    - [cpu, 0, 16, 1024, 17, int64, real]
    - [cpu, 0, 8, 1024, 17, int32, real]
    - [gpu, 1, 0, 1024, 17, int32, real]
    - [gpu, 1, 0, 1024, 17, int64, real]
    # The padding, with the report's chunks. Only a multiple of 512 of them needs none.
    - [cpu, 0, 16, 47558, 2, int64, padded]
    - [cpu, 0, 16, 47558, 2, int64, real]
    - [gpu, 1, 0, 47558, 2, int64, padded]
    - [gpu, 1, 0, 47558, 2, int64, real]
  launch: tail  # Only each batch's last points and its padding, where both faults show.
search:
  chunks: {min: 1, max: 2**18}
effort: quick
quantities:
  last_row_offset: (dimensions - 1) * points * chunks
  elements: dimensions * points * chunks
  # The floats from the end of a padded row to the end of the chunk that it ends in.
  overrun: -(ceil(points * chunks / 1024) * 1024) % points
describe:
  last_row_offset: the last row's offset
  index=int32: a 32-bit index
  card_gib=16: a 16 GiB card
  bound=padded: padded data

requires:
  pyopencl: python -c "import pyopencl"
bundled_tools: true
limits: {time: 120s, memory: 1GiB}
patterns:
  pass: ^VERIFIED
  wrong: ^MISMATCH
  crash: [OUT_OF_RESOURCES, Memory access fault by GPU]
  oom: MEM_OBJECT_ALLOCATION_FAILURE
metrics:
  device: 'device=(.+)'
  driver: 'driver=(.+)'
  device_gib: {pattern: 'device_gib=(\S+)', unit: GiB}
tabulate: [device, driver]

when:
  - if: points > 2048
    search:
      chunks: {min: 1, max: 1100}
  - if: backend == "gpu"
    fidelity: original
    command: >-
      python {repros}/opencl_knn.py --device gpu --launch {launch} --card-gib {card_gib}
      --points {points} --dimensions {dimensions} --chunks {chunks} --index {index} --bound {bound}
    # conda-forge's OpenCL loader looks for drivers only inside its environment.
    env: {OCL_ICD_VENDORS: /etc/OpenCL/vendors}
    limits: {time: 30m, memory: 8GiB}

presets:
  demo:
    exclude:
      - points == 2048 or card_gib == 8 or (index == "int64" and points == 1024)
  slurm:
    exclude: [gpus_per_node > 0]
  cluster:
    effort: normal
    matrix:
      backend, gpus_per_node, card_gib, launch:
        - [cpu, 0, 16, tail]
        - [gpu, 1, 0, all]
      points, dimensions, index, bound:
        - [1024, 17, int32, real]
        - [1024, 33, int32, real]
        - [2048, 9, int32, real]
        - [1024, 17, int64, real]
        - [47558, 2, int64, padded]
        - [47558, 2, int64, real]
        - [47558, 11, int64, padded]
        - [47558, 11, int64, real]
  # The padding fault on a simulated GPU, which checks each access. `breakline explain` then names the line.
  oclgrind:
    matrix: {backend: oclgrind, card_gib: 0, points: [1000, 1024], dimensions: 2, index: int64, bound: [padded, real], launch: tail}
    command: >-
      oclgrind --max-errors 5 python {repros}/opencl_knn.py --device gpu --launch {launch}
      --points {points} --dimensions {dimensions} --chunks {chunks} --index {index} --bound {bound}
    requires: {Oclgrind: command -v oclgrind, pyopencl: python -c "import pyopencl"}
    search: {chunks: {min: 1, max: 2}}
    describe: {bound=padded: padded data}
    patterns: {pass: ^VERIFIED, wrong: ^MISMATCH, crash: ^Invalid (read|write)}
