"""Factors a matrix after a fork. usage: ORDER"""

import os
import sys

import numpy as np
from scipy.linalg import lu_factor
from threadpoolctl import threadpool_info, threadpool_limits

# The bug needs four threads, so a threaded BLAS gets as many as it would on four cores.
if any(pool["num_threads"] > 1 for pool in threadpool_info()):
    threadpool_limits(4)
if os.fork() == 0:
    os._exit(0)
os.wait()
factors, _ = lu_factor(np.eye(int(sys.argv[1])))
print("factored", factors.trace())
