"""What a backend implements, and what it is given. Programs that only run kernels need none of this."""

from ._base.programs import CAPABILITIES, Argument, Device, Dialect, Program
from ._runtime.backend import ArrayLibrary, Backend, Event, Step
from ._runtime.disk_cache import cached

__all__ = [
    "CAPABILITIES",
    "Argument",
    "ArrayLibrary",
    "Backend",
    "Device",
    "Dialect",
    "Event",
    "Program",
    "Step",
    "cached",
]
