"""Declare (never fill) a 2-D dataset stored as one chunk. usage: NX NY [DTYPE]"""

import io
import sys

import h5py

shape = int(sys.argv[1]), int(sys.argv[2])
with h5py.File(io.BytesIO(), "w") as out:
    out.create_dataset("image", shape, sys.argv[3] if len(sys.argv) > 3 else "float32", chunks=shape)
print("declared", shape)
