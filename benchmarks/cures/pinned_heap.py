"""Freed arrays stay in malloc's heap between results that are kept. usage: CHUNKS"""

import sys
import time

import numpy as np

np.ones(2**21)  # Freeing this raises the size from which malloc maps a block by itself.
chunks, results = [], []
for _ in range(int(sys.argv[1])):
    chunks.append(np.ones(2**17))
    results.append(chunks[-1][:4096].copy())
chunks.clear()
image = np.ones(len(results) * 2**17)
time.sleep(0.5)  # A sampler needs time to see the peak.
print("total", image.sum() + sum(map(np.sum, results)))
