title: A collective write in which a rank owns no rows
source: https://github.com/h5py/h5py/issues/965
command: python h5_empty_rank.py {rows}
matrix: {rows: [3, 2]}
search: {ranks: 1..5}
limits: {stall: 2s}
