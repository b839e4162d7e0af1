"""NumPy adds a column's float32 values in turn, so the sum stops growing. usage: ROWS"""

import sys

import numpy as np

mean = np.broadcast_to(np.ones(2, "float32"), (int(sys.argv[1]), 2)).copy().mean(axis=0)[0]
print("verified" if abs(mean - 1) < 1e-3 else f"MISMATCH: the mean of ones is {mean}")
