"""Wait for a child before draining its stdout pipe. usage: NBYTES"""

import subprocess
import sys

nbytes = int(sys.argv[1])
child = subprocess.Popen(["head", "-c", str(nbytes), "/dev/zero"], stdout=subprocess.PIPE)
child.wait()
print("collected", len(child.stdout.read()))
