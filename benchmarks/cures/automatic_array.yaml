title: A Fortran automatic array overflows the stack
source: https://github.com/UppASD/UppASD/issues/107
build: gfortran -Ofast automatic_array.f90 -o {build}/spins
command: "{build}/spins {spins}"
matrix: {spins: [1000000]}
limits: {time: 30s}
patterns: {pass: ^mean}
