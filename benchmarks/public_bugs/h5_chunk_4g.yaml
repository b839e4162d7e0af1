title: An HDF5 chunk of 4 GiB
source: https://github.com/spinicist/riesling/pull/61
command: python h5_chunk_4g.py {nx} {ny} {dtype}
matrix:
  ny, dtype: [[10000, float32], [30000, float32], [10000, float64]]
search: {nx: 1..1e6}
