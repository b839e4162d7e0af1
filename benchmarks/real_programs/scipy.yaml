title: "SciPy: hierarchical clustering runs out of memory"
command: python clusters.py {n}
search: {n: {min: 2, max: 50000, precision: 1%}}
limits: {memory: 1GiB}
