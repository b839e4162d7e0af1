"""Each step polls a new pipe with select() and closes only its write end. usage: STEPS"""

import os
import select
import sys

for _ in range(int(sys.argv[1])):
    reader, writer = os.pipe()
    os.write(writer, b".")
    os.close(writer)
    select.select([reader], [], [], 1)
print("finished")
