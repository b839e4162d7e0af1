title: The mean of a long float32 column
source: https://github.com/numpy/numpy/issues/22956
command: python column_mean.py {rows}
matrix: {rows: [18000000]}
limits: {time: 30s}
patterns: {wrong: ^MISMATCH, pass: ^verified}
