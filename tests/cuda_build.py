"""A launch's CUDA, built without a GPU. `nvrtc` is the fixture of that name."""

from accel.protocol import Program

# No chip has this capability, so it gives PTX.
_AS_PTX = 91


def cubin(nvrtc, launch, *args, capability=90):
    source = launch.code(*args, language="cuda")
    # Building needs only the name and the source.
    return nvrtc.build(Program(f"{launch._kernel.__name__}_kernel", source, (), (), (1, 1, 1)), capability)[1]


def ptx(nvrtc, launch, *args):
    return cubin(nvrtc, launch, *args, capability=_AS_PTX).decode()
