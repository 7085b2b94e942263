import numpy as np
import pyopencl as cl

SOURCE = """
__kernel void saxpy(float a, __global const float* x, __global float* y) {
  int i = get_global_id(0);
  y[i] += a * x[i];
}"""

devices = [device for platform in cl.get_platforms() for device in platform.get_devices()]
context = cl.Context([max(devices, key=lambda device: device.type == cl.device_type.GPU)])
queue, result = cl.CommandQueue(context), np.ones(1024, np.float32)
x = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=np.arange(1024, dtype=np.float32))
y = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=result)
cl.Program(context, SOURCE).build().saxpy(queue, (1024,), None, np.float32(2), x, y)
cl.enqueue_copy(queue, result, y)
print(result[-1], flush=True)
