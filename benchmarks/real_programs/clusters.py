"""Clusters random points, which takes the distances of all pairs."""

import sys

import numpy as np
from scipy.cluster.hierarchy import linkage

linkage(np.random.default_rng(0).random((int(sys.argv[1]), 20)), "average")
