"""Keeps batches in shared memory, each of which holds a file descriptor. usage: BATCHES"""

import mmap
import sys
import tempfile

batches = []
for _ in range(int(sys.argv[1])):
    with tempfile.TemporaryFile() as file:
        file.truncate(4096)
        batches.append(mmap.mmap(file.fileno(), 4096))
print("kept", len(batches))
