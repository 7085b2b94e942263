import cupy
import numpy as np

SOURCE = """
extern "C" __global__ void saxpy(float a, const float* x, float* y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  y[i] += a * x[i];
}"""

x, y = cupy.asarray(np.arange(1024, dtype=np.float32)), cupy.asarray(np.ones(1024, np.float32))
cupy.RawKernel(SOURCE, "saxpy")((4,), (256,), (np.float32(2), x, y))
print(y.get()[-1], flush=True)
