"""A time axis of N samples built with a float step must have N entries. usage: N [STEP]"""

import sys

import numpy as np

n = int(sys.argv[1])
dt = float(sys.argv[2]) if len(sys.argv) > 2 else 0.001
got = np.arange(0, n * dt, dt).size
print("ok" if got == n else f"MISMATCH samples={got} expected={n}")
