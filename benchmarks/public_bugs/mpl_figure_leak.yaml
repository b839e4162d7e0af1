title: Figures that are never closed
source: https://github.com/spinalcordtoolbox/spinalcordtoolbox/issues/961
command: prlimit --as=1073741824 python mpl_figure_leak.py {frames}
search: {frames: 1..100}
env: {OPENBLAS_NUM_THREADS: 1}
