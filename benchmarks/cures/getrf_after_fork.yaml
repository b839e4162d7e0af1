title: OpenBLAS deadlocks in an LU factorisation after a fork
source: https://github.com/OpenMathLib/OpenBLAS/issues/5520
command: python getrf_after_fork.py {order}
matrix: {order: [400]}
pip: [scipy==1.16.2, numpy==2.3.3, threadpoolctl==3.6.0]
limits: {time: 30s, stall: 2s}
patterns: {pass: ^factored}
