title: GNU OpenMP hangs in a forked child
source: https://github.com/facebookresearch/faiss/issues/5206
build: gcc -O2 -fopenmp gomp_after_fork.c -o {build}/forked
command: "{build}/forked"
limits: {time: 30s, stall: 2s}
patterns: {pass: ^agreed}
