import jax
import numpy as np


@jax.jit
def saxpy(a, x, y):
    return y + a * x


x, y = jax.device_put(np.arange(1024, dtype=np.float32)), jax.device_put(np.ones(1024, np.float32))
print(np.asarray(saxpy(2.0, x, y))[-1], flush=True)
