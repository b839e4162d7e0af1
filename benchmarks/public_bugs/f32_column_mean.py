"""Column means of an all-ones table must be exactly 1. usage: ROWS [COLS] [DTYPE]"""

import sys

import numpy as np

rows = int(sys.argv[1])
cols = int(sys.argv[2]) if len(sys.argv) > 2 else 2
got = np.ones((rows, cols), sys.argv[3] if len(sys.argv) > 3 else "float32").mean(axis=0)
print("ok" if (got == 1).all() else f"MISMATCH mean={float(got[0])!r} expected=1.0")
