"""A second process reads an HDF5 file that the first has flushed but still holds open."""

import subprocess
import sys

import h5py

READER = "import sys, h5py; print('read', h5py.File(sys.argv[1])['loss'][:].sum())"

with h5py.File(sys.argv[1], "w") as file:
    file["loss"] = range(100)
    file.flush()
    sys.exit(subprocess.call([sys.executable, "-c", READER, sys.argv[1]]))
