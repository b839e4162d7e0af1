# yaml-language-server: $schema=study.schema.json
# Run this with `breakline run FILE`. Only `command` is required.

title: Adding one stops working

# A bash line, run in a copy of this file's folder. {name} is an axis or a quantity.
command: >-
  python -c 'import sys; from array import array;
  sum = array(sys.argv[1], [int(sys.argv[2])]); before = sum[0]; sum[0] += 1;
  print("ok" if sum[0] - before == 1 else "MISMATCH")' {typecode} {total}

# Every combination is a row. nodes, ranks, ranks_per_node, threads and gpus_per_node also shape the job.
matrix:
  typecode: [f, d]
  # ranks: {min: 1, max: 16, factor: 2}

# For each row, find the exact value of this axis at which it breaks.
search:
  total: {min: 1, max: 2**40}

# cost: 2 + total / 10**6     # your estimate of a trial's seconds
# budget: {node_hours: 100}

# exclude:
#   - ranks > 8 and typecode == "d"

# Candidates for the quantity that decides the failure.
# quantities:
#   bytes: total * 4

limits:
  time: 60s      # still running: timeout
  stall: 10s     # no progress: hang
  memory: 1GiB   # per node: oom

# A line that matches decides the outcome, whatever the exit status.
patterns:
  wrong: ^MISMATCH

# metrics:
#   io_seconds: 'io_s=(\S+)'

# env: {OMP_PROC_BIND: close}
# modules: [openmpi/5]
# build: mpicc -o {build}/app app.c
# repeats: 3
