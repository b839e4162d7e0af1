title: Reading one value at a time gets slow once a chunk outgrows its cache
source: https://github.com/HDFGroup/hdf-compass/issues/32
command: python h5_cache_cliff.py {n} {dtype}
matrix: {dtype: [float64, float32]}
search: {n: 1000..400000}
quantities: {bytes: n * itemsize(dtype)}
metrics: {read_s: {pattern: 'read_s=(\S+)', unit: s}}
cliff: read_s
