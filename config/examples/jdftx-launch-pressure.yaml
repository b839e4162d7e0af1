# Measures how often a real JDFTx crashes, with and without its memory pool. Point it at a GPU build:
#   JDFTX_GPU=/path/to/jdftx_gpu snakemake --cores 2 --config studies=config/examples/jdftx-launch-pressure.yaml
title: JDFTx with and without its memory pool
source: https://github.com/shankar1729/jdftx/issues/353
command: '"${JDFTX_GPU}" -i water.in'
inputs: [water.in]
requires:
  a JDFTx executable in JDFTX_GPU: test -x "${JDFTX_GPU:-}"
fidelity: original

matrix:
  gpus_per_node: 1
  pool_mb: [0, 4096]
  loading: [LAZY, EAGER]
repeats: 5
env:
  JDFTX_MEMPOOL_SIZE: "{pool_mb}"
  CUDA_MODULE_LOADING: "{loading}"

limits: {time: 30m, stall: 5m, memory: 16GiB}
patterns:
  pass: ^Done!
  crash: Integer divide-by-zero
  oom: GPU memory allocation failed
progress: 'IonicMinimize: Iter: +(\d+)'
metrics:
  # JDFTx's own account of its pool. It must equal pool_mb.
  pool_seen: {pattern: 'Memory pool size: (\d+) MB', unit: MB}
tabulate: [pool_mb, loading]
