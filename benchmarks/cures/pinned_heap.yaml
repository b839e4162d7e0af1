title: Freed NumPy arrays are not given back to the system
source: https://github.com/scikit-hep/coffea/issues/249
command: python pinned_heap.py {chunks}
matrix: {chunks: [200]}
limits: {time: 30s, memory: 340MiB}
patterns: {pass: ^total}
