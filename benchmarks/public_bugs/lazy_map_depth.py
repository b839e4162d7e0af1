"""A time loop that updates its state lazily and only evaluates at the end. usage: STEPS"""

import sys

state = [1.0, -2.0]
for _ in range(int(sys.argv[1])):
    state = map(abs, state)
print("state", list(state))
