# Looks for the read beyond the buffer in your own IDTxl, with no GPU. Name its folder below, then:
#   breakline run config/examples/idtxl-padding.yaml && breakline explain results/default/idtxl-padding
title: IDTxl's neighbour search reads outside its buffer
source: https://github.com/pwollstadt/IDTxl/issues/30
command: oclgrind --max-errors 20 python idtxl_estimate.py {points}
fidelity: original

# env: {PYTHONPATH: /path/to/IDTxl}
requires:
  Oclgrind: command -v oclgrind
  IDTxl with pyopencl: python -c "import idtxl.estimators_opencl, pyopencl"

matrix:
  points: [1000, 1024]  # Only a multiple of 1024 needs no padding.
limits: {time: 10min}
patterns: {pass: ^estimated, crash: [^Invalid (read|write), OUT_OF_RESOURCES]}
