"""CUDA through NVIDIA's bindings, for the two backends that run it: the device, its kernels, streams and graphs."""
