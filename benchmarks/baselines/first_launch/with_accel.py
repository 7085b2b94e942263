import numpy as np

import accel


@accel.kernel
def saxpy(a: float, x: accel.Array, y: accel.Array) -> None:
    i = accel.global_id(0)
    y[i] += a * x[i]


x, y = accel.asarray(np.arange(1024, dtype=np.float32)), accel.asarray(np.ones(1024, np.float32))
saxpy.over(1024)(2.0, x, y)
print(y.to_numpy()[-1], flush=True)
