title: The mean of a long float32 column
source: https://github.com/numpy/numpy/issues/22956
command: python f32_column_mean.py {rows} 2 float32
search: {rows: 1000..4e7}
patterns: {wrong: ^MISMATCH}
