title: A collective fill of unequal shares
source: https://github.com/h5py/h5py/issues/1108
command: python h5_scalar_fill.py {rows}
matrix: {ranks: 2}
search: {rows: 2..101}
limits: {stall: 1s}
