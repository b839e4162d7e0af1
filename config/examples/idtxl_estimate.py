"""Estimates a mutual information with your IDTxl, through OpenCL. Usage: idtxl_estimate.py POINTS"""

import sys

import numpy as np
from idtxl.estimators_opencl import OpenCLKraskovMI

source, target = np.random.default_rng(30).normal(size=(2, int(sys.argv[1]), 1))
print("estimated", OpenCLKraskovMI({}).estimate(source, target))
