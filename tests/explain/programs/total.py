import sys

import numpy as np

n = np.int32(sys.argv[1])
unused = np.float64(0) / np.float64(0)
cells = n * n  # FAULT
np.empty(cells, dtype="V0")
