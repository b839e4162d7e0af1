title: An OpenMP array reduction overflows the stacks
source: https://github.com/grimme-lab/mctc-lib/pull/79
build: gfortran -O2 -fopenmp omp_reduction_stack.f90 -o {build}/pairs
command: "{build}/pairs {atoms}"
matrix: {atoms: [800]}
limits: {time: 30s}
patterns: {pass: ^total}
