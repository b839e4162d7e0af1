# It fails only from a shell with the usual soft limit, which `ulimit -Sn 1024` sets.
title: Batches in shared memory use up the file descriptors
source: https://github.com/pytorch/pytorch/issues/11201
command: python kept_batches.py {batches}
matrix: {batches: [2000]}
limits: {time: 30s}
patterns: {pass: ^kept}
