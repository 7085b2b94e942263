"""Print the extras that fit this machine, for the Makefile; with --light, only backends, and not JAX.

It runs before anything is installed.
"""

import ctypes
import os
import platform
import shutil
import sys

FOR_FILES = "geometry", "graphs", "hdf5", "images", "plots", "sbml"


def cuda_version() -> int:
    """The newest CUDA that both the driver and the first GPU support, or 0 if there is no NVIDIA GPU."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return 0
    version, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceComputeCapability(ctypes.byref(major), ctypes.byref(minor), 0):
        return 0
    driver.cuDriverGetVersion(ctypes.byref(version))
    # CUDA 13 dropped the chips before Turing.
    return min(version.value // 1000, 13 if (major.value, minor.value) >= (7, 5) else 12)


def light_extras(cuda: int) -> list[str]:
    has_compiler = os.environ.get("CC") or any(map(shutil.which, ("cc", "gcc", "clang")))
    return ["opencl", *[f"cuda{cuda}"] * (cuda >= 12), *["cpu"] * (not has_compiler)]


def heavy_extras(cuda: int) -> list[str]:
    if cuda >= 12:
        return [*FOR_FILES, f"jax-cuda{cuda}" if sys.platform == "linux" else "jax"]
    # JAX has no wheels for Intel Macs, and NVRTC none for any Mac.
    on_mac = sys.platform == "darwin"
    return [*FOR_FILES, *["jax"] * (not on_mac or platform.machine() == "arm64"), *["nvrtc"] * (not on_mac)]


if __name__ == "__main__":
    cuda = cuda_version()
    print(",".join(light_extras(cuda) + ([] if "--light" in sys.argv else heavy_extras(cuda))))
