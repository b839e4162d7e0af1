title: arange with a fractional step returns one element too many
source: https://github.com/numpy/numpy/issues/26087
command: python arange_length.py {n} 0.001
search: {n: 1..5000}
patterns: {wrong: ^MISMATCH}
