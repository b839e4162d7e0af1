"""Times a compiled loop whose steps are tiny. usage: STEPS"""

import sys
import time

import jax
import jax.numpy as jnp

steps = int(sys.argv[1])
values = jnp.arange(steps)


@jax.jit
def climb(values):
    def step(state):
        highest, index = state
        return jnp.maximum(highest, values[index]), index + 1

    return jax.lax.while_loop(lambda state: state[0] < steps - 1, step, (0, 0))[1]


assert climb(values) == steps
start = time.process_time()
climb(values).block_until_ready()
print(f"step_ns={(time.process_time() - start) / steps * 1e9:.1f}")
