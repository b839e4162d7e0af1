title: HDF5 refuses a reader while the writer has the file open
source: https://github.com/open-mpi/ompi/issues/6535
command: python h5_locked_reader.py {scratch}/surface.h5
limits: {time: 30s}
patterns: {pass: ^read 4950}
